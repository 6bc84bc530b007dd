"""Prompts for tiny models, and the simplest possible way to answer them, to compare engines with."""

import random
from dataclasses import replace

import torch
from transformers import AutoModelForCausalLM

from retcal_assets.engines import EngineSpec
from retcal_assets.engines.chat import Chat
from retcal_assets.engines.transformers.engine import TransformersEngine
from retcal_assets.tasks import Message, Prompt
from retcal_assets_tests.models import edit_json

LIMIT = 10


def spec_for(model, adapter=None, **settings):
    defaults = {"engine": "transformers", "dtype": "float32", "max_new_tokens": LIMIT}
    return EngineSpec(model=model, adapter=adapter, **(defaults | settings))


def screen(seed=0, size=12):
    """Questions of mixed length, after one of two worked examples or none, with and without a prefill."""
    rng = random.Random(seed)
    examples = [(Message("user", text * 9), Message("assistant", "ANSWER: 7")) for text in ("abc ", "1 2 3 ")]
    prompts = []
    for number in range(size):
        question = Message("user", "".join(rng.choices("abcdefg 0123", k=rng.randint(1, 40))))
        prefill = (Message("assistant", "ANSWER:"),) * (number % 2)
        prompts.append(Prompt(f"t{number}", (*[*examples, ()][number % 3], question, *prefill)))
    return prompts


def stop_often(model):
    """Make a tenth of the vocabulary stop tokens, so that answers end at different steps."""
    edit_json(model / "generation_config.json", eos_token_id=list(range(100, 132)))
    return model


def answer(spec, prompts=None):
    return TransformersEngine(spec, "cpu").generate(prompts or screen(), lambda count: None)


def answer_one_by_one(spec, prompts=None):
    """With transformers' `generate`: no batch, no padding and nothing shared."""
    chat, model = Chat(spec), AutoModelForCausalLM.from_pretrained(spec.model)
    generations = []
    for prompt in prompts or screen():
        ids = torch.tensor([chat.encode(prompt)])
        output = model.generate(
            ids,
            attention_mask=torch.ones_like(ids),
            do_sample=False,
            max_new_tokens=spec.max_new_tokens,
            eos_token_id=sorted(chat.stop_ids),
        )
        generations.append(chat.generation(prompt, output[0, ids.shape[1] :].tolist()))
    return generations


def seeded(first):
    return [replace(prompt, seed=seed) for seed, prompt in enumerate(screen(), first)]


def ranked():
    return [replace(prompt, continuations='["A", "B", "two words"]') for prompt in screen()[::2]]


def figures(generations):
    return [float(figure) for each in generations for figure in each.text.split()[1:]]
