"""Writing to standard output. Whatever came from a user or a model is shown, never obeyed."""

import json
import logging
import shlex
import shutil
import sys
import textwrap
from collections.abc import Iterable, Sequence

from retcal_assets.messages import printable

log = logging.getLogger(__name__)

_UNLIMITED_WIDTH = 100_000


def say(text: str = "", indent: str = "", hanging: bool = False) -> None:
    """A sentence, folded to the terminal if there is one. With `hanging`, the indent is a label for its first line."""
    width = min(shutil.get_terminal_size().columns, 110) if sys.stdout.isatty() else _UNLIMITED_WIDTH
    folded = textwrap.wrap(
        printable(text), width - len(indent), break_long_words=False, break_on_hyphens=False
    )
    further = " " * len(indent) if hanging else indent
    print(indent + f"\n{further}".join(folded) if folded else "")


def say_next(*words: str, why: str) -> None:
    """The likely next command."""
    say(f"Next: `retcal {shlex.join(words)}` {why}.")


def show_json(value: object) -> None:
    print(json.dumps(value, allow_nan=False, default=str))


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        log.warning("%s", warning)


def show_table(header: Sequence[str], rows: Iterable[Sequence[object]], indent: str = "") -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    def cell(value: object) -> Text:
        return Text("-" if value is None else printable(str(value)))

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name in header:
        table.add_column(cell(name), overflow="fold")
    for row in rows:
        table.add_row(*map(cell, row))
    # Squeezing many columns into a terminal makes them unreadable, so those run on instead.
    fits = sys.stdout.isatty() and len(header) <= 8
    console = Console(width=None if fits else _UNLIMITED_WIDTH, color_system=None)
    for line in console.render_lines(table, pad=False):
        print(indent + "".join(segment.text for segment in line).rstrip())


def show_side_by_side(columns: Sequence[tuple[str, str]], indent: str = "") -> None:
    """Texts under their headings, with their own line breaks."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SQUARE, expand=True, safe_box=True)
    for heading, _ in columns:
        table.add_column(Text(printable(heading)), overflow="fold", ratio=1)
    table.add_row(*(Text(printable(text, "\n")) for _, text in columns))
    console = Console(
        width=min(shutil.get_terminal_size((110, 24)).columns, 160) - len(indent), color_system=None
    )
    for line in console.render_lines(table, pad=False):
        print(indent + "".join(segment.text for segment in line))


def figure(value: float | None, form: str = ".2f") -> str | None:
    return None if value is None else format(value, form)


def interval(low: float | None, high: float | None, form: str = ".2f") -> str | None:
    return None if low is None or high is None else f"{low:{form}} to {high:{form}}"
