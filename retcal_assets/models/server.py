"""A model behind an OpenAI-compatible URL: what its server says of it, and whether it is the one that answers."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from retcal_assets.errors import RetcalError
from retcal_assets.hashing import canonical_json
from retcal_assets.models.aliases import endpoint, is_alias
from retcal_assets.models.client import KEY_VARIABLE, Client, Refused
from retcal_assets.names import listing

# vLLM and llama-server make these up anew for each answer.
_FLEETING = ("created", "permission")
# llama-server's router changes these as it loads and unloads a model.
_FLEETING_IN_A_ROUTER = ("status", "meta")
_NO_SUCH_PATH = (404, 405, 501)
_LOADING_SECONDS = 600
_GREETING = {"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 16}


@dataclass(frozen=True)
class Server:
    url: str
    model: str
    description: str
    """JSON."""

    @cached_property
    def said(self) -> dict[str, Any]:
        """What the server said of itself and of the model when the arm was added."""
        return dict(json.loads(self.description))

    @property
    def kind(self) -> str:
        return "ollama" if self.tells_weights else str(self.said.get("owned_by"))

    @property
    def tells_weights(self) -> bool:
        """Only Ollama gives a digest. A name or a path can come to mean other weights."""
        return "manifest" in self.said


def is_url(source: str) -> bool:
    return bool(re.match("https?://", source, re.IGNORECASE))


def refuse_secrets(source: str) -> None:
    """A source is recorded and shown, so this comes before anything else sees it."""
    if is_url(source) and re.match(r"\w+://([^/#]*@|[^#]*\?)", source):
        raise RetcalError(f"A server's URL may hold no password and no query. Put the key in {KEY_VARIABLE}.")


def find_server(source: str, model: str | None = None) -> Server:
    """`URL#MODEL` names the model too. It may be left out where the server has only one."""
    refuse_secrets(source)
    url, _, named = source.partition("#")
    url = url.rstrip("/").removesuffix("/chat/completions")
    try:
        parts = urlsplit(url)
        endpoint(url)  # Raises on a port that is no number.
    except ValueError as error:
        raise RetcalError(f"{url} is no URL: {error}.") from error
    return _describe(url if parts.path else f"{url}/v1", model or unquote(named))


def require_same(server: Server) -> None:
    before = server.said
    now = _describe(server.url, server.model).said
    changed = [key for key in sorted(now.keys() | before.keys()) if now.get(key) != before.get(key)]
    if changed:
        raise RetcalError(
            f"{server.url} no longer serves the model that was added: its {listing(changed)} changed. "
            "Put that model back, or add this one under another name."
        )


def same_model(a: Server, b: Server) -> bool:
    """Whether two arms are one model on one server, however each is spelt. It asks the server nothing."""
    if endpoint(a.url) != endpoint(b.url):
        return False
    names = {server.model.casefold().removesuffix(":latest") for server in (a, b)}
    return len(names) == 1 or _same_on_vllm(a.said, b.said)


def require_distinct(servers: Mapping[str, Server]) -> None:
    """Raise if two of these arms are one model, which would pass against itself whatever the candidate is like."""
    answering: dict[str, Server] = {}
    for first, second in combinations(servers, 2):
        if endpoint(servers[first].url) != endpoint(servers[second].url):
            continue
        _refuse_one_model(first, second, servers)
        # Two names, such as a dated one and an undated one, can still stand for one model.
        for arm in (first, second):
            if arm not in answering:
                answering[arm] = _as_it_answers(servers[arm])
        _refuse_one_model(first, second, answering)


def require_own_answer(server: Server, answered: str) -> None:
    """Raise unless `answered`, the name in a reply, means the model that was asked for."""
    if is_alias(server.model, answered) or answered in (server.said.get("aliases") or ()):
        return
    # With several names for its model, vLLM always answers under the first.
    if server.kind == "vllm":
        listed = _listed_models(Client(server.url), server.model)
        if _same_on_vllm(server.said, listed.get(answered, {})):
            return
    raise RetcalError(
        f"{server.url} was asked for the model {server.model!r} and answered as {answered!r}, so nothing is "
        f"known of {server.model!r}. Have the server load it, under the name that it answers with."
    )


def _refuse_one_model(first: str, second: str, servers: Mapping[str, Server]) -> None:
    server = servers[first]
    if same_model(server, servers[second]):
        raise RetcalError(
            f"{first} and {second} are one model, {server.model!r} at {server.url}, which would only be "
            "compared with itself. Give each its own URL, or its own model as URL#NAME."
        )


def _as_it_answers(server: Server) -> Server:
    """The same, under the name that it gives in a reply."""
    if server.kind in ("ollama", "llamacpp", "vllm"):
        return server  # Their lists of models say all, and to ask could mean loading one.
    try:
        client = Client(server.url, _LOADING_SECONDS)
        answered = client.chat({"model": server.model, **_GREETING}).get("model")
    except RetcalError:
        return server  # The tasks' own requests will say what is wrong.
    if not answered:
        return server
    require_own_answer(server, str(answered))
    return replace(server, model=str(answered))


def _same_on_vllm(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> bool:
    """vLLM gives the path of a model or an adapter as its root."""
    on_vllm = ours.get("owned_by") == theirs.get("owned_by") == "vllm"
    return on_vllm and bool(ours.get("root")) and ours.get("root") == theirs.get("root")


def _describe(url: str, model: str) -> Server:
    client = Client(url)
    models = _listed_models(client, model)
    name = _choose(url, models, model)
    said = {key: value for key, value in models[name].items() if key not in _FLEETING}
    if said.get("owned_by") == "llamacpp":
        said = _llama_cpp(url, name, said)
    elif said.get("owned_by") == "vllm":
        said["version"] = client.offered("/version").get("version")
    elif said.get("owned_by") == "sglang":
        said["model_path"] = client.offered("/model_info").get("model_path")
    else:
        said |= _ollama(client, name)
    return Server(url, name, canonical_json(said))


def _listed_models(client: Client, model: str) -> dict[str, dict[str, Any]]:
    try:
        listed = client.ask("models").get("data")
    except Refused as error:
        if error.status not in _NO_SUCH_PATH or not model:
            raise
        listed = [{"id": model}]
    return {str(entry.get("id")): entry for entry in listed or () if isinstance(entry, dict)}


def _choose(url: str, models: Mapping[str, Mapping[str, Any]], model: str) -> str:
    if not model and len(models) == 1:
        return next(iter(models))
    if not model:
        raise RetcalError(f"{url} serves {listing(models)}. Name one with --model.")
    for name in (model, f"{model}:latest"):
        if name in models:
            return name
    for name, entry in models.items():
        if model in (entry.get("aliases") or ()):
            return name
    raise RetcalError(f"{url} serves {listing(models)}. It has no model {model!r}.")


def _llama_cpp(url: str, model: str, entry: dict[str, Any]) -> dict[str, Any]:
    if "status" in entry:
        # A router has settings for each model, and loads the model to tell them.
        said = {key: value for key, value in entry.items() if key not in _FLEETING_IN_A_ROUTER}
        props = Client(url, _LOADING_SECONDS).ask(f"/props?model={quote(model, safe='')}")
    else:
        said = dict(entry)
        props = Client(url).offered("/props")
    for key in ("model_path", "chat_template", "build_info"):
        said[key] = props.get(key)
    said["max_model_len"] = (props.get("default_generation_settings") or {}).get("n_ctx")
    return said


def _ollama(client: Client, model: str) -> dict[str, Any]:
    """The manifest's digest covers the weights, the template and the parameters."""
    tags = client.offered("/api/tags").get("models") or ()
    manifest = next((tag.get("digest") for tag in tags if tag.get("name") == model), None)
    if not manifest:
        return {}
    shown = client.ask("/api/show", {"model": model})
    sizes = shown.get("model_info") or {}
    return {
        "manifest": manifest,
        "version": client.offered("/api/version").get("version"),
        "max_model_len": next((sizes[key] for key in sizes if key.endswith(".context_length")), None),
        "template": shown.get("template"),
        "parameters": shown.get("parameters"),
        "system": shown.get("system"),
    }
