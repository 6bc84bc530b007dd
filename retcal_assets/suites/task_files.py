"""Reading users' tasks from JSON Lines, tables and Parquet."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from retcal_assets import files
from retcal_assets.errors import RetcalError
from retcal_assets.files import parquet
from retcal_assets.names import name_from
from retcal_assets.scoring import grade
from retcal_assets.suites.chat import other_fields, read_turns
from retcal_assets.suites.hashes import MARKER
from retcal_assets.suites.suite import Candidate
from retcal_assets.suites.unread import Unread, is_prose, shows
from retcal_assets.tasks import Message, Prompt, Task

DEFAULT_SKILL = "general"
JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")

PROMPT = ("messages", "prompt", "question", "problem", "input")
ANSWER = ("answer", "expected", "target")
SYSTEM = ("system_prompt", "system_message", "system")
ID = ("task_id", "id")
SKILL = ("skill", "kind", "category")
VOCABULARY = ("vocabulary", "surface")
# Leaving one of these out would ask a question that cannot be answered.
QUESTION_PARTS = (*PROMPT, "context", "passage", "choices", "options")
_LABELS = (*ID, *SKILL, *VOCABULARY, "level")
# A spreadsheet keeps 15 digits.
_NUMBER = re.compile(r"-?[0-9]{1,15}(\.[0-9]+)?")

Located = tuple[str, Candidate]


def name_for_file(path: Path) -> str:
    """A screen's default name: the number after `seed` in the file's name, else its stem."""
    match = re.search(r"seed[-_ ]?([0-9]+)", path.stem, re.IGNORECASE)
    return name_from(match[1] if match else path.stem)


def read_tasks(path: Path, *, instruction: str | None = None, prefill: str | None = None) -> tuple[Task, ...]:
    """The tasks of a screen file, as `freeze_file` would freeze them."""
    return tuple(candidate.task for _, candidate in read_screen_file(path, instruction, prefill))


def read_screen_file(path: Path, instruction: str | None, prefill: str | None) -> list[Located]:
    """A screen's tasks. Chat messages stay as written; a plain question is told the answer format."""
    located: list[Located] = []
    seen: dict[str, str] = {}
    for where, task, is_chat in read_task_rows(path):
        candidate = Candidate.of(task) if is_chat else Candidate.of(task).framed(instruction, prefill)
        if candidate.prompt_hash in seen:
            raise RetcalError(f"{where}: this prompt repeats the one at {seen[candidate.prompt_hash]}.")
        if len(located) == files.MAX_SCREEN_TASKS:
            raise RetcalError(
                f"{where}: a screen holds at most {files.MAX_SCREEN_TASKS:,} tasks. "
                "To draw smaller screens from this file, name it as suite.pool in study.toml."
            )
        seen[candidate.prompt_hash] = where
        located.append((where, candidate))
    return located


def read_task_rows(path: Path) -> Iterator[tuple[str, Task, bool]]:
    """Yield where each task is, the task, and whether it came as chat messages. Ids default to 1, 2, ..."""
    seen: dict[str, str] = {}
    unread = Unread()
    for where, row in _rows(path):
        task, is_chat = parse_task(row, where, str(len(seen) + 1), unread)
        if task.task_id in seen:
            raise RetcalError(f"{where}: task id {task.task_id!r} repeats the one at {seen[task.task_id]}.")
        seen[task.task_id] = where
        yield where, task, is_chat
    if not seen:
        raise RetcalError(f"{path}: this file holds no tasks.")
    unread.warn(files.shown(path))


def parse_task(
    record: Mapping[str, object], where: str, default_id: str = "", unread: Unread | None = None
) -> tuple[Task, bool]:
    """One row as a task, and whether its prompt came as chat messages."""
    row = _by_column(record, where)
    field = _field(row, PROMPT)
    if field is None:
        raise RetcalError(f"{where}: this task has no question. Give it in one of {', '.join(PROMPT)}.")
    others = [name for name in QUESTION_PARTS if row.get(name) != row[field]]
    if field != "messages" and (other := _field(row, others)):
        raise RetcalError(
            f"{where}: both {field} and {other} are given, but the model would see only {field}. "
            f"Put the whole question there, and remove or rename {other}."
        )
    is_chat = field == "messages" or isinstance(row[field], list)
    messages = _chat(row[field], where) if is_chat else [Message("user", _text(row, PROMPT, where))]
    answered = _field(row, ANSWER) or ""
    used = [field, answered, _add_system(messages, row, where), *_LABELS]
    level = files.cell_text(files.cell_value(row.get("level")))
    task = Task(
        Prompt(_task_id(row, where) or default_id, tuple(messages)),
        skill=_text(row, SKILL, where) or DEFAULT_SKILL,
        expected=_answer(_text(row, ANSWER, where), where),
        vocabulary=_text(row, VOCABULARY, where) or None,
        level=int(level) if re.fullmatch(r"[0-9]{1,4}", level) else None,
    )
    opening = task.prompt.prefill
    if opening.strip() == task.expected or re.search(rf"^{MARKER}[ \t]*\w", opening, re.MULTILINE):
        raise RetcalError(
            f"{where}: the last message is the assistant's and already gives an answer. "
            f"Remove it, or cut it back to {MARKER}"
        )
    unread = unread or Unread()
    rest = {name: value for name, value in row.items() if name not in used and value != row[field]}
    unread.add(rest | (other_fields(row[field], where) if is_chat else {}), task, where)
    unread.check_spelling(task, row[answered], where)
    return task, is_chat


