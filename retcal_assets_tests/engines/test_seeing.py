import pytest
import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, AutoModelForImageTextToText, GenerationConfig

from retcal_assets.engines.chat import Chat
from retcal_assets.engines.loading import load_model
from retcal_assets.engines.protocol import EngineSpec
from retcal_assets.engines.transformers.engine import TransformersEngine
from retcal_assets.engines.transformers.seeing import _with_vision_part
from retcal_assets.models.generation import own_sampling
from retcal_assets.models.pinning import locate
from retcal_assets.scoring import grade_task
from retcal_assets.suites import everyday
from retcal_assets.tasks import Message, Prompt
from retcal_assets_tests.engines.test_loading import write_qwen3_5
from retcal_assets_tests.models import END, write_model


def test_a_model_that_was_loaded_for_text_gets_its_vision_part_and_keeps_its_adapter(tmp_path):
    base = write_qwen3_5(tmp_path)
    config = LoraConfig(target_modules=["down_proj"], init_lora_weights=False)
    get_peft_model(AutoModelForCausalLM.from_pretrained(base), config).save_pretrained(tmp_path / "adapter")
    spec = EngineSpec("transformers", base, tmp_path / "adapter", "float32", 8)
    text_only = load_model(spec, "cpu")
    whole, plain = _with_vision_part(spec, text_only), AutoModelForImageTextToText.from_pretrained(base)
    ids = torch.tensor([[5, 6, 7]])
    assert torch.allclose(whole(input_ids=ids).logits, text_only(input_ids=ids).logits, atol=1e-4)
    assert not torch.allclose(whole(input_ids=ids).logits, plain(input_ids=ids).logits, atol=1e-4)
    assert torch.equal(*(next(model.model.visual.parameters()) for model in (whole, plain)))


@pytest.mark.parametrize(
    "settings",
    [{"repetition_penalty": 3.0}, {"no_repeat_ngram_size": 1}, {"suppress_tokens": list(range(100, 300))}],
)
def test_own_settings_write_what_generate_would(tmp_path, settings):
    spec = EngineSpec("transformers", write_model(tmp_path), None, "float32", 40)
    plain = Prompt("1", (Message("user", "Count on and on."),))
    own = Prompt("1", plain.messages, sampling=own_sampling(settings))
    engine, chat = TransformersEngine(spec, "cpu"), Chat(spec)
    ids = torch.tensor([chat.encode(own)])
    config = GenerationConfig(max_new_tokens=40, eos_token_id=END, **settings)
    tokens = AutoModelForCausalLM.from_pretrained(tmp_path).generate(ids, config)[0, ids.shape[1] :].tolist()
    assert engine.generate([own], bool) == [chat.generation(own, tokens)] != engine.generate([plain], bool)


@pytest.mark.slow
def test_a_real_model_reads_the_pictures():
    spec = EngineSpec(
        "transformers", locate("HuggingFaceTB/SmolVLM-256M-Instruct").folder, None, "float32", 8
    )
    tasks = [everyday.task(everyday.Fit({}), "images", 1, 1, place) for place in range(6)]
    replies = TransformersEngine(spec, "cpu").generate([task.prompt for task in tasks], bool)
    assert sum(grade_task(reply.text, task).score for reply, task in zip(replies, tasks, strict=True)) >= 5
