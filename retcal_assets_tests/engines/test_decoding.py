from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers import AutoModelForCausalLM

from retcal_assets.engines import runaway
from retcal_assets.engines.transformers import attention, continuous, engine, linear, packed, writing
from retcal_assets.engines.transformers.drafts import Draft
from retcal_assets.engines.transformers.engine import TransformersEngine
from retcal_assets.engines.transformers.prefixes import find_families
from retcal_assets.errors import RetcalError
from retcal_assets.tasks import Message, Prompt
from retcal_assets_tests.engines.support import answer, answer_one_by_one, screen, spec_for, stop_often
from retcal_assets_tests.models import edit_json, edit_tensors, write_adapter, write_model

MIXED_WINDOWS = {"sliding_window": 20, "layer_types": ["sliding_attention", "full_attention"]}
WINDOWS = {
    "granitemoehybrid": {
        "layer_types": ["attention"] * 2,
        "num_local_experts": 0,
        "position_embedding_type": "rope",
    },
    "mistral": {"sliding_window": 20},
    "phi3": {"sliding_window": 20},
    "gemma3_text": MIXED_WINDOWS,
    "qwen2": MIXED_WINDOWS | {"use_sliding_window": True},
    "qwen3": MIXED_WINDOWS | {"use_sliding_window": True},
    "smollm3": MIXED_WINDOWS | {"use_sliding_window": True, "no_rope_layers": [0, 1]},
}
UNSHARED = {
    "qwen3_5_text": {
        "layer_types": ["linear_attention", "full_attention"],
        "linear_num_key_heads": 2,
        "linear_num_value_heads": 2,
        "linear_key_head_dim": 16,
        "linear_value_head_dim": 16,
    },
    "gemma2": MIXED_WINDOWS,
    "llama": {"rope_parameters": {"rope_type": "dynamic", "factor": 2.0, "rope_theta": 1e4}},
}


def decode_as_on_a_gpu(monkeypatch):
    monkeypatch.setattr(engine, "can_pack", lambda model: False)
    monkeypatch.setattr(continuous, "DEVICE_TYPES", {"cpu"})


@pytest.fixture(params=["packed", "plain", "continuous"])
def either_decoder(request, monkeypatch):
    if request.param == "plain":
        monkeypatch.setattr(packed, "MODEL_TYPES", frozenset())
    if request.param == "continuous":
        decode_as_on_a_gpu(monkeypatch)


@pytest.mark.parametrize("model_type", sorted(packed.MODEL_TYPES))
def test_continuous_batching_answers_as_generate_does(tmp_path, monkeypatch, model_type):
    decode_as_on_a_gpu(monkeypatch)
    config = WINDOWS["granitemoehybrid"] if model_type == "granitemoehybrid" else {}
    if model_type == "mistral":
        config = {"sliding_window": None}
    spec = spec_for(stop_often(write_model(tmp_path, model_type=model_type, **config)), batch_size=3)
    assert continuous.can_refill(AutoModelForCausalLM.from_pretrained(tmp_path)) == (
        model_type != "gemma3_text"
    )
    assert answer(spec) == answer_one_by_one(spec)


def test_continuous_batching_serves_adapters_in_turn(base, tmp_path, monkeypatch):
    specs = [spec_for(base, adapter=write_adapter(tmp_path / str(seed), base, seed=seed)) for seed in (1, 2)]
    specs.append(spec_for(base))
    expected = [answer(spec) for spec in specs]
    decode_as_on_a_gpu(monkeypatch)
    swapped = TransformersEngine(specs[0], "cpu")
    for spec, replies in zip(specs, expected, strict=True):
        assert swapped.swap(spec)
        assert swapped.generate(screen(), lambda count: None) == replies


def test_a_loop_is_ended_at_the_same_token_however_it_is_decoded(model, either_decoder, monkeypatch):
    monkeypatch.setattr(runaway, "SHORTEST", 1)
    monkeypatch.setattr(runaway, "TIMES", 2)
    spec = spec_for(model, max_new_tokens=40)
    whole = answer_one_by_one(spec)
    cut = answer(spec, [replace(prompt, max_new_tokens=40) for prompt in screen()])
    assert any(short.n_tokens < long.n_tokens for short, long in zip(cut, whole, strict=True))
    for prompt, short in zip(screen(), cut, strict=True):
        assert [short] == answer_one_by_one(replace(spec, max_new_tokens=short.n_tokens), [prompt])


