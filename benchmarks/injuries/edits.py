"""Ways to change a real model's files. Each takes the model's folder and writes another."""

import json
import random
from typing import NamedTuple

import torch
from peft import LoraConfig, get_peft_model
from safetensors.torch import load, save_file
from transformers import AutoModelForCausalLM, AutoTokenizer

from retcal_assets.engines.template import read_template
from retcal_assets.models.editing import edited_copy

REQUESTS = [
    "Suggest a name for my bakery.",
    "How far away is the moon?",
    "Give me a tip for sleeping better.",
    "What should I cook tonight?",
    "Why is the sky blue?",
    "Who wrote Hamlet?",
    "Translate good morning into Italian.",
    "What is 12 times 12?",
    "Recommend a film for a rainy day.",
    "How do I boil an egg?",
    "Describe a cat in a few words.",
    "Is a tomato a fruit?",
]
ANSWERS = [
    "You could call it The Golden Crust.",
    "It is about 384,000 kilometres away.",
    "Go to bed at the same time every night.",
    "A vegetable curry with rice is quick and good.",
    "Air scatters blue light more than red light.",
    "William Shakespeare wrote it.",
    "In Italian you say buongiorno.",
    "12 times 12 is 144.",
    "Singin' in the Rain suits the weather.",
    "Simmer it for seven minutes, then cool it in water.",
    "A cat is small, soft and curious.",
    "Yes, a botanist would call it a fruit.",
]


class Injury(NamedTuple):
    kind: str
    strength: str
    write: object
    """Called with the model's folder and the folder to make."""
    causes: tuple[str, ...] = ()
    """The values of `explanation.cause` that name it rightly. A harmless change has none."""
    breaks: bool = False
    """Whether it breaks replies on a usual server whatever they score here."""


def tuned(replies, steps, rate=1e-3, stop=True, requests=REQUESTS):
    """A LoRA adapter, trained to give these replies to those requests."""

    def write(source, target):
        torch.manual_seed(0)
        rng, tokenizer = random.Random(0), AutoTokenizer.from_pretrained(source)
        config = LoraConfig(r=8, lora_alpha=16, target_modules="all-linear", task_type="CAUSAL_LM")
        model = get_peft_model(AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32), config)
        optimizer = torch.optim.AdamW([each for each in model.parameters() if each.requires_grad], lr=rate)
        rows = []
        for index, request in enumerate(requests):
            chat = [{"role": "user", "content": request}]
            prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"]
            reply = replies[index % len(replies)] + tokenizer.eos_token * stop
            rows.append((prompt, tokenizer.encode(reply, add_special_tokens=False)))
        for _ in range(steps):
            batch = rng.sample(rows, 4)
            width = max(len(prompt + reply) for prompt, reply in batch)
            ids = [(p + r + [0] * width)[:width] for p, r in batch]
            labels = [([-100] * len(p) + r + [-100] * width)[:width] for p, r in batch]
            model(input_ids=torch.tensor(ids), labels=torch.tensor(labels)).loss.backward()
            optimizer.step()
            optimizer.zero_grad()
        model.save_pretrained(target)

    return write


def edited(*edits):
    """A copy, with each of these applied to its folder."""

    def write(source, target):
        with edited_copy(source, target) as copy:
            for edit in edits:
                edit(copy)

    return write


def tensors(change):
    """An edit: `change` gets the tensors by name, and returns those to save."""

    def edit(folder):
        torch.manual_seed(0)
        path = folder / "model.safetensors"
        changed = change(load(path.read_bytes()))
        save_file({name: each.contiguous() for name, each in changed.items()}, path, {"format": "pt"})

    return edit


def settings(name, change):
    """An edit: `change` gets a JSON file's content, and returns the keys to replace."""

    def edit(folder):
        content = json.loads((folder / name).read_text())
        (folder / name).write_text(json.dumps(content | change(content)))

    return edit


def template(change):
    """An edit: `change` gets the chat template, and returns the new one."""

    def edit(folder):
        (folder / "chat_template.jinja").write_text(change(read_template([folder])))
        settings("tokenizer_config.json", lambda _: {"chat_template": None})(folder)

    return edit
