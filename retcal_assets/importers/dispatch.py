"""Finding the files to import, and recognising each one's format by its content."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn

from retcal_assets.errors import RetcalError
from retcal_assets.files import MAX_FILE_BYTES, check_file, read_json, read_json_lines, read_lines, shown
from retcal_assets.importers import inspect_ai, lm_eval, openai_batch
from retcal_assets.importers.bundle import Bundle, ImportOptions
from retcal_assets.importers.checks import NotResultsError
from retcal_assets.importers.completions import is_completion, read_completions
from retcal_assets.importers.logs import Log, read_logs
from retcal_assets.importers.naming import apply_names
from retcal_assets.importers.tabular import layouts
from retcal_assets.names import listing

_LINES_SUFFIXES = (".jsonl", ".ndjson")
_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xls", ".parquet", ".json", ".eval", *_LINES_SUFFIXES)
_BINARY_TABLES = (b"PK\x03\x04", b"PAR1", b"\xd0\xcf\x11\xe0")
_FORMATS = (
    "totals, per-task grades, earlier readings, completions, OpenAI batch output, "
    "and lm-eval and Inspect logs"
)


@dataclass
class _Found:
    """What is read so far, and the files that can only be read together."""

    bundle: Bundle = field(default_factory=Bundle)
    logs: list[Log] = field(default_factory=list)
    lm_eval_results: list[Path] = field(default_factory=list)
    lm_eval_samples: list[Path] = field(default_factory=list)
    batches: list[Path] = field(default_factory=list)
    files: dict[Path, NotResultsError | None] = field(default_factory=dict)


def read_results(paths: Sequence[Path], options: ImportOptions) -> Bundle:
    """Read files and folders of results. Any fault in them raises, so that nothing is half imported."""
    if not paths:
        raise RetcalError("name a file or folder to import.")
    found = _Found()
    for path in paths:
        if os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises on a name that is too long)
            _read_folder(path, options, found)
        elif error := _read_once(path, options, found):
            raise error
    bundle = found.bundle
    found.logs += lm_eval.read_runs(found.lm_eval_results, found.lm_eval_samples, bundle.warnings)
    bundle.cells += read_logs(found.logs, options, bundle.warnings)
    bundle.cells += openai_batch.read_outputs(found.batches)
    if options.total is not None and all(cell.tasks or cell.suite for cell in bundle.cells):
        raise RetcalError("--total applies to a table of totals, and none of these files is one.")
    return apply_names(bundle, options)


def _read_folder(folder: Path, options: ImportOptions, found: _Found) -> None:
    outcomes = {path: _read_once(path, options, found) for path in _files_in(folder)}
    # Settings and manifests are JSON too, but a table or a file of records may have been meant.
    doubtful = [str(error) for path, error in outcomes.items() if error and path.suffix != ".json"]
    if all(outcomes.values()):
        hint = doubtful[0] if doubtful else f"retcal reads {_FORMATS}."
        raise RetcalError(f"{shown(folder)}: found no results in this folder. {hint}")
    found.bundle.warnings += [f"passed over {message}" for message in doubtful]


def _files_in(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> NoReturn:
        raise RetcalError(f"{shown(Path(error.filename))}: cannot read it: {error.strerror}.")

    visited = set()
    for root, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        real = os.path.realpath(root)
        folders[:] = [] if real in visited else sorted(name for name in folders if not name.startswith("."))
        visited.add(real)
        for name in sorted(names):
            # Excel keeps a lock file, named ~$..., beside an open workbook.
            if name.lower().endswith(_SUFFIXES) and not name.startswith((".", "~$")):
                yield Path(root, name)


def _read_once(path: Path, options: ImportOptions, found: _Found) -> NotResultsError | None:
    head = check_file(path, MAX_FILE_BYTES)
    key = path.resolve()
    if key not in found.files:
        try:
            _read_file(path, head, options, found)
            found.files[key] = None
        except NotResultsError as error:
            found.files[key] = error
    return found.files[key]


def _read_file(path: Path, head: bytes, options: ImportOptions, found: _Found) -> None:
    if not head:
        raise RetcalError(f"{shown(path)}: the file is empty.")
    if inspect_ai.is_archive(path, head):
        found.logs.append(inspect_ai.read_archive(path))
    elif head.startswith(_BINARY_TABLES) or not _is_json(path):
        layouts.add_table(path, options, found.bundle)
    else:
        _read_json_file(path, _first_object(path), options, found)


def _read_json_file(path: Path, first: dict[str, Any], options: ImportOptions, found: _Found) -> None:
    if inspect_ai.is_log(first):
        found.logs.append(inspect_ai.read_document(path, first))
    elif lm_eval.is_results(first):
        found.lm_eval_results.append(path)
    elif lm_eval.is_sample(first):
        found.lm_eval_samples.append(path)
    elif openai_batch.is_output(first):
        found.batches.append(path)
    elif is_completion(first):
        found.bundle.cells += read_completions(path)
    elif layouts.is_row(first):
        layouts.add_records(path, options, found.bundle)
    elif "custom_id" in first:
        raise NotResultsError(f"{shown(path)}: these are batch requests. Import the output of their run.")
    else:
        raise NotResultsError(
            f"{shown(path)}: no results have these keys: {listing(key[:40] for key in first)}. "
            f"retcal reads {_FORMATS}; a file of tasks goes to `retcal screen add`."
        )


def _is_json(path: Path) -> bool:
    start = next((line.strip() for line in read_lines(path, None, MAX_FILE_BYTES) if line.strip()), "")
    return path.suffix.lower() in (".json", *_LINES_SUFFIXES) or bool(
        re.match(r'\{\s*("|$)|\[\s*(\{|$)', start)
    )


def _first_object(path: Path) -> dict[str, Any]:
    """The first record of JSON Lines, or the whole of a JSON document."""
    try:
        return next((record for _, record in read_json_lines(path)), {})
    except RetcalError:
        if path.suffix.lower() in _LINES_SUFFIXES:
            raise
    document = read_json(path)
    return document if isinstance(document, dict) else {}
