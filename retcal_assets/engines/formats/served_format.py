"""How a server writes a chat, where it will show that: llama-server, Ollama and vLLM do."""

from datetime import UTC, datetime
from functools import cached_property
from typing import Any

from retcal_assets.engines.dates import as_on_fixed_date
from retcal_assets.engines.llama_cpp.chat import default_variables
from retcal_assets.engines.protocol import EngineSpec
from retcal_assets.engines.served.chat import ServedChat
from retcal_assets.engines.trials import (
    QUESTION,
    ROUND_TRIP,
    ROUND_TRIP_PROMPT,
    TOOL_CHATS,
    TOOLS,
    TRIALS,
    require_tools,
)
from retcal_assets.errors import RetcalError
from retcal_assets.models.client import Client, Refused
from retcal_assets.models.server import Server
from retcal_assets.scoring.reply import has_thought, open_thinking, opened_by_prompt
from retcal_assets.tasks import Prompt

_BAD_REQUEST = (400, 422)
_USUAL_OPENER = "<think>"


def switches(server: Server, thinking: bool | None) -> dict[str, Any]:
    """What a request must say for the template to get the variables that it would get in a folder."""
    if server.kind == "ollama":
        return {} if thinking is None else {"think": thinking}
    variables: dict[str, Any] = {}
    if server.kind == "llamacpp":
        variables |= default_variables(server.said.get("chat_template") or "")
    if thinking is not None:
        variables["enable_thinking"] = thinking
    return {"chat_template_kwargs": variables} if variables else {}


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


class ServedOpener:
    """Some templates open the thinking block in the prompt. A server that parses no reasoning omits that."""

    def __init__(self, client: Client, server: Server, thinking: bool | None) -> None:
        self._client = client
        self._server = server
        self._switches = switches(server, thinking)

    def restore(self, text: str, cut: bool) -> str:
        """The text with the marker first, as retcal's own engines store it."""
        if opened_by_prompt([text]):
            # Where the server does not show its prompt, the closing marker is all there is to go by.
            return (_USUAL_OPENER if self._opener is None else self._opener) + text
        if cut and text and not has_thought(text, opened=False):
            return (self._opener or "") + text
        return text

    @cached_property
    def _opener(self) -> str | None:
        chat = TRIALS["a question"].chat()
        request = {"model": self._server.model, "messages": chat, **self._switches}
        try:
            prompt = rendered(self._client, self._server, request)
        except Refused:
            return None
        return None if prompt is None else open_thinking(prompt.rpartition(QUESTION)[2])


class ServedFormat:
    call_marker = ""

    has_template = True

    def __init__(self, spec: EngineSpec) -> None:
        assert spec.server
        self._server = spec.server
        self._switches = switches(spec.server, spec.thinking)
        self._client = Client(spec.server.url, spec.stall_seconds, spec.retries)
        limits = (spec.server.said.get("max_model_len"), spec.max_model_len)
        self.context = min(filter(None, limits), default=None)

    def _request(self, prompt: Prompt) -> dict[str, Any]:
        return {"model": self._server.model, "messages": prompt.chat(), **prompt.offered(), **self._switches}

    @cached_property
    def trials(self) -> dict[str, str | RetcalError]:
        """Only those that the server shows. Its clock makes no difference between templates."""
        found: dict[str, str | RetcalError] = {}
        for name, prompt in TRIALS.items():
            shown = self._shown(self._request(prompt))
            if shown is not None:
                found[name] = _unless_incomplete(prompt, shown) if isinstance(shown, str) else shown
        if isinstance(found.get("tools"), str):
            chat = TOOL_CHATS[ROUND_TRIP]
            messages = chat.messages if self._server.kind == "ollama" else chat.with_arguments_as_text()
            shown = self._shown(
                {"model": self._server.model, "messages": messages, "tools": TOOLS} | self._switches
            )
            if shown is not None:
                found[ROUND_TRIP] = shown
        return found

    def _shown(self, request: dict[str, Any]) -> str | RetcalError | None:
        try:
            text = rendered(self._client, self._server, request)
        except Refused as error:
            return error if error.status in _BAD_REQUEST else None
        return None if text is None else as_on_fixed_date(text, datetime.now(UTC).date())

    def takes(self, trial: str) -> bool:
        if isinstance(self.trials.get(trial), RetcalError):
            return False
        prompt = ROUND_TRIP_PROMPT if trial == ROUND_TRIP else TRIALS[trial]
        try:
            ServedChat(self._client, self._server).ask(self._request(prompt) | {"max_tokens": 16})
        except Refused as error:
            if error.status not in _BAD_REQUEST:
                raise
            return False
        return True

    def length(self, prompt: Prompt) -> int:
        """An estimate, at three characters to a token."""
        return len(str(self._request(prompt))) // 3


def _unless_incomplete(prompt: Prompt, text: str) -> str | RetcalError:
    lost = [message.role for message in prompt.messages if message.content not in text]
    if lost:
        return RetcalError(
            f"On the server: it leaves out the {lost[0]} message, which the model would never see."
        )
    try:
        require_tools(prompt, text)
    except RetcalError as error:
        return error
    return text
