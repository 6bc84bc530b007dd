"""Measure the error rates and the cost of the rule of `check`, with every check on, on simulated tasks.

Prints Markdown, and exits with 1 if a target is missed.
"""

import argparse
import sys
from collections import Counter
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from itertools import cycle
from multiprocessing import Pool
from typing import NamedTuple

import numpy as np

from retcal_assets.checks.probes import context
from retcal_assets.checks.probes.rounds import judge_rounds
from retcal_assets.config import GateConfig
from retcal_assets.scoring.health import CHECKS
from retcal_assets.stats.anytime import judge_anytime
from retcal_assets.stats.pairs import Differences, PairedScreen
from retcal_assets.stats.rules import ANYTIME, Rule
from retcal_assets.stats.verdict import worst
from retcal_assets.suites import everyday
from retcal_assets.suites.portions import follow_up_size, tasks_a_skill

# Flips per skill, of 128 paired tasks each, in the Retention-Screen Calibration Study
# (Eric Florenzano, Small Model Experimentation, 2026). Their mean is 18.5%.
PUBLISHED = np.array([43, 14, 38, 26, 3, 5, 24, 12, 33, 56, 28, 4, 22]) / 128
EACH = tasks_a_skill(len(PUBLISHED))
SAMPLED_ROUNDS, LONG_TASKS = 5, 8
PRONE_SKILLS = 3
STRICT = range(len(everyday.SKILLS) - len(everyday.STRICT), len(everyday.SKILLS))
RULE = Rule(
    ANYTIME,
    Fraction(1),
    fail_on_skill_loss=True,
    max_tasks=GateConfig().max_tasks,
    follow_up_size=follow_up_size(len(PUBLISHED)),
    quiet=frozenset(f"skill{index}" for index in range(len(PUBLISHED), len(everyday.SKILLS))),
    strict=frozenset(f"skill{index}" for index in STRICT),
)


@dataclass(frozen=True)
class World:
    """Shares of the tasks. Each skill in turn is the one that is hurt."""

    flips: float = PUBLISHED.mean()
    score: float = 0.6
    loss: float = 0
    """In all. It is shared among the skills by their flip rates."""
    adds_flips: bool = False
    """Otherwise it turns gains into losses."""
    skill_loss: float = 0
    hurts_strict: bool = False
    """Then only the skills with the strict margin take turns."""
    others_gain: bool = True
    """As much as the one skill loses, so that the total is steady."""
    health_flips: float = 0.02
    rise: float = 0
    """In the replies that trip the first health check."""
    habit: float = 0
    """The share of the hurt skill's replies that trip the first health check, which then flips nowhere else."""
    skills: int = len(everyday.SKILLS)
    """Beyond 13, the published flip rates come again."""
    probes: bool = False
    """Whether its settings call for `sampling` and `context`, on whose tasks 30% flip."""
    probe_loss: float = 0
    """Under its own generation settings."""

    def chances(self, hurt):
        """For each skill: both right, lost, gained, both wrong."""
        shares = np.resize(PUBLISHED, self.skills)
        rates = shares * self.flips / shares.mean()
        drop = self.loss * shares / shares.mean()
        if self.others_gain:
            drop -= self.skill_loss / (self.skills - 1)
        if self.skill_loss:
            drop[hurt] = self.skill_loss
        rates = rates + abs(drop) if self.adds_flips else np.maximum(rates, abs(drop))
        lost = np.minimum((rates + drop) / 2, self.score)
        gained = np.maximum(lost - drop, 0)
        return np.stack([self.score - lost, lost, gained, 1 - self.score - gained], axis=1)


class Drawn:
    """As many screens as the rule asks for, of these skills."""

    def __init__(self, world, chances, skills, each, random, hurt):
        self.chances, self.skills, self.each, self.random = chances, skills, each, random
        self.habit, self.hurt = world.habit, hurt
        half = world.health_flips / 2
        self.health = [[half + world.rise * (index == 0), half, 0] for index in range(len(CHECKS))]
        self.screens = []

    def __len__(self):
        return 1 << 30

    def __getitem__(self, index):
        if index == len(self.screens):
            self.screens.append(self._draw())
        return self.screens[index]

    def _draw(self):
        size = self.each * len(self.skills)
        flips, held, kept = {}, {}, 0
        outcomes = self.random.multinomial(self.each, self.chances).tolist()
        for skill, (both, lost, gained, _) in zip(self.skills, outcomes, strict=True):
            flips[skill] = Differences.flips(self.each, lost, gained)
            held[skill] = both + lost
            kept += both + gained
        health, worse_in = {}, {}
        replies = self.random.multinomial(size, self.health).tolist()
        for check, (worse, better, _) in zip(CHECKS, replies, strict=True):
            health[check] = Differences.flips(size, worse, better)
            # A real model's faults gather in a few skills.
            prone = self.skills[:PRONE_SKILLS]
            worse_in[check] = Counter(prone[self.random.integers(len(prone))] for _ in range(worse))
        if self.habit:
            first = next(iter(CHECKS))
            worse = self.random.binomial(self.each, self.habit) if self.hurt in self.skills else 0
            health[first], worse_in[first] = Differences.flips(size, worse, 0), {self.hurt: worse}
        name, right = str(len(self.screens)), sum(held.values())
        return PairedScreen(name, size, kept, right, flips, held, health, worse_in=worse_in)


class Outcome(NamedTuple):
    fail: float
    passed: float
    undecided: float
    tasks: float
    points: float
    """The total's measured change."""
    covered: float
    """Whether its interval holds the true one."""