@pytest.mark.parametrize(
    ("model_type", "config", "packs"),
    [(name, WINDOWS.get(name, {}), True) for name in sorted(packed.MODEL_TYPES)]
    + [(name, config, False) for name, config in UNSHARED.items()],
)
def test_every_architecture_answers_as_generate_does(tmp_path, monkeypatch, model_type, config, packs):
    monkeypatch.setattr(writing, "_SHORT_REPLY", 0)  # So that these short replies are guessed at too.
    spec = spec_for(stop_often(write_model(tmp_path, model_type=model_type, **config)))
    assert packed.can_pack(AutoModelForCausalLM.from_pretrained(tmp_path)) == packs
    expected = answer_one_by_one(spec)
    assert len({generation.text for generation in expected}) > 5
    assert answer(spec) == expected


@pytest.mark.parametrize(("pass_tokens", "batch_size"), [(7, None), (50, 2), (768, 1)])
def test_answers_do_not_depend_on_how_work_is_cut(
    model, either_decoder, monkeypatch, pass_tokens, batch_size
):
    monkeypatch.setattr(packed, "_PASS_TOKENS", pass_tokens)
    monkeypatch.setattr(packed, "_PREFIX_TOKENS", 1)
    spec = spec_for(stop_often(model), batch_size=batch_size)
    prompts = [*screen(), *(Prompt(name, screen()[0].messages) for name in ("same", "again"))]
    counts = []
    generations = TransformersEngine(spec, "cpu").generate(prompts, counts.append)
    assert generations == answer_one_by_one(spec, prompts)
    assert {generation.finish_reason for generation in generations} == {"stop", "length"}
    assert sum(counts) == len(prompts)


@pytest.mark.parametrize(
    ("model_type", "config"),
    [
        ("llama", {"sliding_window": 20}),
        ("granite", {"attention_chunk_size": 20}),
    ],
)
def test_a_window_that_the_architecture_lacks_acts_as_in_generate(tmp_path, model_type, config):
    spec = spec_for(write_model(tmp_path, model_type=model_type, **config))
    assert answer(spec) == answer_one_by_one(spec)


@pytest.mark.parametrize("model_type", ["llama", "phi3"])
def test_a_long_prompt_does_not_switch_its_neighbours_to_the_long_rotary_factors(tmp_path, model_type):
    original = {"original_max_position_embeddings": 50}
    rotary = {"rope_type": "longrope", "short_factor": [1.0] * 16, "long_factor": [8.0] * 16, "factor": 4.0}
    spec = spec_for(write_model(tmp_path, 0, model_type, rope_parameters=rotary | original, **original))
    expected = answer_one_by_one(spec, screen(size=24))
    sides = {(g.n_prompt_tokens > 50, g.n_prompt_tokens + g.n_tokens > 51) for g in expected}
    assert sides == {(False, False), (False, True), (True, True)}
    assert answer(spec, screen(size=24)) == expected


def test_dynamic_rotary_scaling_is_never_reached(tmp_path):
    spec = spec_for(write_model(tmp_path, max_position_embeddings=60, **UNSHARED["llama"]))
    with pytest.raises(RetcalError, match="context of 60"):
        answer(spec)


def test_a_screen_gets_the_same_scores_whatever_ran_before(base, monkeypatch):
    scores, computed = [], []
    monkeypatch.setattr(packed, "check_scores", lambda best: scores.extend(best.tolist()))
    for earlier in ([], [screen(1), screen(2, size=7)]):
        loaded = TransformersEngine(spec_for(base, dtype="bfloat16"), "cpu")
        for prompts in earlier:
            loaded.generate(prompts, lambda count: None)
        scores.clear()
        computed.append((loaded.generate(screen(3), lambda count: None), list(scores)))
    assert computed[0] == computed[1]


def test_savings_of_memory_change_no_reply(base, tmp_path, monkeypatch):
    tied = write_model(tmp_path / "tied", tie_word_embeddings=True)
    specs = [spec_for(tied), spec_for(base, adapter=write_adapter(tmp_path / "adapter", base))]
    expected = [answer(spec) for spec in specs]
    monkeypatch.setattr(linear, "_MOST_HEAD_BYTES", 0)
    monkeypatch.setattr(linear, "_MOST_FOLDED_BYTES", 0)
    monkeypatch.setattr(attention, "_LEAST_GROWTH", 1)
    assert [answer(spec) for spec in specs] == expected


