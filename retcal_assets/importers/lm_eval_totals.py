"""Counts of right answers, recovered from the means in an lm-eval results file that has no samples."""

import math
from typing import Any

from retcal_assets.files import cell_text
from retcal_assets.importers.lm_eval_settings import Results, conditions
from retcal_assets.importers.logs import RIGHT_OR_WRONG, Scoring, Settings


def total_scorings(results: Results, task: str) -> list[Scoring]:
    fields = results.configs[task].model_extra or {}
    reported = results.results.get(task, {})
    counts = results.n_samples.get(task)
    size = (counts.effective if counts else reported.get("sample_len")) or 0
    options = fields.get("dataset_kwargs")
    # With no documents to hash, only these tell two benchmarks of one name apart.
    dataset: Settings = {
        "dataset": " ".join(cell_text(fields.get(key)) for key in ("dataset_path", "dataset_name")).strip(),
        "dataset_split": fields.get("test_split") or fields.get("validation_split"),
        "dataset_files": options.get("data_files") if isinstance(options, dict) else None,
        "dataset_size": counts.original if counts else None,
    }
    scorings = []
    for key, mean in reported.items():
        metric, _, filter_name = key.partition(",")
        if not filter_name or metric.endswith("_stderr"):
            continue
        unfit = results.not_a_score(task, metric) or _not_a_count(results, task, key, size)
        settings: Settings = {"metric": metric, "filter": filter_name}
        settings |= conditions(results, task, metric, filter_name, [])
        settings |= dataset
        total = None if unfit else (round(mean * size), size)
        scorings.append(Scoring(metric, filter_name, [], settings, unfit, total))
    return scorings or [Scoring("none", "none", [], {}, f"it has neither samples nor a score for {task}.")]


def _not_a_count(results: Results, task: str, key: str, size: object) -> str | None:
    metric, _, filter_name = key.partition(",")
    mean = results.results[task][key]
    error = results.results[task].get(f"{metric}_stderr,{filter_name}")
    if not isinstance(size, int) or not 0 < size < 2**53:
        return f"it has no samples of {task}, nor their number. Run lm-eval with --log_samples."
    averaged = results.metric_entry(task, metric).get("aggregation") in (None, "mean")
    if averaged and _is_share_of(size, mean) and _is_right_or_wrong(metric, mean, error, size):
        return None
    return (
        f"{metric} of {task} is {cell_text(mean)[:40]}, which is not known to be a count of right answers out of "
        f"{size}. Choose a metric that gives each task 0 or 1, or run lm-eval with --log_samples."
    )


def _is_share_of(size: int, mean: Any) -> bool:
    """Whether it is a whole number of tasks out of `size`."""
    if type(mean) not in (int, float) or not 0 <= mean <= 1:
        return False
    return bool(abs(mean - round(mean * size) / size) < 1e-7)


def _is_right_or_wrong(metric: str, mean: float, standard_error: object, size: int) -> bool:
    """Partial credit can add up to a whole number too, but then spreads less than zeros and ones do."""
    if isinstance(standard_error, float) and standard_error > 0:
        return standard_error > 0.9 * math.sqrt(mean * (1 - mean) / size)
    return bool(RIGHT_OR_WRONG.search(metric))
