"""Finding the files to import, and recognising each one's format by its content.

The readers of JSON are imported when used, since building their models takes longer than reading a table.
"""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NoReturn

from retcal_assets.errors import RetcalError
from retcal_assets.files import (
    MAX_FILE_BYTES,
    check_file,
    read_json,
    read_json_lines,
    read_lines,
    read_records,
    shown,
)
from retcal_assets.files.grids import OLD_EXCEL, ZIP
from retcal_assets.files.parquet import PARQUET, read_parquet_lines
from retcal_assets.importers import installed, lighteval
from retcal_assets.importers.bundle import Bundle, ImportOptions
from retcal_assets.importers.checks import NotResultsError
from retcal_assets.importers.logs import Log, read_logs
from retcal_assets.importers.naming import apply_names
from retcal_assets.importers.tabular import layouts
from retcal_assets.names import listing

_LINES_SUFFIXES = (".jsonl", ".ndjson")
_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xls", ".parquet", ".json", ".eval", *_LINES_SUFFIXES)
_INSPECT_MEMBERS = (b"_journal/", b"header.json", b"samples/")
_JSON_START = re.compile(r'\{\s*("|$)|\[\s*(\{|$)')
_FORMATS = (
    "totals, per-task grades, earlier readings, completions, OpenAI batch output, "
    "and lm-eval, Inspect and lighteval logs"
)


def may_hold_results(path: Path) -> bool:
    """Going by its name alone."""
    return path.name.lower().endswith(_SUFFIXES + installed.installed_suffixes())


def read_results(paths: Sequence[Path], options: ImportOptions) -> Bundle:
    """Read files and folders of results. Any fault in them raises, so that nothing is half imported."""
    if not paths:
        raise RetcalError("name a file or folder to import.")
    reader = _Reader(options)
    for path in paths:
        if os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises on a name that is too long)
            reader.read_folder(path)
            continue
        error = reader.read_once(path)
        if error:
            raise error
    bundle = reader.finish()
    if options.total is not None and all(cell.tasks or cell.suite for cell in bundle.cells):
        raise RetcalError("--total applies to a table of totals, and none of these files is one.")
    ranged = any("range" in cell.conditions for cell in bundle.cells)
    if options.score_range and not ranged:
        raise RetcalError(
            "--range applies to scores that are more than right or wrong, and these files have none."
        )
    return apply_names(bundle, options)


