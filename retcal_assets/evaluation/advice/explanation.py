"""A verdict in plain words: what it shows, and what it leaves open."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from retcal_assets.checks.probes import context
from retcal_assets.checks.probes.evidence import Probed
from retcal_assets.checks.result import UNJUDGED, CheckResult
from retcal_assets.evaluation.advice import scope
from retcal_assets.evaluation.advice.cases import MOST_QUOTED, Case, named_reason, score_change
from retcal_assets.evaluation.advice.diagnosis import diagnose
from retcal_assets.evaluation.advice.next_steps import next_step
from retcal_assets.evaluation.advice.probes import with_probes
from retcal_assets.evaluation.verdicts.record import Example, Explanation
from retcal_assets.models.packaging import UNSEEN
from retcal_assets.names import listing
from retcal_assets.stats.rules import MARGIN
from retcal_assets.stats.verdict import Cause, Status

_MOST_OF_A_CAUSE, _MOST_STEPS = 3, 2
_WEAKEST_CAUSES = (Cause.TOO_FEW_TASKS, Cause.TOO_LITTLE_TO_LOSE)
"""Any other cause may be what lies behind these, so it is told first."""


def explain(
    cases: Sequence[Case],
    files: Sequence[CheckResult],
    probed: Probed,
    verdict: Status,
    uses: Mapping[str, int],
    only_own_tasks: bool,
) -> Explanation:
    """`files` are the checks of the model's files and the probes, which belong to no benchmark."""
    cases = sorted(cases, key=lambda case: case.total.points or 0)
    notes = [named_reason(case.total) for case in cases if case.total.cause is Cause.NOT_SCORED]
    if only_own_tasks:
        notes.append(
            "General skills were not checked, since only your own tasks were asked. Add --suite everyday."
        )
    notes += [*_skill_rule(cases[0]), *_staleness(uses), *_origins(cases[0])]
    if verdict == "fail":
        explanation = _failed(cases, files, probed)
        unsettled = [
            named_reason(check)
            for check in files
            if check.verdict == "undecided" and cases[0].total.cause is not Cause.NOT_RUN
        ]
        unsettled += [named_reason(check) for check in _checks(cases) if check.cause is Cause.SHIFTED]
        notes = [*unsettled, *scope.tasks_left_out(cases), *notes]
    elif verdict == "undecided":
        explanation = _undecided(cases, files)
    else:
        explanation = _passed(cases, files, probed)
    return explanation.model_copy(update={"lines": [*explanation.lines, *notes]})


def _failed(cases: Sequence[Case], files: Sequence[CheckResult], probed: Probed) -> Explanation:
    failed = [check for check in files if check.verdict == "fail" and not check.advisory]
    # The diagnosis reads broken files from the differences. Any other check of the files explains itself.
    own = [check for check in failed if check.kind == "custom"]
    first = replace(cases[0], checks=[*cases[0].checks, *own])
    failing = [case for case in (first, *cases[1:]) if case.deciding("fail")]
    probes = [check for check in failed if check.kind == "probe"]
    if not probes:
        return diagnose(failing or [first])
    rest = diagnose(failing or [first]) if failing or first.evidence.broken_files else None
    return with_probes(rest, probes, probed, first)


def _passed(cases: Sequence[Case], files: Sequence[CheckResult], probed: Probed) -> Explanation:
    evidence = cases[0].evidence
    lines = [*_real_losses(cases), *_ruled_out(cases), *_advisory(cases, files), *scope.covered(cases)]
    lines += _probes_that_held(files, probed)
    lines += [*scope.not_covered(cases), *scope.tasks_left_out(cases), *_caveats(cases[0])]
    return Explanation(
        lines=[*lines, *scope.limits_of_a_pass(cases, probed)],
        next=f"`retcal show {shlex.quote(evidence.model)}` prints any tasks that it lost.",
        against=evidence.base,
    )


def _probes_that_held(files: Sequence[CheckResult], probed: Probed) -> Iterator[str]:
    """Those that asked anything."""
    for check in files:
        asked_nothing = check.name == context.NAME and not probed.changes.positions
        if check.kind == "probe" and check.verdict == "pass" and not asked_nothing:
            yield check.reason


