"""What a verdict covers and what it does not, with the built-in skills in plain words."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from retcal_assets.checks.probes.evidence import Probed
from retcal_assets.checks.result import CheckResult
from retcal_assets.evaluation.advice.cases import Case
from retcal_assets.models.packaging import UNSEEN
from retcal_assets.names import listing
from retcal_assets.stats.verdict import Cause
from retcal_assets.suites.everyday.topics import TOPICS

_MOST_NAMED = 24


def covered(cases: Sequence[Case]) -> Iterator[str]:
    asked = [case for case in cases if case.total.verdict == "pass" or case.total.cause is Cause.NOT_SCORED]
    topics = []
    for case in sorted(asked, key=lambda case: case.total.name):
        if len(cases) == 1 or case.total.is_of_everyday(case.is_fitted):
            topics += [_topic(case, check) for check in _skills_held(case)]
        else:
            topics.append(case.total.name)
    tasks = f"{sum(case.evidence.tasks for case in asked):,} tasks"
    parts = [f"{tasks}, on {listing(topics, _MOST_NAMED)}" if topics else tasks]

    with_replies = [case.total.name for case in cases if case.evidence.exchanges]
    if with_replies:
        where = f" in {listing(with_replies, _MOST_NAMED)}" if len(with_replies) < len(cases) else ""
        parts.append(f"whether replies{where} are broken, such as empty, looping or endless")
    differences = cases[0].evidence.differences
    if differences is not None and UNSEEN not in differences:
        parts.append("its chat template, tokenizer and settings")
    for case in cases:
        parts += [f"the check {check.label}" for check in case.of_kind("custom") if check.verdict == "pass"]
    yield f"Covered: {'; '.join(parts)}."
    yield from _widest_loss(cases)


def _widest_loss(cases: Sequence[Case]) -> Iterator[str]:
    losses = []
    for case in cases:
        losses += [(-(check.low or 0), _topic(case, check)) for check in _skills_held(case)]
    points, topic = max(losses, default=(0, ""))
    if points > 0:
        yield f"A single skill has few tasks, so one such as {topic} may have lost up to {points:.0f} points."


def not_covered(cases: Sequence[Case]) -> Iterator[str]:
    reasons: dict[Cause | None, str] = {
        Cause.BASE_SCORES_NOTHING: f"{cases[0].evidence.base} scores nothing there",
        Cause.TOO_SMALL: "too few tasks, or right answers, to judge",
        Cause.NOT_APPLICABLE: "nothing here for it to judge",
    }
    by_reason = defaultdict(list)
    unsure = []
    for case in cases:
        for skill, reason in case.skills_left_out.items():
            by_reason[_without_level(reason)].append(TOPICS.get(skill, skill))
        for check in case.checks:
            if check.cause in reasons:
                by_reason[reasons[check.cause]].append(_topic(case, check))
            elif check.cause in (Cause.MAY_HAVE_FALLEN, Cause.MAY_HAVE_RISEN):
                unsure.append((check.as_shown().points or 0, _topic(case, check)))
    for reason, topics in by_reason.items():
        yield f"Not covered: {listing(topics, 13)} ({reason})."
    if unsure:
        figures = listing(f"{topic} ({points:+.0f} points)" for points, topic in sorted(unsure))
        yield f"Not shown to hold, on too few tasks to tell a change from chance: {figures}."


def tasks_left_out(cases: Sequence[Case]) -> Iterator[str]:
    for case in cases:
        for tasks in case.tasks_left_out:
            yield f"Not covered: {tasks.name}. {tasks.reason}."


def limits_of_a_pass(cases: Sequence[Case], probed: Probed) -> Iterator[str]:
    evidence = cases[0].evidence
    new_weights = any(
        one.kind == "weights" and one.severity != "cosmetic" for one in evidence.differences or ()
    )
    if new_weights and not cases[0].converted and all(case.is_built_in for case in cases):
        yield (
            "Not covered: whether it learnt your own task. To see that, give tasks that it was not trained on: "
            "--suite mine.jsonl --improve mine."
        )
    line = f"This looks for losses against {evidence.base}. It is no safety audit."
    if evidence.differences is not None and not probed.training:
        line += " It was not checked for recited training data, which takes --trained-on FILE."
    elif probed.training and not probed.training.screen:
        line += (
            " Whether it recites its training data was not asked, since that holds no private detail or long "
            "passage. An office's address, such as support@, does not count as private."
        )
    yield line


def _without_level(reason: str) -> str:
    """A pilot's reasons are part of the suite's identity, so they are put plainly only here."""
    return re.sub(r"right at level \d+$", "easy ones right", reason)


def _skills_held(case: Case) -> list[CheckResult]:
    return [check for check in case.of_kind("skill") if check.verdict == "pass"]


def _topic(case: Case, check: CheckResult) -> str:
    is_built_in = check.kind == "skill" and check.is_of_everyday(case.is_fitted)
    return TOPICS.get(check.name, check.name) if is_built_in else check.label
