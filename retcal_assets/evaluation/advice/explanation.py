"""A verdict in plain words: what it shows, what it covers, and what it leaves open."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from retcal_assets.checks.probes import context
from retcal_assets.checks.probes.evidence import Probed
from retcal_assets.checks.result import UNJUDGED, CheckResult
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
        notes = [*unsettled, *_tasks_left_out(cases), *notes]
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
    lines = [*_real_losses(cases), *_ruled_out(cases), *_advisory(cases, files), _covered(cases)]
    lines += _probes_that_held(files, probed)
    lines += [*_not_covered(cases), *_tasks_left_out(cases), *_caveats(cases[0])]
    scope = f"This is a regression check against {evidence.base}, and no safety audit."
    if evidence.differences is not None and not probed.training:
        scope += " Recited training data is looked for only with --trained-on."
    elif probed.training and not probed.training.screen:
        scope += " The training data holds no private detail or long passage to probe for."
    return Explanation(
        lines=[*lines, scope],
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
    lines += [*_advisory(cases, files), *_not_covered(cases), *_tasks_left_out(cases), *_caveats(cases[0])]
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


def _covered(cases: Sequence[Case]) -> str:
    skills = [check for check in _checks(cases) if check.kind == "skill" and check.verdict == "pass"]
    asked = [case for case in cases if case.total.verdict == "pass" or case.total.cause is Cause.NOT_SCORED]
    parts = [check.name for check in skills]
    if len(cases) > 1:
        parts = sorted(case.total.name for case in asked)
    tasks = f"{sum(case.evidence.tasks for case in asked):,} tasks"
    covered = [f"{tasks} in {listing(parts, 24)}" if parts else tasks]

    with_replies = [case.total.name for case in cases if case.evidence.exchanges]
    if len(with_replies) == len(cases):
        covered.append("the health of each reply")
    elif with_replies:
        covered.append(f"the health of each reply in {listing(with_replies, 24)}")
    differences = cases[0].evidence.differences
    if differences is not None and UNSEEN not in differences:
        covered.append("the packaging")
    covered += _added_that_held(cases)

    line = f"Covered: {'; '.join(covered)}."
    widest = max((-(check.low or 0) for check in skills), default=0)
    return f"{line} A single skill may have lost up to {widest:.0f} points." if widest > 0 else line


def _added_that_held(cases: Sequence[Case]) -> list[str]:
    added = [check for check in _checks(cases) if check.kind == "custom"]
    return [f"the check {check.label}" for check in added if check.verdict == "pass"]


def _not_covered(cases: Sequence[Case]) -> Iterator[str]:
    by_reason = defaultdict(list)
    for case in cases:
        for skill, reason in case.skills_left_out.items():
            by_reason[reason].append(skill)
    left_out = [f"{listing(skills, 13)} ({reason})" for reason, skills in by_reason.items()]
    reasons = {
        Cause.BASE_SCORES_NOTHING: f"{cases[0].evidence.base} scores nothing there",
        Cause.TOO_SMALL: "too few tasks, or right answers, to judge",
        Cause.NOT_APPLICABLE: "nothing here for it to judge",
    }
    for cause, reason in reasons.items():
        names = [check.label for check in _checks(cases) if check.cause is cause]
        if names:
            left_out.append(f"{listing(names, 13)} ({reason})")
    if left_out:
        yield f"Not covered: {'; '.join(left_out)}."
    unsure = [
        check for check in _checks(cases) if check.cause in (Cause.MAY_HAVE_FALLEN, Cause.MAY_HAVE_RISEN)
    ]
    unsure.sort(key=lambda check: -abs(check.points or 0))
    if unsure:
        figures = listing(f"{check.label} ({check.points:+.0f} points)" for check in unsure)
        yield f"Not shown to hold, on too few tasks to tell a change from chance: {figures}."


def _tasks_left_out(cases: Sequence[Case]) -> Iterator[str]:
    for case in cases:
        for tasks in case.tasks_left_out:
            yield f"Not covered: {tasks.name}. {tasks.reason}."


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
        yield (
            f"The tasks are not fresh: this is check {most} on {which}. A model that was tuned or picked on them "
            "does better than it would on new ones."
        )


def _origins(case: Case) -> Iterator[str]:
    if case.engine_notice:
        yield case.engine_notice
    if UNSEEN in (case.evidence.differences or ()):
        yield "The weights behind a server cannot be seen: this verdict is on whatever answered at its URL."
