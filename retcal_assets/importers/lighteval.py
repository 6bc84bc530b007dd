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
    return {"doc", "model_response", "metric"} <= {*columns} or {"example", "predictions", "metrics"} <= {
        *columns
    }


def read_details(path: Path) -> Log:
    where, named = shown(path), _NAME.fullmatch(shown(Path(path.stem)))
    task, shots, date = named.group("task", "shots", "date") if named else (path.stem, None, None)
    screen, _, skill = task.partition(":")
    samples: dict[str, list[Sample]] = {}
    count = 0
    for count, (place, row) in enumerate(read_parquet_rows(path, _COLUMNS), 1):
        check_size(count, where)
        found, metrics = _task(row, place, skill or None), _decoded(row.get("metric") or row.get("metrics"))
        if not isinstance(metrics, dict) or not metrics:
            raise RetcalError(f"{place}: the row has no score.")
        for metric, value in metrics.items():
            samples.setdefault(metric, []).append(Sample(str(count), found, value))
    if not samples or any(len(each) != count for each in samples.values()):
        raise RetcalError(
            f"{where}: {'some rows lack a metric that others have' if samples else 'it has no rows'}."
        )
    model, general = _run(path.resolve(), date)
    settings = _conditions(general.get("model_config") or {}) | ({"few_shot": int(shots)} if shots else {})
    arm, provenance = described(cell_text(general.get("model_name")) or model, None, "", {})
    scorings = [
        Scoring(metric, None, each, {"metric": metric, **settings}) for metric, each in samples.items()
    ]
    warnings = []
    if not general:
        warnings.append(f"{where}: its results file was not found, so its decoding settings go unchecked.")
    return Log(TOOL, task, where, shown(path.parent), arm, name_from(screen), scorings, provenance, warnings)


def _task(row: dict[str, Any], where: str, skill: str | None) -> ImportedTask:
    """Before version 0.10, a row is flat, and its lists may be text."""
    doc = row.get("doc") or {key: _decoded(row.get(key)) for key in ("choices", "gold_index", "gold")}
    query, response = doc.get("query") or row.get("example"), row.get("model_response") or {}
    choices, gold = doc.get("choices") or [], doc.get("gold_index")
    indexes = gold if isinstance(gold, list) else [gold]
    golds = doc.get("gold") or [choices[n] for n in indexes if isinstance(n, int) and 0 <= n < len(choices)]
    replies = response.get("text") or response.get("logprobs") or _decoded(row.get("predictions")) or []
    first = replies[0] if isinstance(replies, list) and replies else None
    first = first[0] if isinstance(first, list) and first and isinstance(first[0], str) else first
    return ImportedTask(
        content_id([query, choices, golds]),
        where,
        skill=skill,
        prompt=cell_text(query) or None,
        expected=cell_text(golds[0] if len(golds) == 1 else golds or None) or None,
        completion=first if first is None or isinstance(first, str) else RANKED + cell_text(replies),
    )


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
    if not isinstance(given := model.get("generation_parameters"), dict):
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
