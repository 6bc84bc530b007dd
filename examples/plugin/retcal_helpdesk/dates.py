"""A scorer: whether a reply gives the expected day, as `2031-03-04`, `4 March 2031` or `March 4, 2031`."""

import calendar
import re
from datetime import date

_MONTH = "|".join(calendar.month_name[1:])
_FORMS = [
    re.compile(r"\b(?P<year>\d{4})-(?P<month>\d\d)-(?P<day>\d\d)\b"),
    re.compile(rf"\b(?P<day>\d\d?)(?:st|nd|rd|th)? (?P<month>{_MONTH}),? (?P<year>\d{{4}})\b"),
    re.compile(rf"\b(?P<month>{_MONTH}) (?P<day>\d\d?)(?:st|nd|rd|th)?,? (?P<year>\d{{4}})\b"),
]


def score(reply: str, expected: str, question: str = "") -> float:
    """`expected` is an ISO date. A reply may repeat the question's dates, but one that offers several is wrong."""
    wanted = date.fromisoformat(expected)
    day = (wanted.year, wanted.month, wanted.day)
    repeated = _days_in(question) - {day}
    return 1.0 if _days_in(reply) - repeated == {day} else 0.0


def _days_in(text: str) -> set[tuple[int, int, int]]:
    """Each as year, month and day. A model may well write 31 February, which no `date` can hold."""
    days = set()
    for form in _FORMS:
        for found in form.finditer(text):
            days.add((int(found["year"]), _month_number(found["month"]), int(found["day"])))
    return days


def _month_number(month: str) -> int:
    return int(month) if month.isdigit() else list(calendar.month_name).index(month)
