"""The columns of a task that reach no model: refused if it evidently needs them, and otherwise named."""

import logging
import re
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from retcal_assets import files
from retcal_assets.errors import RetcalError
from retcal_assets.names import listing
from retcal_assets.tasks import Task

log = logging.getLogger(__name__)

_OPTIONS = re.compile(
    r"(\w+_)?(choices|options|endings|alternatives)"
    r"|(answer_)?(option|choice|opt|op|ending|answer)_?([a-h]|\d+)"
)
_MEDIA = re.compile(r"(image|audio|video)s?(_?\d+|_url|_path|_file)?")
_WITH_A_ROLE = {
    "tools": re.compile(r"(\w+_)?(tools|functions)"),
    "answer": re.compile(r"(\w+_)?(tool|function)_calls?"),
    "system": re.compile(r"(\w+_)?system_prompt"),
}
_WITHOUT_A_ROLE = re.compile(r"mc\d_targets|target_scores|prefill")
_NEEDED = (_OPTIONS, _MEDIA, *_WITH_A_ROLE.values(), _WITHOUT_A_ROLE)
# Under these names a word or two is a label, and more is part of the question.
_NEEDED_IF_PROSE = re.compile(
    r"(\w+_)?(story|stories|context|ctx|passage|article|paragraph|document|excerpt|body|text|premise|hypothesis"
    r"|sentence|scenario|background|facts|table|schema|snippet|dialog(ue)?|conversation|transcript|history"
    r"|instruction|input|system)s?(_?\d+|_[ab])?"
)
_ABOUT_THE_TASK = re.compile(
    r"(n|num|has|is|uses?|source|original|gold|correct|expected|reference|solution|explanation|rationale)(_\w+)?"
    r"|answer_(text|sentence)"
)
_POINTERS = ("this {}", "these {}", "following {}", "{} above", "{} below", "according to the {}")
_EMPTY = ("", "[]", "{}")


@dataclass
class Unread:
    """What the rows of one source lose on their way to being tasks."""

    columns: dict[str, None] = field(default_factory=dict)
    _warnings: dict[str, str] = field(default_factory=dict)
    """The first warning of each kind."""
    _skills: dict[str, str] = field(default_factory=dict)
    _said: set[str] = field(default_factory=set)

    def add(self, row: Mapping[str, object], task: Task, where: str, context: list[str] | None) -> None:
        """`row` holds the columns that `task` was not made from, and `context` its context's. A chat takes none."""
        given = {name: value for name, value in row.items() if _is_given(value)}
        needed = _needed_columns(given, task)
        if needed:
            raise RetcalError(
                f"{where}: the model would not see {listing(needed)}. {_advice(needed, given, context)}"
            )
        self.columns |= dict.fromkeys(given)

    def add_ignored(self, row: Mapping[str, object], task: Task, where: str) -> None:
        """`row` holds the columns that the user has said to ignore."""
        for name in _needed_columns(row, task):
            self._warnings.setdefault(
                f"ignored {name}",
                f"{where}: {name} is ignored, but looks like part of the task. No model will see it.",
            )

    def check_spelling(self, task: Task, answer: object, where: str) -> None:
        """`answer` is what the row gives. Spellings are frozen as they are, so a doubtful one is only named."""
        if isinstance(answer, float):
            self._warnings.setdefault(
                "decimal",
                f"{where}: the answer is a decimal number, which is graded as {task.expected!r}. "
                "Give answers as text where their spelling matters.",
            )
        key = unicodedata.normalize("NFKC", task.skill).casefold().rstrip(".")
        first = self._skills.setdefault(key, task.skill)
        if first != task.skill:
            self._warnings.setdefault(
                "skill",
                f"{where}: the skills {first!r} and {task.skill!r} look alike, but are kept apart. Is one a typo?",
            )

    def warn(self, source: str) -> None:
        """Say what has not been said yet."""
        messages = []
        if self.columns:
            messages.append(
                f"{source}: these columns are not read: {listing(self.columns, 100)}. "
                "If one is part of the question, add --column context=NAME."
            )
        messages += self._warnings.values()
        for message in messages:
            if message not in self._said:
                self._said.add(message)
                log.warning("%s", message)


def is_prose(text: str) -> bool:
    """More than a label: three words, a sentence's end, or a run of a script without spaces."""
    return len(text.split(maxsplit=2)) > 2 or bool(re.search(r"[.!?]\Z|[\u0e00-\u9fff]{6}", text))