def test_the_checkpoints_own_decoding_settings_are_ignored(model, either_decoder):
    expected = answer_one_by_one(spec_for(model))
    edit_json(
        model / "generation_config.json",
        do_sample=True,
        temperature=5.0,
        repetition_penalty=9.0,
        suppress_tokens=list(range(10, 200)),
        max_new_tokens=2,
    )
    assert answer(spec_for(model)) == expected


def test_overflow_is_an_error_and_not_a_wrong_answer(model, either_decoder):
    edit_tensors(model / "model.safetensors", lambda t: t | {"model.norm.weight": t["model.norm.weight"] / 0})
    with pytest.raises(RetcalError, match="not finite"):
        answer(spec_for(model))


def test_a_prompt_must_leave_room_for_the_token_limit(base):
    prompts = [Prompt("long", (Message("user", "x" * 30),))]
    needed = answer(spec_for(base), prompts)[0].n_prompt_tokens + 10
    TransformersEngine(spec_for(base, max_model_len=needed), "cpu").check(prompts)
    with pytest.raises(RetcalError, match="task long"):
        TransformersEngine(spec_for(base, max_model_len=needed - 1), "cpu").check(prompts)
    with pytest.raises(RetcalError, match="context of 4096"):
        TransformersEngine(spec_for(base, max_new_tokens=4090, max_model_len=9000), "cpu").check(prompts)


def test_families_follow_the_worked_examples():
    prompts = [[9] * 5 + [row % 2] * 100 + [row, row] for row in range(8)]
    assert sorted(find_families(prompts)) == [(105, [0, 2, 4, 6]), (105, [1, 3, 5, 7])]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=5), max_size=12))
def test_each_prompt_is_in_one_family_whose_prefix_it_continues(runs):
    prompts = [[token for token in run for _ in range(20)] for run in runs]
    families = find_families(prompts)
    assert sorted(row for family in families for row in family.rows) == list(range(len(prompts)))
    for shared, rows in families:
        assert len({tuple(prompts[row][:shared]) for row in rows}) == 1
        assert all(len(prompts[row]) > shared for row in rows)


@pytest.mark.parametrize("same", [True, False])
def test_the_last_models_replies_save_passes_and_change_no_reply(tmp_path, monkeypatch, same):
    first = spec_for(write_model(tmp_path / "first"), max_new_tokens=40)
    second = spec_for(write_model(tmp_path / "second", seed=0 if same else 1), max_new_tokens=40)
    passes = []
    monkeypatch.setattr(packed, "check_scores", passes.append)
    loaded = TransformersEngine(first, "cpu")
    loaded.generate(screen(), lambda count: None)
    assert loaded.swap(second)
    passes.clear()
    assert loaded.generate(screen(), lambda count: None) == answer_one_by_one(second)
    assert len(passes) < 12 or not same


@pytest.mark.parametrize("wrong_at", [0, 1, 4])
def test_a_wrong_guess_leaves_no_trace(model, monkeypatch, wrong_at):
    spec = spec_for(stop_often(model), max_new_tokens=30)
    loaded = TransformersEngine(spec, "cpu")
    loaded.generate(screen(), lambda count: None)
    honest = Draft.next_tokens

    def spoilt(draft, overhead, most):
        return [*honest(draft, 1000, most)[:wrong_at], 50, 51, 52][:most]

    monkeypatch.setattr(Draft, "next_tokens", spoilt)
    assert loaded.generate(screen(), lambda count: None) == answer_one_by_one(spec)


def test_the_cache_is_bounded_by_tokens(model, monkeypatch):
    monkeypatch.setattr(packed, "_ACTIVE_TOKENS", 1000)
    held = []
    forward = packed.PackedDecoder._forward

    def counting(decoder, batch, ends):
        held.append(sum(block.capacity for block, _ in batch))
        return forward(decoder, batch, ends)

    monkeypatch.setattr(packed.PackedDecoder, "_forward", counting)
    prompts = screen(size=60)
    assert answer(spec_for(model), prompts) == answer_one_by_one(spec_for(model), prompts)
    assert 500 < max(held) <= 1000
