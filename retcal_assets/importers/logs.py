"""What evaluation logs have in common: choosing one scoring, and turning its samples into a cell."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, NamedTuple

from pydantic import JsonValue

from retcal_assets.errors import RetcalError
from retcal_assets.files import cell_text
from retcal_assets.hashing import canonical_json, digest
from retcal_assets.importers.bundle import ImportedCell, ImportedTask, ImportOptions
from retcal_assets.importers.checks import check_size
from retcal_assets.importers.naming import arm_for
from retcal_assets.importers.scores import Range, averaged, scored
from retcal_assets.names import listing

Settings = dict[str, JsonValue]

_SKILL_FIELDS = ("skill", "subject", "category", "family", "topic")
_GREEDY = {
    "lm-eval": "do_sample=false,temperature=0",
    "inspect": "--temperature 0",
    "lighteval": "temperature=0",
    "inspect/hf": "-M do_sample=false",
}
# Inspect scores N, no answer, as 0, and P, partly right, as a half.
_GRADES = {"c": 1, "true": 1, "yes": 1, "p": 0.5, "i": 0, "n": 0, "false": 0, "no": 0}
RIGHT_OR_WRONG = re.compile(r"acc|match|correct|pass|verify|^em$|^exact$")


@dataclass(frozen=True)
class Sample:
    key: str
    """The tool's own id, which the epochs of one sample share."""
    task: ImportedTask
    score: object


@dataclass(frozen=True)
class Scoring:
    """All samples of a task under one metric and filter."""

    metric: str
    filter: str | None
    samples: list[Sample]
    conditions: Settings
    unfit: str | None = None
    """Why it counts no right answers, which matters only if it is chosen."""
    total: tuple[int, int] | None = None
    """Right answers and tasks, where the log has no samples."""


@dataclass(frozen=True)
class Log:
    """One model on one of the tool's tasks."""

    tool: str
    task: str
    where: str
    run: str
    """Logs of one run that have the same screen form one cell."""
    arm: str
    screen: str
    scorings: list[Scoring]
    provenance: Settings
    warnings: list[str] = field(default_factory=list)


class _Graded(NamedTuple):
    """A log under the one scoring that counts."""

    log: Log
    scoring: Scoring
    tasks: list[ImportedTask]


def content_id(document: object) -> str:
    return digest(document)[:16]


def skill_in(fields: Mapping[str, object]) -> str | None:
    for key in _SKILL_FIELDS:
        value = fields.get(key)
        if isinstance(value, str) and value:
            return value
    return None


def described(
    model: str, revision: Any, dtype: str, arguments: Mapping[str, object], **rest: JsonValue
) -> tuple[str, Settings]:
    """The arm's default name, and what is known of its provenance. `arguments` are the model's."""
    quantization = _quantization(arguments)
    provenance = rest | {
        "model": model.rstrip("/"),
        "revision": revision,
        "dtype": None if dtype == "auto" else dtype,
        "quantization": quantization,
    }
    return arm_for(model, revision, quantization), {key: value for key, value in provenance.items() if value}


def _quantization(arguments: Mapping[str, object]) -> str:
    for bits in ("4bit", "8bit"):
        if str(arguments.get(f"load_in_{bits}")).lower() == "true":
            return bits
    return cell_text(arguments.get("quantization") or arguments.get("gguf_file"))