def shows(prompt: str, text: str) -> bool:
    return _words(text) in _words(prompt)


def _advice(needed: list[str], row: Mapping[str, object], context: list[str] | None) -> str:
    """The step that shows the model what it needs. One that would only silence the error is never offered alone."""
    first = needed[0]
    name = files.column_name(first.rpartition(".")[2])
    if _MEDIA.fullmatch(name):
        if name.startswith("image"):
            return "Give a task's pictures in one column called image, and several as a JSON list."
        return "Tasks are asked in text and pictures alone, so remove the rows that need it."
    by_hand = "Write it into the task's question or messages, or give it a column of a known name and form."
    if first not in row or first.startswith("messages.") or _WITHOUT_A_ROLE.fullmatch(name):
        return by_hand
    options = [column for column in needed if len(column) == 1 or _OPTIONS.fullmatch(column)]
    if first in options:
        every = [column for column in row if len(column) == 1 or _OPTIONS.fullmatch(column)]
        return f"If these are its options, add --column choices={','.join(every)}."
    for role, kind in _WITH_A_ROLE.items():
        if kind.fullmatch(name):
            return f"If it holds the task's {role}, add --column {role}={first}."
    if context is None or not isinstance(row[first], str):
        return by_hand
    texts = [column for column in needed if isinstance(row.get(column), str) and column not in options]
    return (
        f"If it is part of the question, add --column context={','.join(context + texts)}. "
        f"Only if the question is whole without it, add --column ignore={first}."
    )


def _needed_columns(row: Mapping[str, object], task: Task) -> list[str]:
    if not row:
        return []
    shown = _words(" ".join(message.content for message in task.prompt.messages))
    return list(dict.fromkeys(_needed(row, task, shown)))


def _needed(row: Mapping[str, object], task: Task, shown: str, parent: str = "") -> Iterator[str]:
    """The fields, nested ones too, that belong to the question and whose text is not in the prompt."""
    for key, value in row.items():
        name = files.column_name(str(key)).removeprefix("messages_")
        if _ABOUT_THE_TASK.fullmatch(name):
            continue
        if any(_words(text) not in shown for text in _texts_to_show(name, value, row, task, shown)):
            yield f"{parent}{key}"
            continue
        items = value if isinstance(value, list) else [value]
        for item in items:
            if isinstance(item, Mapping):
                yield from _needed(item, task, shown, f"{parent}{key}.")


def _texts_to_show(name: str, value: object, row: Mapping[str, object], task: Task, shown: str) -> list[str]:
    """What the prompt must hold of one field."""
    if len(name) == 1 and _has_option_columns(row, task):
        texts = list(texts_in(value))
        # An answer that is an option's letter needs the letters too.
        return [*texts, name] if task.expected.lower() in row else texts
    if any(kind.fullmatch(name) for kind in _NEEDED):
        return list(texts_in(value))
    is_pointed_to = any(f" {pointer.format(name)} " in shown for pointer in _POINTERS)
    if not is_pointed_to and not _NEEDED_IF_PROSE.fullmatch(name):
        return []
    # A `text` that holds the question is the row as it was rendered for training.
    if name.split("_")[-1] == "text" and shows(str(value), task.prompt.question):
        return []
    return [text for text in texts_in(files.cell_value(value)) if is_prose(text)]


def _has_option_columns(row: Mapping[str, object], task: Task) -> bool:
    if {"1", "2"} <= row.keys():
        return True
    if not {"a", "b"} <= row.keys():
        return False
    # Numbers under a and b alone are more likely the operands of a sum than options.
    return "d" in row or any(map(str.isalpha, f"{row['a']}{task.expected}"))


def _is_given(value: object) -> bool:
    """How a workbook shows a cell, and whether it can, matters only if the cell is needed."""
    return value.strip() not in _EMPTY if isinstance(value, str) else any(texts_in(value))


def texts_in(value: object) -> Iterator[str]:
    """Each text in a value, however deep."""
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple | set):
        for item in value:
            yield from texts_in(item)
        return
    text = files.cell_text(value).strip()
    if text not in _EMPTY:
        yield text


def _words(text: str) -> str:
    """Spaced so that one text is within another only as whole words."""
    words = re.findall(r"\w+|\S", text.casefold())
    return f" {' '.join(words)} "
