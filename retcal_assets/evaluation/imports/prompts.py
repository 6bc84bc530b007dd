"""Whether two arms were asked the same, apart from what their chat templates add."""

import re
import unicodedata
from collections.abc import Mapping
from typing import Any

Prompts = Mapping[str, str]
"""By task id."""

TEMPLATE_KEYS = ("chat_template", "chat_template_sha256")
_CONTROL_TOKEN = r"<\|[^<>\s]+\|>|<\uff5c[^<>]+>|</?(?:s|bos|eos|\w+_of_turn)>|\[/?INST\]"
# Some templates write today's date into the system message.
_DATE = r"\d{1,2} [A-Z][a-z]{2,8},? \d{4}|[A-Z][a-z]{2,8} \d{1,2}, \d{4}|\d{4}-\d\d-\d\d"
_WORD = re.compile(rf"{_CONTROL_TOKEN}|{_DATE}|[A-Za-z]+|\d+|\S")


def other_prompts(
    ours: Prompts, theirs: Prompts, our_source: Mapping[str, Any], their_source: Mapping[str, Any]
) -> list[str]:
    """The tasks whose prompts differ. The sources are the provenance of the cells that they came with."""
    differing = [task for task in ours if task in theirs and theirs[task] != ours[task]]
    if not differing or not (_is_chat(ours, our_source) or _is_chat(theirs, their_source)):
        return differing
    one_template = any(
        key in our_source and our_source[key] == their_source.get(key) for key in TEMPLATE_KEYS
    )
    added = _added_by_template(ours, our_source, one_template)
    added |= _added_by_template(theirs, their_source, one_template)

    def content(prompt: str) -> list[str]:
        return [word for word in _WORD.findall(prompt) if word not in added]

    return [task for task in differing if content(ours[task]) != content(theirs[task])]


def tidied(prompt: str) -> str:
    """A prompt without what a spreadsheet may do to it."""
    return " ".join(unicodedata.normalize("NFC", prompt).split())


def asks(given: str, frozen: str) -> bool:
    """A table may hold a frozen prompt without its instruction, or with a chat template around it."""
    question = frozen.rpartition("\n\n")[0] or frozen
    return _words(given) in _words(frozen) or _words(question) in _words(given)


def _words(text: str) -> str:
    """Each between spaces, so that `in` finds only whole words."""
    words = _WORD.findall(tidied(text))
    return f" {' '.join(words)} "


def reordered(ours: Prompts, theirs: Prompts) -> bool:
    """Whether these are the same prompts but for the order of their words, as shuffled choices are."""
    left = sorted(sorted(_WORD.findall(text)) for text in ours.values())
    right = sorted(sorted(_WORD.findall(text)) for text in theirs.values())
    return left == right and set(ours.values()) != set(theirs.values())


def _is_chat(prompts: Prompts, source: Mapping[str, Any]) -> bool:
    marked = bool(prompts) and all(re.search(_CONTROL_TOKEN, prompt) for prompt in prompts.values())
    return marked or any(key in source for key in TEMPLATE_KEYS)


def _added_by_template(prompts: Prompts, source: Mapping[str, Any], one_template: bool) -> set[str]:
    """The words that every prompt has, unless the template's text shows that it cannot have added them."""
    constant = set(_WORD.findall(next(iter(prompts.values()))))
    for prompt in prompts.values():
        constant.intersection_update(_WORD.findall(prompt))
    template = source.get("chat_template", "")
    if not one_template and "{" not in template:
        return constant
    # Roles, control tokens and dates reach a prompt through the template's variables.
    literal = "" if one_template else f"{template} system user assistant".lower()
    return {word for word in constant if word.lower() in literal or (len(word) > 1 and not word.isalnum())}
