"""What one chat template makes of the trial chats."""

from functools import cached_property
from typing import Any

from jinja2 import TemplateError

from retcal_assets.engines.protocol import EngineSpec
from retcal_assets.engines.template import Template
from retcal_assets.engines.trials import QUESTION, ROUND_TRIP, TOOL, TOOL_CHATS, TOOLS, TRIALS, Chat, ToolChat
from retcal_assets.errors import RetcalError
from retcal_assets.scoring.calls import marker_before
from retcal_assets.tasks import Prompt

_REPLY = "It is the Nile"
_USER = {"role": "user", "content": QUESTION}
_ASSISTANT = {"role": "assistant", "content": _REPLY}
_NO_CALLS = "The chat template refuses it: it has no place for tool calls."
# A template is a program, and fails in the ways that Python does.
_FAILURES = (RetcalError, TemplateError, TypeError, ValueError, LookupError, AttributeError)


class ChatWriter:
    def __init__(self, source: str | None, spec: EngineSpec, tokenizer: Any, first_token: str = "") -> None:
        """`first_token` is one that the engine puts before each chat that lacks it."""
        self.source = source
        self._spec = spec
        self._tokenizer = tokenizer
        self._first_token = first_token

    def with_source(self, source: str | None) -> "ChatWriter":
        return ChatWriter(source, self._spec, self._tokenizer, self._first_token)

    def render(self, prompt: Prompt) -> str:
        text, _ = self._template.render(prompt)
        return self._with_first_token(text)

    @cached_property
    def trials(self) -> dict[str, str | RetcalError]:
        """The text for each trial chat, or why there is none."""
        texts: dict[str, str | RetcalError] = {}
        for name, prompt in TRIALS.items():
            try:
                texts[name] = self.render(prompt)
            except RetcalError as error:
                texts[name] = error
        # DeepSeek's older templates write calls and results, and leave the tools to the system message.
        takes_calls = isinstance(texts["tools"], str) or "tool_calls" in (self.source or "")
        for name, chat in TOOL_CHATS.items():
            texts[name] = self._render_tool_chat(chat) if takes_calls else RetcalError(_NO_CALLS)
        return texts

    @property
    def takes_tools(self) -> bool:
        return isinstance(self.trials["tools"], str)

    @cached_property
    def written(self) -> str:
        """All the trial chats that it takes, as one text."""
        return "".join(text for text in self.trials.values() if isinstance(text, str))

    @cached_property
    def lacking_header(self) -> str:
        """What the template writes before a finished reply, if it writes nothing to ask for one."""
        return self._lacking_header([_USER])

    @cached_property
    def lacking_header_after_tool(self) -> str:
        return self._lacking_header(TOOL_CHATS[ROUND_TRIP].messages, tools=TOOLS)

    @cached_property
    def after_replies(self) -> list[str]:
        """What follows a reply, at the end of a chat and within one."""
        follow_up = "Why?"
        at_the_end = self._write([_USER, _ASSISTANT])
        within = self._write([_USER, _ASSISTANT, {"role": "user", "content": follow_up}])
        return [text.partition(_REPLY)[2].partition(follow_up)[0] for text in (at_the_end, within)]

    @cached_property
    def call_marker(self) -> str:
        """The tag that the template writes before a tool call, and that a server looks for."""
        call = {"id": "call00001", "type": "function", "function": {"name": TOOL, "arguments": {"rank": 1}}}
        chat: Chat = [_USER, {"role": "assistant", "content": "", "tool_calls": [call]}]
        reply = self._write(chat, tools=TOOLS).rpartition(QUESTION)[2]
        return marker_before(TOOL, reply)

    @cached_property
    def takes_plain_text(self) -> bool:
        """Some multimodal templates read only a list of parts."""
        return QUESTION in self._write([_USER])

    @cached_property
    def shows_images(self) -> bool:
        text = {"type": "text", "text": QUESTION}
        with_image = self._write([{"role": "user", "content": [{"type": "image"}, text]}])
        without = self._write([{"role": "user", "content": [text]}])
        # A template for text alone prints the list as Python would.
        return bool(with_image) and with_image != without and "'type'" not in with_image

    @cached_property
    def _template(self) -> Template:
        return Template(self.source, self._tokenizer, self._spec.thinking)

    def _render_tool_chat(self, chat: ToolChat) -> str | RetcalError:
        causes = []
        for messages in (chat.messages, chat.with_arguments_as_text()):
            if not self.takes_plain_text:
                messages = _in_parts(messages)
            try:
                text = self._template.write(messages, tools=TOOLS, add_generation_prompt=True)
                return self._with_first_token(text)
            except _FAILURES as error:
                causes.append(str(error).partition("\n")[0])
        return RetcalError(f"The chat template refuses it: {causes[0]}")

    def _lacking_header(self, chat: Chat, **options: Any) -> str:
        asking = self._write(chat, add_generation_prompt=True, **options).rstrip()
        if not asking or asking != self._write(chat, **options).rstrip():
            return ""
        before_reply = self._write([*chat, _ASSISTANT], **options).partition(_REPLY)[0]
        return before_reply.removeprefix(asking).strip() if before_reply.startswith(asking) else ""

    def _with_first_token(self, text: str) -> str:
        return self._first_token + text.removeprefix(self._first_token)

    def _write(self, chat: Chat, **options: Any) -> str:
        """Empty if the template refuses."""
        try:
            return self._template.write(chat, **options)
        except _FAILURES:
            return ""


def _in_parts(chat: Chat) -> Chat:
    return [{**message, "content": [{"type": "text", "text": message["content"]}]} for message in chat]