def read_logs(logs: Sequence[Log], options: ImportOptions, warnings: list[str]) -> list[ImportedCell]:
    """A task that the options do not settle is an error, unless they were meant for other tasks."""
    _check_offered(logs, options)
    cells: dict[tuple[str, str], list[_Graded]] = {}
    unsettled: list[RetcalError] = []
    any_chosen = False
    any_samples = any(scoring.samples for scoring in _all_scorings(logs))
    for log in logs:
        scorings = _matching(log, options)
        if options.first_scoring and len(scorings) > 1:
            scorings = [_first_fit(log, scorings, warnings)]
        is_named = scorings[0].metric in options.metrics or scorings[0].filter in options.filters
        chosen = len(scorings) == 1 and is_named
        try:
            graded = _graded(log, scorings, options)
        except RetcalError as error:
            if any_samples and not scorings[0].samples:
                warnings.append(f"left out {error}")  # A stray summary does not stop the real logs.
            elif chosen or options.first_scoring:
                raise
            else:
                unsettled.append(error)
            continue
        any_chosen |= chosen
        cells.setdefault((log.run, log.screen), []).append(graded)
        warnings += [*log.warnings, *_setting_warnings(log)]
    if unsettled and not any_chosen:
        raise RetcalError(_each_cause_once(unsettled))
    warnings += [f"left out {error}" for error in unsettled]
    return [_cell(parts, warnings) for parts in cells.values()]


def _all_scorings(logs: Sequence[Log]) -> Iterator[Scoring]:
    for log in logs:
        yield from log.scorings


def _first_fit(log: Log, scorings: list[Scoring], warnings: list[str]) -> Scoring:
    """The first that counts right answers, if any does."""
    first = next((scoring for scoring in scorings if not scoring.unfit), scorings[0])
    name = first.metric
    if first.filter not in (None, "none"):
        name += f" under the filter {first.filter}"
    warnings.append(
        f"{log.screen} is scored in several ways, and is judged by {name}. --metric and --filter choose."
    )
    return first


def _each_cause_once(errors: list[RetcalError]) -> str:
    """Every arm's log of a task has the same choices, and one mention is enough."""
    by_cause: dict[str, str] = {}
    for error in errors:
        _, _, cause = str(error).partition(": ")
        by_cause.setdefault(cause, str(error))
    return "\n".join(sorted(by_cause.values())[:8])


def _setting_warnings(log: Log) -> Iterator[str]:
    if any(scoring.conditions.get("sampling") for scoring in log.scorings):
        backend = log.scorings[0].conditions.get("backend")
        switch = _GREEDY.get(f"{log.tool}/{backend}", _GREEDY[log.tool])
        yield f"{log.run}: the replies were sampled, so some flips are chance. Prefer {switch}, or several epochs."
    if log.tool == "lm-eval" and log.provenance.get("cached"):
        yield (
            f"{log.run}: lm-eval ran with --use_cache. Its cache does not tell models apart, so these responses "
            "are another model's if that cache was shared."
        )


def _check_offered(logs: Sequence[Log], options: ImportOptions) -> None:
    for kind, choices in (("metric", options.metrics), ("filter", options.filters)):
        offered = {getattr(scoring, kind) for scoring in _all_scorings(logs)} - {None}
        for choice in choices:
            if not offered:
                tools = "lm-eval, Inspect and lighteval" if kind == "metric" else "lm-eval"
                raise RetcalError(f"--{kind} applies to {tools} logs, and none of these files is one.")
            if choice not in offered:
                raise RetcalError(
                    f"--{kind} {choice} matches nothing. The choices are {listing(sorted(offered), 40)}."
                )


def _matching(log: Log, options: ImportOptions) -> list[Scoring]:
    scorings = log.scorings
    for kind, choices in (("filter", options.filters), ("metric", options.metrics)):
        matches = [scoring for scoring in scorings if getattr(scoring, kind) in choices]
        names = sorted({getattr(scoring, kind) for scoring in matches})
        if len(names) > 1:
            raise RetcalError(
                f"{log.where}: {log.task} can be scored by one {kind} only, and you chose {listing(names)}."
            )
        scorings = matches or scorings
    return scorings


def _choices(log: Log, scorings: list[Scoring]) -> str:
    asks = []
    for kind in ("filter", "metric"):
        names = list(dict.fromkeys(getattr(scoring, kind) for scoring in scorings))
        if len(names) > 1:
            asks.append(" or ".join(f"--{kind} {name}" for name in names[:40]))
    return f"{log.where}: {log.task} is scored in several ways. Choose {', and '.join(asks)}."


