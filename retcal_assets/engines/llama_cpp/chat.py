"""Having llama-server write a chat as transformers would, and hand back whatever the model wrote.

Left alone, the server turns thinking on, gives a template today's date, and answers with an error
where it cannot parse a reply.
"""

import json
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

from jinja2 import TemplateError

from retcal_assets.engines.dates import with_fixed_date
from retcal_assets.engines.private_transformers import render_chat
from retcal_assets.engines.trials import ASKED
from retcal_assets.models.client import Client, Refused

_THINKING = "enable_thinking"
_DATE = "date_string"
# Digits pass through any filter of a template.
_MARK = "7305186815037"

_PARSE_FAILURE = "Failed to parse input"
UNPARSED = {"chat_parser": json.dumps({"parsers": [{"type": "epsilon"}], "rules": {}, "root": 0})}
"""For `/completion`: a parser that reads nothing, and so never fails."""


def is_parse_failure(error: Exception) -> bool:
    """Whether the model wrote what llama-server cannot parse, such as a byte that is no UTF-8."""
    return _PARSE_FAILURE in str(error)


def ask_chat(client: Client, request: dict[str, Any], once: bool) -> dict[str, Any]:
    """A chat completion from a user's llama-server. A reply that it cannot parse is the model's fault."""
    try:
        return client.chat(request, once)
    except Refused as error:
        if not is_parse_failure(error):
            raise
    return _unparsed_chat(client, request)


def _unparsed_chat(client: Client, request: dict[str, Any]) -> dict[str, Any]:
    prompt = client.ask("/apply-template", request)["prompt"]
    settings = {name: value for name, value in request.items() if name not in ("messages", "tools")}
    answer = client.ask("/completion", settings | {"prompt": prompt, "return_tokens": True} | UNPARSED)
    stopped = answer["stop_type"] == "eos"
    tokens = answer["tokens"][:-1] if stopped else answer["tokens"]
    text = client.ask("/detokenize", {"model": request["model"], "tokens": tokens})["content"]
    return {
        "model": answer.get("model"),
        "choices": [{"message": {"content": text}, "finish_reason": "stop" if stopped else "length"}],
        "usage": {
            "completion_tokens": answer["tokens_predicted"],
            "prompt_tokens": answer["tokens_evaluated"],
        },
    }


def with_own_defaults(source: str, thinking: bool | None) -> str:
    """The template for a server of retcal's own. It forgets the variables that transformers would not set."""
    unset = [_DATE] if thinking is not None else [_DATE, _THINKING]
    # Jinja drops the line break after a block, and an unknown name leaves the variable undefined.
    lines = [f"{{% set {name} = left_undefined %}}\n" for name in unset if name in source]
    return "".join([*lines, with_fixed_date(source)])


@lru_cache(maxsize=8)
def default_variables(source: str) -> dict[str, Any]:
    """For a server whose template cannot be replaced: the values that mean the same as leaving them unset."""
    if _THINKING not in source and _DATE not in source:
        return {}
    write = _writer(with_fixed_date(source))
    try:
        return _default_thinking(write) | _default_date(write)
    except (TemplateError, TypeError, ValueError):
        return {}  # The server has a Jinja of its own, and will say whether that takes the template.


def _default_thinking(write: Callable[..., str]) -> dict[str, Any]:
    matching = [value for value in (False, True) if write(enable_thinking=value) == write()]
    return {_THINKING: matching[0]} if len(matching) == 1 else {}


def _default_date(write: Callable[..., str]) -> dict[str, Any]:
    before, mark, after = write(date_string=_MARK).partition(_MARK)
    date = write().removeprefix(before).removesuffix(after)
    return {_DATE: date} if mark and write(date_string=date) == write() else {}


def _writer(source: str) -> Callable[..., str]:
    chat = [{"role": ASKED.role, "content": ASKED.content}]
    return partial(render_chat, source, chat, add_generation_prompt=True, bos_token="", eos_token="")
