"""Multiple choice: finding a row's options, which of them its answer means, and how they are put to the model."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from string import ascii_lowercase, ascii_uppercase
from typing import NamedTuple

from retcal_assets import files
from retcal_assets.errors import RetcalError
from retcal_assets.scoring import LIKELIHOODS, is_custom
from retcal_assets.suites.answers import decoded, is_number
from retcal_assets.suites.columns import COLUMNS
from retcal_assets.suites.unread import shows
from retcal_assets.tasks import Message, Task

_STEMS = ("", "option_", "option", "choice_", "choice", "answer_", "opt_", "op", "ending", "ending_")
_JOINT = re.compile(r"\s*(?:[,;&+\u3001\uff0c]\s*(?:and\b)?|\band\b)\s*")
_LETTERS = re.compile(r"[A-Z](?: ?[A-Z])+")
_LABEL_IN_QUESTION = re.compile(r"(?:^|\s)\(?([A-Z])[.):]")
_NUMBERINGS = (ascii_lowercase, [str(n) for n in range(26)], [str(n) for n in range(1, 27)])


class Options(NamedTuple):
    texts: list[str]
    columns: list[str]
    labels: Sequence[str] = ()
    """What the file itself calls them, in capitals."""


Way = Callable[[Options, str], int | None]
"""Reads an answer as an option's position."""
Key = Sequence[Way]
"""In the order in which they are tried."""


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
    typed = all(_is_typed(answer) for _, answer in rows)
    for way in [_label, _from_0, _from_1, _text] if typed else [_label, _text, _from_0, _from_1]:
        if all(found and _positions(found, answer, [way]) for found, answer in rows):
            return [way]
    return [_label, _text, _from_0] if typed else [_label, _text]


def letters_in(answer: object) -> list[str]:
    """Those of `B`, `A, C` or `["A", "C"]`, as written. Empty if it holds anything else."""
    parts = [part.strip("()") for part in _parts(answer)]
    return parts if all(re.fullmatch("[A-Z]", part) for part in parts) else []


def labels_in(question: str) -> set[str]:
    """The letters of the options that a question lists in its own text."""
    labels = set(_LABEL_IN_QUESTION.findall(question))
    return labels if {"A", "B"} <= labels else set()


def check_ignored(ignored: Mapping[str, object], task: Task, answer: object, where: str) -> None:
    """Refuse a task whose answer is the letter of an option that the model would not see."""
    column = next((name for name in COLUMNS["choices"] if name in ignored), None)
    found = None
    with suppress(RetcalError):  # Then they are no options.
        found = read_options(ignored, [], column, where)
    if found is None or _are_shown(found, task):
        return
    if _positions(found, answer, [_label]) and not _positions(found, answer, [_text]):
        raise RetcalError(
            f"{where}: the answer {_spelled(answer)[:60]!r} is a letter, and the model would not see the options "
            f"in {', '.join(found.columns)}. Do not ignore them."
        )


def with_options(
    task: Task, found: Options, answer: object, key: Key, scorer: str | None, where: str
) -> Task:
    right = _positions(found, answer, key)
    if not right:
        raise RetcalError(f"{where}: {_why_unread(task, found, answer)}")
    if len(right) > 1 and scorer not in (None, "choice") and not is_custom(scorer):
        raise RetcalError(
            f"{where}: several options are right together, which only the scorer choice grades."
        )
    *earlier, last = task.prompt.messages
    if last.role != "user":
        raise RetcalError(f"{where}: a task with options cannot have a prefill, or end with a tool's result.")
    question = last.content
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
    expected = "".join(letters[index] for index in right)
    return replace(
        task, prompt=prompt, expected=expected, choices=json.dumps(found.texts, ensure_ascii=False)
    )


def _why_unread(task: Task, found: Options, answer: object) -> str:
    columns = ",".join(found.columns)
    cause = (
        f"the answer {_spelled(answer)[:60]!r} is not the letter, the number or the text of one of the options in "
        f"{columns}. Correct it, and write several that are right together as A, C."
    )
    # Advice to ignore them is safe only where the model loses nothing by it.
    if _are_shown(found, task):
        return f"{cause} If those are no options, add --column ignore={columns}: the question holds them all."
    return cause


def _are_shown(found: Options, task: Task) -> bool:
    return all(shows(task.prompt.question, text) for text in found.texts)


def _positions(found: Options, answer: object, key: Key) -> list[int]:
    """Of the right options, in order. Empty unless every part of the answer means one."""
    whole = _position(found, _spelled(answer), key)
    if whole is not None:
        return [whole]
    parts = _parts(answer)
    if _is_mask(parts, found):
        return [index for index, part in enumerate(parts) if part in ("1", "true")]
    # "Salt and pepper" may be one option's text, and 2,5 one number.
    is_one = _text(found, _spelled(answer)) is not None
    if is_one or (is_number(_spelled(answer)) and any(map(is_number, found.texts))):
        return []
    positions = []
    for part in parts:
        position = _position(found, part, key)
        if position is None:
            return []
        positions.append(position)
    # All of them in another order are a ranking, which a set of letters would not grade.
    is_ranking = len(set(positions)) == len(found.texts) and positions != sorted(positions)
    return [] if is_ranking else sorted(set(positions))


def _position(found: Options, answer: str, key: Key) -> int | None:
    for way in key:
        position = way(found, answer)
        if position is not None:
            return position
    return None


def _parts(answer: object) -> list[str]:
    """The items of `["A", "C"]`, `A, C` or `AC`. `A|C` may mean either or both, and stays whole."""
    items = decoded(answer)
    if isinstance(items, list):
        return [_spelled(item) for item in items]
    text = _spelled(answer)
    if _LETTERS.fullmatch(text):
        letters = list(text.replace(" ", ""))
        return letters if letters == sorted(set(letters)) else [text]
    return _JOINT.split(text.removeprefix("[").removesuffix("]"))


def _is_mask(parts: Sequence[str], found: Options) -> bool:
    """One flag for each option, as in `[0, 1, 0, 1]`."""
    return len(parts) == len(found.texts) > 1 and set(parts) <= {"0", "1", "true", "false"}


def _is_typed(answer: object) -> bool:
    items = decoded(answer)
    if isinstance(items, list):
        return all(type(item) is int for item in items)
    return type(answer) is int


def _spelled(value: object) -> str:
    return files.cell_text(value).strip()


def _in_one(value: object, column: str, where: str) -> Options:
    value, labels = decoded(value), list[object]()
    if isinstance(value, dict):
        labels, value = (
            (value.get("label") or [], value["text"]) if "text" in value else ([*value], [*value.values()])
        )
    elif isinstance(value, list) and all(isinstance(item, dict) and "text" in item for item in value):
        labels, value = [item.get("label") for item in value], [item["text"] for item in value]
    if not isinstance(value, list) or any(isinstance(item, dict | list) for item in value):
        raise RetcalError(
            f'{where}: {column} must be a list of options, such as ["Slate", "Pear"]. '
            "If it is text that the model should see as it stands, rename the column to context."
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
