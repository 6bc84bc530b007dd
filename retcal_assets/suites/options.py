"""Multiple choice: finding a row's options, which of them its answer means, and how they are put to the model."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product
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
_FROM_0 = [str(number) for number in range(26)]
_FROM_1 = [str(number) for number in range(1, 27)]
_NUMBERINGS = (ascii_lowercase, _FROM_0, _FROM_1)


class Options(NamedTuple):
    texts: list[str]
    columns: list[str]
    labels: Sequence[str] = ()
    """What the file itself calls them, in capitals."""


KeyReader = Callable[[Options, str], int | None]
"""Reads an answer as an option's position."""
Key = Sequence[KeyReader]
"""How a file's answers name their options: the readers, in the order in which they are tried."""


def read_options(
    row: Mapping[str, object], named: Sequence[str], column: str | None, where: str
) -> Options | None:
    """`named` are the columns that the user gave for them, and `column` one that holds them all."""
    options: Options | None
    if len(named) > 1:
        options = _in_columns(row, named, ())
    elif column:
        options = _in_one_column(row[column], column, where)
    else:
        options = _in_numbered_columns(row)
    if options and len(options.texts) > len(ascii_uppercase):
        raise RetcalError(
            f"{where}: there are {len(options.texts)} options, and letters for {len(ascii_uppercase)}."
        )
    return options if options and options.texts else None


def find_key(rows: Sequence[tuple[Options | None, object]]) -> Key:
    """The one reading that fits every row. A whole number in JSON is a position before it is an option's text."""
    typed = all(_is_typed(answer) for _, answer in rows)
    readers: list[KeyReader] = [_by_label, _by_text, _by_number_from_0, _by_number_from_1]
    if typed:
        readers = [_by_label, _by_number_from_0, _by_number_from_1, _by_text]
    for reader in readers:
        if all(options and _positions(options, answer, [reader]) for options, answer in rows):
            return [reader]
    return [_by_label, _by_text, _by_number_from_0] if typed else [_by_label, _by_text]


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
    options = None
    with suppress(RetcalError):  # Then they are no options.
        options = read_options(ignored, [], column, where)
    if options is None or _are_shown(options, task):
        return
    if _positions(options, answer, [_by_label]) and not _positions(options, answer, [_by_text]):
        raise RetcalError(
            f"{where}: the answer {_spelled(answer)[:60]!r} is a letter, and the model would not see the options "
            f"in {', '.join(options.columns)}. Do not ignore them."
        )


def with_options(
    task: Task, options: Options, answer: object, key: Key, scorer: str | None, where: str
) -> Task:
    right = _positions(options, answer, key)
    if not right:
        raise RetcalError(f"{where}: {_why_unread(task, options, answer)}")
    if len(right) > 1 and scorer not in (None, "choice") and not is_custom(scorer):
        raise RetcalError(
            f"{where}: several options are right together, which only the scorer choice grades."
        )
    *earlier, last = task.prompt.messages
    if last.role != "user":
        raise RetcalError(f"{where}: a task with options cannot have a prefill, or end with a tool's result.")
    question = last.content
    letters = ascii_uppercase[: len(options.texts)]
    lettered = _with_lettered_options(question, options.texts)
    continuations = None
    if scorer in LIKELIHOODS:
        by_text = scorer == "likelihood_text"
        shown = question if by_text else lettered
        lettered = f"{shown}\nAnswer:"
        continuations = json.dumps(options.texts if by_text else list(letters), ensure_ascii=False)
    prompt = replace(task.prompt, messages=(*earlier, Message("user", lettered)), continuations=continuations)
    expected = "".join(letters[index] for index in right)
    return replace(
        task, prompt=prompt, expected=expected, choices=json.dumps(options.texts, ensure_ascii=False)
    )


def _with_lettered_options(question: str, texts: Sequence[str]) -> str:
    """The question with its options below it, unless it lists them itself."""
    options = list(zip(ascii_uppercase, texts, strict=False))
    for mark in ".):":
        if all(shows(question, f"{letter}{mark} {text}") for letter, text in options):
            return question
    lines = [f"{letter}. {text}" for letter, text in options]
    return "\n".join([question, *lines])


def _why_unread(task: Task, options: Options, answer: object) -> str:
    columns = ",".join(options.columns)
    cause = (
        f"the answer {_spelled(answer)[:60]!r} is not the letter, the number or the text of one of the options in "
        f"{columns}. Correct it, and write several that are right together as A, C."
    )
    # Advice to ignore them is safe only where the model loses nothing by it.
    if _are_shown(options, task):
        return f"{cause} If those are no options, add --column ignore={columns}: the question holds them all."
    return cause


def _are_shown(options: Options, task: Task) -> bool:
    return all(shows(task.prompt.question, text) for text in options.texts)


