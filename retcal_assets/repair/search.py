"""The search for weights that pass and keep the gain: a few steps back, and then a heal."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

from retcal_assets.checks.result import CheckResult
from retcal_assets.evaluation.picks import on_half
from retcal_assets.evaluation.plans.gate_request import GateRequest
from retcal_assets.evaluation.tasks.variants import CHOOSING
from retcal_assets.evaluation.verdicts.verdict import Verdict
from retcal_assets.repair import stepping
from retcal_assets.repair.bench import Bench, Copy
from retcal_assets.repair.gain import Gain
from retcal_assets.repair.healing import Healer
from retcal_assets.repair.result import LEAST_KEPT, Trial
from retcal_assets.stats.rules import MARGIN
from retcal_assets.stats.verdict import Cause

log = logging.getLogger(__name__)

_WELL_KEPT = 0.7
_SEARCH_TASKS = 200
"""So many show a copy that is still harmed. Whether it passes is for its confirmation to say."""
_STEPS = (
    [stepping.even(0.75), stepping.even(0.5), stepping.even(0.35)],
    [stepping.by_depth(1), stepping.by_depth(0.6)],
)
"""Two families, each from the least step to the greatest."""
_STEPS_OF_A_HEAL = [stepping.after_a_heal(share) for share in (0.8, 0.65, 0.5)]
_HOLD = 15.0
_LITTLE_HARM = 0.5
"""As a share of a check's limit."""


class Found(NamedTuple):
    copy: Copy
    trial: int
    """Its place among the trials."""


