"""An engine that goes on to another arm answers as a new one would."""

import shutil
from dataclasses import replace

import pytest

from retcal_assets.engines import Sessions
from retcal_assets.engines.runaway import has_run_away
from retcal_assets.engines.transformers.engine import TransformersEngine
from retcal_assets.errors import RetcalError
from retcal_assets_tests.engines.support import answer, answer_one_by_one, screen, spec_for
from retcal_assets_tests.models import (
    VOCABULARY,
    edit_tensors,
    write_adapter,
    write_adapter_with_tokens,
    write_merged,
    write_model,
)

ENGINES = ["transformers", pytest.param("vllm", marks=pytest.mark.vllm)]
SMALL = {"options": {"kv_cache_memory_bytes": 1 << 28}}


def quiet(_):
    pass


def visit(sessions, spec, tmp_path, prompts=None):
    """The replies, and the process that wrote them."""
    with sessions.use(spec.folders, ["cpu"], print) as session:
        engine = session.load(spec.folders, spec, tmp_path / "log", lambda: None)
        return engine.generate(prompts or screen(), quiet), engine.processes()[0].pid


@pytest.mark.parametrize("model_type", ["llama", "gemma2"], ids=["packed", "plain"])
def test_transformers_keeps_a_base_only_for_adapters_that_leave_it_alone(tmp_path, model_type):
    base, other = (write_model(tmp_path / str(seed), seed, model_type) for seed in (0, 1))
    adapters = [
        write_adapter(tmp_path / "first", base),
        write_adapter(tmp_path / "second", base, seed=1, rank=8, target_modules="all-linear"),
        None,
        write_adapter(tmp_path / "dora", base, seed=3, use_dora=True),
        write_adapter_with_tokens(tmp_path / "tokens", base, VOCABULARY + 1),
        write_adapter(tmp_path / "last", base, seed=2),
    ]
    specs = [*(spec_for(base, each, watch="base") for each in adapters), spec_for(other, watch="other")]
    engine, kept, replies = TransformersEngine(spec_for(base, watch="base"), "cpu"), [], []
    for spec in specs:
        engine._model.was_here = True
        assert engine.swap(spec)
        kept.append(hasattr(engine._model, "was_here"))
        replies.append(engine.generate(screen(), quiet))
    assert kept == [True, True, True, False, False, False, False]
    assert replies == [answer(spec) for spec in specs]
    assert len({str(each) for each in replies}) == len(specs)
    assert replies[1] == answer_one_by_one(spec_for(write_merged(tmp_path / "whole", base, adapters[1])))


def test_prefixes_are_kept_only_for_the_very_same_base_and_adapter(base, tmp_path):
    other, folder = write_model(tmp_path / "other", seed=1), tmp_path / "adapter"
    engine = TransformersEngine(spec_for(base, watch=base.name), "cpu")

    def computes_prefixes(model, **lora):
        spec = spec_for(model, write_adapter(folder, base, **lora) if lora else None, watch=model.name)
        assert engine.swap(spec)
        before = {id(each): each for each in engine._prefixes.values()}
        assert engine.generate(screen(), quiet) == answer(spec)
        return any(id(each) not in before for each in engine._prefixes.values())

    arms = [{}, {"seed": 0}, {"seed": 1}, {"seed": 1, "lora_alpha": 2}]
    assert [computes_prefixes(base, **arm) for arm in arms * 2] == [True] * 4 + [False] * 4
    assert [computes_prefixes(other, **arm) for arm in arms] == [True] * 4


def test_a_base_that_was_written_to_is_not_kept(base, adapter):
    engine = TransformersEngine(spec_for(base, watch="base"), "cpu")
    engine._model.model.norm.weight.detach().mul_(2)
    assert not engine.swap(spec_for(base, adapter, watch="base"))


@pytest.mark.parametrize("engine", ENGINES)
def test_whole_checkpoints_share_a_process_and_one_with_a_missing_tensor_is_refused(base, tmp_path, engine):
    other = write_model(tmp_path / "other", seed=1)
    holed = shutil.copytree(base, tmp_path / "holed")
    edit_tensors(holed / "model.safetensors", lambda t: {k: t[k] for k in t if "1.self_attn.k_proj" not in k})
    first, second, third = (spec_for(m, engine=engine, watch=m.name, **SMALL) for m in (base, other, holed))
    with (sessions := Sessions()).kept():
        replies, pids = zip(
            *(visit(sessions, spec, tmp_path) for spec in (first, second, first)), strict=True
        )
        assert list(replies) == [answer(spec_for(model)) for model in (base, other, base)]
        assert len(set(pids)) == 1
        with pytest.raises(RetcalError, match=r"holed.*missing: model\.layers\.1\.self_attn\.k_proj"):
            visit(sessions, third, tmp_path)


@pytest.mark.vllm
def test_adapters_share_one_vllm(base, tmp_path):
    adapters = [*(write_adapter(tmp_path / str(seed), base, seed) for seed in (0, 1)), None]
    adapters.append(adapters[0])
    with (sessions := Sessions()).kept():
        specs = (spec_for(base, each, engine="vllm", watch="base", **SMALL) for each in adapters)
        replies, pids = zip(*(visit(sessions, spec, tmp_path) for spec in specs), strict=True)
    assert list(replies) == [answer(spec_for(base, each)) for each in adapters]
    assert len(set(pids)) == 1


@pytest.mark.parametrize(
    ("engine", "model_type"),
    [
        ("transformers", "llama"),
        ("transformers", "gemma2"),
        pytest.param("vllm", "llama", marks=pytest.mark.vllm),
    ],
)
def test_a_loop_is_ended_early_only_where_the_task_brings_its_own_limit(tmp_path, engine, model_type):
    model = write_model(tmp_path / "model", model_type=model_type)
    edit_tensors(model / "model.safetensors", lambda t: t | {"lm_head.weight": 0 * t["lm_head.weight"]})
    spec = spec_for(model, engine=engine, max_new_tokens=270, **SMALL)
    prompts = [replace(screen()[0], max_new_tokens=270), screen()[1]]
    replies = (
        answer(spec, prompts) if engine == "transformers" else visit(Sessions(), spec, tmp_path, prompts)[0]
    )
    assert [(each.n_tokens, each.finish_reason) for each in replies] == [(256, "length"), (270, "length")]


def test_only_a_long_exact_loop_has_run_away():
    assert all(has_run_away([7, 8, *list(range(size)) * (512 // size + 1)]) for size in range(1, 65))
    assert not has_run_away([1, 2, 3] * 80)
    assert not has_run_away([token for n in range(200) for token in (1, 2, 3, n)])
