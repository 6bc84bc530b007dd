"""From the rows of a task file to tasks: what the model is asked, what is expected, and which scorer suits."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from retcal_assets import files
from retcal_assets.errors import RetcalError
from retcal_assets.names import listing
from retcal_assets.scoring import JUDGE, LIKELIHOODS, NEED_NO_ANSWER, UNSCORED, grade_task, scorer_names
from retcal_assets.suites import answers, options
from retcal_assets.suites.chat import ends_with_reply, last_reply, other_fields, read_chat
from retcal_assets.suites.columns import COLUMNS, IGNORE, Layout
from retcal_assets.suites.free_text import is_free_text
from retcal_assets.suites.hashes import MARKER
from retcal_assets.suites.image_cells import read_images
from retcal_assets.suites.request_logs import is_bookkeeping
from retcal_assets.suites.training_rows import CHAT_FIELDS
from retcal_assets.suites.unread import Unread, is_prose, shows
from retcal_assets.tasks import Message, Prompt, Task
from retcal_assets.user_code import is_import_path

DEFAULT_SKILL = "general"
_SKILL_WITH_IMAGES = "images"
_LABELS = (*COLUMNS["id"], *COLUMNS["skill"], *COLUMNS["vocabulary"], "level")
_WHOLE_QUESTIONS = ("prompt", "question", "problem", "input")
# A spreadsheet keeps 15 digits.
_NUMBER = re.compile(r"-?[0-9]{1,15}(\.[0-9]+)?")

Row = Mapping[str, object]


class ParsedRow(NamedTuple):
    where: str
    task: Task
    is_chat: bool
    suited_scorer: str | None
    """The scorer that the row's form calls for."""
    bare: str
    """The question alone."""
    is_last_turn: bool = False
    """Whether its answer is what the assistant said, where the model cannot be told an answer's form."""


def parse_task(record: Row, where: str, unread: Unread | None = None, layout: Layout | None = None) -> Task:
    """One row on its own, as a generator gives it."""
    layout = layout or Layout()
    (parsed,) = parse_rows([(where, record)], layout, unread or Unread())
    if parsed.task.scorer or layout.scorer:
        return parsed.task
    return replace(parsed.task, scorer=parsed.suited_scorer)


def parse_rows(records: Sequence[tuple[str, Row]], layout: Layout, unread: Unread) -> list[ParsedRow]:
    """Ids default to 1, 2, ..."""
    rows = [_Row(where, record, layout) for where, record in records]
    _require_named_columns(rows, layout)
    key = options.find_key([(row.options, row.value("answer")) for row in rows if row.options])
    # Where other rows have an answer, a row without one is a slip.
    may_lack_answer = layout.free_text and not any(row.column("answer") for row in rows)
    return [row.parse(str(number), key, unread, may_lack_answer) for number, row in enumerate(rows, 1)]


def _require_named_columns(rows: Sequence["_Row"], layout: Layout) -> None:
    present: set[str] = set()
    for row in rows:
        present.update(row.cells)
    for role in layout.columns:
        for name in layout.named(role):
            if name not in present:
                raise RetcalError(
                    f"{rows[0].where}: there is no column {name}. There are {listing(sorted(present), 30)}."
                )


def _cells_by_name(record: Row, where: str) -> dict[str, object]:
    """`Question` and `question` are one column, so they must hold the same."""
    cells: dict[str, object] = {}
    for key, value in record.items():
        name = files.column_name(str(key)) or str(key)
        # NaN is itself, but does not equal itself.
        differs = name in cells and cells[name] is not value and cells[name] != value
        if differs:
            raise RetcalError(f"{where}: more than one column is called {name}. Rename or remove one.")
        cells[name] = value
    return cells


