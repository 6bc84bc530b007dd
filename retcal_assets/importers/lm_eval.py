"""lm-eval's output: a samples file per task, beside one results file with the same timestamp."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel, field_validator

from retcal_assets.errors import RetcalError
from retcal_assets.files import cell_text, read_json, read_json_lines, shown, validated
from retcal_assets.importers.bundle import ImportedTask
from retcal_assets.importers.checks import Label, check_size
from retcal_assets.importers.lm_eval_settings import Results, conditions, decoding, identity
from retcal_assets.importers.lm_eval_totals import total_scorings
from retcal_assets.importers.logs import Log, Sample, Scoring, Settings, content_id, skill_in
from retcal_assets.importers.naming import UNNAMED
from retcal_assets.names import listing, name_from
from retcal_assets.scoring.likelihood import RANKED

TOOL = "lm-eval"
_STAMPED = re.compile(r"(.*)_([0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9.-]+)")
_ROW_FIELDS = {"doc_hash", "prompt_hash", "target_hash"}


class _Row(BaseModel, extra="allow"):
    doc_id: Label
    doc: dict[str, Any]
    target: Any = None
    arguments: dict[str, dict[str, Any]] = {}
    resps: list[Any] = []
    filtered_resps: list[Any] = []
    filter: str = "none"
    metrics: list[str] | None = None

    @field_validator("arguments", mode="before")
    @classmethod
    def _named(cls, value: object) -> object:
        """Older versions write each request as a list."""
        if not isinstance(value, list) or not all(isinstance(request, list) for request in value):
            return value
        named = {}
        for number, request in enumerate(value):
            named[str(number)] = {f"arg_{index}": part for index, part in enumerate(request)}
        return named

    def scores(self) -> dict[str, Any]:
        """Older versions do not list a row's metrics."""
        fields = self.model_extra or {}
        return {name: fields.get(name) for name in self.metrics or sorted(set(fields) - _ROW_FIELDS)}

    def request(self) -> dict[str, Any]:
        return next(iter(self.arguments.values()), {})


@dataclass
class _Run:
    path: Path
    """Of its results file."""
    results: Results
    is_whole: bool
    """Whether the results file itself is imported, which stands for all of the run's tasks."""
    samples: dict[str, Path] = field(default_factory=dict)
    """The samples files that are imported, by task."""


def read_runs(results_files: Sequence[Path], samples_files: Sequence[Path], warnings: list[str]) -> list[Log]:
    """A results file stands for all tasks of its run, and a samples file for its own."""
    runs = {path.resolve(): _Run(path, _results(path), is_whole=True) for path in results_files}
    logs = []
    for path in samples_files:
        task, stamp = _task_and_stamp(path)
        sibling = _results_beside(path, stamp)
        if sibling is None:
            logs.append(_lone_log(path, task))
            continue
        if sibling.resolve() not in runs:
            runs[sibling.resolve()] = _Run(sibling, _results(sibling), is_whole=False)
        runs[sibling.resolve()].samples[task] = path
    totals = []
    for run in runs.values():
        with_samples, without = _logs_of(run)
        logs += with_samples
        totals += without
    sampled = set(map(_subject, logs))
    for log in totals:
        if _subject(log) in sampled:
            warnings.append(
                f"passed over {log.screen} in {log.where}: it has no samples, and another run of {log.arm} has."
            )
        else:
            logs.append(log)
    return logs


def _logs_of(run: _Run) -> tuple[list[Log], list[Log]]:
    """Those of the tasks that have samples, and those of the tasks that have only totals."""
    groups = {task: run.results.group_of(task) for task in run.results.configs}
    files = run.samples
    totals = []
    if run.is_whole:
        files = _all_samples(run.path, groups) | files
        totals = [
            _total_log(run.path, run.results, task, groups[task]) for task in groups if task not in files
        ]
    incomplete = {group for task, group in groups.items() if task not in files}
    logs = []
    for task, path in files.items():
        if task not in groups:
            raise RetcalError(f"{shown(path)}: {shown(run.path)} lists no task {task!r}.")
        # A part of a group must not pass for the whole.
        screen = task if groups[task] in incomplete else groups[task]
        logs.append(_log(path, task, screen, run.path, run.results))
    return logs, totals


def _subject(log: Log) -> tuple[str, object, str]:
    return log.arm, log.provenance.get("model"), log.screen


def _results(path: Path) -> Results:
    return validated(Results, read_json(path), shown(path))


def _task_and_stamp(path: Path) -> tuple[str, str | None]:
    stem = shown(Path(path.stem)).removeprefix("samples_")
    stamped = _STAMPED.fullmatch(stem)
    return (stamped[1], stamped[2]) if stamped else (stem, None)


def _results_beside(path: Path, stamp: str | None) -> Path | None:
    """`--output_path name.json` puts that name where `results` usually stands."""
    stamped = sorted(path.parent.glob(f"*_{stamp}.json")) if stamp else []
    siblings = [file for file in stamped if file != path and not file.name.startswith("samples_")]
    return min(siblings, key=lambda file: not file.name.startswith("results_"), default=None)


def _all_samples(path: Path, groups: Mapping[str, str]) -> dict[str, Path]:
    """A group has the samples of all of its subtasks, or of none."""
    _, stamp = _task_and_stamp(path)
    files = [*path.parent.glob("samples_*.json"), *path.parent.glob("samples_*.jsonl")]
    beside = {_task_and_stamp(file): file for file in files}
    found = {task: beside[task, stamp] for task in groups if (task, stamp) in beside}
    sampled = {groups[task] for task in found}
    missing = [task for task in groups if task not in found and groups[task] in sampled]
    if missing or not groups:
        raise RetcalError(
            f"{shown(path)}: found no samples file for {listing(missing)} beside it. Run lm-eval with "
            "--log_samples, or name the samples files to import."
        )
    return found


