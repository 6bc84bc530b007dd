"""The engine for a URL. A request that failed, was filtered or was cut is an error, and never a reply."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from retcal_assets.engines.formats.served_format import ServedOpener, rendered, switches
from retcal_assets.engines.protocol import OWN_SAMPLING, EngineSpec, Generation
from retcal_assets.engines.requests import AT_ONCE, PLAIN_LLAMA, answer_all, decoding, refuse_likelihoods
from retcal_assets.engines.served.chat import ServedChat
from retcal_assets.errors import RetcalError
from retcal_assets.models.client import Client
from retcal_assets.models.server import require_own_answer
from retcal_assets.scoring.calls import PARSED_CALL
from retcal_assets.scoring.reply import with_reasoning
from retcal_assets.tasks import Message, Prompt

_ENDINGS = ("stop", "tool_calls", "function_call", "eos", "eos_token", "end_turn", "length")
_OWN_DECODING: dict[str, dict[str, Any]] = {
    "llamacpp": PLAIN_LLAMA | {"cache_prompt": False},
    "vllm": {"repetition_penalty": 1, "top_k": -1, "min_p": 0},
    "sglang": {"repetition_penalty": 1, "top_k": -1, "min_p": 0},
}
_LEAST_CONTEXT = 4096
_TEMPLATE_ROOM = 512
_PADDING = (
    "Please read all of this with care, from its very first word to its last, before you reply to any of it. "
)


@dataclass(frozen=True)
class _Answer:
    text: str | None
    ending: str | None
    tokens: int | None
    prompt_tokens: int | None
    model: str | None


class ServedEngine:
    def __init__(self, spec: EngineSpec, device: str) -> None:
        assert spec.server
        self._spec = spec
        self._server = spec.server
        # A request that stalls gets further tries before the engine counts as hung.
        self._client = Client(spec.server.url, spec.stall_seconds / 3, spec.retries)
        self._chat = ServedChat(self._client, spec.server)
        self._opener = ServedOpener(self._client, spec.server, spec.thinking)
        self._context = _LEAST_CONTEXT
        self._models: set[str] = set()

    def versions(self) -> dict[str, str]:
        versions = {}
        build = self._server.said.get("version") or self._server.said.get("build_info")
        if build:
            versions[self._server.kind] = str(build)
        if self._models:
            versions["answers as"] = min(self._models)
        if "temperature" in self._client.unsupported:
            versions[OWN_SAMPLING] = "the model takes no temperature"
        return versions

    def check(self, prompts: Sequence[Prompt]) -> None:
        refuse_likelihoods(prompts, "A server")
        if any(prompt.is_plain for prompt in prompts):
            raise RetcalError(
                "A server is asked in chats, and the base has no chat template. Check its folder."
            )
        # Ollama loads the model again for each new size, so sizes are few. No token is less than a byte.
        needed = max(_size(prompt) + self._limit(prompt) for prompt in prompts) + _TEMPLATE_ROOM
        next_power_of_two = 2 ** needed.bit_length()
        self._context = max(self._context, next_power_of_two)
        for most in (self._server.said.get("max_model_len"), self._spec.max_model_len):
            self._context = min(self._context, most or self._context)
        longest = max(prompts, key=_size)
        cut = self._cut_at(longest)
        if cut is not None:
            raise RetcalError(
                f"{self._server.url} cuts long prompts: it reads {cut} tokens of task {longest.task_id}, "
                "and no more of a longer one. Give the server a larger context."
            )

    def _cut_at(self, prompt: Prompt) -> int | None:
        """A server that cuts in silence counts no more tokens for a prompt that has grown."""
        try:
            short = self._prompt_tokens(Prompt("probe", (Message("user", "Hi"),)))
            whole = self._prompt_tokens(prompt)
            padded = tuple(_padded(message) for message in prompt.messages)
            longer = self._prompt_tokens(replace(prompt, messages=padded))
        except RetcalError:
            return None  # The real requests will say what is wrong.
        return whole if short < whole == longer else None

    def _prompt_tokens(self, prompt: Prompt) -> int:
        return self._ask(replace(prompt, max_new_tokens=1), once=True).prompt_tokens or 0

    def generate(self, prompts: Sequence[Prompt], advance: Callable[[int], None]) -> list[Generation]:
        return answer_all(self._generation, prompts, self._spec.batch_size or AT_ONCE, advance)

    def _limit(self, prompt: Prompt) -> int:
        return prompt.max_new_tokens or self._spec.max_new_tokens

    def _generation(self, prompt: Prompt) -> Generation:
        answer = self._ask(prompt)
        if answer.model and answer.model not in self._models:
            self._admit(answer.model)
        limit = self._limit(prompt)
        where = f"{self._server.url}, on task {prompt.task_id},"
        capped = answer.ending == "length"
        if answer.ending not in _ENDINGS:
            raise RetcalError(f"{where} gave no whole reply: its finish reason is {answer.ending}.")
        if capped and answer.tokens is not None and answer.tokens < limit:
            raise RetcalError(
                f"{where} cut its reply at {answer.tokens} of {limit} tokens. Give the server a larger context."
            )
        # A model may think unseen up to the limit, or stop at once. Both take a token.
        is_missing = answer.text is None and not capped
        if is_missing or not (answer.text or answer.tokens):
            raise RetcalError(f"{where} gave a null reply.")
        text = answer.text or ""
        if not prompt.prefill:
            text = self._opener.restore(text, capped)
        return Generation(
            task_id=prompt.task_id,
            text=text,
            n_tokens=answer.tokens or 0,
            n_prompt_tokens=answer.prompt_tokens or 0,
            finish_reason="length" if capped else "stop",
        )

    def _admit(self, model: str) -> None:
        """Every reply must come under one name, which means the model that was asked for."""
        require_own_answer(self._server, model)
        self._models.add(model)
        if len(self._models) > 1:
            names = " and as ".join(sorted(self._models))
            raise RetcalError(f"{self._server.url} changed its model: it answered as {names}.")

    def _ask(self, prompt: Prompt, once: bool = False) -> _Answer:
        request = {"model": self._server.model, "messages": prompt.chat(), **prompt.offered()}
        request |= switches(self._server, self._spec.thinking)
        ask = self._ollama if self._server.kind == "ollama" else self._openai
        try:
            return ask(prompt, request, once)
        except (LookupError, TypeError, AttributeError) as error:
            raise RetcalError(
                f"{self._server.url} gave a null or malformed reply to task {prompt.task_id}."
            ) from error

    def _openai(self, prompt: Prompt, request: dict[str, Any], once: bool) -> _Answer:
        request |= {"max_tokens": self._limit(prompt), **decoding(self._spec, prompt)}
        request |= _OWN_DECODING.get(self._server.kind, {})
        if prompt.prefill and self._server.kind != "llamacpp":
            request |= {"continue_final_message": True, "add_generation_prompt": False}
        answer = self._chat.ask(request, once)
        choice = answer["choices"][0]
        usage = answer.get("usage") or {}
        return _Answer(
            text=_text(choice["message"], prompt),
            ending=choice.get("finish_reason"),
            tokens=usage.get("completion_tokens"),
            prompt_tokens=usage.get("prompt_tokens"),
            model=answer.get("model"),
        )

    def _ollama(self, prompt: Prompt, request: dict[str, Any], once: bool) -> _Answer:
        """Through its own API, since the OpenAI one cuts prompts to a context that cannot be set there."""
        options = {"num_ctx": self._context, "num_predict": self._limit(prompt), **PLAIN_LLAMA}
        request |= {"options": options | decoding(self._spec, prompt)}
        request |= {"stream": False, "truncate": False, "shift": False, "messages": _for_ollama(prompt)}
        if prompt.prefill:
            # Many of its templates close the last turn, whoever's it is.
            start = rendered(self._client, self._server, request | {"messages": request["messages"][:-1]})
            if start is None:
                raise RetcalError("This Ollama is too old to continue a prefill. Upgrade it.")
            request |= {"prompt": start + prompt.prefill, "raw": True}
            answer = self._client.ask("/api/generate", request, once)
            message = {"content": answer["response"]}
        else:
            answer = self._client.ask("/api/chat", request, once)
            message = answer["message"]
        return _Answer(
            text=_text(message, prompt),
            ending=answer.get("done_reason"),
            tokens=answer.get("eval_count"),
            prompt_tokens=answer.get("prompt_eval_count"),
            model=answer.get("model"),
        )


def _for_ollama(prompt: Prompt) -> list[dict[str, Any]]:
    messages = prompt.chat(arguments_as_text=False)
    for message, turn in zip(messages, prompt.messages, strict=True):
        if turn.images:
            message["content"] = turn.content
            message["images"] = [url.partition(",")[2] for url in turn.images]
        if "name" in message:
            message["tool_name"] = message.pop("name")
    return messages


def _padded(message: Message) -> Message:
    if message.role != "user":
        return message
    return message._replace(content=_PADDING + message.content)


def _size(prompt: Prompt) -> int:
    return len(json.dumps([prompt.offered(), prompt.chat()], ensure_ascii=False).encode())


def _text(message: dict[str, Any], prompt: Prompt) -> str | None:
    """One text from the fields that the server has parsed it into."""
    thought = message.get("reasoning_content") or message.get("reasoning") or message.get("thinking")
    content = message.get("refusal") or message.get("content")
    calls = [_call_text(call["function"]) for call in message.get("tool_calls") or ()]
    if content is None and not thought and not calls:
        return None
    # Some servers repeat the prefill.
    reply = (content or "").removeprefix(prompt.prefill)
    return with_reasoning(thought, "\n".join(filter(None, [reply, *calls])))


def _call_text(function: dict[str, Any]) -> str:
    call = {"name": function["name"], "arguments": function["arguments"]}
    return PARSED_CALL + json.dumps(call, ensure_ascii=False)
