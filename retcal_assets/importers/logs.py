"""What evaluation logs have in common: choosing one scoring, and turning its samples into a cell."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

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
_GRADES = {**dict.fromkeys(("c", "true", "yes"), 1), **dict.fromkeys(("i", "n", "false", "no"), 0), "p": 0.5}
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


def content_id(document: object) -> str:
    return digest(document)[:16]


def skill_in(fields: Mapping[str, object]) -> str | None:
    return next((value for key in _SKILL_FIELDS if isinstance(value := fields.get(key), str) and value), None)


def described(
    model: str, revision: Any, dtype: str, arguments: Mapping[str, object], **rest: JsonValue
) -> tuple[str, Settings]:
    """The arm's default name, and what is known of its provenance. `arguments` are the model's."""
    flags = [f"{bits}bit" for bits in (4, 8) if str(arguments.get(f"load_in_{bits}bit")).lower() == "true"]
    quantization = next(iter(flags), cell_text(arguments.get("quantization") or arguments.get("gguf_file")))
    provenance = rest | {
        "model": model.rstrip("/"),
        "revision": revision,
        "dtype": None if dtype == "auto" else dtype,
        "quantization": quantization,
    }
    return arm_for(model, revision, quantization), {key: value for key, value in provenance.items() if value}


def read_logs(logs: Sequence[Log], options: ImportOptions, warnings: list[str]) -> list[ImportedCell]:
    """A task that the options do not settle is an error, unless they were meant for other tasks."""
    _check_offered(logs, options)
    cells: dict[tuple[str, str], list[tuple[Log, Scoring, list[ImportedTask]]]] = {}
    unsettled: list[RetcalError] = []
    any_chosen = False
    sampled = any(scoring.samples for log in logs for scoring in log.scorings)
    for log in logs:
        scorings = _matching(log, options)
        if options.first_scoring and len(scorings) > 1:
            first = min(scorings, key=lambda scoring: bool(scoring.unfit))
            way = first.metric
            if first.filter not in (None, "none"):
                way += f" under the filter {first.filter}"
            warnings.append(
                f"{log.screen} is scored in several ways, and is judged by {way}. --metric and --filter choose."
            )
            scorings = [first]
        chosen = len(scorings) == 1 and (
            scorings[0].metric in options.metrics or scorings[0].filter in options.filters
        )
        try:
            if len(scorings) > 1:
                raise RetcalError(_choices(log, scorings))
            tasks = _graded(log, scorings[0], limits := _range(scorings[0], options))
        except RetcalError as error:
            if sampled and not scorings[0].samples:
                warnings.append(f"left out {error}")  # A stray summary does not stop the real logs.
            elif chosen or options.first_scoring:
                raise
            else:
                unsettled.append(error)
            continue
        any_chosen |= chosen
        scoring = (
            replace(scorings[0], conditions=scorings[0].conditions | {"range": [*limits]})
            if limits
            else scorings[0]
        )
        cells.setdefault((log.run, log.screen), []).append((log, scoring, tasks))
        warnings += [*log.warnings, *_setting_warnings(log)]
    if unsettled and not any_chosen:
        # Every arm's log of a task has the same choices, and one mention is enough.
        distinct = {str(error).partition(": ")[2]: str(error) for error in reversed(unsettled)}
        raise RetcalError("\n".join(sorted(distinct.values())[:8]))
    warnings += [f"left out {error}" for error in unsettled]
    return [_cell(parts, warnings) for parts in cells.values()]


def _setting_warnings(log: Log) -> Iterator[str]:
    if any(scoring.conditions.get("sampling") for scoring in log.scorings):
        switch = _GREEDY.get(f"{log.tool}/{log.scorings[0].conditions.get('backend')}", _GREEDY[log.tool])
        yield f"{log.run}: the replies were sampled, so some flips are chance. Prefer {switch}, or several epochs."
    if log.tool == "lm-eval" and log.provenance.get("cached"):
        yield (
            f"{log.run}: lm-eval ran with --use_cache. Its cache does not tell models apart, so these responses "
            "are another model's if that cache was shared."
        )


def _check_offered(logs: Sequence[Log], options: ImportOptions) -> None:
    for kind, choices in (("metric", options.metrics), ("filter", options.filters)):
        offered = {getattr(scoring, kind) for log in logs for scoring in log.scorings} - {None}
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
        if len(names := sorted({getattr(scoring, kind) for scoring in matches})) > 1:
            raise RetcalError(
                f"{log.where}: {log.task} can be scored by one {kind} only, and you chose {listing(names)}."
            )
        scorings = matches or scorings
    return scorings


def _choices(log: Log, scorings: list[Scoring]) -> str:
    asks = []
    for kind in ("filter", "metric"):
        if len(names := list(dict.fromkeys(getattr(scoring, kind) for scoring in scorings))) > 1:
            asks.append(" or ".join(f"--{kind} {name}" for name in names[:40]))
    return f"{log.where}: {log.task} is scored in several ways. Choose {', and '.join(asks)}."


def _graded(log: Log, scoring: Scoring, limits: Range | None) -> list[ImportedTask]:
    if scoring.unfit:
        raise RetcalError(f"{log.where}: {scoring.unfit}")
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


def _cell(parts: list[tuple[Log, Scoring, list[ImportedTask]]], warnings: list[str]) -> ImportedCell:
    parts = sorted(parts, key=lambda part: part[0].task)
    log = parts[0][0]
    where = log.where if len(parts) == 1 else log.run
    found = [task for _, _, tasks in parts for task in tasks]
    totals = [scoring.total for _, scoring, _ in parts if scoring.total]
    size = len(found) + sum(count for _, count in totals)
    check_size(size, where)
    copies: Counter[str] = Counter()
    tasks = []
    # Copies of a document are told apart by their skill and prompt, which do not depend on the order.
    for task in sorted(found, key=lambda task: (task.task_id, task.skill or "", task.prompt or "")):
        copies[task.task_id] += 1
        copy = copies[task.task_id]
        tasks.append(replace(task, task_id=f"{task.task_id}-{copy}") if copy > 1 else task)
    if repeats := len(tasks) - len(copies):
        warnings.append(
            f"{where}: {repeats} of {len(tasks)} tasks repeat another's document. They count, as they do for "
            f"{log.tool}, but are no independent evidence, so intervals are too narrow if they are many."
        )
    conditions = {"tool": log.tool, **_merged([scoring.conditions for _, scoring, _ in parts])}
    return ImportedCell(
        log.arm,
        log.screen,
        where,
        size,
        correct=sum(right for right, _ in totals) if totals else None,
        tasks=tuple(tasks) or None,
        suite=log.tool,
        conditions=conditions,
        provenance={"task": log.screen, **log.provenance},
    )


def _merged(subtasks: list[Settings]) -> Settings:
    merged: Settings = {}
    for key in dict.fromkeys(key for settings in subtasks for key in settings):
        values = [settings.get(key) for settings in subtasks]
        same = len({canonical_json(value) for value in values}) == 1
        merged[key] = values[0] if same else f"varies by subtask ({content_id(values)})"
    return merged
