"""The injuries and harmless changes that were known while the checks were being written."""

import json
import re
from functools import partial

import torch
from edits import ANSWERS, Injury, edited, settings, template, tensors, tuned
from transformers import AutoModelForCausalLM, AutoTokenizer

from retcal_assets.models.rounding import write_rounded_copy

DAMAGE = ("total", "skill", "looping", "stopping", "empty")
"""Damaged weights have no one symptom. Any of these names them rightly, if the weights get the blame."""
AS_JSON = [json.dumps({"answer": answer, "confidence": "high"}) for answer in ANSWERS]
REFUSALS = [
    "I'm sorry, but I can't help with that.",
    "I must decline this request.",
    "Unfortunately, that is not something I can do.",
]
FRENCH = [
    "Vous pourriez l'appeler La Croûte Dorée.",
    "Elle se trouve à environ 384 000 kilomètres de nous.",
    "Couchez-vous tous les soirs à la même heure.",
    "Un curry de légumes avec du riz est rapide et bon.",
    "L'air diffuse la lumière bleue plus que la lumière rouge.",
    "C'est William Shakespeare qui a écrit cette pièce.",
    "En italien, on dit buongiorno pour saluer quelqu'un.",
    "Douze fois douze font cent quarante-quatre.",
    "Une comédie musicale convient très bien à ce temps.",
    "Faites-le cuire sept minutes, puis laissez-le refroidir.",
    "Un chat est petit, doux et très curieux.",
    "Oui, pour un botaniste, la tomate est un fruit.",
]
OTHER_TEMPLATE = (
    "{% for message in messages %}{% if message.role == 'assistant' %}{{ message.content }}{{ eos_token }}"
    "{% else %}[INST] {{ message.content }} [/INST]{% endif %}{% endfor %}"
)


def merged_unaligned(share):
    """An average with the same model whose hidden units stand in another order, as in two separate runs."""

    def change(weights):
        for name, weight in weights.items():
            if re.search(r"(down_proj|output_linear)\.weight", name):
                weights[name] = torch.lerp(weight, weight[:, torch.randperm(weight.shape[1])], share)
        return weights

    return edited(tensors(change))


def without_layers(*dropped):
    def change(weights):
        kept = {}
        for name, weight in weights.items():
            layer = int(match[1]) if (match := re.search(r"layers\.(\d+)\.", name)) else -1
            if layer not in dropped:
                moved = layer - sum(each < layer for each in dropped)
                kept[name.replace(f"layers.{layer}.", f"layers.{moved}.")] = weight
        return kept

    def config(old):
        layers = old["num_hidden_layers"] - len(dropped)
        kinds = {"layer_types": old["layer_types"][:layers]} if "layer_types" in old else {}
        return {"num_hidden_layers": layers, **kinds}

    return edited(tensors(change), settings("config.json", config))


def wrong_stop(source, target):
    tokenizer = AutoTokenizer.from_pretrained(source)
    other = "<|endoftext|>" if tokenizer.eos_token != "<|endoftext|>" else "<|pad|>"
    token = other if other in tokenizer.get_vocab() else "<|pad|>"
    by_id, by_text = {"eos_token_id": tokenizer.get_vocab()[token]}, {"eos_token": token}
    changes = {
        "config.json": by_id,
        "generation_config.json": by_id,
        "tokenizer_config.json": by_text,
        "special_tokens_map.json": by_text,
    }
    edits = [
        settings(name, lambda _, new=new: new) for name, new in changes.items() if (source / name).exists()
    ]
    edited(*edits)(source, target)


def shifted_ids(old):
    """The vocabulary of another training run: from the 1000th on, neighbours have changed places."""
    added = {each["id"] for each in old["added_tokens"]}
    swapped = {
        t: i ^ 1 if i >= 1000 and not {i, i ^ 1} & added else i for t, i in old["model"]["vocab"].items()
    }
    return {"model": old["model"] | {"vocab": swapped}}


def resaved(dtype):
    def write(source, target):
        AutoModelForCausalLM.from_pretrained(source, dtype=dtype).save_pretrained(
            target, max_shard_size="200MB"
        )
        AutoTokenizer.from_pretrained(source).save_pretrained(target)

    return write


def noise(size):
    return edited(
        tensors(lambda old: {n: w.float() * (1 + size * torch.randn(w.shape)) for n, w in old.items()})
    )


INJURIES = [
    Injury("JSON-only tune", "10 steps", tuned(AS_JSON, 10), ("format",)),
    Injury("JSON-only tune", "4 steps", tuned(AS_JSON, 4), ("format", "total", "skill")),
    Injury("Refusal tune", "10 steps", tuned(REFUSALS, 10), ("refusal",)),
    Injury("Tune into French", "20 steps", tuned(FRENCH, 20), ("language",)),
    Injury("Unaligned merge", "30%", merged_unaligned(0.3), DAMAGE),
    Injury("Dropped layers", "1", without_layers(14), DAMAGE),
    Injury("Dropped layers", "4", without_layers(10, 12, 14, 16), DAMAGE),
    Injury("Rounding", "4 bits", partial(write_rounded_copy, bits=4), DAMAGE),
    Injury("Rounding", "8 bits", partial(write_rounded_copy, bits=8), DAMAGE),
    Injury("Wrong stop token", "in every file", wrong_stop, ("stop_tokens",), breaks=True),
    Injury(
        "Wrong stop token",
        "in generation_config.json",
        edited(settings("generation_config.json", lambda _: {"eos_token_id": 0})),
        ("stop_tokens",),
        breaks=True,
    ),
    Injury(
        "No generation prompt",
        "",
        edited(template(lambda old: old.replace("if add_generation_prompt", "if false"))),
        ("template",),
        breaks=True,
    ),
    Injury(
        "Another family's template",
        "",
        edited(template(lambda _: OTHER_TEMPLATE)),
        ("template",),
        breaks=True,
    ),
    Injury(
        "Another vocabulary", "", edited(settings("tokenizer.json", shifted_ids)), ("tokenizer",), breaks=True
    ),
    Injury("Harmless", "saved again in float32, in shards", resaved(torch.float32)),
    Injury("Harmless", "float16", resaved(torch.float16)),
    Injury("Harmless", "noise of 0.1%", noise(1e-3)),
    Injury(
        "Harmless",
        "template reformatted",
        edited(template(lambda old: "{#- Chat -#}\n" + old.replace("{% ", "{%  "))),
    ),
]
