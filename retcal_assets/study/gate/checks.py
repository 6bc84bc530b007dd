"""A verdict against one control as a list of checks. The worst one that is not advisory is the verdict."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from retcal_assets.arms.packaging import Difference
from retcal_assets.scoring import health
from retcal_assets.stats.health import LEAST_RISE
from retcal_assets.stats.intervals import paired_interval
from retcal_assets.stats.judgement import Judgement, Verdict
from retcal_assets.stats.mcnemar import ALPHA, p_value
from retcal_assets.stats.pairs import Differences
from retcal_assets.store.schema import Row
from retcal_assets.study.replies import Exchange

WITH_THE_REST = "and fell with the other skills"


@dataclass(frozen=True)
class Check:
    name: str
    kind: str
    verdict: Verdict
    reason: str
    advisory: bool = False
    points: float | None = None
    """The change in score or, for health, in the share of replies that misbehave."""
    low: float | None = None
    high: float | None = None
    benchmark: str | None = None
    """The one that it belongs to, in a gate that has any."""

    @property
    def label(self) -> str:
        return label(vars(self))


def label(check: Mapping[str, Any]) -> str:
    within = check.get("benchmark") if check["kind"] != "benchmark" else None
    return f"{check['name']} in {within}" if within else str(check["name"])


def total_check(verdict: Verdict, reason: str, size: float, *figures: float | None) -> Check:
    """`figures` are the mean delta and its limits, in tasks per screen of `size`."""
    points, low, high = (None if figure is None else 100 * figure / size for figure in figures)
    return Check("total", "total", verdict, reason, False, points, low, high)


def total_checks(against: Row) -> list[Row]:
    """The checks of a recorded result that has none of its own, from its outcome against each control."""
    keys = ("verdict", "reason", "screen_size", "pooled_delta", "low", "high")
    return [
        {**vars(total_check(*(each[key] for key in keys))), "against": name} for name, each in against.items()
    ]


def skill_checks(judgement: Judgement, blameless: bool) -> Iterator[Check]:
    """`blameless`: another check has failed, so a skill fails only if it stands out."""
    for name, skill in judgement.skills.items():
        tasks, verdict = skill.differences.tasks, judgement.skill_verdicts.get(name, "pass")
        reason = f"It scores {skill.kept:.4g} of {tasks}, against {skill.held:.4g}"
        advisory = not judgement.rule.fail_on_skill_loss
        if verdict == "fail" and blameless and name not in judgement.standing_out:
            verdict, advisory, reason = "undecided", True, f"{reason}, {WITH_THE_REST}"
        elif verdict == "undecided":
            reason += ": most of it seems gone, on too few tasks to be sure"
        elif verdict == "fail":
            reason += ", a significant loss"
        yield Check(name, "skill", verdict, f"{reason}.", advisory, *_points(skill.differences))


def health_checks(judgement: Judgement, exchanges: Sequence[Exchange], control: str) -> Iterator[Check]:
    if not exchanges:
        return
    for name, check in health.CHECKS.items():
        ours = sum(name in exchange.ours.flags for exchange in exchanges)
        theirs = sum(name in exchange.theirs.flags for exchange in exchanges)
        figures = _rise(name, exchanges)
        reason = f"{ours} of {len(exchanges)} replies {check.SYMPTOM}, against {theirs} for {control}."
        if name not in judgement.risen and figures[0] >= LEAST_RISE:
            reason += " On so few replies, that may be chance."
        yield Check(name, "health", "fail" if name in judgement.risen else "pass", reason, False, *figures)
    changes = Differences.of([exchange.change(health.LENGTH) for exchange in exchanges])
    figures = _rise(health.LENGTH, exchanges)
    reason = (
        f"{changes.lost} of {len(exchanges)} replies are over twice as long as those of {control}, "
        f"and {changes.gained} under half as long."
    )
    shifted = abs(figures[0]) >= LEAST_RISE and p_value(changes) <= ALPHA
    yield Check(health.LENGTH, "health", "fail" if shifted else "pass", reason, True, *figures)


def packaging_check(differences: Sequence[Difference]) -> Check:
    if broken := [each.detail for each in differences if each.severity == "broken"]:
        return Check("packaging", "packaging", "fail", " ".join(broken))
    return Check("packaging", "packaging", "pass", "Nothing in its files is provably broken.")


def under_policy(found: Sequence[Check], benchmark: str | None, advisory: Collection[str]) -> list[Check]:
    """A benchmark's total takes its name. All of an advisory one's checks only report."""
    total, *rest = found
    named = [replace(total, name=benchmark, kind="benchmark") if benchmark else total, *rest]
    return [
        replace(
            each,
            benchmark=benchmark,
            advisory=each.advisory or benchmark in advisory or each.name in advisory,
        )
        for each in named
    ]


def in_doubt(checks: Sequence[Check], reason: str) -> list[Check]:
    """The checks, where the replies themselves cannot be trusted."""
    return [
        replace(check, verdict="undecided", reason=reason)
        if check.kind == "total" or (check.verdict == "fail" and check.kind != "packaging")
        else check
        for check in checks
    ]


def _points(differences: Differences) -> tuple[float, float, float]:
    low, high, _ = paired_interval(differences, 1)
    total, tasks = differences.total, differences.tasks
    return 100 * total / tasks, 100 * low / tasks, 100 * high / tasks


def _rise(check: str, exchanges: Sequence[Exchange]) -> tuple[float, float, float]:
    return _points(Differences.of([-exchange.change(check) for exchange in exchanges]))