class _Reader:
    """What is read so far, and the files that can only be read together."""

    def __init__(self, options: ImportOptions) -> None:
        self.options = options
        self.bundle = Bundle()
        self.logs: list[Log] = []
        self.lm_eval_results: list[Path] = []
        self.lm_eval_samples: list[Path] = []
        self.batches: list[Path] = []
        self.outcomes: dict[Path, NotResultsError | None] = {}

    def read_folder(self, folder: Path) -> None:
        outcomes = {path: self.read_once(path) for path in _files_in(folder)}
        # Settings and manifests are JSON too, but a table or a file of records may have been meant.
        doubtful = [str(error) for path, error in outcomes.items() if error and path.suffix != ".json"]
        if all(outcomes.values()):
            hint = doubtful[0] if doubtful else f"retcal reads {_FORMATS}."
            raise RetcalError(f"{shown(folder)}: found no results in this folder. {hint}")
        self.bundle.warnings += [f"passed over {message}" for message in doubtful]

    def read_once(self, path: Path) -> NotResultsError | None:
        """Return why the file holds no results, if it holds none."""
        head = check_file(path, MAX_FILE_BYTES)
        key = path.resolve()
        if key not in self.outcomes:
            try:
                self._read(path, head)
                self.outcomes[key] = None
            except NotResultsError as error:
                self.outcomes[key] = error
        return self.outcomes[key]

    def finish(self) -> Bundle:
        if self.lm_eval_results or self.lm_eval_samples:
            from retcal_assets.importers.lm_eval import read_runs

            self.logs += read_runs(self.lm_eval_results, self.lm_eval_samples, self.bundle.warnings)
        self.bundle.cells += read_logs(self.logs, self.options, self.bundle.warnings)
        if self.batches:
            from retcal_assets.importers.openai_batch import read_outputs

            self.bundle.cells += read_outputs(self.batches)
        return self.bundle

    def _read(self, path: Path, head: bytes) -> None:
        if not head:
            raise RetcalError(f"{shown(path)}: the file is empty.")
        # Plugins come first, since the reader of tables takes any file for one of its own.
        plugin = installed.importer_for(path)
        if plugin:
            installed.add_results(plugin, path, self.options, self.bundle)
        elif _is_inspect_archive(path, head):
            from retcal_assets.importers.inspect_ai import read_archive

            self.logs.append(read_archive(path))
        elif head.startswith(PARQUET) and lighteval.is_details(next(read_parquet_lines(path))):
            self.logs.append(lighteval.read_details(path))
        elif head.startswith((ZIP, PARQUET, OLD_EXCEL)) or not _is_json(path):
            layouts.add_table(path, self.options, self.bundle)
        else:
            self._read_json(path, _first_object(path))

    def _read_json(self, path: Path, first: dict[str, Any]) -> None:
        keys = set(first)
        if "eval" in keys and keys & {"status", "plan"}:
            from retcal_assets.importers.inspect_ai import read_document

            self.logs.append(read_document(path, first))
        elif keys >= {"results", "configs"}:
            self.lm_eval_results.append(path)
        elif "doc_id" in keys and keys & {"resps", "filtered_resps", "doc_hash"}:
            self.lm_eval_samples.append(path)
        elif "custom_id" in keys and keys & {"response", "error"}:
            self.batches.append(path)
        elif _is_completion(keys):
            from retcal_assets.importers.completions import read_completions

            self.bundle.cells += read_completions(path)
        elif layouts.is_row(first):
            layouts.add_records(read_records(path), self.options, self.bundle)
        elif "custom_id" in keys:
            raise NotResultsError(f"{shown(path)}: these are batch requests. Import the output of their run.")
        else:
            raise NotResultsError(
                f"{shown(path)}: no results have these keys: {listing(key[:40] for key in first)}. "
                f"retcal reads {_FORMATS}; a file of tasks goes to `retcal screen add`."
            )


def _files_in(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> NoReturn:
        raise RetcalError(f"{shown(Path(error.filename))}: cannot read it: {error.strerror}.")

    visited = set()
    for root, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        real = os.path.realpath(root)
        # The walk goes on into what is left in `folders`. A link may lead back to one that it has seen.
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        if real in visited:
            folders.clear()
        visited.add(real)
        for name in sorted(names):
            # Excel keeps a lock file, named ~$..., beside an open workbook.
            if may_hold_results(Path(name)) and not name.startswith((".", "~$")):
                yield Path(root, name)


def _is_inspect_archive(path: Path, head: bytes) -> bool:
    if not head.startswith(ZIP):
        return False
    first_member = head[30:]  # Its name follows a header of 30 bytes.
    return first_member.startswith(_INSPECT_MEMBERS) or path.suffix.lower() == ".eval"


def _is_completion(keys: set[str]) -> bool:
    if not keys & {"id", "task_id"}:
        return False
    has_text = bool(keys & {"text", "completion", "reasoning_content"}) or keys >= {"content", "reasoning"}
    is_graded = bool(keys & {"correct", "is_correct"})
    return "outputs" in keys or (has_text and not is_graded)


def _is_json(path: Path) -> bool:
    lines = (line.strip() for line in read_lines(path, None, MAX_FILE_BYTES))
    first_line = next(filter(None, lines), "")
    return path.suffix.lower() in (".json", *_LINES_SUFFIXES) or bool(_JSON_START.match(first_line))


def _first_object(path: Path) -> dict[str, Any]:
    """The first record of JSON Lines, or the whole of a JSON document."""
    try:
        return next((record for _, record in read_json_lines(path)), {})
    except RetcalError:
        if path.suffix.lower() in _LINES_SUFFIXES:
            raise
    document = read_json(path)
    return document if isinstance(document, dict) else {}
