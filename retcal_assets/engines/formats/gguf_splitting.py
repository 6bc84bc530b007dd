"""How llama.cpp would split ordinary text for a GGUF file, rebuilt from the file's settings.

A file only names its pre-tokenizer. The patterns are those that llama.cpp (MIT licence) has for these names.
It runs an approximation of the two that go by a letter's case, which also splits at combining marks. No file can
avoid that, so those two are here as their models have them.
"""

from typing import Any

from gguf import TokenType
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers

from retcal_assets.models.gguf_files import Gguf

_SPACE = "\u2581"
_SUFFIX = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]"
_LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_CASED_WORD = rf"{_LEAD}(?:{_UPPER}*{_LOWER}+|{_UPPER}+{_LOWER}*)"
_SIGNS = r" ?[^\s\p{L}\p{N}]+"
_BLANKS = r"\s*[\r\n]+|\s+(?!\S)|\s+"
_GPT2 = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)"
_LLAMA3 = rf"{_SUFFIX}|{_LEAD}\p{{L}}+|\p{{N}}{{1,3}}|{_SIGNS}[\r\n]*|{_BLANKS}"
_QWEN2 = rf"{_SUFFIX}|{_LEAD}\p{{L}}+|\p{{N}}|{_SIGNS}[\r\n]*|{_BLANKS}"
_QWEN35 = rf"{_SUFFIX}|{_LEAD}[\p{{L}}\p{{M}}]+|\p{{N}}| ?[^\s\p{{L}}\p{{M}}\p{{N}}]+[\r\n]*|{_BLANKS}"
_TEKKEN = rf"{_CASED_WORD}|\p{{N}}|{_SIGNS}[\r\n/]*|{_BLANKS}"
_GPT4O = rf"{_CASED_WORD}{_SUFFIX}?|\p{{N}}{{1,3}}|{_SIGNS}[\r\n/]*|{_BLANKS}"
_DEEPSEEK3 = (
    r"[!-/:-@\[-`{-~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+| ?[\p{P}\p{S}]+[\r\n]*|" + _BLANKS
)

_LLAMA3_NAMES = ("llama3", "llama-v3", "llama-bpe", "falcon3", "falcon-h1", "pixtral", "lfm2")
# Each pattern splits the pieces that the one before it left.
PATTERNS: dict[str, tuple[str, ...]] = {
    "default": (r"[\p{P}\$\+<=>\^~\|]+", _GPT2, r"\p{N}+", "[0-9][0-9][0-9]"),
    **dict.fromkeys(("gpt-2", "phi-2", "mpt", "olmo", "exaone4"), (_GPT2,)),
    **dict.fromkeys(("smollm", "starcoder", "refact", "command-r", "exaone"), (r"\p{N}", _GPT2)),
    **dict.fromkeys((*_LLAMA3_NAMES, "dbrx", "smaug-bpe", "glm4", "chatglm-bpe"), (_LLAMA3,)),
    **dict.fromkeys(("qwen2", "deepseek-r1-qwen", "stablelm2"), (_QWEN2,)),
    **dict.fromkeys(("gpt-4o", "llama4", "minimax-m2"), (_GPT4O,)),
    "qwen35": (_QWEN35,),
    "tekken": (_TEKKEN,),
    "deepseek-v3": (r"\p{N}{1,3}", "[\u4e00-\u9fa5\u3040-\u30ff]+", _DEEPSEEK3),
}
# For these, llama.cpp takes a piece that is a token as it is, and by default starts each text with the BOS token.
_WHOLE_WORD_NAMES = (*_LLAMA3_NAMES, "tekken")


def pre_tokenizer_name(file: Gguf) -> str:
    return str(file.tokenizer_setting("pre") or "default")


def adds_bos(file: Gguf) -> bool:
    if file.tokenizer_setting("model") == "gemma4":
        return True  # llama.cpp overrides the file.
    stated = file.tokenizer_setting("add_bos_token")
    if stated is not None:
        return bool(stated)
    return file.tokenizer_setting("model") == "llama" or pre_tokenizer_name(file) in _WHOLE_WORD_NAMES


def rebuild_tokenizer(file: Gguf, text: str) -> Any:
    """One that splits this text as llama.cpp would. None if the file's kind of tokenizer is not known here."""
    kind = file.tokenizer_setting("model")
    if kind == "llama":
        return _sentencepiece(file, text)
    if kind == "gemma4":
        return _character_pairs(file)
    if kind == "gpt2" and pre_tokenizer_name(file) in PATTERNS:
        return _byte_pairs(file)
    return None


def _ids(file: Gguf) -> dict[str, int]:
    return {token: id_ for id_, token in enumerate(file.tokenizer_setting("tokens"))}


def _merges(file: Gguf, ids: dict[str, int]) -> list[tuple[str, str]]:
    merges = []
    for merge in file.tokenizer_setting("merges") or ():
        left, _, right = merge.partition(" ")
        if left in ids and right in ids and left + right in ids:
            merges.append((left, right))
    return merges


def _character_pairs(file: Gguf) -> Any:
    ids = _ids(file)
    tokenizer = Tokenizer(models.BPE(ids, _merges(file, ids), byte_fallback=True))
    tokenizer.normalizer = normalizers.Replace(" ", _SPACE)
    tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex(r"\n+"), "isolated")
    return _with_whole_tokens(tokenizer, file)


def _byte_pairs(file: Gguf) -> Any:
    name = pre_tokenizer_name(file)
    ids = _ids(file)
    tokenizer = Tokenizer(models.BPE(ids, _merges(file, ids), ignore_merges=name in _WHOLE_WORD_NAMES))
    splits = [pre_tokenizers.Split(Regex(pattern), "isolated") for pattern in PATTERNS[name]]
    to_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([*splits, to_bytes])
    return _with_whole_tokens(tokenizer, file)


def _sentencepiece(file: Gguf, text: str) -> Any:
    """It merges the two neighbours that make the token with the best score. Only tokens in the text can arise."""
    ids = _ids(file)
    scores = file.tokenizer_setting("scores")
    spelled = _SPACE + text.replace(" ", _SPACE)
    tokens = [token for token in ids if token in spelled or token.removeprefix(_SPACE) in spelled]
    if scores:
        tokens.sort(key=lambda token: -scores[ids[token]])
    merges = []
    for token in tokens:
        halves = [(token[:cut], token[cut:]) for cut in range(1, len(token))]
        merges += [(left, right) for left, right in halves if left in ids and right in ids]
    tokenizer = Tokenizer(models.BPE(ids, merges, byte_fallback=True))
    steps: list[Any] = [normalizers.Replace(" ", _SPACE)]
    if file.tokenizer_setting("add_space_prefix") is not False:
        steps.append(normalizers.Prepend(_SPACE))
    tokenizer.normalizer = normalizers.Sequence(steps)
    return _with_whole_tokens(tokenizer, file)


def _with_whole_tokens(tokenizer: Any, file: Gguf) -> Any:
    """llama.cpp finds these first, such as Gemma's runs of spaces."""
    tokens = file.tokenizer_setting("tokens")
    types = file.tokenizer_setting("token_type") or ()
    whole = [token for token, kind in zip(tokens, types, strict=False) if kind == TokenType.USER_DEFINED]
    tokenizer.add_special_tokens(whole)
    return tokenizer
