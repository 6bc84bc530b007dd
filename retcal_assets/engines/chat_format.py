"""How an arm writes a chat, as trial chats show it. No weights are loaded."""

import re
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from jinja2 import TemplateError
from transformers.utils import logging as library_log

from retcal_assets.engines.chat import load_tokenizer
from retcal_assets.engines.loading import read_config
from retcal_assets.engines.protocol import EngineSpec
from retcal_assets.engines.staging import stage
from retcal_assets.engines.stops import configured_stops
from retcal_assets.engines.template import Template, read_template
from retcal_assets.engines.trials import ASKED, QUESTION, TOOL, TRIALS
from retcal_assets.errors import RetcalError
from retcal_assets.tasks import Message, Prompt

_REPLY = "It is the Nile"


class ChatFormat:
    splits_text = True

    def __init__(self, spec: EngineSpec) -> None:
        library_log.set_verbosity_error()  # type: ignore[no-untyped-call]
        self.folders = spec.folders
        self.source = read_template(spec.folders)
        self._spec = spec
        with TemporaryDirectory(prefix="retcal-format-") as scratch:
            staged = stage(spec, Path(scratch))
            try:
                self.tokenizer = load_tokenizer(staged)
                self.encode(QUESTION)  # Some bad settings show only now.
            except Exception as error:  # The tokenizers library raises plain exceptions.
                cause = str(error).partition("\n")[0].replace(str(staged.model), str(spec.model))
                raise RetcalError(f"{spec.folders[0]}: the tokenizer cannot be loaded: {cause}") from error
            self.config: Any = full_config(staged)
        self._trained = self.config and getattr(
            self.config.get_text_config(), "max_position_embeddings", None
        )
        added = self.tokenizer.added_tokens_decoder.items()
        self.markers: dict[int, str] = {id_: token.content for id_, token in added if token.content.strip()}
        """The control tokens, by id."""

    @cached_property
    def _template(self) -> Template:
        return Template(self.source, self._spec.model, self.tokenizer, self._spec.thinking)

    def render(self, prompt: Prompt) -> str:
        return self._template.render(prompt)[0]

    def encode(self, text: str) -> list[int]:
        return list(self.tokenizer.encode(text, add_special_tokens=False))

    @cached_property
    def trials(self) -> dict[str, str | RetcalError]:
        """What the template makes of each trial chat, or why it cannot."""
        found: dict[str, str | RetcalError] = {}
        for name, prompt in TRIALS.items():
            try:
                found[name] = self.render(prompt)
            except RetcalError as error:
                found[name] = error
        return found

    def takes(self, trial: str) -> bool:
        return isinstance(self.trials[trial], str)

    @cached_property
    def context(self) -> int | None:
        return min(filter(None, (self._trained, self._spec.max_model_len)), default=None)

    def length(self, prompt: Prompt) -> int:
        return len(self.encode(self.render(prompt)))

    @property
    def vocabulary(self) -> dict[str, int]:
        return dict(self.tokenizer.get_vocab())

    @cached_property
    def stops(self) -> dict[str, set[int]]:
        """By where they are set, with the one that `generate` goes by first."""
        return configured_stops(self.folders) | {"the tokenizer": {self.tokenizer.eos_token_id} - {None}}

    @cached_property
    def lacking_header(self) -> str:
        """What the template writes before a finished reply, if it writes nothing to ask for one."""
        asking, unasked = (
            self._write([ASKED._asdict()], add_generation_prompt=True),
            self._write([ASKED._asdict()]),
        )
        before = self._write(_chat({"content": _REPLY})).partition(_REPLY)[0]
        lacks = asking and asking.rstrip() == unasked.rstrip() and before.startswith(asking.rstrip())
        return before[len(asking.rstrip()) :].strip() if lacks else ""

    @cached_property
    def turn_ends(self) -> list[int]:
        """The control token that follows a reply, at the end of a chat and within one."""
        chats = (_chat({"content": _REPLY}), [*_chat({"content": _REPLY}), Message("user", "Why?")._asdict()])
        afters = (self._write(chat).partition(_REPLY)[2].partition("Why?")[0] for chat in chats)
        return list(
            dict.fromkeys(id_ for after in afters for id_ in self.encode(after) if id_ in self.markers)
        )

    @cached_property
    def call_marker(self) -> str:
        """The tag that the template writes before a tool call, and that a server looks for."""
        call = {"id": "call00001", "type": "function", "function": {"name": TOOL, "arguments": {"rank": 1}}}
        tools = TRIALS["tools"].offered()
        before = self._write(_chat({"content": "", "tool_calls": [call]}), **tools).rpartition(QUESTION)[2]
        tags = re.findall(r"<[^<>\s/=]+>|\[[A-Z_]+\]", before.partition(TOOL)[0]) if TOOL in before else []
        return next((tag for tag in tags if re.search("tool|function", tag, re.IGNORECASE)), "")

    def _write(self, chat: list[dict[str, Any]], **options: Any) -> str:
        with suppress(RetcalError, TemplateError, TypeError, ValueError):
            return self._template.write(chat, **options)
        return ""


def _chat(reply: dict[str, Any]) -> list[dict[str, Any]]:
    return [ASKED._asdict(), {"role": "assistant", **reply}]


def full_config(spec: EngineSpec) -> Any:
    """The config with its defaults filled in, or None if transformers does not know its kind."""
    library_log.set_verbosity_error()  # type: ignore[no-untyped-call]
    with suppress(Exception):  # Its validation raises errors of many kinds, which the engine reports.
        return read_config(replace(spec, trust_remote_code=False))
    return None