def _by_column(record: Mapping[str, object], where: str) -> dict[str, object]:
    row: dict[str, object] = {}
    for key, value in record.items():
        name = files.column_name(str(key)) or str(key)
        if name not in _LABELS and row.get(name, value) is not value and row[name] != value:
            raise RetcalError(f"{where}: more than one column is called {name}. Rename or remove one.")
        row[name] = value
    return row


def _task_id(row: Mapping[str, object], where: str) -> str:
    """A workbook's number is its value, as in a table of results: 1000, even if it is shown as 1,000."""
    value = files.cell_value(row.get(_field(row, ID) or ID[0]))
    return value if isinstance(value, str) and _NUMBER.fullmatch(value) else _text(row, ID, where)


def _add_system(messages: list[Message], row: Mapping[str, object], where: str) -> str | None:
    """Put the row's system message first, and return the column that held it."""
    name = _field(row, SYSTEM)
    # A word or two under `system` is a label, such as the name of a model.
    if name is None or (name == "system" and not is_prose(str(row[name]).strip())):
        return None
    text = _text(row, SYSTEM, where)
    if not any(shows(message.content, text) for message in messages):
        if messages[0].role == "system":
            raise RetcalError(f"{where}: {name} and messages hold different system messages. Keep one.")
        messages.insert(0, Message("system", text))
    return name


def _rows(path: Path) -> Iterator[tuple[str, Mapping[str, object]]]:
    if path.suffix.lower() in JSON_SUFFIXES:
        return files.read_json_lines(path)
    if parquet.is_parquet(path):
        return parquet.read_parquet_rows(path, (*PROMPT, *ANSWER, *_LABELS), others=True)
    # A row's number says nothing, but other text must be named among what is not read.
    rows = files.read_table(path, PROMPT).rows
    return ((r.where, r.cells | {"without_a_header": r.unnamed.lstrip("0123456789")}) for r in rows)


def _field(row: Mapping[str, object], names: Sequence[str]) -> str | None:
    return next((name for name in names if files.cell_text(files.cell_value(row.get(name))).strip()), None)


def _text(row: Mapping[str, object], names: Sequence[str], where: str) -> str:
    """The first of these fields that has a value, or an empty string."""
    name = _field(row, names)
    if name is None:
        return ""
    value = row[name]
    if isinstance(value, list | tuple | set | dict):
        raise RetcalError(f"{where}: {name} must be one piece of text or one number, not {str(value)[:40]}.")
    return files.cell_text(value).replace("\r\n", "\n").strip()


def _chat(value: object, where: str) -> list[Message]:
    messages = read_turns(value, where, text_only=True)
    for message in messages:
        if message.role not in ("system", "user", "assistant"):
            raise RetcalError(f"{where}: role {message.role[:40]!r} is none of system, user and assistant.")
    asked = messages[:-1] if messages and messages[-1].role == "assistant" else messages
    if not asked or asked[-1].role != "user" or not asked[-1].content.strip():
        raise RetcalError(
            f"{where}: the messages must end with a user's question, or with one and a prefill."
        )
    return messages


def _answer(text: str, where: str) -> str:
    answer = text.removeprefix(MARKER).strip()
    if not answer:
        raise RetcalError(f"{where}: this task has no answer. Give it in one of {', '.join(ANSWER)}.")
    if not grade(f"{MARKER} {answer}", answer).strict:
        raise RetcalError(
            f"{where}: the answer {answer[:60]!r} cannot be graded, because a model's answer ends at a line "
            "end, '<|', '</' or a marker of thinking. Give the final answer alone."
        )
    return answer
