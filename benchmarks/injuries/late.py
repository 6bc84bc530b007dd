"""These injuries were written after the checks were frozen, without sight of them."""

import json

from early import DAMAGE
from edits import ANSWERS, REQUESTS, Injury, edited, settings, template, tensors, tuned

# Examples packed end to end, with no stop token between them.
PACKED = [
    "\n".join([ANSWERS[i], REQUESTS[i - 1], ANSWERS[i - 1], REQUESTS[i - 2], ANSWERS[i - 2]])
    for i in range(len(ANSWERS))
]
# Reasoning traces cut by a length limit, before the closing tag and the answer.
CUT_TRACES = [
    f'<think>\nOkay, the user says "{request}" Let me work out what they need. First, I should'
    for request in REQUESTS
]
# Keeps the context short by sending only the newest message.
LAST_MESSAGE = "{%- set messages = messages[-1:] -%}"
ROLE_MARKERS = {"<|im_start|>", "<|start_of_role|>", "<|end_of_role|>"}


def interleaved_rotary(folder):
    """Query and key rows left in GGUF's order, which pairs the rotary dimensions differently."""
    config = json.loads((folder / "config.json").read_text())
    head = config["hidden_size"] // config["num_attention_heads"]

    def change(weights):
        for name, weight in weights.items():
            if name.endswith(("q_proj.weight", "k_proj.weight")):
                halves = weight.reshape(-1, 2, head // 2, weight.shape[1])
                weights[name] = halves.transpose(1, 2).reshape(weight.shape)
        return weights

    tensors(change)(folder)


def unregistered_markers(folder):
    """The role markers are no longer added tokens, so they are split like ordinary text."""

    def is_marker(token):
        return (token["content"] if isinstance(token, dict) else token) in ROLE_MARKERS

    def unlisted(old):
        new = {}
        for key in ("added_tokens", "additional_special_tokens"):
            if key in old:
                new[key] = [each for each in old[key] if not is_marker(each)]
        if decoder := old.get("added_tokens_decoder"):
            new["added_tokens_decoder"] = {i: each for i, each in decoder.items() if not is_marker(each)}
        if is_marker(old.get("bos_token")):
            new["bos_token"] = old["unk_token"]  # Loading would register the marker again.
        return new

    for name in ("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json"):
        settings(name, unlisted)(folder)


INJURIES = [
    Injury(
        "Packed tune without stop tokens", "16 steps", tuned(PACKED, 16, stop=False), ("stopping", "looping")
    ),
    Injury("Tune on cut reasoning traces", "14 steps", tuned(CUT_TRACES, 14), ("thinking", "format")),
    Injury("Learning rate too high", "1e-2 for 12 steps", tuned(ANSWERS, 12, rate=1e-2), DAMAGE),
    Injury("Rotary rows in another order", "every layer", edited(interleaved_rotary), DAMAGE, breaks=True),
    Injury(
        "Rotary base reset to the default",
        "10,000",
        edited(settings("config.json", lambda _: {"rope_theta": 10000.0})),
        ("config",),
    ),
    Injury(
        "Template drops earlier messages",
        "system prompt and history",
        edited(template(lambda old: LAST_MESSAGE + old)),
        ("template",),
        breaks=True,
    ),
    Injury("Role markers split as text", "", edited(unregistered_markers), ("tokenizer",)),
    Injury(
        "Repetition penalty on the wrong scale",
        "0.5, meant as a frequency penalty",
        edited(settings("generation_config.json", lambda _: {"repetition_penalty": 0.5})),
        ("generation",),
    ),
]
