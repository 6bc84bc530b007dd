"""What the `anytime` protocol knows so far of one health check."""

from collections import Counter
from collections.abc import Mapping

from retcal_assets.stats import health
from retcal_assets.stats.betting import UpperBound
from retcal_assets.stats.health import Symptom
from retcal_assets.stats.pairs import Differences

_P_WORTH_A_LOOK = 0.125
"""That of three replies against none."""
_TIMES_FOR_A_LEAD = 2
"""For each reply of the control that misbehaves, and for one more, so many of the arm's."""


class HealthTally:
    def __init__(self, checks: int) -> None:
        self.seen = Symptom(Differences(0, 0, 0, 0, 0), 0)
        self.high = UpperBound(0, health.LEAST_RISE / 100, health.FALSE_FAIL / checks)
        self._worse_in = Counter[str]()

    def add(self, differences: Differences, of_control: int, worse_in: Mapping[str, int]) -> None:
        pooled = Differences.pooled([self.seen.differences, differences])
        self.seen = Symptom(pooled, self.seen.control + max(of_control, differences.gained))
        self.high.add(differences)
        self._worse_in.update(worse_in)

    @property
    def may_prove_risen(self) -> bool:
        if self.seen.over_limit and not self.seen.large:
            return self.seen.p_value <= _P_WORTH_A_LOOK
        return self.seen.worth_another_look

    @property
    def lead(self) -> str | None:
        """The skill in which a new habit may live. Among all replies it would look rare."""
        for skill, replies in self._worse_in.most_common(1):
            holds_most = 2 * replies > self.seen.differences.lost
            if holds_most and replies >= _TIMES_FOR_A_LEAD * (self.seen.control + 1):
                return skill
        return None
