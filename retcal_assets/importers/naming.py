"""What imported arms and screens are called: as the file says, after the model, or as the options say."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TypeVar

from retcal_assets.errors import RetcalError
from retcal_assets.files import Sheet, SheetRow
from retcal_assets.importers.bundle import Bundle, ImportedCell, ImportOptions, Reading
from retcal_assets.names import check_name, listing, name_from

Item = TypeVar("Item", ImportedCell, Reading)
UNNAMED = ""
"""The arm or screen of a file that names none, until an option does."""

# "n/a" and "w/o" are no paths.
_MODEL_PATH = re.compile(r"(?i)(?!n/a$|w/|\.\.)[\w.+@=:~-]*[/\\][\w.+@=:~/\\-]+")
_GENERIC_FOLDER = re.compile(
    r"(checkpoint|ckpt|step|global_step|epoch|iter)[-_]?[0-9]+"
    r"|(final|best|last|latest|merged)([-_](model|checkpoint))?|checkpoints?|model|adapter|lora|hf|huggingface|actor"
)


def composed(name: str) -> str:
    """Some systems store an accent apart from its letter, which must not matter."""
    return unicodedata.normalize("NFC", name)


def name_in(row: SheetRow, column: str) -> str:
    """A row's arm or screen."""
    return composed(row.text(column)) if column in row.cells else UNNAMED


def check_distinct(items: Iterable[ImportedCell | Reading]) -> None:
    """A table has one row for an arm on a screen."""
    seen: dict[tuple[str, str], ImportedCell | Reading] = {}
    for item in items:
        first = seen.setdefault((item.arm, item.screen), item)
        if first is not item:
            place = f"{_called('arm', item.arm)} on {_called('screen', item.screen)}"
            raise RetcalError(f"{item.where}: {place} is repeated from {first.where}.")


def _called(kind: str, name: str) -> str:
    return f"{kind} {name}" if name else f"the one {kind} (there is no {kind} column)"


def arm_for(model: str, revision: object = None, quantization: str | None = None) -> str:
    """The last part of a model's name, with what it takes to tell it from its siblings."""
    parts = [part for part in re.split(r"[/\\]", composed(model)) if part.strip(".")]
    if not parts:
        return UNNAMED
    # The Hub's cache keeps a model at models--org--name/snapshots/commit.
    if len(parts) >= 3 and parts[-2] == "snapshots" and parts[-3].startswith("models--"):
        revision = parts[-1]
        parts = [parts[-3].split("--")[-1]]
    start = len(parts) - 1
    while start and _GENERIC_FOLDER.fullmatch(parts[start]):
        start -= 1
    name = "-".join(parts[start:])
    if revision not in (None, "", "main"):
        short_revision = re.sub(r"^([0-9a-f]{8})[0-9a-f]{32}$", r"\1", str(revision))
        name += f"@{short_revision}"
    return name_from(f"{name}-{quantization}" if quantization else name)


def arms_for_models(table: Sheet, warnings: list[str]) -> dict[str, str]:
    """Rename the arms that are Hub ids or paths as their logs would, and return the model of each."""
    written = dict.fromkeys(name_in(row, "arm") for row in table.rows)
    arms = {name: arm_for(name) for name in written if _MODEL_PATH.fullmatch(name)}
    uses = Counter(arms.get(name, name) for name in written)
    # Models that would share a name keep their whole ids.
    arms = {name: arm if uses[arm] == 1 else name_from(name) for name, arm in arms.items()}
    for arm, count in Counter(arms.get(name, name) for name in written).items():
        if count > 1:
            raise RetcalError(f"{table.where}: {count} models would all be the arm {arm}. Rename them.")
    if arms:
        renamed = [f"{name} is the arm {arm}" for name, arm in arms.items()]
        warnings.append(f"{table.where}: {listing(renamed)}.")
        for row in table.rows:
            row.cells["arm"] = arms.get(name_in(row, "arm"), row.cells["arm"])
    return {arm: name.rstrip("/") for name, arm in arms.items()}


def apply_names(bundle: Bundle, options: ImportOptions) -> Bundle:
    """Give `--arm` and `--screen` to the results, unless that would merge different ones."""
    items: list[ImportedCell | Reading] = [*bundle.cells, *bundle.readings]
    _check_names(items, "arm", options.arm)
    _check_names(items, "screen", options.screen)
    cells = [_named(cell, options) for cell in bundle.cells]
    _check_one_model_per_arm(cells)
    readings = [_named(reading, options) for reading in bundle.readings]
    warnings = [*bundle.warnings, *_look_alikes([*cells, *readings])]
    return Bundle(cells, readings, list(dict.fromkeys(warnings)))


def _check_names(items: list[ImportedCell | Reading], kind: str, chosen: str | None) -> None:
    """`kind` is arm or screen, and `chosen` what its option says."""
    if chosen is None:
        for item in items:
            if getattr(item, kind) == UNNAMED:
                raise RetcalError(f"{item.where}: the file does not name its {kind}. Pass --{kind} NAME.")
            check_name(getattr(item, kind), kind, item.where)
        return
    check_name(chosen, kind, f"--{kind}")
    names = sorted({getattr(item, kind) for item in items} - {UNNAMED})
    if len(names) > 1:
        raise RetcalError(
            f"--{kind} names one {kind}, but the files hold {len(names)}: {listing(names)}. "
            "Leave it out, or import them one at a time."
        )


def _named(item: Item, options: ImportOptions) -> Item:
    return replace(item, arm=options.arm or item.arm, screen=options.screen or item.screen)


def _look_alikes(items: list[ImportedCell | Reading]) -> Iterator[str]:
    for kind in ("arm", "screen"):
        seen: dict[str, str] = {}
        for item in items:
            name = getattr(item, kind)
            key = re.sub(r"\.0*$", "", unicodedata.normalize("NFKC", name).casefold())
            first = seen.setdefault(key, name)
            if first != name:
                yield f"the {kind}s {first!r} and {name!r} look alike, but are kept apart. Is one a typo?"


def _check_one_model_per_arm(cells: list[ImportedCell]) -> None:
    seen: dict[tuple[str, str], ImportedCell] = {}
    for cell in cells:
        for key in ("model", "base_model", "dtype"):
            value = cell.provenance.get(key)
            if not value:
                continue
            first = seen.setdefault((cell.arm, key), cell)
            if first.provenance[key] != value:
                raise RetcalError(
                    f"{cell.where} ({key} {value}) and {first.where} ({key} {first.provenance[key]}) "
                    f"would both be the arm {cell.arm}. Import them one at a time, each with an --arm."
                )
