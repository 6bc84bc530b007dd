"""Chat requests with tools, also to a vLLM server that was started without a parser for calls."""

from typing import Any

from retcal_assets.engines.llama_cpp.chat import ask_chat
from retcal_assets.models.client import Client, Refused
from retcal_assets.models.server import Server

# With no choice, vLLM writes the tools into the prompt and leaves the reply as text. With "none" it may
# drop them. Several families mark a call with special tokens, which the text must keep.
_UNPARSED = {"tool_choice": None, "skip_special_tokens": False}


class ServedChat:
    def __init__(self, client: Client, server: Server) -> None:
        self._client = client
        self._server = server
        self._parses_calls = True

    def ask(self, request: dict[str, Any], once: bool = False) -> dict[str, Any]:
        if self._server.kind == "llamacpp":
            return ask_chat(self._client, request, once)
        if "tools" not in request or self._server.kind != "vllm":
            return self._client.chat(request, once)
        if self._parses_calls:
            try:
                return self._client.chat(request, once)
            except Refused as error:
                if error.status != 400:
                    raise
        # A request that is bad in any other way fails here too.
        answer = self._client.chat(request | _UNPARSED, once)
        self._parses_calls = False
        return answer
