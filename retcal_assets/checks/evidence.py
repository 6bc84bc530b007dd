"""All that a check may look at."""

from collections.abc import Sequence
from dataclasses import dataclass

from retcal_assets.checks.replies import Exchange
from retcal_assets.checks.result import Figures
from retcal_assets.models.packaging import Difference
from retcal_assets.stats.judgement import Judgement
from retcal_assets.stats.verdict import Cause


@dataclass(frozen=True)
class Gap:
    """Tasks on which a loss could not have shown. No pass stands on one."""

    cause: Cause
    reason: str
    skill: str | None = None
    """None where it concerns the total."""
    example: Exchange | None = None
    undoes_a_fail: bool = False
    """Whether it leaves a fail in doubt too."""


@dataclass(frozen=True)
class Evidence:
    """A model beside its base, on one suite or benchmark, once the last task is answered."""

    model: str
    base: str
    benchmark: str | None
    """None on a suite's fresh tasks."""
    exchanges: Sequence[Exchange]
    """Each task with both replies. Empty where only scores were imported."""
    differences: Sequence[Difference] | None
    """Between their files. None unless both are here."""
    tasks: int
    change: Figures
    """In the total score."""
    judgement: Judgement
    """What the statistical rule makes of the scores and of the health flags."""
    gaps: Sequence[Gap] = ()
    """The most telling first."""
    pictures_read: float = 0
    """The base's score on tasks with a picture, in all of the gate's benchmarks."""

    @property
    def advisory(self) -> frozenset[str]:
        """The names that the policy only wants reported."""
        return self.judgement.rule.advisory

    @property
    def broken_files(self) -> list[Difference]:
        return [difference for difference in self.differences or () if difference.severity == "broken"]
