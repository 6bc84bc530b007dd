"""What differs between two arms' files, found without running either."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from retcal_assets.engines.formats.choice import format_of
from retcal_assets.engines.formats.renderings import Renderings, compare_renderings
from retcal_assets.engines.staging import CHAT_FILES
from retcal_assets.engines.stops import configured_stops
from retcal_assets.errors import RetcalError
from retcal_assets.evaluation.drift import measure_drift
from retcal_assets.evaluation.running.arms import authenticate_arm, require_weights
from retcal_assets.evaluation.running.generation import engine_spec
from retcal_assets.evaluation.verdicts.history import History
from retcal_assets.models import Authenticated, Tree, configs, lora, weight_faults
from retcal_assets.models.generation import compare_generation, read_generation
from retcal_assets.models.gguf_files import read_gguf
from retcal_assets.models.layout import (
    ADAPTER_CONFIG,
    MODEL_CONFIG,
    loaded_weights,
    optional_object,
)
from retcal_assets.models.packaging import UNSEEN, Difference
from retcal_assets.models.settings import Settings, changed_settings, text_settings
from retcal_assets.models.tensors import Tensor, read_tensors
from retcal_assets.models.weights import compare_tensors
from retcal_assets.store.catalog import Catalog
from retcal_assets.store.schema import Row
from retcal_assets.store.study import Study

if TYPE_CHECKING:
    from retcal_assets.models import conversion

_WORST_FIRST = ("broken", "changed", "cosmetic")


class Files:
    """One authenticated arm. Its tokenizer and config are kept for further comparisons."""

    def __init__(self, study: Study, name: str, weights: Authenticated) -> None:
        self._study = study
        self.spec = engine_spec(study, name, weights)
        self.composite = study.catalog().pinned[name].files
        self.gguf = read_gguf(weights.model) if self.composite.gguf else None
        self.model = self.composite.base or self.composite.weights
        self.adapter = self.composite.weights if self.composite.base else None

    @cached_property
    def format(self) -> Any:
        return format_of(self.spec)

    @cached_property
    def config(self) -> Settings:
        return optional_object(self.spec.model / MODEL_CONFIG)

    @cached_property
    def full_config(self) -> Settings | None:
        """With its defaults filled in, if transformers knows its kind."""
        if "model_type" not in self.config:
            return None
        from retcal_assets.engines.formats.chat_format import full_config

        config = full_config(self.spec)
        return config.to_dict() if config else None

    def generation_settings(self) -> Settings:
        return read_generation(self.spec.folders)

    def tensors(self) -> dict[str, Tensor]:
        return read_tensors(self.spec.model / name for name in loaded_weights(self.spec.model))

    def as_converted(self) -> "conversion.Model":
        """A converter fills in the defaults that a config leaves out."""
        from retcal_assets.models import conversion

        return self.gguf or conversion.Folder(
            self.full_config or self.config, self.tensors(), bool(self.adapter)
        )

    def read_adapter(self) -> lora.Adapter | None:
        return lora.Adapter.read(self.spec.adapter) if self.spec.adapter else None

    def chat_files(self) -> list[tuple[str, str]]:
        return [*_hashes(self.model, *CHAT_FILES), *_hashes(self.adapter, *CHAT_FILES)]

    def previous_adapter_settings(self) -> tuple[int, Settings] | None:
        """The step and the adapter's settings of the run's checkpoint before this one, if that is still there."""
        run = self.composite.run
        step = self.composite.step
        pinned = [arm.files for arm in self._study.catalog().pinned.values()]
        earlier = [files for files in pinned if run and files.run == run and files.step < step]
        if not earlier:
            return None
        previous = max(earlier, key=lambda files: files.step)
        settings = optional_object(self._study.home / previous.weights.source / ADAPTER_CONFIG)
        return (previous.step, settings) if settings else None


def diff_arms(study: Study, arm: str, against: str | None, drift: bool = False) -> Row:
    catalog = study.catalog()
    require_weights(catalog, [arm])
    control = catalog.require_parent(against or _last_control(catalog, arm), "--against")
    require_weights(catalog, [control])
    ours = Files(study, arm, authenticate_arm(study, arm))
    theirs = Files(study, control, authenticate_arm(study, control))
    differences = [difference._asdict() for difference in diff(ours, theirs)]
    result: Row = {"arm": arm, "against": control, "differences": differences}
    if drift:
        result["drift"] = measure_drift(study, arm, control)
    return result


def diff(ours: Files, theirs: Files) -> list[Difference]:
    """The worst first."""
    if ours.spec.server or theirs.spec.server:
        found = [*_served(ours, theirs), UNSEEN]
    elif ours.gguf or theirs.gguf:
        found = list(_converted(ours, theirs))
    else:
        found = list(_folders(ours, theirs))
    return sorted(found, key=lambda difference: _WORST_FIRST.index(difference.severity))


def has_same_weights(ours: Files, theirs: Files, differences: Sequence[Difference]) -> bool:
    """Those of the language model, but for a conversion's rounding."""
    if not ours.gguf and not theirs.gguf:
        return not any(map(_changes_text_weights, differences))
    from retcal_assets.models import conversion, gguf_vectors

    new, old = ours.as_converted(), theirs.as_converted()
    return conversion.compare_matrices(new, old)[1] and not list(gguf_vectors.compare_vectors(new, old))


def _last_control(catalog: Catalog, arm: str) -> str | None:
    for plan in reversed(History(catalog).plans):
        control = plan.controls[0].name
        if plan.arm.name == arm and control in catalog.pinned:
            return control
    return None


