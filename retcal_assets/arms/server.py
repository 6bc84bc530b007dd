"""A model behind an OpenAI-compatible URL: how it is reached, and what its server says of it."""

import json
import os
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import unquote, urlsplit

from retcal_assets.errors import RetcalError
from retcal_assets.hashing import canonical_json
from retcal_assets.names import listing

KEYS = ("RETCAL_API_KEY", "OPENAI_API_KEY")
_SECONDS, _RETRIES, _LONGEST_CAUSE = 20, 2, 300
# vLLM and llama-server make these up anew for each answer.
_FLEETING = ("created", "permission")


@dataclass(frozen=True)
class Server:
    url: str
    model: str
    description: str
    """JSON."""

    @cached_property
    def said(self) -> dict[str, Any]:
        return dict(json.loads(self.description))

    @property
    def kind(self) -> str:
        return "ollama" if self.tells_weights else str(self.said.get("owned_by"))

    @property
    def tells_weights(self) -> bool:
        """Only Ollama gives a digest. A name or a path can come to mean other weights."""
        return "manifest" in self.said


class Refused(RetcalError):
    """The server answered, with an error."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class Client:
    """JSON in and out, with the `openai` client's retries. The key is in nothing that comes back."""

    def __init__(self, url: str, seconds: float = _SECONDS, retries: int = _RETRIES) -> None:
        import openai

        self._key = next(filter(None, (os.environ.get(name, "").strip() for name in KEYS)), "")
        if not (self._key.isascii() and self._key.isprintable()):
            raise RetcalError(f"The key in {' or '.join(KEYS)} has characters that no key has.")
        self._url, self._root = url, url.removesuffix("/v1")
        self._client = openai.OpenAI(
            api_key=self._key or "none", base_url=url, timeout=seconds, max_retries=retries
        )

    def ask(self, path: str, body: dict[str, Any] | None = None, once: bool = False) -> dict[str, Any]:
        """A path that starts with a slash is one of the server's own, beside the OpenAI API."""
        import openai

        url = self._root + path if path.startswith("/") else f"{self._url}/{path}"
        client = self._client.with_options(max_retries=0) if once else self._client
        try:
            text = client.get(url, cast_to=str) if body is None else client.post(url, cast_to=str, body=body)
        except openai.APIStatusError as error:
            cause = " ".join(self._hidden(error.response.text).split())[:_LONGEST_CAUSE]
            advice = f" The key is read from {' or '.join(KEYS)}." * (error.status_code in (401, 403))
            message = f"{url} answered with status {error.status_code}: {cause}{advice}"
            raise Refused(message, error.status_code) from None
        except openai.APITimeoutError:
            raise RetcalError(f"{url} gave no answer in time.") from None
        except openai.APIError as error:
            cause = self._hidden(str(error.__cause__ or error))
            raise RetcalError(f"{url} cannot be reached: {cause}") from None
        try:
            return dict(**json.loads(self._hidden(text or "")))
        except (ValueError, TypeError):
            raise Refused(f"{url} did not answer with a JSON object.", 200) from None

    def offered(self, path: str, body: dict[str, Any] | None = None) -> dict[str, Any]:
        """Empty where the server has no such thing."""
        try:
            return self.ask(path, body)
        except Refused:
            return {}

    def _hidden(self, text: str) -> str:
        # Local servers take any key, and a placeholder such as "none" is also a word in replies.
        return text.replace(self._key, "[key]") if len(self._key) >= 8 else text


def is_url(source: str) -> bool:
    return bool(re.match("https?://", source, re.IGNORECASE))


def refuse_secrets(source: str) -> None:
    """A source is recorded and shown, so this comes before anything else sees it."""
    if is_url(source) and re.match(r"\w+://([^/#]*@|[^#]*\?)", source):
        raise RetcalError(f"A server's URL may hold no password and no query. Put the key in {KEYS[0]}.")


def find_server(source: str, model: str | None = None) -> Server:
    """`URL#MODEL` names the model too. It may be left out where the server has only one."""
    refuse_secrets(source)
    url, _, named = source.partition("#")
    try:
        path = urlsplit(url := url.rstrip("/").removesuffix("/chat/completions")).path
        _ = urlsplit(url).port
    except ValueError as error:
        raise RetcalError(f"{url} is no URL: {error}.") from error
    return _describe(url if path else f"{url}/v1", model or unquote(named))


def require_same(server: Server) -> None:
    now = _describe(server.url, server.model).said
    if changed := sorted(
        key for key in now.keys() | server.said.keys() if now.get(key) != server.said.get(key)
    ):
        raise RetcalError(
            f"{server.url} no longer serves the model that was added: its {listing(changed)} changed. "
            "Put that model back, or add this one under another name."
        )


def _describe(url: str, model: str) -> Server:
    client = Client(url)
    try:
        listed = client.ask("models").get("data")
    except Refused as error:
        if error.status not in (404, 405, 501) or not model:
            raise
        listed = [{"id": model}]
    models = {str(each.get("id")): each for each in listed or () if isinstance(each, dict)}
    wanted = (model, f"{model}:latest") if model else list(models) * (len(models) == 1)
    if not (found := next((name for name in wanted if name in models), None)):
        advice = f"It has no model {model!r}." if model else "Name one with --model."
        raise RetcalError(f"{url} serves {listing(models)}. {advice}")
    said = {key: value for key, value in models[found].items() if key not in _FLEETING}
    if said.get("owned_by") == "llamacpp":
        props = client.offered("/props")
        said |= {key: props.get(key) for key in ("model_path", "chat_template", "build_info")}
        said["max_model_len"] = (props.get("default_generation_settings") or {}).get("n_ctx")
    elif said.get("owned_by") == "vllm":
        said["version"] = client.offered("/version").get("version")
    elif said.get("owned_by") == "sglang":
        said["model_path"] = client.offered("/model_info").get("model_path")
    else:
        said |= _ollama(client, found)
    return Server(url, found, canonical_json(said))


def _ollama(client: Client, model: str) -> dict[str, Any]:
    """The manifest's digest covers the weights, the template and the parameters."""
    tags = client.offered("/api/tags").get("models") or ()
    if not (manifest := next((tag.get("digest") for tag in tags if tag.get("name") == model), None)):
        return {}
    shown = client.ask("/api/show", {"model": model})
    sizes = shown.get("model_info") or {}
    return {
        "manifest": manifest,
        "version": client.offered("/api/version").get("version"),
        "max_model_len": next((sizes[key] for key in sizes if key.endswith(".context_length")), None),
        **{key: shown.get(key) for key in ("template", "parameters", "system")},
    }
