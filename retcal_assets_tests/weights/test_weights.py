"""Comparing weights, adapters and configs, on small arrays with real models' tensor names."""

import json

import numpy as np
import pytest
from pydantic import TypeAdapter
from safetensors.numpy import save_file

from retcal_assets.models import change_size, configs, weight_faults
from retcal_assets.models.layout import loaded_weights
from retcal_assets.models.lora import Adapter, compare_adapters
from retcal_assets.models.packaging import UNSEEN, Difference
from retcal_assets.models.parts import (
    AUDIO_ENCODER,
    CONNECTOR,
    DRAFT_HEAD,
    LANGUAGE_MODEL,
    VISION_TOWER,
    Parts,
)
from retcal_assets.models.tensors import Tensor
from retcal_assets.models.weights import compare_tensors

TEXT = "model.language_model.layers.0.mlp.up_proj.weight"
EMBEDDING = "model.language_model.embed_tokens.weight"
VISION = "model.vision_tower.encoder.layers.0.mlp.fc1.weight"
PROJECTOR = "model.multi_modal_projector.linear.weight"
VALUES = np.random.default_rng(0).normal(size=(4, 4)).astype(np.float32)
MODEL = dict.fromkeys((TEXT, EMBEDDING, VISION, PROJECTOR), VALUES)


def tensors(arrays):
    dtypes = {"float32": "F32", "float16": "F16"}
    return {
        name: Tensor(dtypes[array.dtype.name], list(array.shape), array.reshape(-1).view(np.uint8))
        for name, array in arrays.items()
    }


def compared(ours, theirs=MODEL, **options):
    return list(compare_tensors(tensors(ours), tensors(theirs), **options))


def unexercised(differences):
    return [difference.unexercised for difference in differences if difference.unexercised]


def test_a_difference_that_was_stored_with_three_fields_still_loads():
    stored = json.dumps(["weights", UNSEEN.detail, "changed"])
    assert TypeAdapter(Difference).validate_json(stored) == UNSEEN


@pytest.mark.parametrize(
    ("name", "part"),
    [
        ("model.connector.modality_projection.proj.weight", CONNECTOR),
        ("model.visual.merger.linear_fc1.weight", CONNECTOR),
        ("model.embed_audio.embedding_projection.weight", "the connector of the audio encoder"),
        ("language_model.model.layers.3.cross_attn.q_proj.weight", CONNECTOR),
        ("mlp1.0.weight", CONNECTOR),
        ("model.visual.blocks.0.attn.qkv.weight", VISION_TOWER),
        ("model.image_newline", VISION_TOWER),
        ("model.audio_tower.conformer.0.norm.weight", AUDIO_ENCODER),
        ("mtp.layers.0.mlp.up_proj.weight", DRAFT_HEAD),
        ("model.grounding_embed.weight", "the module grounding_embed"),
        ("lm_head.weight", LANGUAGE_MODEL),
        ("model.layers.0.mlp.up_proj.weight", LANGUAGE_MODEL),
        ("model.language_model.per_layer_model_projection.weight", LANGUAGE_MODEL),
    ],
)
def test_the_part_that_a_tensor_belongs_to(name, part):
    assert Parts([*MODEL, name]).of(name) == part


def test_a_changed_or_dropped_part_is_named():
    (zeroed,) = compared(MODEL | {PROJECTOR: np.zeros_like(VALUES)})
    assert zeroed.unexercised == CONNECTOR
    assert f"Only zeros are left in {PROJECTOR}" in zeroed.detail
    assert "about 100% of its size" in zeroed.detail
    assert unexercised(compared({TEXT: VALUES, EMBEDDING: VALUES})) == [VISION_TOWER, CONNECTOR]
    assert unexercised(compared(MODEL | {VISION: VALUES + 1}, with_language_model=False)) == [VISION_TOWER]


def test_training_the_text_or_saving_again_leaves_no_part_unexercised():
    trained = MODEL | {TEXT: VALUES + 1}
    halved = {name: array.astype(np.float16) for name, array in MODEL.items()}
    renamed = {name.removeprefix("model."): array for name, array in MODEL.items()}
    for ours in (trained, halved, renamed):
        assert compared(ours)
        assert unexercised(compared(ours)) == []
    (dropped,) = compared(MODEL, MODEL | {"mtp.fc.weight": VALUES})
    assert (dropped.severity, dropped.unexercised) == ("cosmetic", None)


def test_many_tensors_are_named_by_module_and_layer_with_the_one_that_stands_out():
    base = {f"model.layers.{layer}.mlp.up_proj.weight": VALUES for layer in range(8)}
    trained = base | dict.fromkeys(list(base)[2:7], VALUES * 1.01)
    trained["model.layers.4.mlp.up_proj.weight"] = VALUES * 3
    (found,) = compared(trained, base)
    assert "5 of 8 tensors differ" in found.detail
    assert "mlp.up_proj in layers 2 to 6" in found.detail
    assert "model.layers.4.mlp.up_proj.weight differs most, by about 200% of its size" in found.detail


@pytest.mark.parametrize(
    ("share", "words"),
    [
        (1e-7, "less than 0.01% of"),
        (0.00012, "about 0.012% of"),
        (0.0999, "about 10% of"),
        (0.999, "about 100% of"),
        (12345, "about 12,345 times"),
    ],
)
def test_sizes_are_plain_figures(share, words):
    assert change_size.in_words(share) == words


def adapter(arrays, **settings):
    named = {f"base_model.model.{name}": array for name, array in arrays.items()}
    return Adapter({"r": 16, "lora_alpha": 32, "target_modules": ["a", "b"]} | settings, tensors(named))


