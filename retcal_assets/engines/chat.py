"""From messages to token ids and back. Both engines use this, so they see and say the same."""

import json
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from jinja2 import TemplateError
from transformers import AutoTokenizer

from retcal_assets.composites.layout import MODEL_CONFIG, read_json
from retcal_assets.engines.protocol import EngineSpec, Generation
from retcal_assets.engines.staging import has_tokenizer
from retcal_assets.errors import RetcalError
from retcal_assets.tasks import Prompt

_DECODING_CONTEXT = 8

# Some templates write today's date into the prompt. Arms that run on different days must see the same.
_FIXED_DATE = datetime(2025, 1, 1, tzinfo=UTC)
_TODAY = re.compile(r"""strftime_now\(\s*(["'])(?P<format>.*?)\1\s*\)""")


class Chat:
    """An arm's tokenizer, chat template and stop tokens. An adapter's own come before its base's."""

    def __init__(self, spec: EngineSpec) -> None:
        self._spec = spec
        folders = [spec.adapter, spec.model] if spec.adapter else [spec.model]
        self._tokenizer: Any = AutoTokenizer.from_pretrained(
            next(filter(has_tokenizer, folders), spec.model),
            trust_remote_code=spec.trust_remote_code,
            local_files_only=True,
        )
        template = next(filter(None, map(_chat_template, folders)), None)
        if template is None:
            raise RetcalError(
                f"{spec.model} has no chat template. Put the one that it was trained with in "
                "chat_template.jinja there, and pin it again."
            )
        self._template = _TODAY.sub(lambda call: json.dumps(_FIXED_DATE.strftime(call["format"])), template)
        stops = {self._tokenizer.eos_token_id}.union(*map(_configured_stops, folders))
        self.stop_ids: frozenset[int] = frozenset(stops - {None})
        self._encoded: dict[Prompt, list[int]] = {}

    def encode(self, prompt: Prompt) -> list[int]:
        if prompt not in self._encoded:
            # The template writes the special tokens. Adding them again would double the first.
            self._encoded[prompt] = self._tokenizer.encode(self._render(prompt), add_special_tokens=False)
        return self._encoded[prompt]

    def _render(self, prompt: Prompt) -> str:
        messages, prefill = prompt.chat(), prompt.prefill
        # Some templates trim a message. The prefill is graded as written, so the model must see it so.
        body = prefill.rstrip()
        if body:
            messages[-1]["content"] = body
        elif messages[-1]["role"] == "assistant":
            messages.pop()
        switches = {} if self._spec.thinking is None else {"enable_thinking": self._spec.thinking}
        try:
            text: str = self._tokenizer.apply_chat_template(
                messages,
                chat_template=self._template,
                tokenize=False,
                add_generation_prompt=not body,
                continue_final_message=bool(body),
                **switches,
            )
        except (TemplateError, ValueError) as error:
            cause = str(error).partition("\n")[0]
            raise RetcalError(f"The chat template refuses task {prompt.task_id}: {cause}") from error
        return text + prefill[len(body) :]

    def check(self, prompts: Sequence[Prompt], context: int | None, vocabulary: int) -> None:
        """Raise unless each prompt is made of the model's tokens and leaves room for the token limit."""
        budget = self._spec.max_new_tokens
        for prompt in prompts:
            if max(self.encode(prompt), default=vocabulary) >= vocabulary:
                raise RetcalError(
                    f"The tokenizer does not fit the model: it does not write task {prompt.task_id} "
                    f"in the model's {vocabulary} tokens."
                )
        if context and (long := [p for p in prompts if len(self.encode(p)) + budget > context]):
            longest = max(long, key=lambda prompt: len(self.encode(prompt)))
            raise RetcalError(
                f"{len(long)} of {len(prompts)} prompts do not fit the context of {context} tokens. The "
                f"longest, task {longest.task_id}, has {len(self.encode(longest))}, and max_new_tokens "
                f"is {budget}. Lower max_new_tokens, or raise max_model_len if the model allows it."
            )

    def generation(self, prompt: Prompt, tokens: Sequence[int]) -> Generation:
        """Decode new tokens, which end in a stop token or at the limit."""
        stopped = bool(tokens) and tokens[-1] in self.stop_ids
        if not stopped and len(tokens) != self._spec.max_new_tokens:
            raise RetcalError(f"The engine cut task {prompt.task_id} short after {len(tokens)} tokens.")
        written = list(tokens[:-1] if stopped else tokens)
        ids = self.encode(prompt)
        # SentencePiece drops a text's first space, which after a prefill is part of the answer.
        before = ids[-_DECODING_CONTEXT:] if prompt.prefill else []
        lead, whole = self._decode(before), self._decode(before + written)
        text = whole[len(lead) :] if whole.startswith(lead) else self._decode(written)
        return Generation(prompt.task_id, text, len(tokens), len(ids), "stop" if stopped else "length")

    def _decode(self, ids: list[int]) -> str:
        # Some models' thinking tags are special tokens, and grading needs them.
        return str(self._tokenizer.decode(ids, skip_special_tokens=False, clean_up_tokenization_spaces=False))


def _optional_json(path: Path) -> dict[str, Any]:
    return read_json(path) if path.is_file() else {}


def _chat_template(folder: Path) -> str | None:
    if (path := folder / "chat_template.jinja").is_file():
        return path.read_text(encoding="utf-8")
    for name in ("tokenizer_config.json", "chat_template.json"):
        template = _optional_json(folder / name).get("chat_template")
        if isinstance(template, list):
            template = next((entry["template"] for entry in template if entry["name"] == "default"), None)
        if template:
            return str(template)
    return None


def _configured_stops(folder: Path) -> set[int]:
    config = _optional_json(folder / MODEL_CONFIG)
    stops: set[int] = set()
    for settings in (
        _optional_json(folder / "generation_config.json"),
        config,
        config.get("text_config") or {},
    ):
        ids = settings.get("eos_token_id")
        stops.update([ids] if isinstance(ids, int) else ids or [])
    return stops
