"""Tables of records in which a chosen number meet some conditions, for select, abstain and count."""

from typing import NamedTuple

from retcal_assets.suites.core13.slot import Slot, bullets

FIELDS = ("width", "depth", "speed", "age")


class Records(NamedTuple):
    text: str
    matching: list[str]


def make_table(slot: Slot, *, records: int, conditions: int, matching: int) -> Records:
    rng = slot.rng
    allowed: dict[str, range] = {}
    wording = []
    for field in rng.sample(FIELDS, conditions):
        limit = rng.between(3, 7)
        is_floor = rng.below(2)
        allowed[field] = range(limit, 10) if is_floor else range(1, limit + 1)
        wording.append(f"{field} is at {'least' if is_floor else 'most'} {limit}")
    names = slot.words(records)
    winners = rng.sample(names, matching)
    lines = []
    for name in names:
        # Most other records miss by one condition, so that none of the conditions can be skipped.
        missed = [] if name in winners else rng.sample(allowed, rng.choice((1, 1, 2)))
        values = []
        for field in FIELDS:
            fitting = allowed.get(field, range(1, 10))
            failing = [value for value in range(1, 10) if value not in fitting]
            options = failing if field in missed else fitting
            values.append(f"{field} {rng.choice(options)}")
        lines.append(f"crate {name} has {', '.join(values)}")
    rule = f"A crate is accepted if its {' and its '.join(wording)}."
    return Records(f"A depot holds these crates:\n{bullets(lines)}\n{rule}", winners)
