"""One engine to a device, across every study and user on the machine.

A lock is an `flock` on an open file, which the engine's process inherits. It is released by closing,
never by unlocking, so it lasts until the last process that could be using the device has gone.
"""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from retcal_assets.engines.devices import default_device, gpus_of
from retcal_assets.errors import RetcalError

# Not $TMPDIR, which differs between users and between the jobs of a batch system.
_SHARED_FOLDER = "/tmp/retcal-locks"
_POLL_SECONDS = 0.1


@dataclass(frozen=True)
class Device:
    name: str
    descriptors: tuple[int, ...] = ()
    """The open lock files."""


@contextmanager
def claim_device(
    devices: Sequence[str], on_wait: Callable[[str], None], on_poll: Callable[[], None] = lambda: None
) -> Iterator[Device]:
    """Hold the first free one of `devices`. If all are busy, say so once through `on_wait`, and wait."""
    paths = {name: _lock_paths(name) for name in devices or [default_device()]}
    announced = False
    while True:
        for name in paths:
            # All of a device's cards or none, so that two claimants never hold half each.
            with ExitStack() as opened:
                descriptors = _try_locks(paths[name], opened)
                if descriptors:
                    yield Device(name, descriptors)
                    return
        on_poll()
        if not announced:
            on_wait(f"Waiting for {' or '.join(paths)}, which another retcal run is using.")
            announced = True
        time.sleep(_POLL_SECONDS)


def is_claimed(device: str) -> bool:
    """Whether an engine of any retcal command holds it."""
    paths = [path for path in _lock_paths(device) if path.exists()]
    with ExitStack() as opened:
        return bool(paths) and not _try_locks(paths, opened)


def _lock_paths(device: str) -> list[Path]:
    folder = Path(os.environ.get("RETCAL_LOCK_DIR") or _SHARED_FOLDER)
    identities = sorted({gpu.identity for gpu in gpus_of(device)}) or [device]
    return [folder / f"{identity.replace('/', '-')}.lock" for identity in identities]


def _try_locks(paths: Sequence[Path], opened: ExitStack) -> tuple[int, ...]:
    """Lock every path, or return nothing."""
    import fcntl  # Windows has none, and must still be able to import retcal.

    descriptors = []
    for path in paths:
        try:
            descriptor = _open_shared(path)
            opened.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return ()
        except OSError as error:
            raise RetcalError(
                f"{path}: cannot lock the device ({error.strerror}). "
                "Set RETCAL_LOCK_DIR to a local folder that all users of this machine can write to."
            ) from error
        descriptors.append(descriptor)
    return tuple(descriptors)


def _open_shared(path: Path) -> int:
    """Open a lock file, creating it and its folder so that other users can too."""
    with suppress(FileExistsError):
        path.parent.mkdir(parents=True)
        path.parent.chmod(0o1777)
    # Linux refuses O_CREAT alone on another user's file in a sticky folder.
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_CREAT | os.O_EXCL)
    except FileExistsError:
        return os.open(path, os.O_RDONLY | os.O_NOFOLLOW)
    os.fchmod(descriptor, 0o644)
    return descriptor