def lora(weight, b=VALUES):
    module = weight.removesuffix(".weight")
    return {f"{module}.lora_A.weight": VALUES, f"{module}.lora_B.weight": b}


def compared_adapters(ours, theirs=None):
    return list(compare_adapters(ours, theirs, tensors(MODEL)))


def test_an_adapter_changes_a_part_only_where_it_was_trained():
    untouched = lora(TEXT) | lora(VISION, b=np.zeros_like(VALUES)) | {PROJECTOR: VALUES}
    assert unexercised(compared_adapters(adapter(untouched))) == []
    assert unexercised(compared_adapters(adapter(untouched | lora(VISION)))) == [VISION_TOWER]
    assert unexercised(compared_adapters(adapter(untouched | {PROJECTOR: VALUES + 1}))) == [CONNECTOR]
    assert unexercised(compared_adapters(None, adapter(lora(VISION)))) == [VISION_TOWER]
    later = adapter(lora(VISION) | lora(TEXT, b=VALUES + 1))
    assert unexercised(compared_adapters(later, adapter(lora(VISION) | lora(TEXT)))) == []


def test_an_adapters_settings_between_checkpoints():
    earlier = adapter(lora(TEXT))
    (found,) = compared_adapters(adapter(lora(TEXT), use_rslora=True), earlier)
    assert (found.kind, found.settings) == ("config", ("use_rslora",))
    assert "multiplied by 8 in place of 2" in found.detail
    (found,) = compared_adapters(adapter(lora(TEXT), lora_alpha=16), earlier)
    assert "lora_alpha was 32, is 16" in found.detail
    saved_again = adapter(lora(TEXT), target_modules=["b", "a"], use_dora=False, lora_dropout=0.1)
    assert compared_adapters(saved_again, earlier) == []


def test_config_changes_name_their_settings_and_their_part():
    old = {
        "text_config": {"num_hidden_layers": 2},
        "vision_config": {"patch_size": 14, "attention_dropout": 0},
    }
    new = {
        "text_config": {"num_hidden_layers": 1},
        "vision_config": {"patch_size": 16, "attention_dropout": 1},
    }
    found = {difference.unexercised: difference.settings for difference in configs.compare_configs(new, old)}
    assert found == {
        None: ("text_config.num_hidden_layers", "vision_config.attention_dropout"),
        VISION_TOWER: ("vision_config.patch_size",),
    }


def test_an_image_processor_that_changed_or_is_gone(tmp_path):
    files = {
        "base": ("preprocessor_config.json", {"image_mean": [0.5]}),
        "nested": ("processor_config.json", {"image_processor": {"image_mean": [0.5], "do_pad": True}}),
        "changed": ("processor_config.json", {"image_processor": {"image_mean": [0.1]}}),
        "gone": ("config.json", {}),
    }
    found = {}
    for name, (file, settings) in files.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / file).write_text(json.dumps(settings))
        differences = configs.compare_processors([tmp_path / name], [tmp_path / "base"], may_lack=False)
        found[name] = len(unexercised(differences))
    assert found == {"base": 0, "nested": 0, "changed": 1, "gone": 1}


def write_files(folder, files, indexed=()):
    folder.mkdir(exist_ok=True)
    for name, arrays in files.items():
        save_file(arrays, folder / f"{name}.safetensors")
    weight_map = {}
    for name in indexed:
        weight_map |= dict.fromkeys(files[name], f"{name}.safetensors")
    if indexed:
        (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": weight_map}))
    return folder


OTHER = MODEL | {TEXT: VALUES + 1}
SETS = {
    "an old single file": ({"model": OTHER, "shard": MODEL}, ["shard"], True),
    "a single file that lacks tensors": ({"model": {TEXT: VALUES}, "shard": MODEL}, ["shard"], True),
    "a tensor in two shards": ({"one": {TEXT: VALUES + 1, "w": VALUES}, "two": MODEL}, ["one", "two"], True),
    "a backup and no index": ({"model": MODEL, "backup": OTHER}, [], True),
    "the same weights twice": (
        {"model": MODEL, "shard": MODEL | {"lm_head.weight": VALUES}},
        ["shard"],
        False,
    ),
    "a left-over shard": ({"shard": MODEL, "old": OTHER}, ["shard"], False),
    "a copy in 16 bits": ({"model": MODEL, "model.fp16": {TEXT: VALUES.astype(np.float16)}}, [], False),
    "Mistral's copy": ({"shard": MODEL, "consolidated": OTHER}, ["shard"], False),
    "Mistral's copy and no index": ({"model": MODEL, "consolidated": OTHER}, [], False),
}


@pytest.mark.parametrize("case", SETS)
def test_two_sets_of_weights(case, tmp_path):
    files, indexed, broken = SETS[case]
    write_files(tmp_path, files, indexed)
    assert [found.severity for found in weight_faults.rival_weights(tmp_path)] == (
        ["broken"] if broken else []
    )
    if indexed:
        assert loaded_weights(tmp_path) == [f"{name}.safetensors" for name in indexed]


def test_mistrals_copy_must_change_with_the_shards(tmp_path):
    def stale(name, shard, consolidated):
        folder = write_files(tmp_path / name, {"shard": shard, "consolidated": consolidated}, ["shard"])
        (folder / "params.json").write_text("{}")
        return bool(list(weight_faults.stale_mistral_weights(folder, tmp_path / "base")))

    assert not stale("base", MODEL, {"w1": VALUES})
    assert not stale("both", OTHER, {"w1": VALUES + 1})
    assert stale("one", OTHER, {"w1": VALUES})
