"""Measure the gate's error rates and the intervals' coverage on simulated screens.

Prints Markdown tables, and exits with 1 if a target is missed.
"""

import argparse
import math
import sys
from dataclasses import dataclass
from fractions import Fraction
from functools import cache

import numpy as np

from retcal_assets.scoring.health import CHECKS
from retcal_assets.stats.intervals import delta_interval
from retcal_assets.stats.judgement import judge
from retcal_assets.stats.noise import noise_from_pairs, noise_from_sd
from retcal_assets.stats.pairs import Differences, PairedScreen
from retcal_assets.stats.planning import PROTOCOLS, plan
from retcal_assets.stats.readout import calibrate
from retcal_assets.stats.rules import Rule, most_screens
from retcal_assets.stats.rules import looks as look_counts
from retcal_assets.stats.simulation import GATES
from retcal_assets.stats.thresholds import default_band, thresholds

# Flips per skill, of 128 paired tasks each, in the Retention-Screen Calibration Study
# (Eric Florenzano, Small Model Experimentation, 2026).
RATES = np.array([43, 14, 38, 26, 3, 5, 24, 12, 33, 56, 28, 4, 22]) / 128
SKILLS = [f"skill{index}" for index in range(len(RATES))]
BAND = Fraction(5)
LOSSES = (0, 2.5, 5, 7.5, 10, 15)
DEFAULT = Rule("calibrated", BAND)
RULES = tuple(Rule(protocol, BAND) for protocol in PROTOCOLS)


@dataclass(frozen=True)
class World:
    """A loss is shared among skills by their flip rates. It turns gains into losses, or adds flips."""

    loss: float = 0
    adds_flips: bool = False
    size: int = 104
    scale: float = 1


@dataclass(frozen=True)
class Outcome:
    fail: float
    passed: float
    undecided: float
    screens: float
    looks: float
    covered: float


def draw(world, shape, random):
    """Each skill's tasks, and its lost and gained tasks in an array of screens of that shape."""
    tasks = np.bincount(np.arange(world.size) % len(RATES))
    rates = RATES * world.scale
    drop = rates * world.loss / (tasks @ rates)
    rates = rates + drop if world.adds_flips else np.maximum(rates, drop)
    flips = random.binomial(tasks, rates, (*shape, len(tasks)))
    lost = random.binomial(flips, (rates + drop) / 2 / rates)
    return tasks.tolist(), lost, flips - lost


skill_flips = cache(Differences.flips)


def paired(name, tasks, lost, gained):
    size = sum(tasks)
    both_right = (size - sum(lost) - sum(gained)) * 2 // 3
    skills = dict(zip(SKILLS, map(skill_flips, tasks, lost, gained), strict=True))
    return PairedScreen(str(name), size, both_right + sum(gained), both_right + sum(lost), skills)


@cache
def run(world, rules, gates):
    """Drive `judge` as a real gate does: draw what it asks for until it asks for no more."""
    random = np.random.default_rng(
        [round(world.loss * 100), world.adds_flips, world.size, round(world.scale)]
    )
    tasks, lost, gained = draw(world, (gates, max(map(most_screens, rules))), random)
    rows = {rule: [] for rule in rules}
    for gate_lost, gate_gained in zip(lost, gained, strict=True):
        screens = []
        for rule, outcomes in rows.items():
            count, more, looks = 0, look_counts(rule)[0], 0
            while more:
                count, looks = count + more, looks + 1
                for n in range(len(screens), count):
                    screens.append(paired(n, tasks, gate_lost[n].tolist(), gate_gained[n].tolist()))
                judged = judge(rule, screens[:count], stored=False)
                more = judged.more
            verdicts = (judged.verdict == verdict for verdict in ("fail", "pass", "undecided"))
            outcomes.append((*verdicts, count, looks, judged.low <= -world.loss <= judged.high))
    return [Outcome(*np.mean(rows[rule], axis=0)) for rule in rules]


def curve_point(loss, adds_flips, gates):
    return dict(zip(PROTOCOLS, run(World(loss, adds_flips and loss > 0), RULES, gates), strict=True))


