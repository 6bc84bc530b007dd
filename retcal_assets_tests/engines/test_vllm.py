import os
import re
import shutil
import tomllib
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForImageTextToText

from retcal_assets.engines import claim_device, default_device, start_engine
from retcal_assets.engines.chat import Chat
from retcal_assets.engines.staging import stage
from retcal_assets.errors import RetcalError
from retcal_assets.models.layout import ADAPTER_WEIGHTS, read_header
from retcal_assets.tasks import Message, Prompt
from retcal_assets_tests.conftest import ROOT
from retcal_assets_tests.engines.support import answer, figures, ranked, screen, seeded, spec_for, stop_often
from retcal_assets_tests.engines.test_loading import DAMAGED_ADAPTERS, write_qwen3_5
from retcal_assets_tests.models import (
    VOCABULARY,
    edit_json,
    edit_tensors,
    write_adapter,
    write_adapter_with_tokens,
    write_model,
)

pytestmark = pytest.mark.vllm


@contextmanager
def running(tmp_path, model, adapter=None, **settings):
    spec = spec_for(model, adapter, engine="vllm", **settings)
    with (
        claim_device([default_device()], print) as device,
        start_engine(spec, device, stall_seconds=600, log=tmp_path / "log") as engine,
    ):
        yield engine


def test_vllm_answers_as_transformers_does(model, tmp_path):
    edit_json(stop_often(model) / "generation_config.json", repetition_penalty=9.0, max_new_tokens=2)
    counts = []
    with running(tmp_path, model) as engine:
        assert "vllm" in engine.versions
        for seed in (0, 1):
            assert engine.generate(screen(seed), counts.append) == answer(spec_for(model), screen(seed))
        too_long = screen()[0].messages * 200
        with pytest.raises(RetcalError, match="context of 4096"):
            engine.check([Prompt("long", too_long)])
    assert sum(counts) == 24


def test_vllm_samples_by_seed_and_ranks_as_transformers_does(base, tmp_path):
    with running(tmp_path, base, temperature=2) as engine:
        first, again, other, ranks = (
            engine.generate(each, print) for each in (seeded(0), seeded(0), seeded(99), ranked())
        )
    assert first == again != other
    assert figures(ranks) == pytest.approx(figures(answer(spec_for(base), ranked())), abs=1e-2)


def test_an_adapter_above_the_default_rank_applies(base, tmp_path):
    adapter = write_adapter(tmp_path / "adapter", base, rank=24)
    example = tomllib.loads((ROOT / "examples/qwen3.5-4b/study.toml").read_text())["engine"]["vllm"]
    assert (example["max_num_seqs"], example["enable_prefix_caching"]) == (16, False)
    with running(tmp_path, base, adapter, max_model_len=256, options=example) as engine:
        generations = engine.generate(screen(), lambda count: None)
    assert generations == answer(spec_for(base, adapter)) != answer(spec_for(base))


def test_an_adapter_with_the_wrong_prefix_is_refused(base, adapter, tmp_path):
    edit_tensors(adapter / "adapter_model.safetensors", DAMAGED_ADAPTERS["wrong prefix"])
    with pytest.raises(RetcalError, match="does not apply"), running(tmp_path, base, adapter):
        pass


def test_an_adapter_that_only_vllm_would_partly_ignore_is_refused(base, adapter, tmp_path):
    options = {"lora_target_modules": ["down_proj"]}
    with (
        pytest.raises(RetcalError, match=r"would ignore.*_proj"),
        running(tmp_path, base, adapter, options=options),
    ):
        pass


def test_parallel_workers_leave_no_shared_memory(base, tmp_path, monkeypatch, cold_engines):
    monkeypatch.setenv("VLLM_CPU_OMP_THREADS_BIND", "nobind")
    options = {"tensor_parallel_size": 2, "kv_cache_memory_bytes": 1 << 28}
    with running(tmp_path, base, options=options, max_model_len=256) as engine:
        assert engine.generate(screen(size=2), lambda count: None) == answer(spec_for(base), screen(size=2))
        # By inode, since other programs keep files there too, and a semaphore is mapped under another name.
        maps = "".join(Path(f"/proc/{each.pid}/maps").read_text() for each in engine.processes())
        own = {int(inode) for inode in re.findall(r"(\d+) +/dev/shm/", maps)}
        assert own & {entry.inode() for entry in os.scandir("/dev/shm")}
    assert [entry.name for entry in os.scandir("/dev/shm") if entry.inode() in own] == []


def test_missing_weights_are_refused(model, tmp_path):
    edit_json(model / "config.json", num_hidden_layers=3)
    with pytest.raises(RetcalError, match=r"missing: model\.layers\.2"), running(tmp_path, model):
        pass


def test_options_cannot_swap_the_files(base, tmp_path):
    with (
        pytest.raises(RetcalError, match="cannot set load_format"),
        running(tmp_path, base, options={"load_format": "dummy"}),
    ):
        pass


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda f, base: write_adapter(f, base, target_modules=["embed_tokens"]), "only LoRA matrices"),
        (lambda f, base: write_adapter_with_tokens(f, base, VOCABULARY + 1), "--engine transformers"),
        (lambda f, base: write_adapter(f, base, init_lora_weights="pissa"), "cannot repeat that change"),
    ],
)
def test_an_adapter_that_is_more_than_lora_is_refused_with_advice(base, tmp_path, write, message):
    from retcal_assets.engines.vllm.engine import VllmEngine

    with pytest.raises(RetcalError, match=message):
        VllmEngine(spec_for(base, write(tmp_path / "adapter", base)), default_device())


