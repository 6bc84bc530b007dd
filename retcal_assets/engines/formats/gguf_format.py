"""How a GGUF file writes a chat, from the template and the tokens inside it. llama.cpp is not needed."""

from functools import cached_property

from gguf import TokenType
from tokenizers import Tokenizer, models
from transformers import PreTrainedTokenizerFast

from retcal_assets.engines.formats.chat_format import TOOL_USE, Added, ChatFormat
from retcal_assets.engines.formats.chat_writer import ChatWriter
from retcal_assets.engines.formats.gguf_splitting import adds_bos
from retcal_assets.engines.protocol import EngineSpec
from retcal_assets.models.gguf_files import read_gguf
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
        self.spec = spec
        self.file = read_gguf(spec.model)
        self.config = None
        self._tokens: list[str] = self.file.settings["tokenizer.ggml.tokens"]
        self._types = self.file.tokenizer_setting("token_type") or [TokenType.NORMAL for _ in self._tokens]
        self.tokenizer = self._control_tokenizer()
        source = self.file.settings.get("tokenizer.chat_template")
        self.writer = ChatWriter(source, spec, self.tokenizer, first_token="".join(self.added.before))

    def length(self, prompt: Prompt) -> int:
        """An estimate, at three characters to a token."""
        return len(self.writer.render(prompt)) // 3

    @property
    def trained_context(self) -> int | None:
        return self.file.setting("context_length")  # type: ignore[no-any-return]

    @cached_property
    def vocabulary(self) -> dict[str, int]:
        return {token: id_ for id_, token in enumerate(self._tokens) if self._types[id_] != TokenType.UNUSED}

    @cached_property
    def stops(self) -> dict[str, set[int]]:
        named = [self._id(name) for name in ("eos", "eot", "eom")]
        by_spelling = [self.vocabulary.get(token) for token in _ENDS]
        ends = {id_ for id_ in named + by_spelling if id_ is not None}
        return {"llama.cpp": ends, "the tokenizer": ends & {self._id("eos")}}

    @cached_property
    def template_copies(self) -> dict[str, str]:
        source = self.file.settings.get(f"tokenizer.chat_template.{TOOL_USE}")
        return {TOOL_USE: source} if source else {}

    @cached_property
    def added(self) -> Added:
        bos = self._token("bos")
        eos = self._token("eos")
        before = [bos] if bos and adds_bos(self.file) else []
        after = [eos] if eos and self.file.tokenizer_setting("add_eos_token") else []
        return Added(before, after)

    def _control_tokenizer(self) -> PreTrainedTokenizerFast:
        ids = {token: id_ for id_, token in enumerate(self._tokens)}
        backend = Tokenizer(models.WordLevel(ids | {_TEXT: len(self._tokens)}, _TEXT))
        control_types = (TokenType.CONTROL, TokenType.USER_DEFINED)
        control = []
        for token, id_ in self.vocabulary.items():
            if self._types[id_] in control_types or token in _ENDS:
                control.append(token)
        backend.add_special_tokens(control)
        self.markers = {ids[token]: token for token in control if token.strip()}
        return PreTrainedTokenizerFast(  # type: ignore[no-untyped-call]
            tokenizer_object=backend, bos_token=self._token("bos"), eos_token=self._token("eos")
        )

    def _id(self, name: str) -> int | None:
        return self.file.tokenizer_setting(f"{name}_token_id")  # type: ignore[no-any-return]

    def _token(self, name: str) -> str | None:
        id_ = self._id(name)
        return self._tokens[id_] if id_ is not None and id_ < len(self._tokens) else None
