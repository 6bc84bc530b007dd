"""What differs between two arms' files, found without running either."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from retcal_assets.arms import Authenticated, Tree
from retcal_assets.arms.gguf_files import read_gguf
from retcal_assets.arms.layout import (
    ADAPTER_CONFIG,
    ADAPTER_WEIGHTS,
    MODEL_CONFIG,
    model_weights,
    optional_object,
)
from retcal_assets.arms.packaging import (
    GENERATION_CONFIG,
    UNSEEN,
    Difference,
    changed_settings,
    compare_generation,
)
from retcal_assets.arms.tensors import Tensor, compare_tensors, layer_count, read_tensors, unusable_tensors
from retcal_assets.engines.formats import format_of
from retcal_assets.engines.staging import CHAT_FILES
from retcal_assets.engines.stops import configured_stops
from retcal_assets.engines.trials import compare_renderings
from retcal_assets.errors import RetcalError
from retcal_assets.names import listing
from retcal_assets.store.schema import Row
from retcal_assets.study.arms import authenticate_arm, require_weights
from retcal_assets.study.drift import measure_drift
from retcal_assets.study.folder import Study
from retcal_assets.study.gate.history import History
from retcal_assets.study.generation import engine_spec

_ORDER = ("broken", "changed", "cosmetic")


class Files:
    """One authenticated arm, with what is read from it kept for further comparisons."""

    def __init__(self, study: Study, name: str, weights: Authenticated) -> None:
        self.spec = engine_spec(study, name, weights)
        composite = study.catalog().pinned[name].files
        self.gguf, self.quantization = composite.gguf and read_gguf(weights.model), composite.quantization
        self.model, self.adapter = composite.base or composite.weights, composite.base and composite.weights
        self._format: Any = None

    @property
    def format(self) -> Any:
        self._format = self._format or format_of(self.spec)
        return self._format

    def settings(self, name: str) -> dict[str, Any]:
        return next(filter(None, (optional_object(folder / name) for folder in self.spec.folders)), {})

    def tensors(self) -> dict[str, Tensor]:
        return read_tensors(
            self.spec.model / name for name in model_weights([f.name for f in self.model.files])
        )

    def chat_files(self) -> list[object]:
        return [*_hashes(self.model, *CHAT_FILES), *_hashes(self.adapter, *CHAT_FILES)]


def diff_arms(study: Study, arm: str, against: str | None, drift: bool = False) -> Row:
    catalog = study.catalog()
    require_weights(catalog, [arm])
    gated = (a.controls[0].name for a in reversed(History(catalog).attempts) if a.arm.name == arm)
    control = catalog.require_parent(against or next(filter(catalog.pinned.get, gated), None), "--against")
    require_weights(catalog, [control])
    ours, theirs = (Files(study, name, authenticate_arm(study, name)) for name in (arm, control))
    found: Row = {
        "arm": arm,
        "against": control,
        "differences": [each._asdict() for each in diff(ours, theirs)],
    }
    return found | ({"drift": measure_drift(study, arm, control)} if drift else {})


def diff(ours: Files, theirs: Files) -> list[Difference]:
    """The worst first."""
    if ours.spec.server or theirs.spec.server:
        found = [*_served(ours, theirs), UNSEEN]
    else:
        found = list((_converted if ours.gguf or theirs.gguf else _folders)(ours, theirs))
    return sorted(found, key=lambda difference: _ORDER.index(difference.severity))


def _folders(ours: Files, theirs: Files) -> Iterator[Difference]:
    yield from (weights := list(_weights(ours, theirs)))
    yield from _config(ours, theirs)
    stops, their_stops = (configured_stops(each.spec.folders) for each in (ours, theirs))
    if ours.chat_files() != theirs.chat_files() or stops != their_stops:
        yield from _formats(ours, theirs, same_weights=not weights)
    yield from compare_generation(ours.settings(GENERATION_CONFIG), theirs.settings(GENERATION_CONFIG))


def _formats(ours: Files, theirs: Files, same_weights: bool) -> Iterator[Difference]:
    from retcal_assets.engines.chat_faults import compare_formats

    try:
        yield from compare_formats(ours.format, theirs.format, same_weights)
    except RetcalError as error:
        yield Difference("tokenizer", f"The tokenizers could not be compared. {error}")


def _converted(ours: Files, theirs: Files) -> Iterator[Difference]:
    from retcal_assets.arms import conversion

    like, matrices, settings = ours.gguf or theirs.gguf, [], []
    assert like
    for each in (ours, theirs):
        if each.gguf:
            matrices.append(conversion.gguf_matrices(each.gguf))
            settings.append(conversion.gguf_settings(each.gguf))
        else:
            matrices.append({} if each.adapter else conversion.folder_matrices(each.tensors(), like))
            settings.append(conversion.folder_settings(optional_object(each.spec.model / MODEL_CONFIG)))
    weights, only_rounded = conversion.compare_matrices(*matrices)
    yield weights
    yield from conversion.compare_settings(*settings)
    yield from _formats(ours, theirs, only_rounded)


def _served(ours: Files, theirs: Files) -> Iterator[Difference]:
    """Only the template can be seen, and not on every server."""
    served, other = (ours, theirs) if ours.spec.server else (theirs, ours)
    if served.format.trials:
        # Servers leave out the first token, which they add themselves.
        first = "" if other.spec.server else other.format.tokenizer.bos_token or ""
        new, old = (
            {
                name: text.removeprefix(first) if isinstance(text, str) else text
                for name, text in each.format.trials.items()
            }
            for each in (ours, theirs)
        )
        yield from compare_renderings(new, old)


def _hashes(tree: Tree | None, *words: str) -> list[tuple[str, str]]:
    files = tree.files if tree else ()
    return [(file.name, file.sha256) for file in files if any(word in file.name for word in words)]


def _weights(ours: Files, theirs: Files) -> Iterator[Difference]:
    if ours.quantization != theirs.quantization:
        yield from unusable_tensors(ours.tensors())
        how = f"quantized with {ours.quantization}" if ours.quantization else "not quantized"
        yield Difference("weights", f"Its weights are {how}.")
    elif _hashes(ours.model, ".safetensors") != _hashes(theirs.model, ".safetensors"):
        yield from compare_tensors(ours.tensors(), theirs.tensors())
    if _hashes(ours.adapter, "adapter_") != _hashes(theirs.adapter, "adapter_"):
        if adapter := ours.spec.adapter:
            yield from _adapter(adapter)
        else:
            yield Difference("weights", "It lacks the LoRA adapter.")


def _adapter(folder: Path) -> Iterator[Difference]:
    tensors, rank = (
        read_tensors([folder / ADAPTER_WEIGHTS]),
        optional_object(folder / ADAPTER_CONFIG).get("r"),
    )
    yield from unusable_tensors(tensors)
    yield Difference(
        "weights", f"It has a LoRA adapter of its own, of rank {rank}, with {len(tensors)} tensors."
    )


def _config(ours: Files, theirs: Files) -> Iterator[Difference]:
    new, old = (optional_object(each.spec.model / MODEL_CONFIG) for each in (ours, theirs))
    layers, before = (each.get("num_hidden_layers") for each in (new, old))
    if layers and before == layer_count(theirs.tensors()) and layers != (held := layer_count(ours.tensors())):
        yield Difference(
            "config", f"{MODEL_CONFIG} has {layers} layers, and the weights have {held}.", "broken"
        )
    if changed_settings(new, old) and "model_type" in new.keys() & old.keys():
        from retcal_assets.engines.chat_format import full_config

        # Saving a model again writes out defaults, and moves settings to where the library now keeps them.
        if all(configs := [full_config(each.spec) for each in (ours, theirs)]):
            new, old = (config.to_dict() for config in configs)
    if changes := changed_settings(new, old):
        yield Difference("config", f"In {MODEL_CONFIG}, {listing(changes)}.")