@dataclass
class Search:
    bench: Bench
    tuned: Copy
    gainer: Copy
    """The copy whose gain is the whole. It is the tuned one, before any part of that was restored."""
    own_replay: Path | None
    trials: list[Trial] = field(default_factory=list)

    @cached_property
    def gain(self) -> Gain:
        return Gain(self.bench, CHOOSING)

    @cached_property
    def whole_gain(self) -> float:
        return self.gain.of(self.gainer.arm)

    @cached_property
    def healer(self) -> Healer:
        return Healer(self.bench, self.tuned, self.own_replay)

    def candidates(self, harmed: Verdict) -> Iterator[Found]:
        """Those that are worth a confirmation, the cheapest first. Nothing is made before it is asked for.

        One that is still partly harmed comes last: its confirmation would be long, and a fail makes later ones longer.
        """
        doubtful = []
        for copy in self._copies():
            kept = self._kept(copy)
            if kept < LEAST_KEPT:
                self.note(copy, kept)
                continue
            log.info("Checking %s, which keeps %.0f%% of the gain.", copy.arm, 100 * kept)
            verdict = self.check(copy)
            found = self.note(copy, kept, verdict)
            if not is_promising(verdict):
                continue
            left = _harm_left(verdict, harmed)
            if left <= _LITTLE_HARM:
                yield found
            else:
                doubtful.append((left, found))
        yield from (found for _, found in sorted(doubtful, key=lambda pair: pair[0]))

    def stepped(self, step: stepping.Step, source: Copy | None = None) -> Copy:
        take = partial(stepping.take, step, self.bench.files(self.bench.base))
        return self.bench.derive(source or self.tuned, step.label, take)

    def diagnose(self, copy: Copy) -> Verdict:
        """A copy that looks harmed gets a whole check, which says what is wrong and spends no confirmation."""
        verdict = self.check(copy)
        skills = [
            _share_of_limit(verdict, one) for one in verdict.checks if one.blocks and one.kind == "skill"
        ]
        looks_harmed = _harm_left(verdict, verdict) > _LITTLE_HARM or max(skills, default=0) >= 1
        if is_promising(verdict) and looks_harmed:
            return self.bench.check(copy.arm, self._choosing())
        return verdict

    def _choosing(self) -> GateRequest:
        return on_half(self.bench.study, self.bench.request, CHOOSING, every=True)

    def check(self, copy: Copy) -> Verdict:
        """On the choosing halves, and on few fresh tasks."""
        request = self._choosing()
        most = min(_SEARCH_TASKS, request.settings.max_tasks)
        return self.bench.check(
            copy.arm, replace(request, settings=request.settings.model_copy(update={"max_tasks": most}))
        )

    def note(self, copy: Copy, kept: float | None, verdict: Verdict | None = None) -> Found:
        """A trial replaces an earlier one of the same copy."""
        trial = Trial(what=copy.label, arm=copy.arm, gain_kept=kept)
        if verdict:
            fresh = [check.points for check in verdict.checks if check.is_total][: not verdict.retrospective]
            failed = [check.label for check in verdict.checks if check.blocks and check.verdict == "fail"]
            trial = trial.model_copy(
                update={"verdict": verdict.verdict, "points": fresh[0] if fresh else None, "failed": failed}
            )
        places = [index for index, earlier in enumerate(self.trials) if earlier.arm == copy.arm]
        place = places[0] if places else len(self.trials)
        self.trials[place : place + 1] = [trial]
        return Found(copy, place)

    def _kept(self, copy: Copy) -> float:
        return self.gain.kept(copy.arm, self.gainer.arm)

    def _measured(
        self, family: Sequence[stepping.Step], source: Copy
    ) -> Iterator[tuple[stepping.Step, float]]:
        """Each step with the gain that it keeps, up to the first that keeps too little."""
        for step in family:
            copy = self.stepped(step, source)
            kept = self._kept(copy)
            log.info("%s That keeps %.0f%% of the gain.", step.sentence, 100 * kept)
            self.note(copy, kept)
            self.bench.discard(copy)
            yield step, kept
            if kept < _WELL_KEPT:
                return

    def _copies(self) -> Iterator[Copy]:
        # The further back it is, the likelier it passes, so only the furthest that keep enough are checked.
        steps = [measured for family in _STEPS for measured in self._measured(family, self.tuned)]
        steps.sort(key=lambda one: one[0].mean_share)
        good = [step for step, kept in steps if kept >= _WELL_KEPT]
        fair = [step for step, kept in steps if LEAST_KEPT <= kept < _WELL_KEPT]
        yield from map(self.stepped, good[:1])
        if self.bench.study.trained_on:
            yield from self._healed()
        yield from map(self.stepped, (*good[1:2], *fair[:1]))

    def _healed(self) -> Iterator[Copy]:
        """A second heal goes on from the first, and leans towards whatever that one lacked."""
        log.info("Stepping back is not enough, so it is healed.")
        start = self.stepped(stepping.upper_layers())
        first = self.healer.heal(start, _HOLD, narrows=True)
        lacks_gain = self._kept(first) < _WELL_KEPT
        if not lacks_gain:
            yield first
            yield from self._stepped_heal(first)
        yield self.healer.heal(first, _HOLD / 5 if lacks_gain else _HOLD * 3, narrows=False)
        if lacks_gain:
            yield first

    def _stepped_heal(self, healed: Copy) -> list[Copy]:
        """A step back shrinks both what the heal left of the harm, and what its own training disturbed."""
        good = [step for step, kept in self._measured(_STEPS_OF_A_HEAL, healed) if kept >= _WELL_KEPT]
        return [self.stepped(step, healed) for step in good[-1:]]


def _harm_left(verdict: Verdict, harmed: Verdict) -> float:
    """The largest loss that shows in a total or in a skill that the tune failed, as a share of its limit."""
    failed = {check.label for check in harmed.checks if check.verdict == "fail" and check.blocks}
    shares = [0.0]
    for check in verdict.checks:
        if check.blocks and (check.is_total or (check.kind == "skill" and check.label in failed)):
            shares.append(_share_of_limit(verdict, check))
    return max(shares)


def _share_of_limit(verdict: Verdict, check: CheckResult) -> float:
    return -(check.points or 0) / (MARGIN if check.is_total else verdict.margin_of(check))


def is_promising(verdict: Verdict) -> bool:
    """Nothing stands against it but that the tasks were few."""
    for_want_of_tasks = (Cause.TOO_FEW_TASKS, Cause.SEEMS_RISEN)
    if verdict.void or verdict.verdict == "fail":
        return False
    return all(check.cause in for_want_of_tasks for check in verdict.checks if check.blocks)