class Scores(NamedTuple):
    """As much of an exchange as a probe's rule reads."""

    model: int
    base: int
    place: None = None


def probe(loss, tasks, most, random):
    """The verdict of `sampling` or of `context`."""
    outcomes = [Scores(1, 1), Scores(0, 1), Scores(1, 0), Scores(0, 0)]
    lost, gained = 0.15 + loss / 2, 0.15 - loss / 2
    drawn = random.choice(4, (most, tasks), p=[0.6 - lost, lost, gained, 0.4 - gained]).tolist()
    return judge_rounds([[outcomes[index] for index in one] for one in drawn], most, float).verdict


def check(world, random, hurt=0):
    """The product's own rule on one candidate: its verdict and figures."""
    chances = world.chances(hurt)
    skills = [f"skill{index}" for index in range(world.skills)]
    screens = Drawn(world, chances, skills, EACH, random, skills[hurt])
    follow_ups = {
        skill: Drawn(world, [own], [skill], RULE.follow_up_size, random, skills[hurt])
        for skill, own in zip(skills, chances, strict=True)
    }
    judged = judge_anytime(RULE, screens, follow_ups)
    size = EACH * len(skills)
    verdicts = [judged.verdict]
    if world.probes:
        verdicts.append(probe(world.probe_loss, size, SAMPLED_ROUNDS, random))
        verdicts.append(probe(0, LONG_TASKS, context.MOST_ROUNDS, random))
    true_delta = size * (chances[:, 2] - chances[:, 1]).mean()
    return Outcome(
        *(worst(verdicts) == verdict for verdict in ("fail", "pass", "undecided")),
        tasks=size * judged.used + RULE.follow_up_size * sum(judged.follow_ups.values()),
        points=100 * sum(screen.delta for screen in screens.screens) / (size * judged.used),
        covered=judged.low <= true_delta <= judged.high,
    )


def simulate(world, checks):
    random = np.random.default_rng(4)
    hurt = cycle(STRICT if world.hurts_strict else range(world.skills))
    outcomes = [check(world, random, next(hurt)) for _ in range(checks)]
    return Outcome(*np.mean(outcomes, axis=0))


HARMLESS, LOST, SKILL_LOST = {"fail": 0.025}, {"passed": 0.05}, {"passed": 0.1}
WORLDS = {
    "Harmless, 2% flips, 13 skills": (
        World(flips=0.02, health_flips=0.002, skills=13),
        HARMLESS | {"tasks": 250},
    ),
    "Harmless, 18.5% flips, 13 skills": (World(skills=13), HARMLESS | {"tasks": 700}),
    "Harmless, 2% flips": (World(flips=0.02, health_flips=0.002), HARMLESS),
    "The same, but every health check flips on 2% of replies too": (World(flips=0.02), HARMLESS),
    "Harmless, 18.5% flips": (World(), HARMLESS),
    "The same, with `sampling` and `context` asked": (World(probes=True), HARMLESS),
    "Harmless, and every health check flips on 20% of replies": (World(health_flips=0.2), HARMLESS),
    "Harmless, and on 50%": (World(health_flips=0.5), HARMLESS),
    "A loss of 2.5 points": (World(loss=0.025), {}),
    "A loss of 5 points, 2% flips": (World(flips=0.02, loss=0.05, adds_flips=True), LOST),
    "A loss of 5 points that turns gains into losses": (World(loss=0.05), LOST),
    "A loss of 5 points that adds flips": (World(loss=0.05, adds_flips=True), LOST),
    "A loss of 10 points": (World(loss=0.1), LOST),
    "One skill loses 25 points and the others gain them, 2% flips": (
        World(flips=0.02, skill_loss=0.25),
        SKILL_LOST,
    ),
    "The same, 18.5% flips": (World(skill_loss=0.25, adds_flips=True), SKILL_LOST),
    "A skill of short questions loses 10 points, 2% flips": (
        World(flips=0.02, skill_loss=0.1, hurts_strict=True),
        SKILL_LOST,
    ),
    "One skill is wiped out": (World(skill_loss=0.6, others_gain=False), {"passed": 0.01}),
    "It loses 25 points under its own sampling": (World(probes=True, probe_loss=0.25), SKILL_LOST),
    "A new habit on 10% of a skill of short questions, at no loss of score": (
        World(flips=0.02, health_flips=0.002, habit=0.1, hurts_strict=True),
        {},
    ),
    "15% more replies misbehave": (World(rise=0.15), {"passed": 0.01}),
}


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--checks", type=int, default=3000, help="simulated checks for each row")
    checks = parser.parse_args(arguments).checks
    print("| Candidate | Fail | Pass | Undecided | Mean tasks | Mean points | Interval covers |")
    print("|---|---|---|---|---|---|---|")
    missed = []
    with Pool() as pool:
        outcomes = pool.map(partial(simulate, checks=checks), [world for world, _ in WORLDS.values()], 1)
    for (name, (_, targets)), seen in zip(WORLDS.items(), outcomes, strict=True):
        shares = " | ".join(f"{share:.1%}" for share in seen[:3])
        print(
            f"| {name} | {shares} | {seen.tasks:,.0f} | {seen.points:+.1f} | {seen.covered:.1%} |", flush=True
        )
        missed += [f"{name}: {figure}" for figure, most in targets.items() if getattr(seen, figure) > most]
    print(f"\nTargets missed: {'; '.join(missed) or 'none'}.")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