def _undecided(cases: Sequence[Case], files: Sequence[CheckResult]) -> Explanation:
    by_cause: dict[Cause | None, list[tuple[Case, CheckResult]]] = defaultdict(list)
    for case in cases:
        for check in case.deciding("undecided"):
            by_cause[check.cause].append((case, check))
    for check in files:
        if check.blocks:
            by_cause[check.cause].append((cases[0], check))
    causes = sorted(by_cause, key=lambda cause: cause in _WEAKEST_CAUSES)

    lines = list(_real_losses(cases))
    for cause in causes:
        lines += _reasons([check for _, check in by_cause[cause]])
    lines += [
        *_advisory(cases, files),
        *scope.not_covered(cases),
        *scope.tasks_left_out(cases),
        *_caveats(cases[0]),
    ]
    steps = [next_step(*by_cause[cause][0]) for cause in causes[:_MOST_STEPS]]
    return Explanation(
        cause=causes[0],
        lines=lines,
        example=_misread_example(cases) or _quoted_example(cases),
        next=" ".join(steps),
        against=cases[0].evidence.base,
    )


def _reasons(checks: Sequence[CheckResult]) -> Iterator[str]:
    """Of one cause. Each benchmark has figures of its own, while a long list of skills says one thing."""
    totals = [check for check in checks if check.is_total]
    yield from map(named_reason, totals)
    told = {check.reason for check in totals}
    parts = [check for check in checks if check.reason not in told]
    yield from map(named_reason, parts[:_MOST_OF_A_CAUSE])
    if parts[_MOST_OF_A_CAUSE:]:
        yield f"Likewise: {listing(check.label for check in parts[_MOST_OF_A_CAUSE:])}."


def _misread_example(cases: Sequence[Case]) -> Example | None:
    for case in cases:
        for gap in case.evidence.gaps:
            if gap.example and gap.skill not in case.evidence.advisory:
                return Example.of(gap.example, MOST_QUOTED, expected=gap.example.base.expected)
    return None


def _quoted_example(cases: Sequence[Case]) -> Example | None:
    for case in cases:
        places = {check.example for check in case.deciding("undecided")}
        for exchange in case.evidence.exchanges:
            if exchange.place in places:
                return Example.of(exchange, MOST_QUOTED)
    return None


def _real_losses(cases: Sequence[Case]) -> Iterator[str]:
    for case in cases:
        if case.rule.tolerance is None and case.total in case.deciding("pass") and (case.total.high or 0) < 0:
            limit = f"under {MARGIN} points" if case.rule.anytime else "inside the band"
            yield (
                f"A real loss: {case.where[0].lower()}{case.where[1:]}, {score_change(case.total)}. It passes because "
                f"that is {limit}. --tolerance sets a limit of your own."
            )


def _ruled_out(cases: Sequence[Case]) -> Iterator[str]:
    for case in cases:
        total = case.total
        if total.advisory:
            continue
        if case.rule.tolerance is not None or case.evidence.judgement.measured is not None:
            yield named_reason(total)
        elif total.low is None:
            yield f"{case.where}, {score_change(total)}. One screen's totals rule out no larger loss."
        else:
            limit = f"a loss of more than {-total.low:.1f} points" if total.low < 0 else "any loss"
            if (total.high or 0) >= 0:
                yield f"{case.where}, {score_change(total)}. That rules out {limit}."
            else:
                yield f"{case.where}, the interval rules out {limit}."


def _checks(cases: Sequence[Case]) -> list[CheckResult]:
    checks: list[CheckResult] = []
    for case in cases:
        checks += case.checks
    return checks


def _advisory(cases: Sequence[Case], files: Sequence[CheckResult]) -> Iterator[str]:
    for check in (*_checks(cases), *files):
        if check.advisory and check.verdict != "pass" and check.cause not in UNJUDGED:
            yield f"Advisory, {named_reason(check)}"


def _caveats(case: Case) -> Iterator[str]:
    """Changes that a server may act on although the replies here cannot show them, and what the model is told."""
    for difference in case.evidence.differences or ():
        if difference.kind in ("stop_tokens", "generation", "template") and difference.severity != "cosmetic":
            yield f"Note: {difference.detail}"


def _skill_rule(case: Case) -> Iterator[str]:
    if case.rule.fail_on_skill_loss:
        return
    if case.rule.published:
        yield f"{case.rule.protocol} judges the total alone, as the published study did: a lost skill does not fail."
    else:
        yield "The total alone was judged, since fail_on_skill_loss is false: a lost skill does not fail."


def _staleness(uses: Mapping[str, int]) -> Iterator[str]:
    most = max(uses.values(), default=0)
    if most:
        which = listing((name for name in uses if uses[name] == most), 4)
        reused = f", and this is check {most} on them" if most > 1 else ""
        yield (
            f"The tasks of {which} are a fixed set{reused}. If the model was trained or picked on them, it does "
            "better there than it would on new ones."
        )


def _origins(case: Case) -> Iterator[str]:
    if case.engine_notice:
        yield case.engine_notice
    if UNSEEN in (case.evidence.differences or ()):
        yield "The weights behind a server cannot be seen: this verdict is on whatever answered at its URL."
