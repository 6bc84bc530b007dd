"""Paired screens for tests: made to order, or read from a file of per-task grades."""

import csv
from collections import Counter, defaultdict

from retcal_assets.stats.pairs import Differences, PairedScreen


def graded(*flips, size=104, level=60):
    """One screen of a single skill for each (lost, gained)."""
    return [by_skill({"all": (size, *pair)}, level, str(n)) for n, pair in enumerate(flips)]


def by_skill(skills, level=60, name="0"):
    tasks, lost, gained = map(sum, zip(*skills.values(), strict=True))
    flips = {skill: Differences.flips(*counts) for skill, counts in skills.items()}
    return PairedScreen(name, tasks, level - lost + gained, level, flips)


def totals(*deltas, size=104, level=60):
    return [PairedScreen(str(n), size, level + delta, level, None) for n, delta in enumerate(deltas)]


def read_pairs(path, control):
    """Every other arm's screens against `control`."""
    cells = defaultdict(lambda: defaultdict(dict))
    with path.open(newline="", encoding="utf-8") as file:
        for row in csv.DictReader(file):
            cells[row["arm"]][row["screen"]][row["skill"], row["task_id"]] = row["correct"] == "true"

    def paired(arm, screen):
        ours, theirs = cells[arm][screen], cells[control][screen]
        d = defaultdict(Counter)
        for task, correct in ours.items():
            d[task[0]][correct - theirs[task]] += 1
        skills = {skill: (seen.total(), seen[-1], seen[1]) for skill, seen in d.items()}
        return by_skill(skills, sum(theirs.values()), screen)

    return {arm: [paired(arm, screen) for screen in sorted(cells[arm])] for arm in cells if arm != control}
