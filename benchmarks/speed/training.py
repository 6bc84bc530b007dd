"""A real LoRA run of eight checkpoints that goes from harmless to damaged: every reply is taught as JSON.

python benchmarks/speed/training.py FOLDER
"""

import json
import sys
from pathlib import Path

import torch
from peft import LoraConfig, get_peft_model
from timing import parent_folder
from transformers import (
    AutoModelForCausalLM,
    AutoTokenizer,
    DataCollatorForSeq2Seq,
    Trainer,
    TrainingArguments,
)

SUBJECTS = ["the moon", "bread", "a violin", "rain", "a fox", "Spain", "chess", "a bridge"]
REQUESTS = ["Tell me about {}.", "What is {}?", "Say a word on {}.", "Why do people like {}?"]
STEPS, RATE = 24, 2e-3


def train(folder, callbacks=()):
    """The learning rate climbs all the way, so the first checkpoints have hardly moved."""
    torch.manual_seed(0)
    tokenizer, rows = AutoTokenizer.from_pretrained(base := str(parent_folder())), []
    for subject, request in ((subject, request) for subject in SUBJECTS for request in REQUESTS):
        chat = [{"role": "user", "content": request.format(subject)}]
        prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"]
        reply = tokenizer.encode(json.dumps({"topic": subject, "status": "noted"}) + tokenizer.eos_token)
        rows.append({"input_ids": prompt + reply, "labels": [-100] * len(prompt) + reply})
    config = LoraConfig(r=8, lora_alpha=16, target_modules="all-linear", task_type="CAUSAL_LM")
    model = get_peft_model(AutoModelForCausalLM.from_pretrained(base, dtype=torch.float32), config)
    optimizer = torch.optim.AdamW([each for each in model.parameters() if each.requires_grad], lr=RATE)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: (step / STEPS) ** 2)
    settings = {"max_steps": STEPS, "save_steps": STEPS // 8, "per_device_train_batch_size": 4}
    Trainer(
        model,
        TrainingArguments(str(folder), use_cpu=True, save_only_model=True, disable_tqdm=True, **settings),
        DataCollatorForSeq2Seq(tokenizer),
        rows,
        callbacks=list(callbacks),
        optimizers=(optimizer, schedule),
    ).train()


def checkpoints(folder):
    """They are trained if they are not there."""
    if not (folder / f"checkpoint-{STEPS}").exists():
        train(folder)
    return [folder.resolve() / f"checkpoint-{STEPS // 8 * number}" for number in range(1, 9)]


if __name__ == "__main__":
    checkpoints(Path(sys.argv[1]))
