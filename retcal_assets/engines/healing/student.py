"""The model that a heal trains: how it is set up, and how it is saved."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, get_peft_model
from peft.tuners.lora import Linear as LoraLinear
from safetensors.torch import save_file

from retcal_assets.engines.adapters import apply_adapter
from retcal_assets.engines.healing import directions, teachers
from retcal_assets.engines.healing.directions import Directions
from retcal_assets.engines.healing.job import RESULT, Job
from retcal_assets.models.layout import ADAPTER_WEIGHTS, loaded_weights, read_header
from retcal_assets.models.parts import LANGUAGE_MODEL, Parts, bare_name
from retcal_assets.models.tensors import read_tensors
from retcal_assets.models.weights import layer_numbers

_RANK = 16
"""Of the LoRA that full weights get."""
_TAUGHT_MEASURED, _HELD_MEASURED = 64, 128
"""About so many chats show a layer's directions."""


class Student:
    """An adapter is trained further, so that it keeps its form. Full weights get a new one."""

    def __init__(self, job: Job) -> None:
        self._job = job
        found = _directions_of_base(job)
        self.model = _with_own_adapter(job) if job.student.adapter else _with_new_adapter(job)
        self._layers = {
            bare_name(name): layer for name, layer in self.model.named_modules() if type(layer) is LoraLinear
        }
        self._directions = {name: found[name] for name in self._layers if name in found}
        if job.narrows:
            self._narrow()

    def optimizer(self, rate: float) -> torch.optim.Optimizer:
        trained = [weight for weight in self.model.parameters() if weight.requires_grad]
        optimizer = torch.optim.AdamW(trained, lr=rate, weight_decay=0)
        directions.steer(optimizer, {self._reader(name): found for name, found in self._directions.items()})
        return optimizer

    def save(self, scratch: Path) -> None:
        if self._job.student.adapter:
            self.model.save_pretrained(
                scratch, save_embedding_layers=_has_embeddings(self._job.student.adapter)
            )
            written = scratch / ADAPTER_WEIGHTS
        else:
            self.model.merge_adapter()
            scratch.mkdir(exist_ok=True)
            written = scratch / RESULT
            save_file({f"{name}.weight": layer.weight.data for name, layer in self._layers.items()}, written)
        written.rename(self._job.folder / RESULT)

    def _reader(self, name: str) -> torch.Tensor:
        """The half of a LoRA layer that reads its input."""
        weight: torch.Tensor = self._layers[name].lora_A["default"].get_parameter("weight")
        return weight

    @torch.no_grad()
    def _narrow(self) -> None:
        for name, found in self._directions.items():
            self._reader(name).copy_(found.narrowed(self._reader(name)))
        if self._job.student.adapter:
            return
        folder = self._job.held.teacher.model
        tensors = read_tensors(folder / file for file in loaded_weights(folder))
        originals = {bare_name(name).removesuffix(".weight"): tensor for name, tensor in tensors.items()}
        for name in self._directions.keys() & originals.keys():
            weight, stored = self._layers[name].weight, originals[name]
            original = torch.from_numpy(stored.values(0, stored.size)).view_as(weight).to(weight.device)
            weight.copy_(original + self._directions[name].narrowed(weight - original))


def _directions_of_base(job: Job) -> Mapping[str, Directions]:
    base = job.held.teacher
    model = teachers.load(base, job.device)
    taught, held = teachers.encode(base, job.taught), teachers.encode(base, job.held)
    found = directions.measure(
        model, _linear_layers(model, job), _spread(taught, _TAUGHT_MEASURED), _spread(held, _HELD_MEASURED)
    )
    return {bare_name(name): one for name, one in found.items()}


def _spread(chats: Sequence[teachers.Encoded], most: int) -> list[teachers.Encoded]:
    count = min(most, len(chats))
    return [chats[number * len(chats) // count] for number in range(count)]


def _with_new_adapter(job: Job) -> Any:
    model = teachers.load(job.student, job.device)
    config = LoraConfig(r=_RANK, lora_alpha=_RANK, target_modules=_linear_layers(model, job))
    return get_peft_model(model, config)


def _with_own_adapter(job: Job) -> Any:
    spec = job.student
    assert spec.adapter
    wrapped = apply_adapter(teachers.load(spec, job.device), spec.adapter, spec.model)
    matrices = {name: weight for name, weight in wrapped.named_parameters() if ".lora_" in name}
    wrapped.requires_grad_(False)
    for name in _trained(list(matrices), job):
        matrices[name].requires_grad_(True)
    return wrapped


def _linear_layers(model: Any, job: Job) -> list[str]:
    return _trained([name for name, module in model.named_modules() if type(module) is torch.nn.Linear], job)


def _trained(names: Sequence[str], job: Job) -> list[str]:
    own = Parts(names).split(dict.fromkeys(names))[LANGUAGE_MODEL]
    return [name for name in own if job.layers.intersection(layer_numbers([name]))]


def _has_embeddings(adapter: Path) -> bool:
    """Whether it was saved with whole embeddings, as one that adds tokens is."""
    _, names = read_header(adapter / ADAPTER_WEIGHTS)
    return any("embed" in name and ".lora_" not in name for name in names)
