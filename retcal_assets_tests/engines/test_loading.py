import os
import shutil

import pytest
import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText

from retcal_assets.engines import Device, claim_device, loading, start_engine
from retcal_assets.engines.loading import check_adapter, load_model
from retcal_assets.engines.process import environment_for
from retcal_assets.engines.staging import stage
from retcal_assets.errors import RetcalError
from retcal_assets_tests.engines.support import answer, answer_one_by_one, screen, spec_for
from retcal_assets_tests.engines.test_decoding import UNSHARED
from retcal_assets_tests.models import (
    VOCABULARY,
    edit_json,
    edit_tensors,
    write_adapter,
    write_merged,
    write_model,
    write_tokenizer,
)

DAMAGED_ADAPTERS = {
    "wrong prefix": lambda t: {k.replace(".layers.", ".decoder.layers."): v for k, v in t.items()},
    "one stray module": lambda t: t | {k.replace(".1.", ".7."): v.clone() for k, v in t.items()},
    "half missing": lambda t: {k: v for k, v in t.items() if ".0." in k},
    "narrower base": lambda t: {k: v[:, :64].contiguous() for k, v in t.items()},
    "untrained": lambda t: {k: v * ("lora_B" not in k) for k, v in t.items()},
    "empty": lambda t: {},
}


@pytest.mark.parametrize("options", [{}, {"use_dora": True}, {"target_modules": ["lm_head", "embed_tokens"]}])
def test_an_adapter_answers_as_its_merged_model(base, tmp_path, options):
    adapter = write_adapter(tmp_path / "adapter", base, **options)
    expected = answer_one_by_one(spec_for(write_merged(tmp_path / "merged", base, adapter)))
    assert answer(spec_for(base, adapter)) == expected != answer(spec_for(base))


@pytest.mark.parametrize("damage", DAMAGED_ADAPTERS)
def test_an_adapter_that_does_not_wholly_apply_is_refused(base, adapter, damage):
    spec = spec_for(base, adapter)
    check_adapter(spec, adapter)
    edit_tensors(adapter / "adapter_model.safetensors", DAMAGED_ADAPTERS[damage])
    with pytest.raises(RetcalError, match="does not apply"):
        load_model(spec, None)
    with pytest.raises(RetcalError, match="does not apply"):
        check_adapter(spec, adapter)


@pytest.mark.parametrize("change", [{"target_modules": ["c_attn"]}, {"alora_invocation_tokens": [5]}])
def test_an_adapter_whose_config_would_leave_the_base_alone_is_refused(base, adapter, change):
    edit_json(adapter / "adapter_config.json", **change)
    with pytest.raises(RetcalError, match="does not apply"):
        load_model(spec_for(base, adapter), None)


def write_qwen3_5(folder, **settings):
    """A tiny multimodal checkpoint with hybrid attention."""
    text = write_model(folder / "text", model_type="qwen3_5_text", **(UNSHARED["qwen3_5_text"] | settings))
    vision = {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2, "out_hidden_size": 128}
    config = AutoConfig.for_model(
        "qwen3_5", text_config=AutoConfig.from_pretrained(text).to_dict(), vision_config=vision
    )
    AutoModelForImageTextToText.from_config(config).save_pretrained(folder / "base")
    write_tokenizer(folder / "base")
    return folder / "base"


@pytest.mark.parametrize("trained_as", [AutoModelForImageTextToText, AutoModelForCausalLM])
def test_a_multimodal_checkpoint_takes_an_adapter_for_the_whole_or_the_text(tmp_path, trained_as):
    base = write_qwen3_5(tmp_path)
    config = LoraConfig(target_modules=["down_proj"], init_lora_weights=False)
    wrapped = get_peft_model(trained_as.from_pretrained(base), config)
    wrapped.save_pretrained(tmp_path / "adapter")
    wrapped.merge_and_unload().save_pretrained(tmp_path / "merged")
    write_tokenizer(tmp_path / "merged")
    spec = spec_for(base, tmp_path / "adapter")
    check_adapter(spec, spec.adapter)
    assert answer(spec) == answer(spec_for(tmp_path / "merged")) != answer(spec_for(base))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"num_hidden_layers": 3}, "missing: model.layers.2"),
        ({"num_hidden_layers": 1}, "without a place in the model: model.layers.1"),
        ({"vocab_size": VOCABULARY + 8}, "wrong shape: lm_head.weight"),
    ],
)
def test_weights_are_never_made_up_or_dropped(model, change, message):
    edit_json(model / "config.json", **change)
    with pytest.raises(RetcalError, match=message):
        load_model(spec_for(model), None)


