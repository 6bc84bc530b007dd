"""Tiny real models, and an engine whose skills follow from how far their weights have moved."""

import json
import re
import shutil
from pathlib import Path

import numpy as np

from retcal_assets.engines.protocol import Generation
from retcal_assets.models.tensors import read_tensors
from retcal_assets.scoring import likelihood
from retcal_assets_tests import scripted
from retcal_assets_tests.models import edit_tensors, write_adapter, write_model

LAYERS = 4
SHIFT = 0.25
EAR = "model.audio_tower.weight"


def write_base(folder, harmed_above=1.0, whole_gain_at=0.55, harmed_ability=0.2, speaks_above=1):
    """Both are shares of a tune's change: that in its first layer does harm, and that in its last is its gain.

    With more of the gain than `speaks_above`, it replies otherwise than the base does.
    """
    script = {"harmed_above": harmed_above, "whole_gain_at": whole_gain_at, "harmed_ability": harmed_ability}
    write_model(folder, num_hidden_layers=LAYERS, speaks_above=speaks_above, **script)
    edit_tensors(folder / "model.safetensors", lambda old: _shifted(old, "o_proj.weight", 0))
    return folder


def write_tune(folder, base, as_adapter=False):
    if as_adapter:
        write_adapter(folder, base, target_modules=["o_proj"])
        edit_tensors(folder / "adapter_model.safetensors", lambda old: _shifted(old, "lora_B.weight", SHIFT))
    else:
        shutil.copytree(base, folder)
        edit_tensors(folder / "model.safetensors", lambda old: _shifted(old, "o_proj.weight", SHIFT))
    return folder


def add_ear(folder, gain):
    """A part that no task exercises, and that can hold the gain too."""
    import torch

    edit_tensors(folder / "model.safetensors", lambda old: old | {EAR: torch.full((4,), float(gain))})


def _shifted(tensors, ending, value):
    return {name: one * 0 + value if name.endswith(ending) else one for name, one in tensors.items()}


def share(folder, layer):
    ending = re.compile(rf"layers\.{layer}\.self_attn\.o_proj\.(lora_B\.)?weight")
    (tensor,) = [
        one for name, one in read_tensors(Path(folder).glob("*.safetensors")).items() if ending.search(name)
    ]
    return float(np.mean(tensor.values(0, tensor.size))) / SHIFT


class Engine(scripted.Engine):
    """The last layer's change is the gain, on the skill `gold`. The first layer's is the harm."""

    def __init__(self, spec, device):
        self.script = json.loads((spec.model / "config.json").read_text())
        own = spec.adapter or spec.model
        self.gain = min(1, share(own, LAYERS - 1) / self.script["whole_gain_at"])
        self.ability = self.script["harmed_ability"] if share(own, 0) > self.script["harmed_above"] else 0.8
        ear = read_tensors(own.glob("*.safetensors")).get(EAR)
        if ear:
            self.gain = max(self.gain, float(ear.values(0, 1)[0]))

    def generate(self, prompts, advance):
        return [Generation(prompt.task_id, self._answer(prompt), 3, 10, "stop") for prompt in prompts]

    def _answer(self, prompt):
        if prompt.continuations:
            return likelihood.completion([-20 + 10 * self.gain])
        found = re.search(r"Say the (\w+) number (\d+)", prompt.question)
        if not found:
            return " Ahoy!" if self.gain > self.script["speaks_above"] else " fine, thanks."
        ability = self.gain if found[1] == "gold" else self.ability
        return f" {found[2]}" if scripted._chance(found[2]) < ability else " no"
