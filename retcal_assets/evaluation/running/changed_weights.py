"""Which arms' files were last found changed, by whatever command, run or worker.

It is a note for the UI, and nothing is trusted because of it: weights are hashed before every use.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from retcal_assets.errors import RetcalError
from retcal_assets.hashing import digest
from retcal_assets.store.records import PinnedArm
from retcal_assets.store.study import Study


@contextmanager
def noting_changes(study: Study, arm: PinnedArm) -> Iterator[None]:
    """Around a look at the arm's files, which raises if they have changed."""
    note = _note(study, arm)
    try:
        yield
    except RetcalError as error:
        if not arm.files.server:  # One that is down has not changed.
            with suppress(OSError):  # The study may be read-only.
                note.parent.mkdir(parents=True, exist_ok=True)
                note.write_text(f"{arm.arm}: {error}", encoding="utf-8", errors="backslashreplace")
        raise
    with suppress(OSError):
        note.unlink()


def changed_weights(study: Study) -> dict[str, str]:
    """What is wrong with each of those arms."""
    problems = {}
    for name, arm in study.catalog().pinned.items():
        with suppress(OSError):
            problems[name] = _note(study, arm).read_text(encoding="utf-8", errors="replace")
    return problems


def _note(study: Study, arm: PinnedArm) -> Path:
    """Pinning the arm again, at another place, leaves the note behind."""
    return study.scratch / "changed-weights" / digest([arm.arm, arm.composite])[:32]
