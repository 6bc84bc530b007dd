"""The engine for GGUF files: llama.cpp, with the file's own template, tokenizer and stop tokens."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from retcal_assets.engines.llama_cpp.chat import UNPARSED, is_parse_failure, with_own_defaults
from retcal_assets.engines.llama_cpp.server import LlamaServer
from retcal_assets.engines.protocol import EngineSpec, Generation, Reading
from retcal_assets.engines.requests import PLAIN_LLAMA, answer_all, decoding, refuse_likelihoods
from retcal_assets.engines.trials import require_tools
from retcal_assets.errors import RetcalError
from retcal_assets.scoring.reply import open_thinking
from retcal_assets.tasks import Prompt

_FIRST_CONTEXT = 512
_CONTEXT_STEP = 256
_ALL_CONTEXTS = 32768
_TOP_TOKENS = 256
_SLOTS = 64
"""On a CPU, llama.cpp turns to BLAS only from 32 tokens a step, which can be six times as fast."""
_FIELDS = ["tokens", "stop_type", "truncated", "tokens_predicted"]
_END_OF_PREFILL = "7305186815037"
_ONE_LETTER = [["a", 1000]]
"""A bias that decides what is written, and leaves the reported probabilities as they are."""


@dataclass(frozen=True)
class _Encoded:
    ids: list[int]
    opener: str
    """The marker of a thinking block that the template leaves open."""


class LlamaEngine:
    def __init__(self, spec: EngineSpec, device: str) -> None:
        if spec.quantization:
            raise RetcalError(
                f"quantization = {spec.quantization!r} needs the vllm engine. A GGUF file has its own."
            )
        self._spec = spec
        # The server's own way of continuing a prefill depends on its build, and refuses thinking.
        self._options = ["--no-prefill-assistant"]
        self._encoded: dict[Prompt, _Encoded] = {}
        self._start(_FIRST_CONTEXT)
        trained = self._server.ask("/v1/models")["data"][0]["meta"]["n_ctx_train"]
        self._longest_context = min(trained, spec.max_model_len or trained)
        self._use_own_defaults()

    def _start(self, context: int) -> None:
        """Each prompt that runs at once has a context of its own, sized for the tasks and not for the model."""
        self._context = context
        self._slots = self._spec.batch_size or max(1, min(_SLOTS, _ALL_CONTEXTS // context))
        sizes = ["--ctx-size", str(context * self._slots), "--parallel", str(self._slots)]
        self._server = LlamaServer(self._spec.model, [*sizes, *self._options])

    def _restart(self, context: int) -> None:
        self._server.stop()
        self._start(context)

    def _use_own_defaults(self) -> None:
        source = self._server.props.get("chat_template", "")
        template = with_own_defaults(source, self._spec.thinking)
        if template == source:
            return
        # The model is staged, so this folder is retcal's own.
        path = self._spec.model.with_name("template.jinja")
        path.write_text(template, encoding="utf-8")
        self._options += ["--chat-template-file", str(path)]
        self._restart(self._context)

    def versions(self) -> dict[str, str]:
        return {"llama.cpp": str(self._server.props.get("build_info"))}

    def check(self, prompts: Sequence[Prompt]) -> None:
        refuse_likelihoods(prompts, "llama.cpp")
        longest = max(prompts, key=self._room)
        needed = self._room(longest)
        if needed > self._longest_context:
            raise RetcalError(
                f"Task {longest.task_id} and its token limit need {needed} tokens, and do not fit the context "
                f"of {self._longest_context}. Lower max_new_tokens, or raise max_model_len if the model allows it."
            )
        if needed >= self._context:
            self._restart((needed // _CONTEXT_STEP + 1) * _CONTEXT_STEP)

    def generate(self, prompts: Sequence[Prompt], advance: Callable[[int], None]) -> list[Generation]:
        self.check(prompts)
        return answer_all(self._generation, prompts, self._slots, advance)

    def read(self, replies: Sequence[tuple[Prompt, str]], advance: Callable[[int], None]) -> list[Reading]:
        readings = []
        for prompt, reply in replies:
            readings.append(self._reading(prompt, reply))
            advance(1)
        return readings

    def _reading(self, prompt: Prompt, reply: str) -> Reading:
        """It gives probabilities only for a token that it writes, so each place is a request."""
        start = self._encode(prompt).ids
        ids = self._server.ask("/tokenize", content=reply)["tokens"]
        top = []
        logprobs = []
        for place in range(len(ids)):
            likeliest = self._likeliest(start + ids[:place], cached=place > 0)
            top.append([token["id"] for token in likeliest])
            logprobs.append([token["logprob"] for token in likeliest])
        shown = {*ids, *(row[0] for row in top)}
        return Reading(ids, np.array(top), np.array(logprobs), {id_: self._text([id_]) for id_ in shown})

    def _likeliest(self, ids: list[int], cached: bool) -> list[dict[str, Any]]:
        answer = self._server.ask(
            "/completion",
            prompt=ids,
            cache_prompt=cached,
            id_slot=0,
            n_predict=1,
            n_probs=_TOP_TOKENS,
            temperature=0,
            # It reports nothing for a token that is only part of a character.
            logit_bias=_ONE_LETTER,
        )
        return list(answer["completion_probabilities"][0]["top_logprobs"])

    def _limit(self, prompt: Prompt) -> int:
        return prompt.max_new_tokens or self._spec.max_new_tokens

    def _room(self, prompt: Prompt) -> int:
        return len(self._encode(prompt).ids) + self._limit(prompt)

    def _encode(self, prompt: Prompt) -> _Encoded:
        if prompt not in self._encoded:
            text = self._render(prompt)
            require_tools(prompt, text)
            ids = self._server.ask("/tokenize", content=text, add_special=True, parse_special=True)["tokens"]
            if not ids:
                raise RetcalError(f"The chat template refuses task {prompt.task_id}: it writes nothing.")
            after_question = text.rpartition(prompt.question.strip() or "\0")[2]
            opener = "" if prompt.prefill else open_thinking(after_question)
            self._encoded[prompt] = _Encoded(ids, opener)
        return self._encoded[prompt]

    def _render(self, prompt: Prompt) -> str:
        """With llama.cpp's own Jinja. A prefill is written as a finished reply and then cut, as transformers does."""
        if prompt.is_plain:
            return prompt.question
        chat = prompt.chat()
        body = prompt.prefill.rstrip()
        if body:
            chat[-1] = {"role": "assistant", "content": body + _END_OF_PREFILL}
        elif chat[-1]["role"] == "assistant":
            chat.pop()
        request = {"messages": chat, "add_generation_prompt": not body, **prompt.offered()}
        if self._spec.thinking is not None:
            request["chat_template_kwargs"] = {"enable_thinking": self._spec.thinking}
        text: str = self._server.ask("/apply-template", **request)["prompt"]
        if body:
            text, found, _ = text.rpartition(_END_OF_PREFILL)
            if not found:
                raise RetcalError(
                    f"The chat template refuses task {prompt.task_id}: it leaves out the prefill."
                )
        return text + prompt.prefill[len(body) :]

    def _generation(self, prompt: Prompt) -> Generation:
        encoded = self._encode(prompt)
        limit = self._limit(prompt)
        answer = self._complete(prompt=encoded.ids, n_predict=limit, **decoding(self._spec, prompt))
        tokens = answer["tokens"]
        count = answer["tokens_predicted"]
        stopped = answer["stop_type"] == "eos"
        if not stopped and count < limit:
            raise RetcalError(f"llama.cpp cut task {prompt.task_id} short after {len(tokens)} tokens.")
        # Its own text leaves out control tokens, which grading and the health checks need.
        text = encoded.opener + self._text(tokens[:-1] if stopped else tokens)
        return Generation(prompt.task_id, text, count, len(encoded.ids), "stop" if stopped else "length")

    def _complete(self, **request: Any) -> dict[str, Any]:
        request |= {**PLAIN_LLAMA, "cache_prompt": False, "return_tokens": True, "response_fields": _FIELDS}
        try:
            return self._server.ask("/completion", **request)
        except RetcalError as error:
            if not is_parse_failure(error):
                raise
        # The form of a parser is llama.cpp's own affair, so only a build that needs one is given one.
        return self._server.ask("/completion", **request, **UNPARSED)

    def _text(self, tokens: list[int]) -> str:
        return str(self._server.ask("/detokenize", tokens=tokens)["content"])
