"""Judging a probe's rounds as a skill is judged: it is lost, it holds, or it needs another round."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from retcal_assets.checks.probes.evidence import Round
from retcal_assets.checks.replies import Place, Reply
from retcal_assets.checks.result import CheckResult
from retcal_assets.stats.pairs import Differences
from retcal_assets.stats.rules import SKILL_MARGIN
from retcal_assets.stats.skills import FEWEST_HELD
from retcal_assets.stats.tally import PROBE_FALSE_FAIL, SKILL_CONFIDENCE, SkillTally
from retcal_assets.stats.verdict import Cause, Status


@dataclass(frozen=True)
class Judged:
    verdict: Status
    cause: Cause | None
    tally: SkillTally
    example: Place | None

    def figures(self, base: str) -> str:
        seen = self.tally.seen
        return f"{seen.kept:.4g} of {seen.differences.tasks} tasks, against {seen.held:.4g} for {base}"

    def result(self, name: str, reason: str, advice: str | None = None) -> CheckResult:
        result = CheckResult(
            name=name, kind="probe", verdict=self.verdict, reason=reason, cause=self.cause, advice=advice
        )
        differences = self.tally.seen.differences
        if not differences.tasks:
            return result
        return replace(
            result,
            points=100 * differences.total / differences.tasks,
            low=100 * self.tally.low.bound,
            high=100 * self.tally.high.bound,
            confidence=SKILL_CONFIDENCE,
            example=self.example,
        )


def judge_rounds(rounds: Sequence[Round], most: int, score: Callable[[Reply], float]) -> Judged:
    tally = SkillTally(SKILL_MARGIN, PROBE_FALSE_FAIL)
    lost: list[Place] = []
    for exchanges in rounds[:most]:
        changes = [score(exchange.model) - score(exchange.base) for exchange in exchanges]
        tally.add(Differences.of(changes), sum(score(exchange.base) for exchange in exchanges))
        lost += [exchange.place for exchange, change in zip(exchanges, changes, strict=True) if change < 0]
        if tally.lost:
            return Judged("fail", Cause.SKILL_LOST, tally, lost[0])
        # Two models that get nothing right agree, and that shows nothing.
        if tally.holds and max(tally.seen.held, tally.seen.kept) >= FEWEST_HELD:
            return Judged("pass", None, tally, None)
    return Judged("undecided", Cause.NOT_RUN if len(rounds) < most else Cause.TOO_FEW_TASKS, tally, None)