def _folders(ours: Files, theirs: Files) -> Iterator[Difference]:
    weights = [*_weights(ours, theirs), *_adapters(ours, theirs)]
    yield from weights
    yield from _config_faults(ours, theirs)
    yield from _config_changes(ours, theirs)
    # A trainer leaves the processor out of its checkpoints, as it does the tokenizer.
    is_checkpoint = ours.composite.run is not None
    yield from configs.compare_processors(ours.spec.folders, theirs.spec.folders, may_lack=is_checkpoint)

    same_stops = configured_stops(ours.spec.folders) == configured_stops(theirs.spec.folders)
    if ours.chat_files() != theirs.chat_files() or not same_stops:
        same_weights = not any(_changes_text_weights(difference) for difference in weights)
        yield from _formats(ours, theirs, same_weights)
    yield from compare_generation(ours.generation_settings(), theirs.generation_settings())


def _changes_text_weights(difference: Difference) -> bool:
    return difference.kind == "weights" and difference.severity != "cosmetic" and not difference.unexercised


def _weights(ours: Files, theirs: Files) -> Iterator[Difference]:
    method = ours.composite.quantization
    same_method = method == theirs.composite.quantization
    if same_method and _hashes(ours.model, ".safetensors") == _hashes(theirs.model, ".safetensors"):
        return
    yield from weight_faults.rival_weights(ours.spec.model)
    yield from weight_faults.stale_mistral_weights(ours.spec.model, theirs.spec.model)
    if not same_method:
        how = f"quantized with {method}" if method else "not quantized"
        yield Difference("weights", f"Its weights are {how}.")
    # Packed integers cannot be compared with floats. But most quantizers leave the other parts as they were.
    yield from compare_tensors(ours.tensors(), theirs.tensors(), with_language_model=same_method)


def _adapters(ours: Files, theirs: Files) -> Iterator[Difference]:
    if _hashes(ours.adapter, "adapter_") == _hashes(theirs.adapter, "adapter_"):
        return
    adapter = ours.read_adapter()
    yield from lora.compare_adapters(adapter, theirs.read_adapter(), ours.tensors())
    previous = ours.previous_adapter_settings()
    if adapter and previous and not theirs.adapter:
        step, settings = previous
        yield from lora.compare_adapter_settings(adapter.settings, settings, since=f"step {step}")


def _config_faults(ours: Files, theirs: Files) -> Iterator[Difference]:
    if ours.model.files == theirs.model.files:
        return
    inherited = configs.config_faults(theirs.config, theirs.tensors())
    for setting, fault in configs.config_faults(ours.config, ours.tensors()).items():
        if setting not in inherited:
            yield fault
    if _is_tied_but_different(ours) and not _is_tied_but_different(theirs):
        yield weight_faults.tied_but_different(ours.tensors())
    if ours.config.get("architectures") != theirs.config.get("architectures"):
        from retcal_assets.engines.architectures import compare_architectures

        yield from compare_architectures(ours.config, theirs.config)


def _is_tied_but_different(arm: Files) -> bool:
    if not weight_faults.has_own_output_layer(arm.tensors()):
        return False
    tied = arm.config.get("tie_word_embeddings", text_settings(arm.config).get("tie_word_embeddings"))
    if tied is None:
        tied = text_settings(arm.full_config or {}).get("tie_word_embeddings")
    return bool(tied)


def _config_changes(ours: Files, theirs: Files) -> Iterator[Difference]:
    if ours.composite.quantization == theirs.composite.quantization:
        yield from configs.compare_quantization(ours.config, theirs.config)
    if not changed_settings(ours.config, theirs.config):
        return
    # Saving a model again writes out defaults, and moves settings to where the library now keeps them.
    if ours.full_config and theirs.full_config:
        yield from configs.compare_configs(ours.full_config, theirs.full_config)
    else:
        yield from configs.compare_configs(ours.config, theirs.config)


def _formats(ours: Files, theirs: Files, same_weights: bool) -> Iterator[Difference]:
    from retcal_assets.engines.formats.chat_faults import compare_formats

    try:
        yield from compare_formats(ours.format, theirs.format, same_weights)
    except RetcalError as error:
        yield Difference("tokenizer", f"The tokenizers could not be compared. {error}")


def _converted(ours: Files, theirs: Files) -> Iterator[Difference]:
    from retcal_assets.models import conversion, gguf_settings, gguf_vectors

    new = ours.as_converted()
    old = theirs.as_converted()
    matrices, only_rounded = conversion.compare_matrices(new, old)
    vectors = list(gguf_vectors.compare_vectors(new, old))
    yield matrices
    yield from vectors
    yield from conversion.compare_other_parts(new, old)
    yield from gguf_settings.compare_settings(new, old)
    yield from _formats(ours, theirs, same_weights=only_rounded and not vectors)


def _served(ours: Files, theirs: Files) -> Iterator[Difference]:
    """Only the template can be seen, and not on every server."""
    served, other = (ours, theirs) if ours.spec.server else (theirs, ours)
    if not served.format.trials:
        return
    # Servers leave out the first token, which they add themselves.
    first_token = "" if other.spec.server else other.format.tokenizer.bos_token or ""
    new = _without_prefix(ours.format.trials, first_token)
    old = _without_prefix(theirs.format.trials, first_token)
    yield from compare_renderings(new, old)


def _without_prefix(renderings: Renderings, prefix: str) -> Renderings:
    return {
        name: text.removeprefix(prefix) if isinstance(text, str) else text
        for name, text in renderings.items()
    }


def _hashes(tree: Tree | None, *words: str) -> list[tuple[str, str]]:
    """Of the files that have one of these words in their name."""
    if tree is None:
        return []
    hashes = []
    for file in tree.files:
        if any(word in file.name for word in words):
            hashes.append((file.name, file.sha256))
    return hashes
