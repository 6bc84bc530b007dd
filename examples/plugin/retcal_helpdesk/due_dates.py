"""A skill: working out when a ticket is due. Higher levels have longer waits, which cross months and years."""

from datetime import date, timedelta

from retcal_assets.plugins import Request, Slot

LEVELS = 3
_LONGEST_WAIT = {1: 5, 2: 40, 3: 400}


def make(slot: Slot) -> Request:
    opened = date(2031, 1, 1) + timedelta(days=slot.rng.below(3650))
    days = slot.rng.between(2, _LONGEST_WAIT[slot.level])
    question = f"A ticket was opened on {opened}, and is due {days} days later. On which date is it due?"
    due = opened + timedelta(days=days)
    return Request(question, scorer="date", expected=due.isoformat())
