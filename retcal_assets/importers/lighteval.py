"""lighteval's details: a Parquet file for each task, under `details/<model>/<date>/`, beside `results/<model>/`."""

import ast
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from retcal_assets.errors import RetcalError
from retcal_assets.files import cell_text, read_json, shown
from retcal_assets.files.parquet import read_parquet_rows
from retcal_assets.importers.bundle import ImportedTask
from retcal_assets.importers.checks import check_size
from retcal_assets.importers.logs import Log, Sample, Scoring, Settings, content_id, described
from retcal_assets.names import name_from
from retcal_assets.scoring.likelihood import RANKED

TOOL = "lighteval"
_NAME = re.compile(
    r"(?:details_)?(?:[^|]*\|(?=[^|]*\|))?(?P<task>[^|]+?)(?:[|_](?P<shots>\d+))?(?:_(?P<date>\d{4}-.*))?"
)
_COLUMNS = (
    "doc",
    "model_response",
    "metric",
    "metrics",
    "example",
    "choices",
    "gold",
    "gold_index",
    "predictions",
)


def is_details(columns: list[str]) -> bool:
    """In today's layout, or in the flat one from before version 0.10."""
    names = set(columns)
    return names >= {"doc", "model_response", "metric"} or names >= {"example", "predictions", "metrics"}


def read_details(path: Path) -> Log:
    where = shown(path)
    named = _NAME.fullmatch(shown(Path(path.stem)))
    task, shots, date = named.group("task", "shots", "date") if named else (path.stem, None, None)
    screen, _, skill = task.partition(":")
    by_metric = _samples_by_metric(path, skill or None)
    model, general = _run(path.resolve(), date)
    settings = _conditions(general.get("model_config") or {})
    if shots:
        settings["few_shot"] = int(shots)
    arm, provenance = described(cell_text(general.get("model_name")) or model, None, "", {})
    scorings = []
    for metric, samples in by_metric.items():
        scorings.append(Scoring(metric, None, samples, {"metric": metric, **settings}))
    warnings = []
    if not general:
        warnings.append(f"{where}: its results file was not found, so its decoding settings go unchecked.")
    return Log(TOOL, task, where, shown(path.parent), arm, name_from(screen), scorings, provenance, warnings)


def _samples_by_metric(path: Path, skill: str | None) -> dict[str, list[Sample]]:
    by_metric: dict[str, list[Sample]] = {}
    count = 0
    for where, row in read_parquet_rows(path, _COLUMNS):
        count += 1
        check_size(count, shown(path))
        task = _task(row, where, skill)
        metrics = _decoded(row.get("metric") or row.get("metrics"))
        if not isinstance(metrics, dict) or not metrics:
            raise RetcalError(f"{where}: the row has no score.")
        for metric, value in metrics.items():
            by_metric.setdefault(metric, []).append(Sample(str(count), task, value))
    if not by_metric:
        raise RetcalError(f"{shown(path)}: it has no rows.")
    if any(len(samples) != count for samples in by_metric.values()):
        raise RetcalError(f"{shown(path)}: some rows lack a metric that others have.")
    return by_metric


def _task(row: dict[str, Any], where: str, skill: str | None) -> ImportedTask:
    """Before version 0.10, a row is flat, and its lists may be text."""
    doc = row.get("doc") or {key: _decoded(row.get(key)) for key in ("choices", "gold_index", "gold")}
    query = doc.get("query") or row.get("example")
    choices = doc.get("choices") or []
    golds = doc.get("gold") or _choices_at(doc.get("gold_index"), choices)
    expected = golds[0] if len(golds) == 1 else golds or None
    return ImportedTask(
        content_id([query, choices, golds]),
        where,
        skill=skill,
        prompt=cell_text(query) or None,
        expected=cell_text(expected) or None,
        completion=_completion(row),
    )


def _choices_at(gold_index: object, choices: list[Any]) -> list[Any]:
    indexes = gold_index if isinstance(gold_index, list) else [gold_index]
    return [choices[index] for index in indexes if isinstance(index, int) and 0 <= index < len(choices)]


def _completion(row: dict[str, Any]) -> str | None:
    """The first reply or, for a task that is scored by likelihood, the figures of its choices."""
    response = row.get("model_response") or {}
    replies = response.get("text") or response.get("logprobs") or _decoded(row.get("predictions"))
    if not isinstance(replies, list) or not replies:
        return None
    first = replies[0]
    if isinstance(first, list) and first and isinstance(first[0], str):
        return first[0]
    if first is None or isinstance(first, str):
        return first
    return RANKED + cell_text(replies)


def _decoded(value: Any) -> Any:
    if isinstance(value, str):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return ast.literal_eval(value)
    return value


def _run(path: Path, date: str | None) -> tuple[str, dict[str, Any]]:
    """The model that the folders name, and the general part of the run's results file if that is found."""
    root = next((folder for folder in path.parents if folder.name == "details"), None)
    if root is None or root == path.parent:
        return "", {}
    model = path.parent.parent.relative_to(root)
    results = root.parent / "results" / model / f"results_{date}.json"
    document = read_json(results) if results.is_file() else None
    general = document.get("config_general") if isinstance(document, dict) else None
    return model.as_posix(), general if isinstance(general, dict) else {}


def _conditions(model: dict[str, Any]) -> Settings:
    given = model.get("generation_parameters")
    if not isinstance(given, dict):
        return {}
    rest = {key: value for key, value in given.items() if value is not None}
    temperature = rest.pop("temperature", 0)
    return {
        "sampling": bool(temperature),
        "temperature": temperature,
        "max_tokens": rest.pop("max_new_tokens", "default"),
        "other_decoding": rest,
        "system_message": model.get("system_prompt") or "",
    }
