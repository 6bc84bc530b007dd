"""The engine for GGUF files: llama.cpp, with the file's own template, tokenizer and stop tokens."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from retcal_assets.engines.llama_server import LlamaServer
from retcal_assets.engines.protocol import EngineSpec, Generation, Reading
from retcal_assets.engines.requests import PLAIN_LLAMA, answer_all, decoding, refuse_likelihoods
from retcal_assets.engines.template import with_fixed_date
from retcal_assets.engines.trials import require_tools
from retcal_assets.errors import RetcalError
from retcal_assets.scoring.reply import open_thinking
from retcal_assets.tasks import Prompt

_FIRST_CONTEXT, _ALL_CONTEXTS, _TOP_TOKENS = 512, 32768, 256
_SLOTS = 64
"""On a CPU, llama.cpp turns to BLAS only from 32 tokens a step, which can be six times as fast."""
_FIELDS = ["tokens", "stop_type", "truncated", "tokens_predicted"]


class LlamaEngine:
    def __init__(self, spec: EngineSpec, device: str) -> None:
        if spec.quantization:
            raise RetcalError(
                f"quantization = {spec.quantization!r} needs the vllm engine. A GGUF file has its own."
            )
        self._spec, self._options = spec, list[str]()
        self._encoded: dict[Prompt, tuple[list[int], str]] = {}
        self._start(_FIRST_CONTEXT)
        trained = self._server.ask("/v1/models")["data"][0]["meta"]["n_ctx_train"]
        self._most = min(trained, spec.max_model_len or trained)
        source = self._server.props.get("chat_template", "")
        if (fixed := with_fixed_date(source)) != source:
            (path := Path(spec.model.parent, "template.jinja")).write_text(fixed, encoding="utf-8")
            self._options = ["--chat-template-file", str(path)]
            self._server.stop()
            self._start(_FIRST_CONTEXT)

    def _start(self, context: int) -> None:
        """Each prompt that runs at once has a context of its own, sized for the tasks and not for the model."""
        self._context, self._width = (
            context,
            self._spec.batch_size or max(1, min(_SLOTS, _ALL_CONTEXTS // context)),
        )
        sizes = ["--ctx-size", str(context * self._width), "--parallel", str(self._width)]
        self._server = LlamaServer(self._spec.model, [*sizes, *self._options])

    def versions(self) -> dict[str, str]:
        return {"llama.cpp": str(self._server.props.get("build_info"))}

    def check(self, prompts: Sequence[Prompt]) -> None:
        refuse_likelihoods(prompts, "llama.cpp")
        needed, longest = max((len(self._encode(p)[0]) + self._limit(p), p.task_id) for p in prompts)
        if needed > self._most:
            raise RetcalError(
                f"Task {longest} and its token limit need {needed} tokens, and do not fit the context of "
                f"{self._most}. Lower max_new_tokens, or raise max_model_len if the model allows it."
            )
        if needed >= self._context:
            self._server.stop()
            self._start(needed // 256 * 256 + 256)

    def generate(self, prompts: Sequence[Prompt], advance: Callable[[int], None]) -> list[Generation]:
        self.check(prompts)
        return answer_all(self._generation, prompts, self._width, advance)

    def read(self, replies: Sequence[tuple[Prompt, str]], advance: Callable[[int], None]) -> list[Reading]:
        """It gives probabilities only for a token that it writes, so each place is a request."""
        readings = []
        for prompt, reply in replies:
            start, ids = self._encode(prompt)[0], self._server.ask("/tokenize", content=reply)["tokens"]
            asked: dict[str, Any] = {"n_predict": 1, "n_probs": _TOP_TOKENS, "temperature": 0, "id_slot": 0}
            tops = [
                self._server.ask("/completion", prompt=start + ids[:place], cache_prompt=place > 0, **asked)[
                    "completion_probabilities"
                ][0]["top_logprobs"]
                for place in range(len(ids))
            ]
            top, values = (
                np.array([[each[key] for each in row] for row in tops]) for key in ("id", "logprob")
            )
            texts = {id_: self._text([id_]) for id_ in {*ids, *top[:, 0].tolist()}}
            readings.append(Reading(ids, top, values, texts))
            advance(1)
        return readings

    def _limit(self, prompt: Prompt) -> int:
        return prompt.max_new_tokens or self._spec.max_new_tokens

    def _encode(self, prompt: Prompt) -> tuple[list[int], str]:
        """As its chat endpoint would, and with the marker of a thinking block that the template leaves open."""
        if prompt not in self._encoded:
            # llama.cpp continues a prefill only with thinking off, which is what templates do too.
            thinking = False if prompt.prefill else self._spec.thinking
            switches = {} if thinking is None else {"chat_template_kwargs": {"enable_thinking": thinking}}
            text = self._server.ask(
                "/apply-template", messages=prompt.chat(), **prompt.offered(), **switches
            )["prompt"]
            require_tools(prompt, text)
            ids = self._server.ask("/tokenize", content=text, add_special=True, parse_special=True)["tokens"]
            if not ids:
                raise RetcalError(f"The chat template refuses task {prompt.task_id}: it writes nothing.")
            after = text.rpartition(prompt.question.strip() or "\0")[2]
            self._encoded[prompt] = ids, "" if prompt.prefill else open_thinking(after)
        return self._encoded[prompt]

    def _generation(self, prompt: Prompt) -> Generation:
        (ids, opener), limit = self._encode(prompt), self._limit(prompt)
        asked = {**decoding(self._spec, prompt), **PLAIN_LLAMA, "cache_prompt": False, "return_tokens": True}
        answer = self._server.ask(
            "/completion", prompt=ids, n_predict=limit, response_fields=_FIELDS, **asked
        )
        tokens, stopped = answer["tokens"], answer["stop_type"] == "eos"
        if not stopped and answer["tokens_predicted"] < limit:
            raise RetcalError(f"llama.cpp cut task {prompt.task_id} short after {len(tokens)} tokens.")
        # Its own text leaves out control tokens, which grading and the health checks need.
        text = opener + self._text(tokens[:-1] if stopped else tokens)
        return Generation(
            prompt.task_id, text, answer["tokens_predicted"], len(ids), "stop" if stopped else "length"
        )

    def _text(self, tokens: list[int]) -> str:
        return str(self._server.ask("/detokenize", tokens=tokens)["content"])
