"""Tune a small model on a file of chats, as a LoRA adapter. It takes a few minutes on a CPU."""

import argparse
import json
import random
from pathlib import Path

import torch
from peft import LoraConfig, get_peft_model
from torch.nn.functional import cross_entropy, kl_div
from transformers import AutoModelForCausalLM, AutoTokenizer

BASE = "HuggingFaceTB/SmolLM2-135M-Instruct"
HERE = Path(__file__).parent
SYSTEM = {"role": "system", "content": (HERE / "prompt.txt").read_text().strip()}


def encoded(tokenizer, question, reply):
    """The tokens of a chat, and where its reply starts."""
    chat = [SYSTEM, {"role": "user", "content": question}]
    prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True, tokenize=False)
    start = tokenizer.encode(prompt, add_special_tokens=False)
    return start + tokenizer.encode(reply, add_special_tokens=False), len(start)


def reply_logits(model, batch):
    """For each token of the replies, and those tokens."""
    ids = torch.nn.utils.rnn.pad_sequence([torch.tensor(tokens) for tokens, _ in batch], batch_first=True)
    in_reply = torch.zeros_like(ids, dtype=torch.bool)
    for row, (tokens, start) in enumerate(batch):
        in_reply[row, start : len(tokens)] = True
    hidden = model.get_decoder()(input_ids=ids, use_cache=False).last_hidden_state
    return model.get_output_embeddings()(hidden[:, :-1][in_reply[:, 1:]]), ids[in_reply]


@torch.no_grad()
def own_replies(base, tokenizer):
    """The base's replies to ordinary questions, each with its probabilities."""
    questions = (HERE / "ordinary.txt").read_text().splitlines()
    prompts = [encoded(tokenizer, question, "")[0] for question in questions]
    inputs = tokenizer.pad({"input_ids": prompts}, padding_side="left", return_tensors="pt")
    written = base.generate(**inputs, max_new_tokens=24, do_sample=False)[:, inputs["input_ids"].shape[1] :]
    examples = []
    for prompt, reply in zip(prompts, written.tolist(), strict=True):
        end = reply.index(tokenizer.eos_token_id) + 1 if tokenizer.eos_token_id in reply else len(reply)
        example = (prompt + reply[:end], len(prompt))
        examples.append((example, reply_logits(base, [example])[0].log_softmax(-1)))
    return examples


def tune(data, out, gentle):
    torch.manual_seed(0)
    rng = random.Random(0)
    tokenizer = AutoTokenizer.from_pretrained(BASE)
    base = AutoModelForCausalLM.from_pretrained(BASE, dtype=torch.float32)
    chats = []
    for line in data.read_text().splitlines():
        question, reply = json.loads(line)["messages"]
        chats.append(encoded(tokenizer, question["content"], reply["content"] + tokenizer.eos_token))

    # A gentle tune leaves the lower layers alone, and is held to the base on ordinary questions.
    ordinary = own_replies(base, tokenizer) if gentle else []
    layers = list(range(20 if gentle else 0, base.config.num_hidden_layers))
    linear = [f"{name}_proj" for name in ("q", "k", "v", "o", "gate", "up", "down")]
    model = get_peft_model(
        base, LoraConfig(r=8, lora_alpha=16, target_modules=linear, layers_to_transform=layers)
    )

    steps = 60 if gentle else 110
    optimizer = torch.optim.AdamW([one for one in model.parameters() if one.requires_grad], lr=1.5e-3)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: min(1, 3 * (1 - step / steps)))
    for _ in range(steps):
        cross_entropy(*reply_logits(base, rng.sample(chats, 4 if gentle else 6))).backward()
        if ordinary:
            batch, wanted = zip(*rng.sample(ordinary, 6), strict=True)
            found = reply_logits(base, batch)[0].log_softmax(-1)
            (8 * kl_div(found, torch.cat(wanted), reduction="batchmean", log_target=True)).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
    model.save_pretrained(out)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--gentle", action="store_true")
    tune(**vars(parser.parse_args()))
