"""From evidence to a verdict: run the checks, take the worst that is not advisory, and explain it."""

import heapq
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from retcal_assets.checks.evidence import Evidence
from retcal_assets.checks.probes.evidence import Probed
from retcal_assets.checks.result import CheckResult, status_of
from retcal_assets.checks.running import check_files, check_probes, check_tasks
from retcal_assets.errors import RetcalError
from retcal_assets.evaluation.advice.cases import MOST_QUOTED, Case
from retcal_assets.evaluation.advice.explanation import explain
from retcal_assets.evaluation.advice.repairs import with_repair
from retcal_assets.evaluation.evidence.gathering import gather
from retcal_assets.evaluation.evidence.method import scorer_of, suite_name
from retcal_assets.evaluation.evidence.pairing import Pairing
from retcal_assets.evaluation.evidence.shortfalls import tasks_left_out
from retcal_assets.evaluation.plans.parties import Party
from retcal_assets.evaluation.plans.plan import Plan
from retcal_assets.evaluation.probes.gathering import cut_short, gather_probes, not_probed, written_replies
from retcal_assets.evaluation.verdicts.outcomes import outcome_of, over_benchmarks, with_file_checks
from retcal_assets.evaluation.verdicts.record import Example, FileDifference, LeftOut, Outcome, Record
from retcal_assets.evaluation.verdicts.warnings import pairing_warnings
from retcal_assets.models.packaging import UNSEEN
from retcal_assets.names import listing
from retcal_assets.stats.verdict import Cause, Status
from retcal_assets.store.catalog import Catalog
from retcal_assets.suites import BUILT_IN

_PICTURES_KEPT = 0.75
_MOST_CHANGED = 5


@dataclass(frozen=True)
class _Part:
    """One suite or benchmark, against one control."""

    plan: Plan
    pairing: Pairing
    evidence: Evidence
    results: Sequence[CheckResult]
    """As they are on their own, so that an advisory benchmark still has a verdict."""

    @property
    def checks(self) -> list[CheckResult]:
        """As they count in the whole: a benchmark's total takes its name, and an advisory one only reports."""
        benchmark = self.evidence.benchmark
        total, *rest = self.results
        if benchmark:
            total = replace(total, name=benchmark, kind="benchmark")
        return [
            replace(check, benchmark=benchmark, advisory=check.advisory or self.plan.advisory)
            for check in (total, *rest)
        ]

    @property
    def pictures_read(self) -> float:
        """The base's score on tasks with a picture. Nothing, where a loss of them has drowned among other tasks."""
        shown = [exchange for exchange in self.evidence.exchanges if exchange.base.saw_picture]
        of_base = sum(exchange.base.score for exchange in shown)
        of_model = sum(exchange.model.score for exchange in shown)
        is_accounted_for = of_model >= _PICTURES_KEPT * of_base or status_of(self.checks) == "fail"
        return of_base if is_accounted_for else 0

    @property
    def tasks_without_replies(self) -> int:
        return sum(screen.size for screen, ours, _ in self.pairing.cells if ours.detail != "completions")


@dataclass(frozen=True)
class _Against:
    control: Party
    parts: Sequence[_Part]
    own_checks: Sequence[CheckResult]
    """Those of the files, and the probes, which belong to no benchmark."""
    probed: Probed

    @property
    def checks(self) -> list[CheckResult]:
        on_tasks: list[CheckResult] = []
        for part in self.parts:
            on_tasks += part.checks
        return [*on_tasks, *self.own_checks]

    @property
    def lacks_cells(self) -> bool:
        return not all(part.evidence.judgement.is_final for part in self.parts)


def decide(catalog: Catalog, plan: Plan, uses: Mapping[str, int]) -> Record:
    """`uses` counts the gates that each stored screen has served."""
    controls = [_run_checks(catalog, plan, control) for control in plan.controls]
    verdict = _status(plan, controls)
    if verdict is None:
        raise RetcalError(f"The check of {plan.arm.name} still lacks replies. Ask again to resume it.")
    outcomes = {against.control.name: _outcome(plan, against) for against in controls}

    # The explanation is of the control against which the arm fares worst.
    tied = [against for against in controls if outcomes[against.control.name].verdict == verdict]
    deciding = min(tied, key=lambda against: outcomes[against.control.name].pooled_delta or 0)
    uses = {name: uses[name] for name in plan.stored_screens}
    cases = [_case(part) for part in deciding.parts]
    answered = [part for part in deciding.parts if part.pairing.cells]
    sampling = [part.sampling for part in outcomes[deciding.control.name].parts if part.sampling]

    parts = _all_parts(controls)
    engines: dict[str, str] = {}
    left_out: list[LeftOut] = []
    for part in parts:
        engines |= part.pairing.engines
        left_out += tasks_left_out(part.pairing)
    only_own_tasks = plan.retrospective and all(catalog.screens[name].fixed for name in plan.screens)
    explanation = explain(
        cases, deciding.own_checks, deciding.probed, verdict, _by_benchmark(catalog, uses), only_own_tasks
    )
    served = any(UNSEEN in differences for differences in plan.differences.values())
    return Record(
        verdict=verdict,
        screens=_screens_used(plan, outcomes),
        authenticated=not served and all(part.pairing.authenticated for part in parts),
        against=outcomes,
        checks=_all_checks(controls),
        differences=_file_differences(plan),
        explanation=with_repair(explanation, plan, deciding.checks, cases[0].converted),
        not_probed=not_probed(plan, deciding.control.name),
        fit=plan.fit,
        left_out=left_out,
        engines=engines,
        scorers={suite_name(part.plan): scorer_of(part.pairing, plan.grading) for part in answered},
        sampling="; ".join(dict.fromkeys(sampling)) or None,
        uses=uses,
        judges={part.plan.part: _judge_line(part.plan) for part in answered if part.plan.judging},
        most_changed=_most_changed(deciding.parts),
        only_own_tasks=only_own_tasks,
        warnings=_warnings(catalog, plan, controls),
    )


