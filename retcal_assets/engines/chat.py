"""From messages to token ids and back. Both engines use this, so they see and say the same."""

import json
import math
from collections.abc import Sequence
from typing import Any

from transformers import AutoTokenizer

from retcal_assets.engines.loading import read_config
from retcal_assets.engines.own_parser import parse_reply
from retcal_assets.engines.protocol import EngineSpec, Generation, Reading
from retcal_assets.engines.runaway import has_run_away
from retcal_assets.engines.staging import has_tokenizer
from retcal_assets.engines.stops import configured_stops
from retcal_assets.engines.template import Template, read_template
from retcal_assets.errors import RetcalError
from retcal_assets.scoring import likelihood
from retcal_assets.tasks import Prompt

_DECODING_CONTEXT = 8
_LINE_ENDS = ("\n", "\u010a", "<0x0A>")
"""As vocabularies spell one."""


class Chat:
    """An arm's tokenizer, chat template and stop tokens."""

    def __init__(self, spec: EngineSpec) -> None:
        self._spec = spec
        self._tokenizer = load_tokenizer(spec)
        source = read_template(spec.folders)
        self._template = Template(source, self._tokenizer, spec.thinking)
        # Any file's stop token ends a reply here. `chat_faults.py` flags files that disagree.
        stops = {self._tokenizer.eos_token_id}
        for ids in configured_stops(spec.folders).values():
            stops |= ids
        if source is None:  # Such a model never ends its turn, so its reply is one line.
            stops |= {
                id_ for token, id_ in self._tokenizer.get_vocab().items() if token.startswith(_LINE_ENDS)
            }
        self.stop_ids: frozenset[int] = frozenset(stops - {None})
        self._has_parser = bool(getattr(self._tokenizer, "response_template", None))
        self._encoded: dict[Prompt, list[int]] = {}
        self._openers: dict[Prompt, str] = {}

    def encode(self, prompt: Prompt) -> list[int]:
        if prompt not in self._encoded:
            text, opener = self._template.render(prompt)
            self._openers[prompt] = opener
            self._encoded[prompt] = self._ids(text)
        return self._encoded[prompt]

    def text(self, prompt: Prompt) -> str:
        return self._template.render(prompt)[0]

    def continued(self, prompt: Prompt) -> list[tuple[list[int], int]]:
        """For each continuation, the ids of it and of the prompt, and where its own start."""
        text, _ = self._template.render(prompt)
        # A tokenizer may join a space to the word after it, so trailing space counts towards the continuation.
        context = self._ids(text.rstrip())
        wholes = [self._ids(text + reply) for reply in json.loads(prompt.continuations or "[]")]
        return [(context + whole[len(context) :], len(context)) for whole in wholes]

    def ranking(self, prompt: Prompt, likelihoods: Sequence[float]) -> Generation:
        if not all(map(math.isfinite, likelihoods)):
            raise RetcalError(
                f"The likelihoods of task {prompt.task_id} are not finite; try bfloat16 or float32."
            )
        return Generation(
            prompt.task_id, likelihood.completion(likelihoods), 0, len(self.encode(prompt)), "stop"
        )

    def followed(self, prompt: Prompt, reply: str) -> tuple[list[int], list[int]]:
        """The ids of a prompt, and of a given reply to it."""
        return self.encode(prompt), self._ids(reply)

    def reading(self, tokens: list[int], top: Any, logprobs: Any) -> Reading:
        shown = {*tokens, *top[:, 0].tolist()}
        return Reading(tokens, top, logprobs, {id_: self._decode([id_]) for id_ in shown})

    def limit(self, prompt: Prompt) -> int:
        """The room that it needs after its own tokens."""
        if prompt.continuations:
            longest = max(len(ids) for ids, _ in self.continued(prompt))
            return longest - len(self.encode(prompt)) + 1
        return prompt.max_new_tokens or self._spec.max_new_tokens

    def check(self, prompts: Sequence[Prompt], context: int | None, vocabulary: int) -> None:
        """Raise unless each prompt is made of the model's tokens and leaves room for the token limit."""
        for prompt in prompts:
            if max(self.encode(prompt), default=vocabulary) >= vocabulary:
                raise RetcalError(
                    f"The tokenizer does not fit the model: it does not write task {prompt.task_id} "
                    f"in the model's {vocabulary} tokens."
                )
        if not context:
            return
        long = [prompt for prompt in prompts if len(self.encode(prompt)) + self.limit(prompt) > context]
        if long:
            longest = max(long, key=lambda prompt: len(self.encode(prompt)))
            raise RetcalError(
                f"{len(long)} of {len(prompts)} prompts do not fit the context of {context} tokens. The "
                f"longest, task {longest.task_id}, has {len(self.encode(longest))}, and max_new_tokens "
                f"is {self.limit(longest)}. Lower max_new_tokens, or raise max_model_len if the model allows it."
            )

    def generation(self, prompt: Prompt, tokens: Sequence[int]) -> Generation:
        """Decode new tokens, which end in a stop token or at the limit."""
        stopped = bool(tokens) and tokens[-1] in self.stop_ids
        if not stopped and len(tokens) != self.limit(prompt) and not has_run_away(tokens):
            raise RetcalError(f"The engine cut task {prompt.task_id} short after {len(tokens)} tokens.")
        ids = self.encode(prompt)
        written = list(tokens[:-1] if stopped else tokens)
        text = self._openers[prompt] + self._decode_reply(prompt, written)
        # After a prefill, the parser's fields would hold text that the model did not write.
        if self._has_parser and not prompt.prefill and not prompt.is_plain:
            tools = prompt.offered().get("tools")
            stop = self._decode(list(tokens[len(written) :]))
            parsed = parse_reply(self._tokenizer, self._decode(ids), self._decode(written), stop, tools)
            if parsed and parsed.is_missed_in(text):
                text = parsed.as_text()
        return Generation(prompt.task_id, text, len(tokens), len(ids), "stop" if stopped else "length")

    def _decode_reply(self, prompt: Prompt, written: list[int]) -> str:
        # SentencePiece drops a text's first space, which after a prefill is part of the answer.
        before = self.encode(prompt)[-_DECODING_CONTEXT:] if prompt.prefill or prompt.is_plain else []
        lead = self._decode(before)
        whole = self._decode(before + written)
        return whole.removeprefix(lead) if whole.startswith(lead) else self._decode(written)

    def _ids(self, text: str) -> list[int]:
        # The template writes the special tokens. Adding them again would double the first.
        return list(self._tokenizer.encode(text, add_special_tokens=False))

    def _decode(self, ids: list[int]) -> str:
        # Some models' thinking tags are special tokens, and grading needs them.
        return str(self._tokenizer.decode(ids, skip_special_tokens=False, clean_up_tokenization_spaces=False))


def load_tokenizer(spec: EngineSpec) -> Any:
    return AutoTokenizer.from_pretrained(
        next(filter(has_tokenizer, spec.folders), spec.model),
        trust_remote_code=spec.trust_remote_code,
        local_files_only=True,
        # The config helps to choose the tokenizer's class, and an adapter's folder has none.
        config=read_config(spec) if spec.adapter else None,
        # Mistral's own library would ignore the template, and spell out control tokens as text.
        mistral_format=False,
    )