def test_the_engine_is_shown_only_files_that_the_digest_covers(model, tmp_path):
    expected = sorted(path.name for path in model.iterdir())
    for name in ("pytorch_model.bin", "optimizer.safetensors", "scheduler.py", "adapter_config.json"):
        (model / name).touch()
    assert sorted(path.name for path in stage(spec_for(model), tmp_path / "s").model.iterdir()) == expected


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda m: (m / "tokenizer.json").unlink(), "has no tokenizer"),
        (lambda m: (m / "config.json").unlink(), "has no config.json"),
        (lambda m: os.truncate(m / "model.safetensors", 9000), "has 9000 bytes"),
        (lambda m: edit_json(m / "config.json", auto_map={"AutoConfig": "a/b--c.D"}), "another repository"),
    ],
)
def test_unloadable_folders_are_named_before_any_load(model, tmp_path, damage, message):
    damage(model)
    with pytest.raises(RetcalError, match=message):
        stage(spec_for(model, trust_remote_code=True), tmp_path / "staged")


def test_remote_code_is_off_unless_asked_for(model, tmp_path):
    (model / "custom.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    edit_json(model / "config.json", model_type="custom", auto_map={"AutoConfig": "custom.Config"})
    with pytest.raises(ValueError, match="trust_remote_code"):
        load_model(spec_for(model), None)
    assert not (tmp_path / "ran").exists()


def test_a_sharded_trainer_checkpoint_runs_in_its_own_process(base, adapter, tmp_path):
    model = write_model(tmp_path / "checkpoint-5", shard_size="200KB")
    assert len(list(model.glob("*.safetensors"))) > 1
    shutil.copy(adapter / "adapter_config.json", model)
    torch.save({}, model / "pytorch_model.bin")
    with (
        claim_device(["cpu"], print) as device,
        start_engine(spec_for(model), device, stall_seconds=300, log=tmp_path / "log") as engine,
    ):
        assert engine.generate(screen(), lambda count: None) == answer_one_by_one(spec_for(base))
        assert {"torch", "transformers"} <= set(engine.versions)


def test_mistrals_second_copy_of_the_weights_is_not_shown(model, tmp_path):
    shutil.copy(model / "model.safetensors", model / "consolidated.safetensors")
    staged = stage(spec_for(model), tmp_path / "staged").model
    assert [path.name for path in staged.glob("*.safetensors")] == ["model.safetensors"]


@pytest.mark.parametrize(
    ("saved_as", "loaded_in", "message"),
    [
        ({"quant_method": "bitsandbytes", "load_in_4bit": True}, None, "pip install bitsandbytes"),
        ({"load_in_8bit": True}, None, "pip install bitsandbytes"),
        ({"quant_method": "exl3"}, None, "exl3, which transformers does not know"),
        (None, "nf4", "pip install bitsandbytes"),
        (None, "fp8", "needs the vllm engine"),
    ],
)
def test_a_quantization_that_cannot_load_says_what_it_needs(model, monkeypatch, saved_as, loaded_in, message):
    monkeypatch.setattr(loading, "find_spec", lambda name: None)
    if saved_as:
        edit_json(model / "config.json", quantization_config=saved_as)
    with pytest.raises(RetcalError, match=message):
        load_model(spec_for(model, quantization=loaded_in), None)


@pytest.mark.parametrize(
    ("engine", "method", "offline"),
    [
        ("transformers", None, "1"),
        ("transformers", "mxfp4", None),
        ("transformers", "fp8", None),
        ("vllm", "mxfp4", "1"),
    ],
)
def test_only_an_engine_that_needs_the_hubs_kernels_may_go_online(
    model, monkeypatch, engine, method, offline
):
    if method:
        edit_json(model / "config.json", quantization_config={"quant_method": method})
    spec = spec_for(model, engine=engine)
    monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
    assert environment_for(spec, Device("cpu")).get("HF_HUB_OFFLINE") == offline
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert environment_for(spec, Device("cpu"))["HF_HUB_OFFLINE"] == "1"