def _positions(options: Options, answer: object, key: Key) -> list[int]:
    """Of the right options, in order. Empty unless every part of the answer means one."""
    whole = _position(options, _spelled(answer), key)
    if whole is not None:
        return [whole]
    parts = _parts(answer)
    if _is_mask(parts, options):
        return [index for index, part in enumerate(parts) if part in ("1", "true")]
    # "Salt and pepper" may be one option's text, and 2,5 one number.
    is_one = _by_text(options, _spelled(answer)) is not None
    if is_one or (is_number(_spelled(answer)) and any(map(is_number, options.texts))):
        return []
    positions = []
    for part in parts:
        position = _position(options, part, key)
        if position is None:
            return []
        positions.append(position)
    # All of them in another order are a ranking, which a set of letters would not grade.
    is_ranking = len(set(positions)) == len(options.texts) and positions != sorted(positions)
    return [] if is_ranking else sorted(set(positions))


def _position(options: Options, answer: str, key: Key) -> int | None:
    for reader in key:
        position = reader(options, answer)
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


def _is_mask(parts: Sequence[str], options: Options) -> bool:
    """One flag for each option, as in `[0, 1, 0, 1]`."""
    return len(parts) == len(options.texts) > 1 and set(parts) <= {"0", "1", "true", "false"}


def _is_typed(answer: object) -> bool:
    items = decoded(answer)
    if isinstance(items, list):
        return all(type(item) is int for item in items)
    return type(answer) is int


def _spelled(value: object) -> str:
    return files.cell_text(value).strip()


def _in_one_column(cell: object, column: str, where: str) -> Options:
    labels, values = _labels_and_values(decoded(cell))
    if not isinstance(values, list) or any(isinstance(item, dict | list) for item in values):
        raise RetcalError(
            f'{where}: {column} must be a list of options, such as ["Slate", "Pear"]. '
            "If it is text that the model should see as it stands, rename the column to context."
        )
    texts = _without_letters([_spelled(value) for value in values])
    return Options(texts, [column], [_spelled(label).upper() for label in labels])


def _labels_and_values(value: object) -> tuple[list[object], object]:
    """Data sets keep options as `{"label": [...], "text": [...]}`, `{"A": ...}`, or a list of objects or texts."""
    if isinstance(value, dict) and "text" in value:
        return value.get("label") or [], value["text"]
    if isinstance(value, dict):
        return list(value), list(value.values())
    if isinstance(value, list) and all(isinstance(item, dict) and "text" in item for item in value):
        return [item.get("label") for item in value], [item["text"] for item in value]
    return [], value


def _without_letters(texts: list[str]) -> list[str]:
    """`A. Slate` and `B. Pear` lose their letters, but only if every option opens with its own."""
    if len(texts) > len(ascii_uppercase):
        return texts
    bare = []
    for letter, text in zip(ascii_uppercase, texts, strict=False):
        label = re.match(rf"(?:\(?{letter}[.):]\s*)+", text)
        if label is None:
            return texts
        bare.append(text[label.end() :])
    return bare


def _in_numbered_columns(row: Mapping[str, object]) -> Options | None:
    """Such as `a` and `b`, or `option_1` and `option_2`."""
    for stem, numbers in product(_STEMS, _NUMBERINGS):
        options = _numbered(row, stem, numbers)
        if options:
            return options
    return None


def _numbered(row: Mapping[str, object], stem: str, numbers: Sequence[str]) -> Options | None:
    columns = []
    for number in numbers:
        if stem + number not in row:
            break
        columns.append(stem + number)
    if len(columns) < 2:
        return None
    options = _in_columns(row, columns, [number.upper() for number in numbers])
    # Numbers under a and b alone are more likely the operands of a sum.
    may_be_operands = not stem and len(columns) < 4 and not _spelled(row.get("answer")).isalpha()
    has_letters = any(map(str.isalpha, "".join(options.texts)))
    return None if may_be_operands and not has_letters else options


def _in_columns(row: Mapping[str, object], columns: Sequence[str], labels: Sequence[str]) -> Options:
    texts = [_spelled(row.get(column)) for column in columns]
    while texts and not texts[-1]:
        texts.pop()
    return Options(texts, list(columns), labels[: len(texts)])


def _by_label(options: Options, answer: str) -> int | None:
    name = re.sub(r"^(?:OPTION |CHOICE )?\(?(\w+)[.)]?$", r"\1", answer.upper())
    labels = list(options.labels if name in options.labels else ascii_uppercase[: len(options.texts)])
    return labels.index(name) if name in labels[: len(options.texts)] else None


def _by_text(options: Options, answer: str) -> int | None:
    """Letter case counts only where it tells two options apart."""
    if not answer:
        return None
    if answer in options.texts:
        return options.texts.index(answer)
    folded = [text.casefold() for text in options.texts]
    return folded.index(answer.casefold()) if answer.casefold() in folded else None


def _by_number_from_0(options: Options, answer: str) -> int | None:
    if re.fullmatch("[0-9]{1,2}", answer) and int(answer) < len(options.texts):
        return int(answer)
    return None


def _by_number_from_1(options: Options, answer: str) -> int | None:
    if re.fullmatch("[1-9][0-9]?", answer) and int(answer) <= len(options.texts):
        return int(answer) - 1
    return None
