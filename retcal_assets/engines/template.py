"""An arm's chat template: where it is found, and the text that it makes of a prompt."""

import json
import re
from collections.abc import Sequence
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

from jinja2 import TemplateError

from retcal_assets.engines.dates import with_fixed_date
from retcal_assets.errors import RetcalError
from retcal_assets.models.layout import optional_object
from retcal_assets.scoring.reply import open_thinking
from retcal_assets.tasks import Message, Prompt

# Digits pass through any filter. Before a closing brace, the template has printed a part's dict whole.
_MARK = "7305186{}6815037"
_ANY_MARK = re.compile(_MARK.format(r"(\d+)"))
_SEEN_MARK = re.compile(_ANY_MARK.pattern + r"""(?!["']})""")


_COMPLETION_FORM = """\
{% for message in messages %}
{% if message.role == 'user' %}Question: {% elif message.role == 'assistant' %}Answer: {% endif %}
{{ message.content }}
{% if message.role != 'user' %}

{% endif %}
{% endfor %}
{% if add_generation_prompt %}Answer:{% endif %}"""


class Template:
    """Without a source, a chat is written as questions and answers, for the model to continue."""

    def __init__(self, source: str | None, tokenizer: Any, thinking: bool | None) -> None:
        self._is_own = source is not None
        self._source = with_fixed_date(source or _COMPLETION_FORM)
        self._tokenizer = tokenizer
        self._switches = {} if thinking is None else {"enable_thinking": thinking}

    def render(self, prompt: Prompt) -> tuple[str, str]:
        """The model's input, and the marker of a thinking block that the template leaves open in it."""
        if prompt.is_plain:
            return self._first_token + prompt.question, ""
        turns = prompt.messages[:-1] if prompt.messages[-1].role == "assistant" else prompt.messages
        causes = []
        # Multimodal templates may read only a list of parts, and a few take a call's arguments only as text.
        for in_parts, as_text in product((True,) if prompt.images else (False, True), (False, True)):
            try:
                own_text = self._after_messages(turns, prompt, in_parts, as_text)
                opener = "" if open_thinking(prompt.prefill) else open_thinking(own_text)
                lead = "" if self._is_own else self._first_token
                return lead + self._apply(turns, prompt, in_parts, as_text), opener
            except (TemplateError, TypeError, ValueError) as error:
                causes.append(str(error).partition("\n")[0])
        raise RetcalError(f"The chat template refuses task {prompt.task_id}: {causes[0]}")

    @cached_property
    def _first_token(self) -> str:
        """What the tokenizer puts before a text, and a chat template would write itself."""
        first = getattr(self._tokenizer, "bos_token_id", None)
        is_added = first is not None and self._tokenizer.encode("a")[0] == first
        return str(self._tokenizer.bos_token) if is_added else ""

    def _after_messages(self, turns: Sequence[Message], prompt: Prompt, in_parts: bool, as_text: bool) -> str:
        """What the template writes after the last message. A trial with a mark after each shows which arrive."""
        marked = [_marked(turn, number) for number, turn in enumerate(turns)]
        trial = self._apply(marked, prompt, in_parts, as_text)
        _require_all(turns, trial)
        if any(tool["function"]["name"] not in trial for tool in prompt.offered().get("tools", ())):
            raise ValueError("it leaves out the tools, which the model would never see.")
        return _ANY_MARK.split(trial)[-1]

    def _apply(self, turns: Sequence[Message], prompt: Prompt, in_parts: bool, as_text: bool) -> str:
        # Some templates trim a message. The prefill is graded as written, so the model must see it so.
        body = prompt.prefill.rstrip()
        if body:
            turns = [*turns, Message("assistant", body)]
        chat = [turn.as_dict(arguments_as_text=as_text) for turn in turns]
        if in_parts:
            for message, turn in zip(chat, turns, strict=True):
                message["content"] = [
                    *[{"type": "image"}] * len(turn.images),
                    {"type": "text", "text": turn.content},
                ]
        text = self.write(
            chat, add_generation_prompt=not body, continue_final_message=bool(body), **prompt.offered()
        )
        return text + prompt.prefill[len(body) :]

    def write(self, chat: list[dict[str, Any]], **options: Any) -> str:
        """A chat as it stands, such as one with a finished reply."""
        options = self._switches | options
        return str(
            self._tokenizer.apply_chat_template(chat, chat_template=self._source, tokenize=False, **options)
        )


def _marked(turn: Message, number: int) -> Message:
    """A turn with calls is marked in their arguments, since some templates drop the text beside a call."""
    mark = _MARK.format(number)
    if not turn.tool_calls:
        return turn._replace(content=turn.content + mark)
    message = turn.as_dict()
    for call in message["tool_calls"]:
        call["function"]["arguments"] = json.dumps({"mark": mark})
    return Message.from_dict(message)


def _require_all(turns: Sequence[Message], trial: str) -> None:
    as_text = {int(number) for number in _SEEN_MARK.findall(trial)}
    anywhere = {int(number) for number in _ANY_MARK.findall(trial)}
    for number, turn in enumerate(turns):
        # Templates often write a call or a result as JSON.
        seen = anywhere if turn.tool_calls or turn.role == "tool" else as_text
        if (turn.tool_calls or turn.content.strip()) and number not in seen:
            what = "assistant's call" if turn.tool_calls else f"{turn.role} message"
            raise ValueError(f"it leaves out the {what}, which the model would never see.")


def read_template(folders: Sequence[Path]) -> str | None:
    """The first that they hold."""
    for folder in folders:
        template = _template_in(folder)
        if template:
            return template
    return None


def _template_in(folder: Path) -> str | None:
    path = folder / "chat_template.jinja"
    if path.is_file():
        return path.read_text(encoding="utf-8")
    for name in ("tokenizer_config.json", "chat_template.json"):
        template = optional_object(folder / name).get("chat_template")
        if isinstance(template, list):
            template = next((entry["template"] for entry in template if entry["name"] == "default"), None)
        if template:
            return str(template)
    return None
