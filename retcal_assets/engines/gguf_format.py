"""How a GGUF file writes a chat, from the template and the tokens inside it. llama.cpp is not needed."""

from functools import cached_property

from gguf import TokenType
from tokenizers import Tokenizer, models
from transformers import PreTrainedTokenizerFast

from retcal_assets.arms.gguf_files import read_gguf
from retcal_assets.engines.chat_format import ChatFormat
from retcal_assets.engines.protocol import EngineSpec
from retcal_assets.tasks import Prompt

_TEXT = "\0text"
# llama.cpp stops at a token with one of these names, whatever the file says.
_ENDS = (
    *("<|eot_id|>", "<|eom_id|>", "<|im_end|>", "<|end|>", "<|endoftext|>", "<|end_of_text|>", "</s>"),
    *("<end_of_turn>", "<turn|>", "<|return|>", "<|call|>", "<EOT>", "[EOT]", "[EOS]", "<end_of_utterance>"),
)


class GgufFormat(ChatFormat):
    """Its tokenizer knows every token's id, but splits text only at the control tokens."""

    splits_text = False

    def __init__(self, spec: EngineSpec) -> None:
        file = read_gguf(spec.model)
        self._spec, self._settings, self._trained = spec, file.settings, file.setting("context_length")
        self.folders, self.config = spec.folders, None
        self.source = file.settings.get("tokenizer.chat_template")
        tokens = file.settings["tokenizer.ggml.tokens"]
        kinds = file.settings.get("tokenizer.ggml.token_type") or [TokenType.NORMAL] * len(tokens)
        used = {token: id_ for id_, token in enumerate(tokens) if kinds[id_] != TokenType.UNUSED}
        self._vocabulary = used
        ids = {token: id_ for id_, token in enumerate(tokens)} | {_TEXT: len(tokens)}
        backend = Tokenizer(models.WordLevel(ids, _TEXT))
        control = (TokenType.CONTROL, TokenType.USER_DEFINED)
        backend.add_special_tokens(
            [token for token in used if kinds[used[token]] in control or token in _ENDS]
        )
        named = {
            f"{name}_token": tokens[id_]
            for name in ("bos", "eos")
            if (id_ := self._id(name)) is not None and id_ < len(tokens)
        }
        markers = backend.get_added_tokens_decoder()
        self.tokenizer = PreTrainedTokenizerFast(tokenizer_object=backend, **named)  # type: ignore[no-untyped-call]
        self.markers = {id_: token.content for id_, token in markers.items() if token.content.strip()}

    def _id(self, name: str) -> int | None:
        return self._settings.get(f"tokenizer.ggml.{name}_token_id")

    def render(self, prompt: Prompt) -> str:
        text, first = super().render(prompt), self.tokenizer.bos_token or ""
        return (
            first + text.removeprefix(first) if self._settings.get("tokenizer.ggml.add_bos_token") else text
        )

    def length(self, prompt: Prompt) -> int:
        return len(self.render(prompt)) // 3

    @property
    def vocabulary(self) -> dict[str, int]:
        return self._vocabulary

    @cached_property
    def stops(self) -> dict[str, set[int]]:
        ids = [*map(self._id, ("eos", "eot", "eom")), *map(self._vocabulary.get, _ENDS)]
        ends = {id_ for id_ in ids if id_ is not None}
        return {"llama.cpp": ends, "the tokenizer": ends & {self._id("eos")}}
