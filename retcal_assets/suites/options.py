"""Multiple choice: finding a row's options, which of them its answer means, and how they are put to the model."""

import ast
import json
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from string import ascii_lowercase, ascii_uppercase
from typing import NamedTuple

from retcal_assets import files
from retcal_assets.errors import RetcalError
from retcal_assets.scoring import LIKELIHOODS
from retcal_assets.suites.answers import decoded
from retcal_assets.suites.unread import shows
from retcal_assets.tasks import Message, Task

_STEMS = ("", "option_", "option", "choice_", "choice", "answer_", "opt_", "op", "ending", "ending_")
_NUMBERINGS = (ascii_lowercase, [str(n) for n in range(26)], [str(n) for n in range(1, 27)])


class Options(NamedTuple):
    texts: list[str]
    columns: list[str]
    labels: Sequence[str] = ()
    """What the file itself calls them, in capitals."""


Key = Sequence[Callable[[Options, str], int | None]]
"""The ways to read an answer as an option's position, in the order in which they are tried."""


def read_options(
    row: Mapping[str, object], named: Sequence[str], column: str | None, where: str
) -> Options | None:
    """`named` are the columns that the user gave for them, and `column` one that holds them all."""
    found: Options | None
    if len(named) > 1:
        found = _in_columns(row, named, ())
    elif column:
        found = _in_one(row[column], column, where)
    else:
        found = next(
            filter(None, (_numbered(row, stem, numbers) for stem in _STEMS for numbers in _NUMBERINGS)), None
        )
    if found and len(found.texts) > len(ascii_uppercase):
        raise RetcalError(
            f"{where}: there are {len(found.texts)} options, and letters for {len(ascii_uppercase)}."
        )
    return found if found and found.texts else None


def find_key(rows: Sequence[tuple[Options | None, object]]) -> Key:
    """The one reading that fits every row. A whole number in JSON is a position before it is an option's text."""
    typed = all(type(answer) is int for _, answer in rows)
    for way in [_label, _from_0, _from_1, _text] if typed else [_label, _text, _from_0, _from_1]:
        if all(found and way(found, _spelled(answer)) is not None for found, answer in rows):
            return [way]
    return [_label, _text, _from_0] if typed else [_label, _text]


def with_options(
    task: Task, found: Options, answer: object, key: Key, scorer: str | None, where: str
) -> Task:
    index = next((index for way in key if (index := way(found, _spelled(answer))) is not None), None)
    if index is None:
        raise RetcalError(
            f"{where}: the answer {_spelled(answer)[:60]!r} is not the letter, the number or the text of one of the "
            f"options in {', '.join(found.columns)}. If those are no options, add "
            f"--column ignore={','.join(found.columns)}."
        )
    *earlier, (role, question) = task.prompt.messages
    if role != "user":
        raise RetcalError(f"{where}: a task with options cannot have a prefill.")
    letters = ascii_uppercase[: len(found.texts)]
    lines = [f"{letter}. {text}" for letter, text in zip(letters, found.texts, strict=True)]
    is_listed = any(all(shows(question, line.replace(".", mark, 1)) for line in lines) for mark in ".):")
    lettered = question if is_listed else "\n".join([question, *lines])
    continuations = None
    if scorer in LIKELIHOODS:
        by_text = scorer == "likelihood_text"
        lettered = f"{question if by_text else lettered}\nAnswer:"
        continuations = json.dumps(found.texts if by_text else list(letters), ensure_ascii=False)
    prompt = replace(task.prompt, messages=(*earlier, Message("user", lettered)), continuations=continuations)
    return replace(
        task, prompt=prompt, expected=letters[index], choices=json.dumps(found.texts, ensure_ascii=False)
    )


def _spelled(value: object) -> str:
    return files.cell_text(value).strip()


def _in_one(value: object, column: str, where: str) -> Options:
    value, labels = decoded(value), list[object]()
    if isinstance(value, str) and len(value) < 100_000:
        # pandas writes a list to CSV as Python would print it, and an array without the commas.
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            value = ast.literal_eval(re.sub(r"""(['"])\s+(['"])""", r"\1,\2", value))
    if isinstance(value, dict):
        labels, value = (
            (value.get("label") or [], value["text"]) if "text" in value else ([*value], [*value.values()])
        )
    elif isinstance(value, list) and all(isinstance(item, dict) and "text" in item for item in value):
        labels, value = [item.get("label") for item in value], [item["text"] for item in value]
    if not isinstance(value, list) or any(isinstance(item, dict | list) for item in value):
        raise RetcalError(
            f'{where}: {column} must be a list of options, such as ["Slate", "Pear"]. '
            f"If the model need not see it, add --column ignore={column}."
        )
    texts = list(map(_spelled, value))
    bare = [
        re.sub(rf"^(?:\(?{letter}[.):]\s*)+", "", text)
        for letter, text in zip(ascii_uppercase, texts, strict=False)
    ]
    labelled = all(a != b for a, b in zip(bare, texts, strict=False)) and len(bare) == len(texts)
    return Options(bare if labelled else texts, [column], [_spelled(label).upper() for label in labels])


def _numbered(row: Mapping[str, object], stem: str, numbers: Sequence[str]) -> Options | None:
    count = next((n for n, number in enumerate(numbers) if stem + number not in row), len(numbers))
    if count < 2:
        return None
    found = _in_columns(row, [stem + number for number in numbers[:count]], [n.upper() for n in numbers])
    # Numbers under a and b alone are more likely the operands of a sum.
    operands = not stem and count < 4 and not _spelled(row.get("answer")).isalpha()
    return None if operands and not any(map(str.isalpha, "".join(found.texts))) else found


def _in_columns(row: Mapping[str, object], columns: Sequence[str], labels: Sequence[str]) -> Options:
    texts = [_spelled(row.get(column)) for column in columns]
    while texts and not texts[-1]:
        texts.pop()
    return Options(texts, list(columns), labels[: len(texts)])


def _label(found: Options, answer: str) -> int | None:
    name = re.sub(r"^(?:OPTION |CHOICE )?\(?(\w+)[.)]?$", r"\1", answer.upper())
    labels = list(found.labels if name in found.labels else ascii_uppercase[: len(found.texts)])
    return labels.index(name) if name in labels[: len(found.texts)] else None


def _text(found: Options, answer: str) -> int | None:
    spellings = ((found.texts, answer), ([text.casefold() for text in found.texts], answer.casefold()))
    return next((texts.index(wanted) for texts, wanted in spellings if wanted and wanted in texts), None)


def _from_0(found: Options, answer: str) -> int | None:
    return int(answer) if re.fullmatch("[0-9]{1,2}", answer) and int(answer) < len(found.texts) else None


def _from_1(found: Options, answer: str) -> int | None:
    return (
        int(answer) - 1 if re.fullmatch("[1-9][0-9]?", answer) and int(answer) <= len(found.texts) else None
    )
