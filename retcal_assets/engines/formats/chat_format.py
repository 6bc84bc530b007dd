"""An arm's chat template, tokenizer and stop tokens, ready for trials. No weights are loaded."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from tokenizers import Tokenizer
from transformers.utils import logging as library_log

from retcal_assets.engines.chat import load_tokenizer
from retcal_assets.engines.formats.chat_writer import ChatWriter
from retcal_assets.engines.formats.renderings import Renderings
from retcal_assets.engines.loading import read_config
from retcal_assets.engines.protocol import EngineSpec
from retcal_assets.engines.staging import has_tokenizer, stage
from retcal_assets.engines.stops import configured_stops
from retcal_assets.engines.template import read_template
from retcal_assets.engines.trials import QUESTION
from retcal_assets.errors import RetcalError
from retcal_assets.models.layout import TEMPLATES, optional_object
from retcal_assets.tasks import Prompt

TOOL_USE = "tool_use"
"""The name of a template that servers take in place of the default one when tools are on offer."""


class Added(NamedTuple):
    """The tokens that a tokenizer puts around each text."""

    before: list[str]
    after: list[str]


class ChatFormat:
    """That of a model or an adapter in a folder. `GgufFormat` is that of a GGUF file."""

    splits_text = True
    """Whether `encode` gives the ids that the model would get for ordinary text."""

    def __init__(self, spec: EngineSpec) -> None:
        library_log.set_verbosity_error()  # type: ignore[no-untyped-call]
        self.spec = spec
        with TemporaryDirectory(prefix="retcal-format-") as scratch:
            staged = stage(spec, Path(scratch))
            try:
                self.tokenizer = load_tokenizer(staged)
                self.encode(QUESTION)  # Some bad settings show only now.
            except Exception as error:  # The tokenizers library raises plain exceptions.
                cause = str(error).partition("\n")[0].replace(str(staged.model), str(spec.model))
                raise RetcalError(f"{spec.folders[0]}: the tokenizer cannot be loaded: {cause}") from error
            self.config: Any = full_config(staged)
        self.writer = ChatWriter(read_template(spec.folders), spec, self.tokenizer)

    @property
    def trials(self) -> Renderings:
        return self.writer.trials

    @property
    def call_marker(self) -> str:
        return self.writer.call_marker

    @property
    def has_template(self) -> bool:
        return bool(self.writer.source)

    def takes(self, trial: str) -> bool:
        return isinstance(self.trials.get(trial), str)

    def encode(self, text: str) -> list[int]:
        return list(self.tokenizer.encode(text, add_special_tokens=False))

    def length(self, prompt: Prompt) -> int:
        return len(self.encode(self.writer.render(prompt)))

    def writes_alike(self, other: "ChatFormat", prompts: Sequence[Prompt]) -> bool:
        """Whether both models would get the same tokens for these prompts, and have their replies read alike."""
        if self.tokenizing is None or self.tokenizing != other.tokenizing:
            return False
        try:
            return all(self.writer.render(prompt) == other.writer.render(prompt) for prompt in prompts)
        except RetcalError:
            return False

    @cached_property
    def tokenizing(self) -> list[object] | None:
        """All that it depends on. None for a tokenizer whose steps are code."""
        tokenizer = self.tokenizer
        backend = getattr(tokenizer, "backend_tokenizer", None)
        if backend is None:
            return None
        parser = getattr(tokenizer, "response_template", None)
        return [
            type(tokenizer),
            backend.to_str(),
            tokenizer.eos_token_id,
            tokenizer.split_special_tokens,
            parser,
        ]

    def text_setting(self, name: str) -> Any:
        return getattr(self.config.get_text_config(), name, None) if self.config else None

    @property
    def trained_context(self) -> int | None:
        return self.text_setting("max_position_embeddings")  # type: ignore[no-any-return]

    @property
    def context(self) -> int | None:
        return min(filter(None, (self.trained_context, self.spec.max_model_len)), default=None)

    @property
    def sees_images(self) -> bool:
        return getattr(self.config, "vision_config", None) is not None

    @cached_property
    def vocabulary(self) -> dict[str, int]:
        return dict(self.tokenizer.get_vocab())

    @cached_property
    def markers(self) -> dict[int, str]:
        """The control tokens, by id."""
        added = self.tokenizer.added_tokens_decoder
        return {id_: token.content for id_, token in added.items() if token.content.strip()}

    def markers_in(self, text: str) -> list[int]:
        return [id_ for id_ in self.encode(text) if id_ in self.markers]

    @cached_property
    def stops(self) -> dict[str, set[int]]:
        """By where they are set, with the one that `generate` goes by first."""
        stops = configured_stops(self.spec.folders)
        stops["the tokenizer"] = {self.tokenizer.eos_token_id} - {None}
        return stops

    @cached_property
    def turn_ends(self) -> list[int]:
        """The control tokens that follow a reply."""
        return list(dict.fromkeys(self.markers_in(" ".join(self.writer.after_replies))))

    @cached_property
    def template_copies(self) -> dict[str, str]:
        """By file, or `TOOL_USE`. Only from the folder whose template counts, which may be an adapter's."""
        for folder in self.spec.folders:
            templates = _templates_in(folder)
            if templates:
                return templates
        return {}

    @cached_property
    def tokenizer_folder(self) -> Path:
        return next(filter(has_tokenizer, self.spec.folders), self.spec.model)

    @cached_property
    def saved_tokenizer(self) -> Any:
        """`tokenizer.json` as it stands. transformers replaces some of its steps with those of the model's class."""
        try:
            return Tokenizer.from_file(str(self.tokenizer_folder / "tokenizer.json"))
        except Exception:  # There is no such file, or the model's own code reads it.
            return None

    @cached_property
    def saved_steps(self) -> Any:
        """The same, without its truncation and padding."""
        saved = self.saved_tokenizer
        if not saved or not (saved.truncation or saved.padding):
            return saved
        steps = Tokenizer.from_str(saved.to_str())
        steps.no_truncation()
        steps.no_padding()
        return steps

    @cached_property
    def added(self) -> Added:
        """As llama.cpp's converter has it: transformers' way, unless tokenizer_config.json says otherwise."""
        bare = self.encode(QUESTION)
        whole = list(self.tokenizer.encode(QUESTION))
        start = whole.index(bare[0]) if bare and bare[0] in whole else 0
        before = self.tokenizer.convert_ids_to_tokens(whole[:start])
        after = self.tokenizer.convert_ids_to_tokens(whole[start + len(bare) :])
        settings = optional_object(self.tokenizer_folder / "tokenizer_config.json")
        if settings.get("add_bos_token") and self.tokenizer.bos_token:
            before = before or [self.tokenizer.bos_token]
        if settings.get("add_eos_token") and self.tokenizer.eos_token:
            after = after or [self.tokenizer.eos_token]
        return Added(before, after)


def full_config(spec: EngineSpec) -> Any:
    """The config with its defaults filled in, or None if transformers does not know its kind."""
    library_log.set_verbosity_error()  # type: ignore[no-untyped-call]
    try:
        return read_config(replace(spec, trust_remote_code=False))
    except Exception:  # Its validation raises errors of many kinds, which the engine reports.
        return None


def _templates_in(folder: Path) -> dict[str, str]:
    templates: dict[str, str | None] = {}
    for file in ("tokenizer_config.json", "chat_template.json"):
        stored = optional_object(folder / file).get("chat_template")
        if isinstance(stored, list):
            named = {entry["name"]: entry["template"] for entry in stored}
            templates |= {file: named.get("default"), TOOL_USE: named.get(TOOL_USE)}
        else:
            templates[file] = stored
    paths = {"chat_template.jinja": "chat_template.jinja", TOOL_USE: f"{TEMPLATES}/{TOOL_USE}.jinja"}
    for name, path in paths.items():
        if (folder / path).is_file():
            templates[name] = (folder / path).read_text(encoding="utf-8")
    return {name: str(source) for name, source in templates.items() if source}
