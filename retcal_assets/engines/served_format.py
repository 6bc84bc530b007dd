"""How a server writes a chat, where it will show that: llama-server, Ollama and vLLM do."""

from functools import cached_property
from typing import Any

from retcal_assets.arms.client import Client, Refused
from retcal_assets.arms.server import Server
from retcal_assets.engines.protocol import EngineSpec
from retcal_assets.engines.served_chat import ServedChat
from retcal_assets.engines.trials import TRIALS, require_tools
from retcal_assets.errors import RetcalError
from retcal_assets.tasks import Prompt

_BAD_REQUEST = (400, 422)


def switches(server: Server, thinking: bool | None) -> dict[str, Any]:
    if thinking is None:
        return {}
    return (
        {"think": thinking}
        if server.kind == "ollama"
        else {"chat_template_kwargs": {"enable_thinking": thinking}}
    )


def rendered(client: Client, server: Server, request: dict[str, Any]) -> str | None:
    """The text that the model would be given. None if the server does not say."""
    if server.kind == "ollama":
        unrun = {"stream": False, "_debug_render_only": True, "truncate": False}
        answer = client.ask("/api/chat", request | unrun).get("_debug_info", {})
        return answer.get("rendered_template")  # type: ignore[no-any-return]
    if server.kind == "llamacpp":
        return client.ask("/apply-template", request).get("prompt")
    if server.kind == "vllm":
        tokens = client.ask("/tokenize", request)["tokens"]
        return client.ask("/detokenize", {"model": server.model, "tokens": tokens}).get("prompt")
    return None


class ServedFormat:
    call_marker = ""

    def __init__(self, spec: EngineSpec) -> None:
        assert spec.server
        self._server, self._switches = spec.server, switches(spec.server, spec.thinking)
        self._client = Client(spec.server.url, spec.stall_seconds, spec.retries)
        self.context = min(
            filter(None, (spec.server.said.get("max_model_len"), spec.max_model_len)), default=None
        )

    def _request(self, prompt: Prompt) -> dict[str, Any]:
        return {"model": self._server.model, "messages": prompt.chat(), **prompt.offered(), **self._switches}

    @cached_property
    def trials(self) -> dict[str, str | RetcalError]:
        """Only those that the server shows."""
        found: dict[str, str | RetcalError] = {}
        for name, prompt in TRIALS.items():
            try:
                text = rendered(self._client, self._server, self._request(prompt))
            except Refused as error:
                if error.status in _BAD_REQUEST:
                    found[name] = error
                continue
            if text is not None:
                found[name] = _whole(prompt, text)
        return found

    def takes(self, trial: str) -> bool:
        if isinstance(self.trials.get(trial), RetcalError):
            return False
        try:
            ServedChat(self._client, self._server).ask(self._request(TRIALS[trial]) | {"max_tokens": 16})
        except Refused as error:
            if error.status not in _BAD_REQUEST:
                raise
            return False
        return True

    def length(self, prompt: Prompt) -> int:
        return len(str(self._request(prompt))) // 3


def _whole(prompt: Prompt, text: str) -> str | RetcalError:
    if lost := [role for role, content in prompt.messages if content not in text]:
        return RetcalError(
            f"On the server: it leaves out the {lost[0]} message, which the model would never see."
        )
    try:
        require_tools(prompt, text)
    except RetcalError as error:
        return error
    return text
