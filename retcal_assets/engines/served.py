"""The engine for a URL. A request that failed, was filtered or was cut is an error, and never a reply."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from retcal_assets.arms.server import Client
from retcal_assets.engines.protocol import EngineSpec, Generation
from retcal_assets.engines.requests import AT_ONCE, PLAIN_LLAMA, answer_all, decoding, refuse_likelihoods
from retcal_assets.engines.served_format import rendered, switches
from retcal_assets.errors import RetcalError
from retcal_assets.scoring.calls import PARSED_CALL
from retcal_assets.scoring.reply import with_reasoning
from retcal_assets.tasks import Message, Prompt

_ENDINGS = ("stop", "tool_calls", "function_call", "eos", "eos_token", "end_turn", "length")
_OWN_DECODING: dict[str, dict[str, Any]] = {
    "llamacpp": PLAIN_LLAMA | {"cache_prompt": False},
    "vllm": {"repetition_penalty": 1, "top_k": -1, "min_p": 0},
    "sglang": {"repetition_penalty": 1, "top_k": -1, "min_p": 0},
}
_LEAST_CONTEXT, _TEMPLATE_ROOM = 4096, 512


class _Answer(NamedTuple):
    text: str | None
    ending: str | None
    tokens: int | None
    prompt_tokens: int | None
    model: str | None


class ServedEngine:
    def __init__(self, spec: EngineSpec, device: str) -> None:
        assert spec.server
        self._spec, self._server = spec, spec.server
        # A request that stalls gets further tries before the engine counts as hung.
        self._client = Client(spec.server.url, spec.stall_seconds / 3, spec.retries)
        self._context, self._models = _LEAST_CONTEXT, set[str]()

    def versions(self) -> dict[str, str]:
        said = self._server.said
        version = (
            {self._server.kind: str(found)}
            if (found := said.get("version") or said.get("build_info"))
            else {}
        )
        return version | ({"answers as": min(self._models)} if self._models else {})

    def check(self, prompts: Sequence[Prompt]) -> None:
        refuse_likelihoods(prompts, "A server")
        longest = max(prompts, key=_size)
        # Ollama loads the model again for each new size, so sizes are few. No token is less than a byte.
        needed = max(_size(prompt) + self._limit(prompt) for prompt in prompts) + _TEMPLATE_ROOM
        most = filter(None, (self._server.said.get("max_model_len"), self._spec.max_model_len))
        self._context = min([max(self._context, 1 << needed.bit_length()), *most])
        if (cut := self._cut_at(longest)) is not None:
            raise RetcalError(
                f"{self._server.url} cuts long prompts: it reads {cut} tokens of task {longest.task_id}, "
                "and no more of a longer one. Give the server a larger context."
            )

    def _cut_at(self, prompt: Prompt) -> int | None:
        """A server that cuts in silence counts no more tokens for a prompt that has grown."""
        padded = (
            Message(role, "Please read this. " * 8 * (role == "user") + text)
            for role, text in prompt.messages
        )
        grown = replace(prompt, messages=tuple(padded))
        with suppress(RetcalError):  # The real requests will say what is wrong.
            short, whole, longer = (
                self._ask(replace(each, max_new_tokens=1), once=True).prompt_tokens or 0
                for each in (Prompt("probe", (Message("user", "Hi"),)), prompt, grown)
            )
            return whole if short < whole == longer else None
        return None

    def generate(self, prompts: Sequence[Prompt], advance: Callable[[int], None]) -> list[Generation]:
        return answer_all(self._generation, prompts, self._spec.batch_size or AT_ONCE, advance)

    def _limit(self, prompt: Prompt) -> int:
        return prompt.max_new_tokens or self._spec.max_new_tokens

    def _generation(self, prompt: Prompt) -> Generation:
        answer, limit = self._ask(prompt), self._limit(prompt)
        where, capped = f"{self._server.url}, on task {prompt.task_id},", answer.ending == "length"
        self._models |= {answer.model} if answer.model else set()
        if len(self._models) > 1:
            raise RetcalError(
                f"{where} changed its model: it answered as {' and as '.join(sorted(self._models))}."
            )
        if answer.ending not in _ENDINGS:
            raise RetcalError(f"{where} gave no whole reply: its finish reason is {answer.ending}.")
        if capped and answer.tokens is not None and answer.tokens < limit:
            raise RetcalError(
                f"{where} cut its reply at {answer.tokens} of {limit} tokens. Give the server a larger context."
            )
        # A model may think unseen up to the limit, or stop at once, which takes a token.
        if (answer.text is None and not (capped and answer.tokens)) or (
            not answer.text and not answer.tokens
        ):
            raise RetcalError(f"{where} gave a null reply.")
        counts = answer.tokens or 0, answer.prompt_tokens or 0
        return Generation(prompt.task_id, answer.text or "", *counts, "length" if capped else "stop")

    def _ask(self, prompt: Prompt, once: bool = False) -> _Answer:
        request = {"model": self._server.model, "messages": prompt.chat(), **prompt.offered()}
        request |= switches(self._server, self._spec.thinking)
        try:
            return (self._ollama if self._server.kind == "ollama" else self._openai)(prompt, request, once)
        except (LookupError, TypeError, AttributeError) as error:
            raise RetcalError(
                f"{self._server.url} gave a null or malformed reply to task {prompt.task_id}."
            ) from error

    def _openai(self, prompt: Prompt, request: dict[str, Any], once: bool) -> _Answer:
        request |= {"max_tokens": self._limit(prompt), **decoding(self._spec, prompt)}
        request |= _OWN_DECODING.get(self._server.kind, {})
        if prompt.prefill and self._server.kind != "llamacpp":
            request |= {"continue_final_message": True, "add_generation_prompt": False}
        answer = self._client.ask("chat/completions", request, once)
        choice, usage = answer["choices"][0], answer.get("usage") or {}
        counts = usage.get("completion_tokens"), usage.get("prompt_tokens")
        return _Answer(
            _text(choice["message"], prompt), choice.get("finish_reason"), *counts, answer.get("model")
        )

    def _ollama(self, prompt: Prompt, request: dict[str, Any], once: bool) -> _Answer:
        """Through its own API, since the OpenAI one cuts prompts to a context that cannot be set there."""
        options = {"num_ctx": self._context, "num_predict": self._limit(prompt), **PLAIN_LLAMA}
        request |= {"options": options | decoding(self._spec, prompt)}
        request |= {"stream": False, "truncate": False, "shift": False}
        if prompt.prefill:
            # Many of its templates close the last turn, whoever's it is.
            start = rendered(self._client, self._server, request | {"messages": prompt.chat()[:-1]})
            if start is None:
                raise RetcalError("This Ollama is too old to continue a prefill. Upgrade it.")
            answer = self._client.ask(
                "/api/generate", request | {"prompt": start + prompt.prefill, "raw": True}, once
            )
            message = {"content": answer["response"]}
        else:
            message = (answer := self._client.ask("/api/chat", request, once))["message"]
        counts = answer.get("eval_count"), answer.get("prompt_eval_count")
        return _Answer(_text(message, prompt), answer.get("done_reason"), *counts, answer.get("model"))


def _size(prompt: Prompt) -> int:
    return len("".join([prompt.tools or "", *(text for _, text in prompt.messages)]).encode())


def _text(message: dict[str, Any], prompt: Prompt) -> str | None:
    """One text from the fields that the server has parsed it into."""
    thought = message.get("reasoning_content") or message.get("reasoning") or message.get("thinking")
    content = message.get("refusal") or message.get("content")
    calls = [
        PARSED_CALL
        + json.dumps({key: call["function"][key] for key in ("name", "arguments")}, ensure_ascii=False)
        for call in message.get("tool_calls") or ()
    ]
    if content is None and not thought and not calls:
        return None
    # Some servers repeat the prefill.
    reply = (content or "").removeprefix(prompt.prefill)
    return with_reasoning(thought, "\n".join(filter(None, [reply, *calls])))