class _Row:
    """Reading a cell marks its column as used, so that whatever reaches no model can be named."""

    def __init__(self, where: str, record: Row, layout: Layout) -> None:
        self.where = where
        self.layout = layout
        self.cells = _cells_by_name(record, where)
        ignored = layout.named(IGNORE)
        self.used = {*_LABELS, *ignored}
        visible = {name: value for name, value in self.cells.items() if name not in ignored}
        self.options = options.read_options(visible, layout.named("choices"), self.column("choices"), where)
        if self.options:
            self.used.update(self.options.columns)

    def given(self, name: str) -> bool:
        return files.cell_text(files.cell_value(self.cells.get(name))).strip() != ""

    def column(self, role: str) -> str | None:
        """The first of the role's columns that holds something."""
        return next(filter(self.given, self.layout.names(role)), None)

    def value(self, role: str) -> object:
        name = self.column(role) or ""
        self.used.add(name)
        return self.cells.get(name)

    def text(self, role: str) -> str:
        name = self.column(role)
        return self._text(name) if name else ""

    def _text(self, name: str) -> str:
        self.used.add(name)
        value = self.cells[name]
        if isinstance(value, list | tuple | set | dict):
            raise RetcalError(
                f"{self.where}: {name} must be one piece of text or one number, not {str(value)[:40]}."
            )
        return files.cell_text(value).replace("\r\n", "\n").strip()

    def parse(self, default_id: str, key: options.Key, unread: Unread, may_lack_answer: bool) -> ParsedRow:
        column = self.column("question")
        if column is None:
            raise RetcalError(
                f"{self.where}: this task has no question. Give it in one of {', '.join(COLUMNS['question'][:5])}, "
                "or name its column with --column question=NAME."
            )
        asked = self.value("question")
        answer = self.value("answer")
        own_scorer = self._scorer()
        is_chat = column in CHAT_FIELDS or isinstance(asked, list)
        is_last_turn = is_chat and self._answers_itself(asked, answer)
        if is_last_turn:
            asked, answer = last_reply(asked, self.where)
        if is_chat:
            messages = self._chat(asked, answered=answer is not None)
        else:
            messages = [Message("user", self._question(column))]
        bare = Prompt("", tuple(messages)).question

        task = self._unanswered_task(messages, default_id, own_scorer)
        chosen_scorer = own_scorer or self.layout.scorer
        if answer is None and not self.options and chosen_scorer not in NEED_NO_ANSWER:
            is_open = task.rubric or (may_lack_answer and not chosen_scorer)
            if is_open:
                task = self._open_ended(task, chosen_scorer, is_chat)
                self._account_for_the_rest(task, column, asked if is_chat else None, unread)
                return ParsedRow(self.where, task, is_chat, None, bare)
        task, suited_scorer = self._answered(task, answer, key, chosen_scorer)
        if task.rubric and self.layout.judged and not chosen_scorer:
            task = replace(task, scorer=JUDGE)
        elif task.rubric and chosen_scorer != JUDGE:
            unread.columns[self.column("rubric") or ""] = None
        # A scorer that reads prose is chosen once the whole file is known.
        if not (self.layout.free_text and is_free_text(task, is_last_turn)):
            self._check(replace(task, scorer=task.scorer or chosen_scorer or suited_scorer))
        self._account_for_the_rest(task, column, asked if is_chat else None, unread)
        self._check_ignored(task, answer, unread)

        # A story with a number for its answer is a word problem.
        has_story = not is_chat and not self.options and self.column("context")
        if not suited_scorer and has_story and answers.is_number(task.expected):
            suited_scorer = "number"
        # How an answer is spelled matters only to the strict and lenient rules.
        unread.check_spelling(task, None if chosen_scorer or suited_scorer else answer, self.where)
        return ParsedRow(self.where, task, is_chat, suited_scorer, bare, is_last_turn)

    def _answers_itself(self, chat: object, answer: object) -> bool:
        """Beside an answer, the assistant's last message is a prefill."""
        if self.layout.last_turn:
            return True
        return self.layout.free_text and answer is None and ends_with_reply(chat, self.where)

    def _open_ended(self, task: Task, scorer: str | None, is_chat: bool) -> Task:
        """A task without an answer."""
        if task.rubric and (not self.layout.judged or scorer not in (None, JUDGE)):
            raise RetcalError(
                f"{self.where}: this task has a rubric and no answer, so only a judge can grade it. Use `retcal "
                f"check` with --judge or, to leave it unscored, with --column ignore={self.column('rubric')}."
            )
        if task.rubric:
            return replace(task, scorer=JUDGE)
        unknown = [name for name in self.cells if name not in self.used and self.given(name)]
        unknown = [name for name in unknown if not is_bookkeeping(name)]
        if unknown and not is_chat:
            raise RetcalError(
                f"{self.where}: this task has no answer. If it is in {listing(unknown)}, name its column with "
                f"--column answer=NAME. If these are prompts without answers, add --column ignore={','.join(unknown)}."
            )
        return replace(task, scorer=UNSCORED)

    def _rubric(self) -> str | None:
        """A list of criteria becomes one to a line."""
        value = self.value("rubric")
        items = answers.decoded(value) if str(value).lstrip().startswith("[") else value
        return "\n".join(files.cell_text(item).strip() for item in answers.listed(items)) or None

    def _unanswered_task(self, messages: list[Message], default_id: str, scorer: str | None) -> Task:
        tools = self._tools()
        self._add_system(messages)
        has_images = self._add_images(messages)
        return Task(
            Prompt(self._task_id() or default_id, tuple(messages), tools),
            skill=self.text("skill") or (_SKILL_WITH_IMAGES if has_images else DEFAULT_SKILL),
            expected="",
            vocabulary=self.text("vocabulary") or None,
            level=self._level(),
            rubric=self._rubric(),
            scorer=scorer,
        )

    def _answered(
        self, task: Task, answer: object, key: options.Key, scorer: str | None
    ) -> tuple[Task, str | None]:
        """The task with its answer, and the scorer that the answer's form calls for."""
        if self.options:
            return options.with_options(task, self.options, answer, key, scorer, self.where), "choice"
        if scorer in LIKELIHOODS:
            raise RetcalError(f"{self.where}: the scorer {scorer} needs options, and this task has none.")
        letters = options.letters_in(answer) if scorer == "choice" else []
        if len(letters) > 1:
            return replace(task, expected="".join(sorted(set(letters)))), "choice"
        read = answers.read_answers(answer, scorer, task.prompt, self.where)
        expected, *others = read.accepted
        aliases = json.dumps(others, ensure_ascii=False) if others else None
        return replace(task, expected=expected, aliases=aliases), read.suited_scorer

    def _account_for_the_rest(self, task: Task, question: str, chat: object, unread: Unread) -> None:
        rest = {}
        for name, value in self.cells.items():
            if name not in self.used and value != self.cells[question]:
                rest[name] = value
        if chat is not None:
            unread.add(rest | other_fields(chat, self.where), task, self.where, context=None)
            return
        read = self.used - {question, *self.layout.named(IGNORE)}
        unread.add(rest, task, self.where, [name for name in self.layout.names("context") if name in read])

    def _check_ignored(self, task: Task, answer: object, unread: Unread) -> None:
        ignored = {name: self.cells[name] for name in self.layout.named(IGNORE) if self.given(name)}
        if not ignored:
            return
        if not self.options:
            options.check_ignored(ignored, task, answer, self.where)
        unread.add_ignored(ignored, task, self.where)

    def _question(self, name: str) -> str:
        """What belongs before the question, and then the question."""
        named = self.layout.named("question")
        columns = [column for column in named or [name] if self.given(column)]
        question = "\n\n".join(self._text(column) for column in columns)
        if not named:
            self._refuse_second_question(name)
        context = [
            self._text(column) for column in self.layout.names("context") if self._is_context(column, name)
        ]
        unseen = [part for part in dict.fromkeys(context) if not shows(question, part)]
        return "\n\n".join([*unseen, question])

    def _refuse_second_question(self, name: str) -> None:
        for other in _WHOLE_QUESTIONS:
            is_given = other in self.layout.names("question") and self.given(other)
            if is_given and self.cells[other] != self.cells[name]:
                raise RetcalError(
                    f"{self.where}: both {name} and {other} are given, but the model would see only {name}. "
                    f"Add {self._to_show_both(name, other)}."
                )

    def _is_context(self, column: str, question_column: str) -> bool:
        if column == question_column or not self.given(column):
            return False
        text = self.cells[column]
        if not isinstance(text, str):
            return False
        if self.layout.named("context") or column in ("context", "passage"):
            return True
        # Under a name such as `body` or `document`, a word or two is a label.
        return is_prose(str(text))

    def _to_show_both(self, name: str, other: str) -> str:
        """Only a column that the other one holds whole can be left out."""
        for kept, repeated in ((name, other), (other, name)):
            if shows(files.cell_text(self.cells[kept]), files.cell_text(self.cells[repeated])):
                return f"--column ignore={repeated}, whose text is in {kept}"
        return f"--column question={name},{other} to show both"

    def _chat(self, value: object, answered: bool) -> list[Message]:
        messages = read_chat(value, self.where)
        replied = bool(messages) and messages[-1].role == "assistant"
        asked = messages[:-1] if replied else messages
        question = Prompt("", tuple(asked)).question
        if not question.strip() or asked[-1].role not in ("user", "tool"):
            raise RetcalError(
                f"{self.where}: the messages must end with a user's question or a tool's result, "
                "which a prefill may follow."
            )
        if replied and messages[-1].tool_calls:
            raise RetcalError(
                f"{self.where}: the messages end with a call that has no result. "
                "Add the tool's result or, to take the call for the answer, add --last-turn."
            )
        if replied and not answered:
            raise RetcalError(
                f"{self.where}: this task has no answer. To take the assistant's last message for it, add --last-turn."
            )
        return messages

    def _add_system(self, messages: list[Message]) -> None:
        name = self.column("system")
        # A word or two under `system` is a label, such as the name of a model.
        if name is None or (name == "system" and not is_prose(str(self.cells[name]).strip())):
            return
        text = self._text(name)
        if not any(shows(message.content, text) for message in messages):
            if messages[0].role == "system":
                raise RetcalError(
                    f"{self.where}: {name} and messages hold different system messages. Keep one."
                )
            messages.insert(0, Message("system", text))

    def _add_images(self, messages: list[Message]) -> bool:
        """They go with the user's first message."""
        value = self.value("image")
        images = () if value is None else read_images(value, self.layout.folder, self.where)
        if images:
            first = [message.role for message in messages].index("user")
            messages[first] = messages[first]._replace(images=images)
        return bool(images)

    def _tools(self) -> str | None:
        """In OpenAI's form, of which a bare function is the older one."""
        value = self.value("tools")
        tools = answers.decoded(value) or []
        if isinstance(tools, str):  # For the place at which it is broken.
            tools = files.parse_json(tools, f"{self.where}: tools")
        described = []
        for tool in answers.listed(tools):
            function = tool.get("function", tool) if isinstance(tool, dict) else None
            if not isinstance(function, dict) or not isinstance(function.get("name"), str):
                raise RetcalError(f"{self.where}: tools must be a list of functions, each with a name.")
            described.append({"type": "function", "function": function})
        return json.dumps(described, ensure_ascii=False, default=str) if described else None

    def _scorer(self) -> str | None:
        name = self.text("scorer")
        if not name or name == self.layout.scorer:
            return None
        if is_import_path(name):
            raise RetcalError(
                f"{self.where}: the scorer {name[:80]!r} is code, which a task file cannot ask for. "
                "If you trust it, name it with --scorer or as suite.scorer in study.toml."
            )
        if name.lower() not in scorer_names():
            raise RetcalError(
                f"{self.where}: there is no scorer {name[:80]!r}. Choose from {', '.join(scorer_names())}."
            )
        return name.lower()

    def _label(self, role: str) -> str:
        return files.cell_text(files.cell_value(self.value(role)))

    def _task_id(self) -> str:
        """A workbook's number is its value, as in a table of results: 1000, even if it is shown as 1,000."""
        value = self._label("id")
        return value if _NUMBER.fullmatch(value) else self.text("id")

    def _level(self) -> int | None:
        level = self._label("level")
        return int(level) if re.fullmatch(r"[0-9]{1,4}", level) else None

    def _check(self, task: Task) -> None:
        opening = task.prompt.prefill
        if opening.strip() == task.expected or re.search(rf"^{MARKER}[ \t]*\w", opening, re.MULTILINE):
            raise RetcalError(
                f"{self.where}: the last message is the assistant's and already gives an answer. "
                f"Remove it, or cut it back to {MARKER}"
            )
        compares_text = task.scorer in (None, "strict", "lenient", "exact")
        if compares_text and not grade_task(f"{MARKER} {task.expected}", task).strict:
            raise RetcalError(
                f"{self.where}: the answer {task.expected[:60]!r} cannot be graded, because a model's answer ends at a "
                "line end, '<|', '</' or a marker of thinking. Give the final answer alone, or choose a --scorer."
            )