def _graded(log: Log, scorings: list[Scoring], options: ImportOptions) -> _Graded:
    if len(scorings) > 1:
        raise RetcalError(_choices(log, scorings))
    (scoring,) = scorings
    limits = _range(scoring, options)
    if scoring.unfit:
        raise RetcalError(f"{log.where}: {scoring.unfit}")
    if limits:
        scoring = replace(scoring, conditions=scoring.conditions | {"range": [*limits]})
    return _Graded(log, scoring, _scored_tasks(scoring, limits))


def _scored_tasks(scoring: Scoring, limits: Range | None) -> list[ImportedTask]:
    epochs: dict[str, list[ImportedTask]] = {}
    for sample in scoring.samples:
        text = cell_text(sample.score)
        try:
            value = _GRADES[text.lower()] if text.isalpha() and not limits else float(text)
        except (KeyError, ValueError):
            raise RetcalError(
                f"{sample.task.where}: {scoring.metric} is {text[:60] or 'missing'}, which is no score. "
                "retcal needs a metric that gives each task a number of its own."
            ) from None
        epochs.setdefault(sample.key, []).append(scored(sample.task, value, limits, scoring.metric))
    return list(map(averaged, epochs.values()))


def _range(scoring: Scoring, options: ImportOptions) -> Range | None:
    """The stated range is not for the metrics beside it that are right or wrong."""
    values = {cell_text(sample.score).lower() for sample in scoring.samples}
    counts = values <= {"0", "1"} and RIGHT_OR_WRONG.search(scoring.metric)
    return None if counts or values <= _GRADES.keys() else options.score_range


def _cell(parts: list[_Graded], warnings: list[str]) -> ImportedCell:
    """One cell of the subtasks of a group."""
    parts = sorted(parts, key=lambda part: part.log.task)
    log = parts[0].log
    where = log.where if len(parts) == 1 else log.run
    tasks: list[ImportedTask] = []
    for part in parts:
        tasks += part.tasks
    totals = [part.scoring.total for part in parts if part.scoring.total]
    size = len(tasks) + sum(count for _, count in totals)
    check_size(size, where)
    repeats = len(tasks) - len({task.task_id for task in tasks})
    if repeats:
        warnings.append(
            f"{where}: {repeats} of {len(tasks)} tasks repeat another's document. They count, as they do for "
            f"{log.tool}, but are no independent evidence, so intervals are too narrow if they are many."
        )
    conditions = {"tool": log.tool, **_merged([part.scoring.conditions for part in parts])}
    return ImportedCell(
        log.arm,
        log.screen,
        where,
        size,
        correct=sum(right for right, _ in totals) if totals else None,
        tasks=_with_distinct_ids(tasks) or None,
        suite=log.tool,
        conditions=conditions,
        provenance={"task": log.screen, **log.provenance},
    )


def _with_distinct_ids(tasks: list[ImportedTask]) -> tuple[ImportedTask, ...]:
    """Copies of a document are numbered by their skill and prompt, which do not depend on the log's order."""
    copies: Counter[str] = Counter()
    numbered = []
    for task in sorted(tasks, key=lambda task: (task.task_id, task.skill or "", task.prompt or "")):
        copies[task.task_id] += 1
        copy = copies[task.task_id]
        numbered.append(replace(task, task_id=f"{task.task_id}-{copy}") if copy > 1 else task)
    return tuple(numbered)


def _merged(subtasks: list[Settings]) -> Settings:
    merged: Settings = {}
    for key in dict.fromkeys(chain.from_iterable(subtasks)):
        values = [settings.get(key) for settings in subtasks]
        same = len({canonical_json(value) for value in values}) == 1
        merged[key] = values[0] if same else f"varies by subtask ({content_id(values)})"
    return merged
