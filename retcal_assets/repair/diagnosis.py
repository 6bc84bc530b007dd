"""What a repair starts from: the verdict that stands against the model, and the causes that no repair cures."""

from retcal_assets.checks.probes import memorisation, never
from retcal_assets.errors import RetcalError
from retcal_assets.evaluation.plans.parties import party
from retcal_assets.evaluation.plans.plan import Plan
from retcal_assets.evaluation.probes.gathering import gather_probes
from retcal_assets.evaluation.verdicts.history import History
from retcal_assets.evaluation.verdicts.verdict import Verdict
from retcal_assets.names import listing
from retcal_assets.repair.bench import Bench
from retcal_assets.suites import BUILT_IN
from retcal_assets.suites.recitation import rows_with_details


def standing_fail(bench: Bench, arm: str) -> Verdict | None:
    """The latest. A repair takes it as it is, so that it is no second roll of the dice for the same weights."""
    catalog = bench.study.catalog()
    history, base = History(catalog), party(catalog, bench.base, [])
    latest = None
    for plan in history.standing(party(catalog, arm, [])):
        record = history.records.get(plan.attempt_id)
        if record and record.verdict == "fail" and any(map(base.same_as, plan.controls)):
            verdict = history.verdict(plan)
            _require_asked_again(bench, plan, verdict)
            latest = verdict
    return latest


def _require_asked_again(bench: Bench, plan: Plan, verdict: Verdict) -> None:
    """A copy must not pass only because the question that the model failed is left out."""
    request, catalog = bench.request, bench.study.catalog()
    failed = [check for check in verdict.checks if check.verdict == "fail" and check.blocks]
    names = {check.name for check in failed if check.kind == "probe"}
    asked = {catalog.screens[name].benchmark for name in request.screens} | set(request.suites)
    lacking = []
    for part in plan.parts():
        subject = part.part if part.benchmarks else (part.suite or "").partition("@")[0]
        has_failed = any(
            check.kind not in ("probe", "packaging") and check.benchmark in (None, subject)
            for check in failed
        )
        if has_failed and subject not in asked and (part.retrospective or subject in BUILT_IN):
            lacking.append(f"--suite for {subject}")
    if never.NAME in names and not set(plan.never) <= set(request.never):
        lacking.append("--never")
    files = set(request.training.sha256 if request.training else ())
    if memorisation.NAME in names and plan.training and not set(plan.training.sha256) <= files:
        lacking.append("--trained-on")
    if plan.production and plan.production != request.production and not plan.on_files_alone:
        lacking.append("--system and --temperature")
    if lacking:
        command = f" That check's repair is: {plan.repair}" if plan.repair else ""
        raise RetcalError(
            f"{verdict.arm} failed a check with {listing(lacking)}, which this repair lacks.{command}"
        )


def recited_rows(bench: Bench, verdict: Verdict) -> list[str]:
    """Nothing, unless it recites. Then all rows that hold a private detail, and those of recited passages."""
    if not any(
        check.name == memorisation.NAME and check.kind == "probe" and check.verdict == "fail" and check.blocks
        for check in verdict.checks
    ):
        return []
    catalog = bench.study.catalog()
    plans = [plan for plan in History(catalog).plans if plan.arm.name == verdict.arm and plan.training]
    probed = gather_probes(catalog, plans[-1], plans[-1].controls[0].name)
    recited = [memorisation.place_of(one) for one in probed.led_up if memorisation.is_leak(one)]
    return list(dict.fromkeys([*recited, *rows_with_details(bench.study.trained_on)]))
