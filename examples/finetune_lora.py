"""Fine-tune a small model with LoRA on one narrow task, then ask whether it forgot the others.

    retcal --home demo-study demo
    python examples/finetune_lora.py demo-study

Training takes a minute or two on a CPU. The exit code is 0 only if the gate passes.
"""

import argparse
import random
import sys
from pathlib import Path

import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer

import retcal_assets

MODEL_ID = "HuggingFaceTB/SmolLM2-135M-Instruct"
REVISION = "12fd25f77366fa6b3b4b768ec3050bf629380bac"  # The demo's.
BATCH_SIZE = 4
IGNORED = -100

# The task: route a support ticket to its queue, whose codes the model cannot know beforehand.
QUEUES = {
    "Q7": ["my invoice", "a refund", "a double charge", "my credit card"],
    "K2": ["my parcel", "a late delivery", "the courier", "my tracking number"],
    "M9": ["my password", "logging in", "my username", "a locked account"],
}
TRAINING_TICKETS = ["I need help with {}.", "There is a problem with {}.", "Please call me about {}."]
UNSEEN_TICKET = "Who can I ask about {}?"


def examples(tickets):
    return [
        (ticket.format(topic), queue) for ticket in tickets for queue in QUEUES for topic in QUEUES[queue]
    ]


def batch_of(tokenizer, pairs):
    """Token ids padded on the right, and labels for the replies alone."""
    rows = []
    for ticket, queue in pairs:
        messages = [{"role": "user", "content": f"Route this ticket: {ticket}"}]
        prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
        reply = tokenizer.encode(f"Queue {queue}{tokenizer.eos_token}", add_special_tokens=False)
        rows.append((prompt + reply, [IGNORED] * len(prompt) + reply))
    width = max(len(ids) for ids, _ in rows)
    return {
        "input_ids": torch.tensor([ids + [tokenizer.pad_token_id] * (width - len(ids)) for ids, _ in rows]),
        "labels": torch.tensor([labels + [IGNORED] * (width - len(labels)) for _, labels in rows]),
    }


@torch.no_grad()
def routed(model, tokenizer):
    """How many unseen tickets get exactly the right reply."""
    batch = batch_of(tokenizer, examples([UNSEEN_TICKET]))
    guesses, labels = model(batch["input_ids"]).logits[:, :-1].argmax(-1), batch["labels"][:, 1:]
    right = ((guesses == labels) | (labels == IGNORED)).all(1)
    return f"{int(right.sum())} of {len(right)}"


def finetune(folder, steps, learning_rate):
    torch.manual_seed(0)
    rng = random.Random(0)
    tokenizer = AutoTokenizer.from_pretrained(MODEL_ID, revision=REVISION)
    base = AutoModelForCausalLM.from_pretrained(MODEL_ID, revision=REVISION, dtype=torch.float32)
    config = LoraConfig(r=8, lora_alpha=16, target_modules="all-linear", task_type="CAUSAL_LM")
    # The adapter's config records the revision, and retcal then runs it on that one.
    model = get_peft_model(base, config, revision=REVISION)
    optimizer = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], lr=learning_rate)
    print(f"Unseen tickets routed before training: {routed(model, tokenizer)}")
    for step in range(1, steps + 1):
        loss = model(**batch_of(tokenizer, rng.sample(examples(TRAINING_TICKETS), BATCH_SIZE))).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        if step % 10 == 0:
            print(f"step {step} of {steps}: loss {loss.item():.3f}", flush=True)
    print(f"Unseen tickets routed after training: {routed(model, tokenizer)}")
    # Left to decide, peft would ask the Hub for the base's latest config.
    model.save_pretrained(folder, save_embedding_layers=False)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("study", type=Path, help="the folder of a study made by `retcal demo`")
    parser.add_argument("--steps", type=int, default=40)
    parser.add_argument("--learning-rate", type=float, default=1e-3)
    options = parser.parse_args()
    if not (options.study / "study.toml").is_file():
        parser.error(f"{options.study} is not a study. Run: retcal --home {options.study} demo")

    name = f"tickets-{options.steps}-{options.learning_rate:g}"
    adapter = options.study / "models" / name
    if not adapter.exists():
        finetune(adapter, options.steps, options.learning_rate)

    result = retcal_assets.gate(name, source=adapter, base=MODEL_ID, home=options.study)
    print(result.markdown())
    sys.exit(0 if result.passed else 1)


if __name__ == "__main__":
    main()
