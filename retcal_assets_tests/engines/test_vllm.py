from contextlib import contextmanager

import pytest

from retcal_assets.engines import claim_device, default_device, start_engine
from retcal_assets.errors import RetcalError
from retcal_assets.tasks import Prompt
from retcal_assets_tests.engines.support import answer, screen, spec_for, stop_often
from retcal_assets_tests.engines.test_loading import DAMAGED_ADAPTERS
from retcal_assets_tests.models import edit_json, edit_tensors, write_adapter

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


def test_an_adapter_above_the_default_rank_applies(base, tmp_path):
    adapter = write_adapter(tmp_path / "adapter", base, rank=24)
    with running(tmp_path, base, adapter, max_model_len=256) as engine:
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


def test_missing_weights_are_refused(model, tmp_path):
    edit_json(model / "config.json", num_hidden_layers=3)
    with pytest.raises(RetcalError, match="not initialized"), running(tmp_path, model):
        pass


def test_options_cannot_swap_the_files(base, tmp_path):
    with (
        pytest.raises(RetcalError, match="cannot set load_format"),
        running(tmp_path, base, options={"load_format": "dummy"}),
    ):
        pass


def test_an_adapter_that_carries_embeddings_is_refused(base, tmp_path):
    adapter = write_adapter(tmp_path / "adapter", base, target_modules=["embed_tokens"])
    with pytest.raises(RetcalError, match="only LoRA matrices"), running(tmp_path, base, adapter):
        pass


def test_overflow_is_an_error_and_not_a_wrong_answer(model, tmp_path):
    edit_tensors(model / "model.safetensors", lambda t: t | {"model.norm.weight": t["model.norm.weight"] / 0})
    with pytest.raises(RetcalError, match="NaN"), running(tmp_path, model) as engine:
        engine.generate(screen(), lambda count: None)