def status_now(catalog: Catalog, plan: Plan) -> Status | None:
    """What today's checks and grades make of an attempt. None if it lacks cells."""
    return _status(plan, [_run_checks(catalog, plan, control) for control in plan.controls])


def _run_checks(catalog: Catalog, plan: Plan, control: Party) -> _Against:
    parts = []
    for terms in cut_short(catalog, plan).parts():
        evidence, pairing = gather(catalog, terms, control.name)
        parts.append(_Part(terms, pairing, evidence, check_tasks(evidence)))
    evidence = replace(parts[0].evidence, pictures_read=sum(part.pictures_read for part in parts))
    probed = gather_probes(catalog, plan, control.name)
    replies = [reply.text for reply in written_replies(catalog, plan.arm.name)] if plan.never else []
    unread = sum(part.tasks_without_replies for part in parts)
    own_checks = [*check_files(evidence), *check_probes(probed, evidence, plan.never, replies, unread)]
    return _Against(control, parts, own_checks, probed)


def _status(plan: Plan, controls: Sequence[_Against]) -> Status | None:
    # Broken files fail whatever the model would have scored.
    if any(against.lacks_cells for against in controls) and not plan.doomed:
        return None
    checks = _all_checks(controls)
    status = status_of(checks)
    probes_wait = any(check.kind == "probe" and check.cause is Cause.NOT_RUN for check in checks)
    return None if probes_wait and status != "fail" else status


def _all_parts(controls: Sequence[_Against]) -> list[_Part]:
    parts: list[_Part] = []
    for against in controls:
        parts += against.parts
    return parts


def _all_checks(controls: Sequence[_Against]) -> list[CheckResult]:
    checks: list[CheckResult] = []
    for against in controls:
        checks += against.checks
    return checks


def _outcome(plan: Plan, against: _Against) -> Outcome:
    outcomes = {
        part.plan.part: outcome_of(part.plan, part.pairing, part.evidence, part.results)
        for part in against.parts
    }
    whole = over_benchmarks(outcomes, plan.policy.advisory) if plan.benchmarks else outcomes[plan.part]
    return with_file_checks(whole, against.own_checks)


def _case(part: _Part) -> Case:
    return Case(
        evidence=part.evidence,
        checks=part.checks,
        stored=part.plan.retrospective,
        is_built_in=not part.plan.retrospective and suite_name(part.plan) in BUILT_IN,
        is_fitted=bool(part.plan.fit),
        skills_left_out=(part.plan.fit or {}).get("left_out", {}),
        tasks_left_out=list(tasks_left_out(part.pairing)),
        engine_notice=part.pairing.engine_notice,
        has_earlier_checkpoint=_has_earlier_checkpoint(part.pairing.catalog, part.pairing.arm),
        converted=_is_converted(part.pairing.catalog, part.pairing.arm),
    )


def _has_earlier_checkpoint(catalog: Catalog, arm: str) -> bool:
    own = catalog.pinned[arm].files if arm in catalog.pinned else None
    if not own or not own.run:
        return False
    return any(
        other.files.run == own.run and other.files.step < own.step for other in catalog.pinned.values()
    )


def _is_converted(catalog: Catalog, arm: str) -> bool:
    pinned = catalog.pinned.get(arm)
    if not pinned:
        return False
    _, loaded_quantized = catalog.setup.precision(arm)
    return bool(pinned.files.gguf or pinned.files.quantization or loaded_quantized)


def _by_benchmark(catalog: Catalog, uses: Mapping[str, int]) -> dict[str, int]:
    return {catalog.screens[name].benchmark: count for name, count in uses.items()}


def _judge_line(part: Plan) -> str:
    assert part.judging
    return f"The judge {part.judging.judge} passed its exam on {part.part}. {part.judging.exam}"


def _most_changed(parts: Sequence[_Part]) -> list[Example]:
    """Of the prompts that have no answers."""
    unscored = [one for part in parts for one in part.evidence.exchanges if not one.model.is_scored]
    changed = heapq.nlargest(_MOST_CHANGED, unscored, key=lambda exchange: exchange.distance)
    return [Example.of(exchange, MOST_QUOTED) for exchange in changed if exchange.distance]


def _screens_used(plan: Plan, outcomes: Mapping[str, Outcome]) -> list[str]:
    if plan.retrospective:
        return plan.screens
    used: set[str] = set()
    follow_ups: list[str] = []
    for outcome in outcomes.values():
        for part in outcome.parts:
            used.update(part.screens)
            follow_ups += part.follow_ups
    planned = [name for part in plan.parts() for name in part.screens]
    return [*(name for name in planned if name in used), *dict.fromkeys(follow_ups)]


def _file_differences(plan: Plan) -> list[FileDifference]:
    found = []
    for control in plan.controls:
        for difference in plan.differences.get(control.name, ()):
            found.append(FileDifference(**difference._asdict(), against=control.name))
    return found


def _warnings(catalog: Catalog, plan: Plan, controls: Sequence[_Against]) -> list[str]:
    warnings = []
    for against in controls:
        for part in against.parts:
            warnings += pairing_warnings(plan, against.control, part.pairing)
    lost = catalog.lake.accepted_losses()
    if lost:
        warnings.append(f"The study lost batch {listing(lost)}, so its record of attempts may be incomplete.")
    return list(dict.fromkeys(warnings))
