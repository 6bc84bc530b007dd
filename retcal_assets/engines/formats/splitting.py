"""How a GGUF file and a folder, or two such files, differ in splitting ordinary text.

None of it counts as broken: llama.cpp runs the file with its own tokenizer, so the tasks measure the harm.
"""

from collections.abc import Iterator
from itertools import product
from typing import Any

from retcal_assets.engines.formats.chat_format import ChatFormat
from retcal_assets.engines.formats.gguf_format import GgufFormat
from retcal_assets.engines.formats.gguf_splitting import pre_tokenizer_name, rebuild_tokenizer
from retcal_assets.engines.formats.renderings import shared_length
from retcal_assets.models.packaging import Difference
from retcal_assets.models.settings import changed_settings, settings_difference

# Between them, these tell apart the usual pre-tokenizers.
TRIAL_TEXTS = (
    "It's 1234567 miles, and THEY'RE (nearly) $89.50 each!",
    "def readFile(path_name):\n\n    return os.path.join('a/b', path_name)  # ok\n",
    "Naïve cafés in 2025年: 你好, Привет, नमस्ते.",
)
_SETTINGS = ("model", "add_space_prefix", "remove_extra_whitespaces")
_LISTS = ("merges", "scores")


def compare_converted_splitting(ours: ChatFormat, theirs: ChatFormat) -> Iterator[Difference]:
    if isinstance(ours, GgufFormat) and isinstance(theirs, GgufFormat):
        changes = changed_settings(_settings(ours), _settings(theirs))
        if changes:
            yield settings_difference("tokenizer", "the tokenizer's settings", changes)
        lists = [
            name
            for name in _LISTS
            if ours.file.tokenizer_setting(name) != theirs.file.tokenizer_setting(name)
        ]
        if lists:
            yield Difference("tokenizer", f"Its tokenizer has other {' and '.join(lists)}.")
        if not changes and not lists:
            return

    new = _tokenizers(ours)
    old = _tokenizers(theirs)
    if not new or not old:
        if isinstance(ours, GgufFormat) and not new:
            kind = f"{ours.file.tokenizer_setting('model')!r} with the pre-tokenizer {pre_tokenizer_name(ours.file)!r}"
            yield Difference(
                "tokenizer", f"How it splits text was not compared: retcal does not know {kind}."
            )
        return
    # A folder has two tokenizers, as saved and as transformers loads it, and a file that agrees with either is right.
    examples = [_first_disagreement(one, other) for one, other in product(new, old)]
    if all(examples):
        detail = f"Its tokenizer splits text differently: {examples[0]}."
        if isinstance(ours, GgufFormat) and ours.file.tokenizer_setting("model") == "gpt2":
            detail += f" The file names the pre-tokenizer {pre_tokenizer_name(ours.file)!r}."
        yield Difference("tokenizer", detail)


def _settings(arm: GgufFormat) -> dict[str, Any]:
    settings = {f"tokenizer.ggml.{name}": arm.file.tokenizer_setting(name) for name in _SETTINGS}
    return settings | {"tokenizer.ggml.pre": pre_tokenizer_name(arm.file)}


def _tokenizers(arm: ChatFormat) -> list[Any]:
    """Tokenizers of the `tokenizers` library."""
    if isinstance(arm, GgufFormat):
        tokenizers = [rebuild_tokenizer(arm.file, " ".join(TRIAL_TEXTS))]
    else:
        tokenizers = [arm.saved_steps, getattr(arm.tokenizer, "backend_tokenizer", None)]
    return [tokenizer for tokenizer in tokenizers if tokenizer]


def _first_disagreement(ours: Any, theirs: Any) -> str | None:
    for text in TRIAL_TEXTS:
        new = ours.encode(text, add_special_tokens=False)
        old = theirs.encode(text, add_special_tokens=False)
        if new.ids != old.ids:
            place = shared_length(new.ids, old.ids)
            return f"{new.tokens[place : place + 4]} in place of {old.tokens[place : place + 4]}"
    return None
