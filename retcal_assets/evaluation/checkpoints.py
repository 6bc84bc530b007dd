"""The checkpoints of a training run: finding them in its folder, each with its step."""

import logging
import re
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from retcal_assets.engines.staging import CHAT_FILES, has_tokenizer
from retcal_assets.errors import RetcalError
from retcal_assets.hashing import digest
from retcal_assets.models import is_complete, signature
from retcal_assets.models.layout import ADAPTER_CONFIG, MODEL_CONFIG, optional_object, select_files
from retcal_assets.names import listing, name_order

log = logging.getLogger(__name__)


class Saved(NamedTuple):
    folder: Path
    step: int
    run: Path


def saved_at(folder: Path) -> Saved | None:
    """The trainer's own count, or else the last number in the name."""
    step = _trainers_step(folder)
    if step is None and (numbers := re.findall("[0-9]{1,15}", folder.name)):
        step = int(numbers[-1])
    return Saved(folder, step, folder.parent) if step is not None else None


def _trainers_step(folder: Path) -> int | None:
    with suppress(RetcalError):  # The trainer may be writing it.
        step = optional_object(folder / "trainer_state.json").get("global_step")
        return step if isinstance(step, int) else None
    return None


def _subfolders(folder: Path) -> list[Path]:
    paths = sorted(folder.iterdir() if folder.is_dir() else [], key=lambda path: name_order(path.name))
    # Trainers stage a checkpoint under such a name, and rename it when it is whole.
    named = (path for path in paths if not path.name.startswith((".", "tmp-")))
    return [path for path in named if any((path / name).is_file() for name in (MODEL_CONFIG, ADAPTER_CONFIG))]


def is_run(source: str) -> bool:
    """A model's folder may hold others, so it counts only with two that have steps."""
    folder = Path(source).expanduser()
    return bool(source) and len(list(filter(saved_at, _subfolders(folder)))) > is_complete(folder)


def find_checkpoints(source: str) -> list[Saved]:
    """In step order. A model in the run's own folder comes last."""
    run, found, passed_over = Path(source).expanduser().resolve(), [], []
    for folder in _subfolders(run):
        if (saved := saved_at(folder)) and is_complete(folder):
            found.append(saved)
        else:
            passed_over.append(f"{folder.name} ({'not completely written' if saved else 'no step'})")
    if not found:
        raise RetcalError(f"{source} has no whole checkpoint in safetensors: {listing(passed_over)}.")
    if passed_over:
        log.warning("Passed over in %s: %s.", source, listing(passed_over, 20))
    found.sort(key=lambda saved: saved.step)
    if is_complete(run):
        found.append(Saved(run, max(found[-1].step, _trainers_step(run) or 0), run))
    return found


def with_tokenizer(folder: Path, parent: Path | None, home: Path) -> Path:
    """Trainers often save none. Then this is a folder of links, to the checkpoint and to its parent's tokenizer."""
    if not parent or has_tokenizer(folder) or (folder / ADAPTER_CONFIG).exists():
        return folder
    log.warning("%s has no tokenizer, and is run with its parent's. Ship it with that one.", folder.name)
    linked = home / "models" / digest([str(folder), str(parent)])[:12] / folder.name
    files = {name: parent / name for name in select_files(parent) if any(word in name for word in CHAT_FILES)}
    for name, target in (files | {name: folder / name for name in select_files(folder)}).items():
        if not (linked / name).is_symlink():
            (linked / name).parent.mkdir(parents=True, exist_ok=True)
            (linked / name).symlink_to(target)
    return linked


def ready_checkpoints(folder: Path, settle_seconds: float) -> dict[Path, str]:
    """The subfolders that are whole and that nothing has written to for a while, each with a key to its files."""
    ready = {}
    for path in _subfolders(folder):
        with suppress(FileNotFoundError):  # The trainer is deleting an old checkpoint.
            last_change = max(entry.stat().st_ctime for entry in (path, *path.iterdir()))
            if time.time() - last_change >= settle_seconds and is_complete(path):
                ready[path] = digest([path.name, signature(path)])[:24]
    return ready