def test_an_adapter_counts_as_applied_under_any_name_that_vllm_finds_it_by():
    """From 0.35 on, vLLM gives a multimodal model the weights that were named for its text model."""
    from retcal_assets.engines.vllm.private_vllm import Probe

    adapter = SimpleNamespace(loras={"model.layers.0.up": object(), "model.layers.9.up": object()})
    manager = SimpleNamespace(
        modules={"language_model.model.layers.0.up": None},
        get_adapter=lambda number: adapter,
        _get_lora_layer_weights=lambda lora, name: lora.loras.get(name.removeprefix("language_model.")),
    )
    probe = Probe()
    probe.model_runner = SimpleNamespace(lora_manager=SimpleNamespace(_adapter_manager=manager))
    assert probe.retcal_ignored_modules(1) == ["model.layers.9.up"]


def test_sequences_are_limited_and_the_study_may_say_otherwise(base):
    from retcal_assets.engines.vllm.arguments import llm_arguments

    settings = [{}, {"batch_size": 8}, {"options": {"max_num_seqs": 16}}]
    assert [llm_arguments(spec_for(base, **given), "cuda:0")["max_num_seqs"] for given in settings] == [
        64,
        8,
        16,
    ]


def test_the_lora_kernel_adds_in_a_fixed_order(base, adapter):
    from vllm.lora.ops.triton_ops.utils import get_lora_op_configs

    from retcal_assets.engines.vllm.arguments import llm_arguments

    if llm_arguments(spec_for(base, adapter), "cuda:0").get("lora_split_k_reduction") != "kernel":
        shape = {"max_loras": 1, "batch": 4, "hidden_size": 128, "rank": 8, "num_slices": 1}
        assert get_lora_op_configs("shrink", **shape)["split_k"] == 1


def test_mistrals_library_which_vllm_brings_does_not_replace_the_template(tmp_path):
    import mistral_common

    model = write_model(tmp_path, model_type="mistral")
    prompt = Prompt("t", (Message("user", "Q"),))
    expected = Chat(spec_for(model)).encode(prompt)
    shutil.copy(Path(mistral_common.__file__).with_name("data") / "tekken_240911.json", model / "tekken.json")
    assert Chat(spec_for(model)).encode(prompt) == expected


def test_overflow_is_an_error_and_not_a_wrong_answer(model, tmp_path):
    edit_tensors(model / "model.safetensors", lambda t: t | {"model.norm.weight": t["model.norm.weight"] / 0})
    with pytest.raises(RetcalError, match="NaN"), running(tmp_path, model) as engine:
        engine.generate(screen(), lambda count: None)


def test_the_compile_cache_has_one_key_for_one_architecture(base, model, tmp_path, monkeypatch):
    import vllm

    from retcal_assets.engines.vllm.engine import VllmEngine

    class Started(Exception):
        pass

    def start(**arguments):
        raise Started(vllm.EngineArgs(**arguments).create_engine_config().compute_hash())

    def key(folder, scratch):
        with pytest.raises(Started) as started:
            VllmEngine(stage(spec_for(folder, engine="vllm"), tmp_path / scratch), default_device())
        return started.value.args

    monkeypatch.setattr(vllm, "LLM", start)
    monkeypatch.chdir(tmp_path)  # To have the working directory put back.
    edit_json(model / "config.json", rms_norm_eps=0.1)
    assert key(base, "first") == key(base, "second") != key(model, "third")


def test_a_multimodal_model_takes_an_adapter_for_the_whole_or_the_text(tmp_path):
    base = write_qwen3_5(tmp_path, linear_key_head_dim=128, linear_value_head_dim=128)
    for_whole = tmp_path / "for-whole"
    config = LoraConfig(target_modules=["down_proj", "linear_fc2"], init_lora_weights=False, lora_alpha=64)
    get_peft_model(AutoModelForImageTextToText.from_pretrained(base), config).save_pretrained(for_whole)
    assert any(".visual." in name for name in read_header(for_whole / ADAPTER_WEIGHTS)[1])
    for_text = shutil.copytree(for_whole, tmp_path / "for-text")
    edit_tensors(
        for_text / ADAPTER_WEIGHTS,
        lambda t: {name.replace(".language_model.", "."): t[name] for name in t if ".visual." not in name},
    )
    # vLLM runs this architecture in bfloat16, where its replies are no longer those of transformers.
    settings = {"dtype": "bfloat16", "max_model_len": 256, "watch": "base"}
    with running(tmp_path, base, for_text, **settings) as engine:
        replies = [engine.generate(screen(), print)]
        for adapter in (for_whole, None):
            assert engine.swap(spec_for(base, adapter, engine="vllm", **settings))
            replies.append(engine.generate(screen(), print))
    assert replies[0] == replies[1] != replies[2]
