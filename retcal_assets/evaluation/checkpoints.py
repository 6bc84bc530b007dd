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
    if step is None:
        numbers = re.findall("[0-9]{1,15}", folder.name)
        if not numbers:
            return None
        step = int(numbers[-1])
    return Saved(folder, step, folder.parent)


def _trainers_step(folder: Path) -> int | None:
    with suppress(RetcalError):  # The trainer may be writing it.
        step = optional_object(folder / "trainer_state.json").get("global_step")
        return step if isinstance(step, int) else None
    return None


def _subfolders(folder: Path) -> list[Path]:
    """Those with the config of a model or an adapter."""
    if not folder.is_dir():
        return []
    found = []
    for path in folder.iterdir():
        # Trainers stage a checkpoint under such a name, and rename it when it is whole.
        if path.name.startswith((".", "tmp-")):
            continue
        if (path / MODEL_CONFIG).is_file() or (path / ADAPTER_CONFIG).is_file():
            found.append(path)
    return sorted(found, key=lambda path: name_order(path.name))


def is_run(source: str) -> bool:
    """A model's folder may hold others, so it counts only with two that have steps."""
    if not source:
        return False
    folder = Path(source).expanduser()
    with_steps = [path for path in _subfolders(folder) if saved_at(path)]
    needed = 2 if is_complete(folder) else 1
    return len(with_steps) >= needed


def find_checkpoints(source: str) -> list[Saved]:
    """In step order. A model in the run's own folder comes last."""
    run = Path(source).expanduser().resolve()
    found = []
    passed_over = []
    for folder in _subfolders(run):
        saved = saved_at(folder)
        if not saved:
            passed_over.append(f"{folder.name} (no step)")
        elif not is_complete(folder):
            passed_over.append(f"{folder.name} (not completely written)")
        else:
            found.append(saved)
    if not found:
        raise RetcalError(f"{source} has no whole checkpoint in safetensors: {listing(passed_over)}.")
    if passed_over:
        log.warning("Passed over in %s: %s.", source, listing(passed_over, 20))
    found.sort(key=lambda saved: saved.step)
    if is_complete(run):
        last_step = max(found[-1].step, _trainers_step(run) or 0)
        found.append(Saved(run, last_step, run))
    return found


def with_tokenizer(folder: Path, parent: Path | None, home: Path) -> Path:
    """Trainers often save none. Then this is a folder of links, to the checkpoint and to its parent's tokenizer."""
    if not parent or has_tokenizer(folder) or (folder / ADAPTER_CONFIG).exists():
        return folder
    log.warning("%s has no tokenizer, and is run with its parent's. Ship it with that one.", folder.name)
    linked = home / "models" / digest([str(folder), str(parent)])[:12] / folder.name
    targets = {}
    for name in select_files(parent):
        if any(word in name for word in CHAT_FILES):
            targets[name] = parent / name
    for name in select_files(folder):
        targets[name] = folder / name
    for name, target in targets.items():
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
