"""The pieces that the page is made of, and how values are written in them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from markupsafe import Markup

from retcal_assets.report.drawing import NARROW, WIDE, Spec, to_svg

MOST_ROWS = 200


class Styled(NamedTuple):
    """A table cell that is shown as `digest` or as a verdict."""

    text: str
    style: str


Value = str | Styled


@dataclass(frozen=True)
class Listing:
    header: Sequence[str]
    rows: Sequence[Sequence[Value]]
    note: str = ""


@dataclass(frozen=True)
class Figure:
    title: str
    text: str
    table: Listing
    charts: dict[str, Markup] = field(default_factory=dict)
    """By the class that shows each at its width. Without any, the table stands open."""
    note: str = ""


def table_of(header: Sequence[str], rows: Iterable[Sequence[Value]], kept: str) -> Listing:
    """The first rows. `kept` says which those are, as in "the newest"."""
    rows = list(rows)
    note = f"The table shows {kept} {MOST_ROWS} of {len(rows):,} rows. `retcal sql` reaches them all."
    return Listing(header, rows[:MOST_ROWS], note if len(rows) > MOST_ROWS else "")


def drawn(chart: Callable[..., Spec], *data: object) -> dict[str, Markup]:
    """A chart for a desk and one for a phone, since scaling one down would leave its text unreadable."""
    return {name: Markup(to_svg(chart(*data, width))) for name, width in (("wide", WIDE), ("narrow", NARROW))}


def signed(value: float | None) -> str:
    return "n/a" if value is None else f"{value:+.2f}"


def number(value: float | None, form: str = ".2f") -> str:
    return "n/a" if value is None else format(value, form)


def points(value: float, sign: str = "") -> str:
    """A score, a total or a delta: whole where tasks are right or wrong, and else a fraction."""
    return f"{round(value, 2) or value:{sign}.9g}"


def interval(low: float | None, high: float | None) -> str:
    return "n/a" if low is None else f"{signed(low)} to {signed(high)}"


def moment(stamp: str) -> str:
    return stamp[:16].replace("T", " ")
