"""What a verdict was reached by: the tasks that were asked, their scorer, and the sampling."""

import json
import re
from collections import Counter

from retcal_assets.engines.protocol import OWN_SAMPLING
from retcal_assets.evaluation.evidence.pairing import Pairing
from retcal_assets.evaluation.evidence.shortfalls import task_name
from retcal_assets.evaluation.plans.plan import Plan
from retcal_assets.evaluation.tasks.screens import task_rows
from retcal_assets.evaluation.verdicts.record import Subject
from retcal_assets.hashing import digest
from retcal_assets.store.records import Cell
from retcal_assets.suites.production import temperature_of

UNKNOWN = "unknown"
_SERVERS_OWN = "the server's own"


def suite_name(part: Plan) -> str:
    if part.benchmarks:
        return part.part
    if part.retrospective and len(part.screens) == 1:
        return part.screens[0]
    return re.sub(r"^(benchmark|lm-eval|inspect|lighteval):|@.*", "", part.suite or part.part)


def scorer_of(pairing: Pairing, rule: str) -> str:
    """Several, where the tasks name their own."""
    screen, cell, _ = pairing.cells[0]
    if not cell.grading or cell.grading.grader_version is None:
        conditions = json.loads(cell.conditions)
        metric, kept_by = conditions.get("metric", "imported scores"), conditions.get("filter", "none")
        return str(metric) if kept_by == "none" else f"{metric} ({kept_by})"
    chosen = pairing.catalog.scorers.get(screen.screen, {}).get("scorer") or rule
    return ", ".join(sorted({row["scorer"] or chosen for row in task_rows(pairing.catalog, screen)}))


def sampling_of(pairing: Pairing) -> str:
    screen, ours, theirs = pairing.cells[0]
    temperature = temperature_of(screen.suite)
    if temperature is not None and _SERVERS_OWN not in (_sampling(ours), _sampling(theirs)):
        return f"temperature {temperature:g}" if temperature else "greedy"
    return " and ".join(dict.fromkeys([_sampling(ours), _sampling(theirs)]))


def _sampling(cell: Cell) -> str:
    conditions = json.loads(cell.conditions)
    if OWN_SAMPLING in (json.loads(cell.provenance).get("versions") or {}):
        return _SERVERS_OWN
    sampling = conditions.get("sampling", False if cell.ran_here else None)
    if isinstance(sampling, dict) and "top_p" in sampling:
        return f"temperature {sampling['temperature']:g}, top_p {sampling['top_p']:g}"
    if sampling is None:
        return UNKNOWN
    return f"temperature {conditions.get('temperature', UNKNOWN)}" if sampling else "greedy"


def subjects_of(part: Plan, pairing: Pairing) -> list[Subject]:
    """What stored screens asked, by which a later attempt is known to ask it again."""
    if not part.retrospective:
        return []
    sizes = Counter[str]()
    prompts = {}
    for screen, cell, _ in pairing.cells:
        sizes[task_name(cell)] += screen.size
        if screen.fixed:
            # A file whose answers were corrected still asks the same.
            prompts[task_name(cell)] = digest(
                sorted(row["prompt"] for row in task_rows(pairing.catalog, screen))
            )
    return [Subject(name=name, tasks=size, prompts=prompts.get(name)) for name, size in sizes.items()]