def _total_log(path: Path, results: Results, task: str, screen: str) -> Log:
    where = shown(path)
    scorings = total_scorings(results, task)
    warning = (
        f"{where}: no samples lie beside it, so only totals are imported, which are weaker evidence. "
        "--log_samples lets retcal pair the tasks."
    )
    arm, provenance = identity(results)
    return Log(TOOL, task, where, where, arm, name_from(screen), scorings, provenance, [warning])


def _lone_log(path: Path, task: str) -> Log:
    where = shown(path)
    warning = f"{where}: no results file lies beside it, so its prompt settings and its length go unchecked."
    return Log(TOOL, task, where, where, UNNAMED, name_from(task), _scorings(path), {}, [warning])


def _log(path: Path, task: str, screen: str, results_path: Path, results: Results) -> Log:
    where = shown(path)
    run = shown(results_path)
    count = results.n_samples[task].effective if task in results.n_samples else None
    reported = results.results.get(task, {})
    found = _scorings(path, skill=task if screen != task else None)
    filters = {key.partition(",")[2] for key in reported if "," in key}
    absent = sorted(filters - {scoring.filter for scoring in found})
    if absent:
        raise RetcalError(
            f"{where}: {run} reports the filter {listing(absent)}, which no row names. The file is cut "
            "short, or comes from an lm-eval too old to record each row's filter."
        )
    scorings = []
    prompts = [sample.task.prompt or "" for sample in found[0].samples]
    for scoring in found:
        if count is not None and len(scoring.samples) < count:
            raise RetcalError(
                f"{where}: {scoring.metric} under the filter {scoring.filter} has {len(scoring.samples)} "
                f"of the {count} samples that {run} reports. The log is incomplete."
            )
        settings = conditions(results, task, scoring.metric, scoring.filter or "none", prompts)
        unfit = results.not_a_score(task, scoring.metric)
        scorings.append(replace(scoring, conditions=scoring.conditions | settings, unfit=unfit))
    arm, provenance = identity(results)
    return Log(TOOL, task, where, run, arm, name_from(screen), scorings, provenance)


def _scorings(path: Path, skill: str | None = None) -> list[Scoring]:
    scorings: dict[tuple[str, str], Scoring] = {}
    seen: dict[str, dict[str, str]] = {}
    for where, record in read_json_lines(path):
        row = validated(_Row, record, where)
        rows = seen.setdefault(row.filter, {})
        if row.doc_id in rows:
            raise RetcalError(
                f"{where}: document {row.doc_id} under the filter {row.filter} "
                f"is repeated from {rows[row.doc_id]}."
            )
        rows[row.doc_id] = where
        check_size(len(rows), where)
        scores = row.scores()
        if not scores:
            raise RetcalError(f"{where}: the row has no score.")
        task = _task(row, where, skill)
        for metric, score in scores.items():
            if (metric, row.filter) not in scorings:
                scorings[metric, row.filter] = _empty_scoring(row, metric)
            picked = replace(task, parsed=_likeliest(row)) if metric == "acc" and _is_ranked(row) else task
            scorings[metric, row.filter].samples.append(Sample(row.doc_id, picked, score))
    if not scorings:
        raise RetcalError(f"{shown(path)}: the file has no samples.")
    return list(scorings.values())


def _empty_scoring(row: _Row, metric: str) -> Scoring:
    settings: Settings = {"metric": metric, "filter": row.filter}
    # A request's second argument holds the decoding settings, if it asks for text.
    arguments = row.request().get("arg_1")
    if isinstance(arguments, dict):
        settings |= decoding(arguments)
    return Scoring(metric, row.filter, [], settings)


def _task(row: _Row, where: str, skill: str | None) -> ImportedTask:
    completion: str | None
    if _is_ranked(row):
        # No text is generated, but equal log-likelihoods give a shared cache away just as well.
        completion = RANKED + " ".join(cell_text(likelihood) for likelihood, _ in row.filtered_resps)
        parsed = None
    else:
        completion = _first_text(row.resps)
        parsed = _first_text(row.filtered_resps)
        if row.resps and completion is None:
            completion = ""  # A null reply.
    return ImportedTask(
        content_id(row.doc),
        where,
        skill=skill or skill_in(row.doc),
        prompt=cell_text(row.request().get("arg_0")) or None,
        expected=cell_text(row.target) or None,
        parsed=None if parsed == "[invalid]" else parsed,
        completion=completion,
    )


def _is_ranked(row: _Row) -> bool:
    """Whether the responses are pairs of a log-likelihood and whether it was the greedy choice."""
    return bool(row.filtered_resps) and all(
        isinstance(pair, list) and len(pair) == 2 and str(pair[1]) in ("True", "False")
        for pair in row.filtered_resps
    )


def _likeliest(row: _Row) -> str | None:
    try:
        values = [float(pair[0]) for pair in row.filtered_resps]
    except (TypeError, ValueError):
        return None
    if len(values) < 2 or any(map(math.isnan, values)):
        return None
    return str(values.index(max(values)))


def _first_text(value: object) -> str | None:
    while isinstance(value, list) and value:
        value = value[0]
    return value if isinstance(value, str) else None