def table(title, header, rows):
    print(f"\n### {title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)


def about(name, share, expected, gates, rounding=0.001):
    slack = rounding + 3 * math.sqrt(expected * (1 - expected) / gates)
    return name, f"{share:.2%}", f"{expected:.1%} ± {slack:.1%}", abs(share - expected) <= slack


def at_most(name, value, limit, style=".2%"):
    return name, format(value, style), f"at most {limit:{style}}", value <= limit


def covers(name, share):
    return name, f"{share:.2%}", "at least 94%", share >= 0.94


def curves(gates):
    for adds_flips, title in ((False, "A loss turns gains into losses"), (True, "A loss adds flips")):
        rows = []
        for loss in LOSSES:
            outcomes = curve_point(loss, adds_flips, gates).values()
            rows.append([loss, *(f"{o.fail:.1%} / {o.undecided:.1%} / {o.screens:.2f}" for o in outcomes)])
        table(f"{title}: fail / undecided / mean screens", ["True loss", *PROTOCOLS], rows)
    none, ten, harder = (curve_point(*point, gates) for point in ((0, False), (10, False), (10, True)))
    return [
        about("single_screen, false fail", none["single_screen"].fail, 0.10, gates),
        about("pooled_k3, false fail", none["pooled_k3"].fail, 0.020, gates),
        about("pooled_k3, miss", ten["pooled_k3"].passed, 0.023, gates),
        about("pooled_k3, miss when the loss adds flips", harder["pooled_k3"].passed, 0.06, gates, 0.005),
        at_most("sequential, false fail", none["sequential"].fail, 0.015),
        at_most("sequential, miss", ten["sequential"].passed, 0.02),
        at_most("sequential, screens at no loss", none["sequential"].screens, 2.1, ".2f"),
        at_most("sequential, screens at a loss of 10", ten["sequential"].screens, 2.1, ".2f"),
        at_most("calibrated, false fail", none["calibrated"].fail, 0.035),
        at_most("calibrated, miss", ten["calibrated"].passed, 0.035),
    ]


def stresses(gates):
    cases = {
        "calibrated, doubled flip rates": (DEFAULT, {"scale": 2}),
        "calibrated, 24 tasks, band 1.15": (Rule("calibrated", default_band(24)), {"size": 24}),
        "calibrated, 24 tasks, band 5": (DEFAULT, {"size": 24}),
        "calibrated, starting from one screen": (Rule("calibrated", BAND, start_screens=1), {}),
        "sequential, two screens a look": (Rule("sequential", BAND, screens_per_look=2), {}),
    }
    rows, targets = [], []
    for name, (rule, world) in cases.items():
        none, loss = (run(World(float(bands * rule.band), **world), (rule,), gates)[0] for bands in (0, 2))
        pairs = (("undecided", ".1%"), ("screens", ".2f"), ("looks", ".2f"))
        both = [f"{getattr(none, key):{style}} / {getattr(loss, key):{style}}" for key, style in pairs]
        rows.append([name, f"{none.fail:.2%}", f"{loss.passed:.2%}", *both])
        if rule.protocol == "calibrated":
            targets.append(at_most(f"{name}, larger error", max(none.fail, loss.passed), 0.035))
    header = ["Case", "False fail", "Miss", "Undecided", "Screens", "Looks"]
    table("Other conditions, at no loss / a loss of twice the band", header, rows)
    return targets


def planner(gates):
    """Compare `plan` with `judge`, at every loss under the worse model, and with `fail_on_skill_loss`."""
    planned = plan(noise_from_sd(math.sqrt(8 * RATES.sum()), 104), BAND)
    tasks, lost, gained = draw(World(), (2000,), np.random.default_rng(1))
    screens = [paired(n, tasks, lost[n].tolist(), gained[n].tolist()) for n in range(len(lost))]
    costs = plan(noise_from_pairs([screens]), BAND).skill_loss_cost
    strict = run(World(), tuple(Rule(name, BAND, fail_on_skill_loss=True) for name in PROTOCOLS), gates)
    rows, gaps = [], []
    for protocol, alerted in zip(PROTOCOLS, strict, strict=True):
        points = {point.loss: point for point in planned.curves[protocol]}
        cells = {}
        for loss in LOSSES:
            outcomes = [curve_point(loss, adds_flips, gates)[protocol] for adds_flips in (False, True)]
            worse = max(
                outcomes, key=lambda outcome, loss=loss: outcome.fail if loss <= BAND else outcome.passed
            )
            point = points[loss]
            error = math.sqrt(max(worse.fail * (1 - worse.fail), 0.001) * (1 / gates + 1 / GATES))
            gaps.append(abs(point.fail - worse.fail) / error)
            cells[loss] = f"{point.fail:.1%} / {worse.fail:.1%}"
        cost = alerted.fail - curve_point(0, False, gates)[protocol].fail
        rows.append([protocol, cells[0], cells[5], cells[10], f"{costs[protocol]:.2%} / {cost:.2%}"])
    header = ["Protocol", "Fail at no loss", "At 5", "At 10", "Added by `fail_on_skill_loss`"]
    table("Planned / measured", header, rows)
    return [at_most("plan, largest gap from judge in standard errors", max(gaps), 4, ".1f")]


def delta_coverage(gates):
    worlds = [(loss, adds_flips) for loss in LOSSES for adds_flips in (False, True)]
    shares = {name: [curve_point(*world, gates)[name].covered for world in worlds] for name in PROTOCOLS}
    for name, world in (("one screen of 24 tasks", World(size=24)), ("about one flip", World(1, scale=0.05))):
        shares[name] = [run(world, RULES[:1], gates)[0].covered]
    hardest = Rule("calibrated", BAND, start_screens=1)
    shares["calibrated from one screen, doubled flips"] = [
        run(World(5, scale=2), (hardest,), gates)[0].covered
    ]
    _, lost, gained = draw(World(5), (gates, 3), np.random.default_rng(2))
    totals = [
        delta_interval(
            [PairedScreen(str(n), 104, 60 + delta, 60, None) for n, delta in enumerate(deltas)], None
        )
        for deltas in (gained - lost).sum(axis=2).tolist()
    ]
    shares["totals of three screens"] = [np.mean([low <= -5 <= high for low, high, _ in totals])]
    rows = [[name, f"{min(values):.1%}", f"{max(values):.1%}"] for name, values in shares.items()]
    table("Coverage of the delta's interval", ["Screens", "Lowest", "Highest"], rows)
    return [covers(f"delta's interval, {name}", min(values)) for name, values in shares.items()]


def all_checks(gates):
    """`sequential`, with health and skills on. The parent gets 60% of each skill right."""
    rule, rows, targets = Rule("sequential", BAND, fail_on_skill_loss=True), [], []
    cases = {
        "Harmless, at the published flip rates": {},
        "Harmless, and every health check flips on 20% of replies": {"health_flips": 0.2},
        "Harmless, and every health check flips on 50% of replies": {"health_flips": 0.5},
        "Harmless, at a tenth of those flip rates": {"scale": 0.1},
        "One skill wiped out": {"wiped": 1},
        "One skill wiped out, at a tenth of those flip rates": {"wiped": 1, "scale": 0.1},
        "One skill halved": {"wiped": 0.5},
        "15% more replies misbehave": {"rise": 0.15},
    }
    for name, world in cases.items():
        fail, passed, undecided, screens = checked(rule, gates, **world)
        rows.append([name, f"{fail:.2%}", f"{passed:.2%}", f"{undecided:.2%}", f"{screens:.2f}"])
        if name.startswith("Harmless"):
            targets.append(at_most(f"{name}, false fail", fail, 0.025))
        elif world.get("wiped") == 1:
            targets.append(at_most(f"{name}, pass", passed, 0.01))
    table("Every check on", ["Arm", "Fail", "Pass", "Undecided", "Screens"], rows)
    return targets


def checked(rule, gates, scale=1, health_flips=0.02, rise=0, wiped=0):
    """The shares that fail, pass and are undecided, and the mean screens. Each skill in turn is the wiped one."""
    random, outcomes = np.random.default_rng(4), []
    flips = RATES * scale / 2

    def screen(name, gate):
        # Both right, lost, gained, both wrong.
        chances = np.stack([0.6 - flips, flips, flips, 0.4 - flips], axis=1)
        hurt = chances[gate % len(RATES)]
        hurt += wiped * np.array([-hurt[0], hurt[0], -hurt[2], hurt[2]])
        both, lost, gained, _ = random.multinomial(8, chances).T.tolist()
        held = [right + gone for right, gone in zip(both, lost, strict=True)]
        health = [[health_flips / 2 + rise * (n == 0), health_flips / 2, 0] for n in range(len(CHECKS))]
        return PairedScreen(
            str(name),
            104,
            sum(both) + sum(gained),
            sum(held),
            {skill: skill_flips(8, *each) for skill, *each in zip(SKILLS, lost, gained, strict=True)},
            dict(zip(SKILLS, held, strict=True)),
            {
                check: skill_flips(104, *each[:2])
                for check, each in zip(CHECKS, random.multinomial(104, health).tolist(), strict=True)
            },
        )

    for gate in range(gates):
        screens = []
        while (judged := judge(rule, screens, stored=False)).more:
            screens.append(screen(len(screens), gate))
        outcomes.append([*(judged.verdict == each for each in ("fail", "pass", "undecided")), judged.used])
    return np.mean(outcomes, axis=0)


def sd_coverage(gates):
    """Studies of four screens. Some tasks are coin tosses, which an arm may copy from a sibling or parent."""
    cases = {
        "four unrelated arms": ([0] * 4, [0] * 4),
        "four near-identical arms": ([0.95] * 4, [0] * 4),
        "one noisy arm and three quiet": ([0] * 4, [0, 0.9, 0.9, 0.9]),
        "one arm": ([0], [0]),
    }
    random = np.random.default_rng(3)
    shape, rows, targets = (4, len(RATES), 8), [], []
    for name, (like_sibling, like_parent) in cases.items():
        true_sd = math.sqrt(8 * RATES.sum() * (1 - np.mean(like_parent)))
        seen = []
        for _ in range(gates // 4):
            tossed = random.random(shape) < 2 * RATES[:, None]
            parent, sibling = random.integers(2, size=(2, *shape))
            arms = {}
            for arm, shares in enumerate(zip(like_sibling, like_parent, strict=True)):
                copied = [random.random(shape) < share for share in shares]
                d = tossed * (np.select(copied, [sibling, parent], random.integers(2, size=shape)) - parent)
                counts = zip((d < 0).sum(axis=2).tolist(), (d > 0).sum(axis=2).tolist(), strict=True)
                arms[str(arm)] = [paired(n, [8] * len(RATES), *flips) for n, flips in enumerate(counts)]
            study = calibrate({}, arms, thresholds(104), BAND)
            limits = ((study.delta_sd_low, study.delta_sd_high), (study.flip_sd_low, study.flip_sd_high))
            warned = any("flips" in warning for warning in study.warnings)
            seen.append([*(low is not None and low <= true_sd <= high for low, high in limits), warned])
        delta_sd, flip_sd, warned = np.mean(seen, axis=0)
        rows.append([name, f"{delta_sd:.1%}", f"{flip_sd:.1%}", f"{warned:.1%}"])
        targets.append(covers(f"SD intervals, {name}", min(delta_sd, flip_sd)))
    table(
        "Coverage of the SDs' intervals",
        ["Study", "`delta_sd_pooled`", "`flip_sd_pooled`", "False warning"],
        rows,
    )
    return targets


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gates", type=int, default=20_000, help="simulated gates per point")
    if (gates := parser.parse_args(arguments).gates) < 4:
        parser.error("--gates must be at least 4")
    parts = (curves, stresses, planner, all_checks, delta_coverage, sd_coverage)
    targets = [target for part in parts for target in part(gates)]
    rows = [[*cells, "met" if met else "MISSED"] for *cells, met in targets]
    table("Targets", ["Figure", "Measured", "Target", "Result"], rows)
    return 0 if all(met for *_, met in targets) else 1


if __name__ == "__main__":
    sys.exit(main())
