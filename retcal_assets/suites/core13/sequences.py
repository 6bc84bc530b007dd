"""Operations on a row of items, for execute, verify, repair, induct and probe."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from retcal_assets.suites.rng import Rng

Row = tuple[str, ...]

ROW_FORM = "its items from left to right, with a space between them and no brackets"


class Operation(NamedTuple):
    text: str
    apply: Callable[[Row], Row]


REVERSE = Operation("reverse the row", lambda row: row[::-1])
TO_END = Operation("move the first item to the end", lambda row: row[1:] + row[:1])
TO_FRONT = Operation("move the last item to the front", lambda row: row[-1:] + row[:-1])


def exchange(left: int, right: int) -> Operation:
    """Places count from 0 here and from 1 in the text, and `left` is below `right`."""

    def apply(row: Row) -> Row:
        items = list(row)
        items[left], items[right] = items[right], items[left]
        return tuple(items)

    return Operation(f"exchange the items in places {left + 1} and {right + 1}", apply)


def overwrite(place: int, item: str) -> Operation:
    return Operation(
        f"replace the item in place {place + 1} with {item}",
        lambda row: (*row[:place], item, *row[place + 1 :]),
    )


def advance(wheel: Sequence[str], distance: int) -> Operation:
    onward = {item: wheel[(index + distance) % len(wheel)] for index, item in enumerate(wheel)}
    return Operation(
        f"replace each item with the one {distance} further along the wheel",
        lambda row: tuple(onward[item] for item in row),
    )


def branch(item: str, other: str) -> Operation:
    return Operation(
        f"if the last item is {item} or {other}, {REVERSE.text}, and if not, {TO_END.text}",
        lambda row: (REVERSE if row[-1] in (item, other) else TO_END).apply(row),
    )


def random_operation(rng: Rng, wheel: Sequence[str], length: int) -> Operation:
    match rng.below(6):
        case 0:
            return REVERSE
        case 1:
            return rng.choice((TO_END, TO_FRONT))
        case 2:
            return exchange(*sorted(rng.sample(range(length), 2)))
        case 3:
            return overwrite(rng.below(length), rng.choice(wheel))
        case 4:
            return advance(wheel, rng.between(1, 3))
        case _:
            return branch(*rng.sample(wheel, 2))


def random_program(rng: Rng, wheel: Sequence[str], steps: int) -> tuple[Row, list[Operation]]:
    """A starting row, and steps that each lead to a row not seen before."""
    rows = [tuple(rng.sample(wheel, rng.between(5, 6)))]
    program: list[Operation] = []
    while len(program) < steps:
        operation = random_operation(rng, wheel, len(rows[0]))
        row = operation.apply(rows[-1])
        if row not in rows:
            rows.append(row)
            program.append(operation)
    return rows[0], program


def run(program: Iterable[Operation], row: Row) -> Row:
    for operation in program:
        row = operation.apply(row)
    return row


def slip(rng: Rng, wheel: Sequence[str], row: Row) -> Row:
    """A different row, as a small mistake would leave it."""
    while True:
        place = rng.below(len(row) - 1)
        if rng.below(2):
            wrong = exchange(place, place + 1).apply(row)
        else:
            place = rng.below(len(row))
            wrong = overwrite(place, rng.choice(wheel)).apply(row)
        if wrong != row:
            return wrong


def show(row: Row) -> str:
    return " ".join(row)


def conventions(wheel: Sequence[str]) -> str:
    return (
        f"Places in a row count from 1 at the left. The wheel runs {' '.join(wheel)} and then starts again."
    )
