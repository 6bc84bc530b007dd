"""Asking an OpenAI-compatible server, with the key that is meant for it and no other."""

import json
import os
from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from retcal_assets.errors import RetcalError

if TYPE_CHECKING:
    import ssl

    import httpx2

KEY_VARIABLE = "RETCAL_API_KEY"
_OPENAI_KEY_VARIABLE = "OPENAI_API_KEY"
_OPENAI_HOST = "api.openai.com"

# The `openai` package fills further headers from several OPENAI_* variables, so this lists what may stay.
_PLAIN_HEADERS = frozenset(
    {
        "accept",
        "accept-encoding",
        "authorization",
        "connection",
        "content-length",
        "content-type",
        "cookie",
        "host",
        "user-agent",
    }
)
_SECONDS = 20
_RETRIES = 2
_LONGEST_CAUSE = 300
# Local servers take any key, and a placeholder such as "placeholder" is also a word in replies.
_SHORTEST_KEY_IN_ERRORS = 8
_SHORTEST_KEY_IN_REPLIES = 24
_DECODING = ("temperature", "top_p", "frequency_penalty", "presence_penalty", "seed")


class Refused(RetcalError):
    """The server answered, with an error."""

    def __init__(self, message: str, status: int, unsupported: str | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.unsupported = unsupported
        """The parameter that the model does not take, where the error names one as OpenAI's do."""


def is_openai(url: str) -> bool:
    """Whether it is OpenAI's own API, or one of its regions, such as eu.api.openai.com."""
    parts = urlsplit(url)
    host = parts.hostname or ""
    return parts.scheme == "https" and (host == _OPENAI_HOST or host.endswith(f".{_OPENAI_HOST}"))


class Client:
    """JSON in and out, with the `openai` client's retries. The key is in nothing that comes back."""

    def __init__(self, url: str, seconds: float = _SECONDS, retries: int = _RETRIES) -> None:
        import openai

        self._url = url
        self._variable = _key_variable(url)
        self._key = os.environ.get(self._variable, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise RetcalError(f"The key in {self._variable} has characters that no key has.")
        key = self._key or "none"
        self._client = openai.OpenAI(
            api_key=key,
            base_url=url,
            timeout=seconds,
            max_retries=retries,
            # Said outright, since OPENAI_CUSTOM_HEADERS could otherwise replace it.
            default_headers={"Authorization": f"Bearer {key}"},
            http_client=openai.DefaultHttpxClient(
                verify=_tls_context(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR")),
                event_hooks={"request": [_withhold_openai_headers]},
            ),
        )
        self.unsupported: frozenset[str] = frozenset()
        """The parameters of a chat that the model has refused so far."""

    def ask(self, path: str, body: dict[str, Any] | None = None, once: bool = False) -> dict[str, Any]:
        """A path that starts with a slash is one of the server's own, beside the OpenAI API."""
        url = self._url.removesuffix("/v1") + path if path.startswith("/") else f"{self._url}/{path}"
        text = self._hidden(self._send(url, body, once), _SHORTEST_KEY_IN_REPLIES)
        try:
            answer = json.loads(text)
        except ValueError:
            answer = None
        if path == "models" and isinstance(answer, list):  # Some hosts leave out the object around it.
            return {"data": answer}
        if not isinstance(answer, dict):
            raise Refused(f"{url} did not answer with a JSON object.", 200)
        return answer

    def offered(self, path: str, body: dict[str, Any] | None = None) -> dict[str, Any]:
        """Empty where the server has no such thing."""
        try:
            return self.ask(path, body)
        except Refused:
            return {}

    def chat(self, request: Mapping[str, Any], once: bool = False) -> dict[str, Any]:
        """A chat completion. Reasoning models call the token limit otherwise, and set their own decoding."""
        while True:
            body = _without(request, self.unsupported)
            try:
                return self.ask("chat/completions", body, once)
            except Refused as error:
                if error.unsupported not in body or error.unsupported not in ("max_tokens", *_DECODING):
                    raise
                self.unsupported |= {error.unsupported}

    def _send(self, url: str, body: dict[str, Any] | None, once: bool) -> str:
        import openai

        client = self._client.with_options(max_retries=0) if once else self._client
        try:
            text = client.get(url, cast_to=str) if body is None else client.post(url, cast_to=str, body=body)
        except openai.APIStatusError as error:
            cause = " ".join(self._hidden(error.response.text, _SHORTEST_KEY_IN_ERRORS).split())
            message = f"{url} answered with status {error.status_code}: {cause[:_LONGEST_CAUSE]}"
            if error.status_code in (401, 403):
                message += f" The key for this server is read from {self._variable}."
            is_unsupported = error.code in ("unsupported_parameter", "unsupported_value")
            raise Refused(message, error.status_code, error.param if is_unsupported else None) from None
        except openai.APITimeoutError:
            raise RetcalError(f"{url} gave no answer in time.") from None
        except openai.APIError as error:
            cause = self._hidden(str(error.__cause__ or error), _SHORTEST_KEY_IN_ERRORS)
            raise RetcalError(f"{url} cannot be reached: {cause}") from None
        return text or ""

    def _hidden(self, text: str, shortest: int) -> str:
        return text.replace(self._key, "[key]") if len(self._key) >= shortest else text


@cache
def _tls_context(*certificates: str | None) -> "ssl.SSLContext":
    """One for all clients that are told of the same certificates, which take longer to read than many requests."""
    import httpx2

    return httpx2.create_ssl_context()


def _key_variable(url: str) -> str:
    if not is_openai(url):
        return KEY_VARIABLE
    if os.environ.get(KEY_VARIABLE) and not os.environ.get(_OPENAI_KEY_VARIABLE):
        return KEY_VARIABLE
    return _OPENAI_KEY_VARIABLE


def _withhold_openai_headers(request: "httpx2.Request") -> None:
    """Runs on every request as it leaves, and so also after a redirect."""
    if is_openai(str(request.url)):
        return
    for name in list(request.headers):
        if name not in _PLAIN_HEADERS:
            del request.headers[name]


def _without(request: Mapping[str, Any], unsupported: frozenset[str]) -> dict[str, Any]:
    body = {name: value for name, value in request.items() if name not in unsupported}
    if "max_tokens" in request and "max_tokens" in unsupported:
        body["max_completion_tokens"] = request["max_tokens"]
    return body
