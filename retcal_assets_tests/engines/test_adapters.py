"""Adapters that change more than their own matrices: the vocabulary, or the base's weights."""

import pytest
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM

from retcal_assets.engines.chat import Chat
from retcal_assets.engines.loading import load_model
from retcal_assets.errors import RetcalError
from retcal_assets_tests.engines.support import answer, answer_one_by_one, screen, spec_for
from retcal_assets_tests.models import (
    VOCABULARY,
    edit_json,
    train,
    write_adapter_with_tokens,
    write_model,
    write_tokenizer,
)

NEW = [VOCABULARY]
BOTH = {"embed_tokens": NEW, "lm_head": NEW}
WAYS = {
    "resized only": {},
    "both saved": {"modules_to_save": ["embed_tokens", "lm_head"]},
    "head saved": {"modules_to_save": ["lm_head"]},
    "trainable tokens": {"trainable_token_indices": NEW},
    "LoRA on both": {"target_modules": ["v_proj", "embed_tokens", "lm_head"]},
}


@pytest.mark.parametrize(
    ("tied", "spare", "settings"),
    [pytest.param(False, 0, WAYS[way], id=way) for way in WAYS]
    + [pytest.param(True, 0, WAYS[way], id=f"tied, {way}") for way in list(WAYS)[:4]]
    + [
        pytest.param(True, 32, {}, id="spare rows cut off"),
        pytest.param(False, 1, WAYS["both saved"], id="a spare row taken"),
        pytest.param(True, 0, {"trainable_token_indices": NEW, "saved": False}, id="new rows only"),
        pytest.param(False, 0, {"trainable_token_indices": BOTH, "saved": False}, id="new rows of both"),
    ],
)
def test_an_adapter_that_adds_tokens_answers_as_its_merged_model(tmp_path, tied, spare, settings):
    base = write_model(tmp_path / "base", tie_word_embeddings=tied, vocab_size=VOCABULARY + spare)
    size = VOCABULARY + 1
    spec = spec_for(base, write_adapter_with_tokens(tmp_path / "adapter", base, size, **settings))
    prompts = screen(size=4)
    assert VOCABULARY in Chat(spec).encode(prompts[0])
    assert answer(spec, prompts) == answer_one_by_one(spec_for(tmp_path / "merged"), prompts)


def test_trained_tokens_that_the_config_does_not_name_are_refused(base, tmp_path):
    adapter = write_adapter_with_tokens(
        tmp_path / "adapter", base, VOCABULARY + 1, **WAYS["trainable tokens"]
    )
    edit_json(adapter / "adapter_config.json", trainable_token_indices=None)
    with pytest.raises(RetcalError, match="does not apply"):
        load_model(spec_for(base, adapter), None)


def test_added_tokens_are_never_given_made_up_weights(base, tmp_path):
    settings = {"saved": False, "trainable_token_indices": NEW}
    adapter = write_adapter_with_tokens(tmp_path / "adapter", base, VOCABULARY + 1, **settings)
    with pytest.raises(RetcalError, match="save_embedding_layers=True"):
        load_model(spec_for(base, adapter), None)


@pytest.mark.parametrize("init", ["pissa", "olora", "gaussian", "orthogonal"])
def test_an_init_that_can_be_repeated_gives_the_trained_model(base, tmp_path, init):
    config = LoraConfig(target_modules=["v_proj", "down_proj"], init_lora_weights=init)
    wrapped = train(get_peft_model(AutoModelForCausalLM.from_pretrained(base), config))
    wrapped.save_pretrained(tmp_path / "adapter")
    wrapped.merge_and_unload().save_pretrained(tmp_path / "merged")
    write_tokenizer(tmp_path / "merged")
    assert answer(spec_for(base, tmp_path / "adapter")) == answer(spec_for(tmp_path / "merged"))


@pytest.mark.parametrize("init", ["pissa_niter_4", "corda", "astra", "loftq", "lora_ga", "a_later_one"])
def test_an_init_that_changed_the_base_beyond_repeating_is_refused(base, adapter, init):
    edit_json(adapter / "adapter_config.json", init_lora_weights=init)
    with pytest.raises(RetcalError, match=f"{init}.*path_initial_model_for_weight_conversion"):
        load_model(spec_for(base, adapter), None)
