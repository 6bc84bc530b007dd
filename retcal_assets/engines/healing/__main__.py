"""Train a `Job` from standard input. Progress goes to standard output, and it goes on from its last checkpoint."""

import pickle
import random
import shutil
import sys
import time
from collections.abc import Iterator
from itertools import islice
from typing import Any

import torch
from transformers import PrinterCallback, Trainer, TrainerCallback, TrainingArguments

from retcal_assets.engines.healing import teachers
from retcal_assets.engines.healing.job import Job, Lesson
from retcal_assets.engines.healing.student import Student
from retcal_assets.engines.healing.teachers import Encoded, Target
from retcal_assets.errors import RetcalError
from retcal_assets.waiting import duration

_TAUGHT_A_STEP, _HELD_A_STEP = 4, 8
_ALIKE = 4
"""So many batches are dealt together and sorted by length, which spares padding."""
_SMALL_MODEL = 1e9
_STEPS_BETWEEN_SAVES = 10

Batch = list[tuple[Encoded, Target]]


class _Healing(Trainer):
    def compute_loss(self, model: Any, inputs: Any, *_: Any, **__: Any) -> torch.Tensor:
        return torch.stack([weight * _divergence(model, batch) for weight, batch in inputs["batches"]]).sum()

    def _prepare_inputs(self, inputs: Any) -> Any:
        return inputs


class _Telling(TrainerCallback):
    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._started, self._first = time.monotonic(), state.global_step

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        done, left = state.global_step - self._first, state.max_steps - state.global_step
        line = ""
        if left and (done == 3 or done % 20 == 0):
            seconds = (time.monotonic() - self._started) / done * left
            line = (
                f"Healing: step {state.global_step} of {state.max_steps}, and about {duration(seconds)} left."
            )
        print(line, flush=True)  # This ends the process if nobody waits for it any more.


def _divergence(model: Any, batch: Batch) -> torch.Tensor:
    """From the teacher, over its likeliest tokens and all others as one. A reply's first tokens weigh most."""
    losses = []
    for found, (_, target) in zip(
        teachers.reply_logprobs(model, [one for one, _ in batch]), batch, strict=True
    ):
        # Two tokenizers may split a reply differently.
        count = min(len(found), len(target.tokens))
        theirs = target.logprobs[:count].to(found.device)
        ours = found[:count].gather(-1, target.tokens[:count].to(found.device))
        theirs, ours = (torch.cat([one, _rest(one)], -1) for one in (theirs, ours))
        by_place = (theirs.exp() * (theirs - ours)).sum(-1)
        weights = 1 + 4 / torch.arange(1, count + 1, device=found.device)
        losses.append((by_place * weights).sum() / weights.sum())
    return torch.stack(losses).mean()


def _rest(logprobs: torch.Tensor) -> torch.Tensor:
    return (1 - logprobs.exp().sum(-1, keepdim=True)).clamp(min=1e-6).log()


def _batches(job: Job, lesson: Lesson, size: int) -> Iterator[Batch]:
    pairs = list(zip(teachers.encode(job.student, lesson), teachers.targets(lesson, job.device), strict=True))
    rng = random.Random(0)
    deck: Batch = []
    while True:
        while len(deck) < _ALIKE * size:
            deck += rng.sample(pairs, len(pairs))
        dealt, deck = (
            sorted(deck[: _ALIKE * size], key=lambda pair: len(pair[0].prompt)),
            deck[_ALIKE * size :],
        )
        yield from (dealt[start : start + size] for start in range(0, len(dealt), size))


def train(job: Job) -> None:
    print("Reading what the tuned model and the base expect of each reply.", flush=True)
    taught = list(islice(_batches(job, job.taught, _TAUGHT_A_STEP), job.steps))
    held = list(islice(_batches(job, job.held, _HELD_A_STEP), job.steps))
    steps = [
        {"batches": [(job.taught.weight, ours), (job.held.weight, theirs)]}
        for ours, theirs in zip(taught, held, strict=True)
    ]

    print("Finding what sets your data apart from other prompts, in each layer.", flush=True)
    torch.manual_seed(0)
    student = Student(job)
    optimizer = student.optimizer(1e-3 if student.model.num_parameters() < _SMALL_MODEL else 3e-4)
    checkpoints = job.folder / "checkpoints"
    arguments = TrainingArguments(
        output_dir=str(checkpoints),
        per_device_train_batch_size=1,
        max_steps=job.steps,
        warmup_steps=3,
        save_steps=_STEPS_BETWEEN_SAVES,
        save_total_limit=2,
        logging_strategy="no",
        report_to="none",
        disable_tqdm=True,
        remove_unused_columns=False,
        dataloader_pin_memory=False,
        use_cpu=job.device == "cpu",
    )
    trainer = _Healing(
        student.model,
        arguments,
        lambda items: items[0],
        steps,
        callbacks=[_Telling()],
        optimizers=(optimizer, None),
    )
    trainer.remove_callback(PrinterCallback)
    # The trainer writes this file last.
    whole = sorted(checkpoints.glob("*/trainer_state.json"), key=lambda path: path.stat().st_mtime_ns)
    trainer.train(resume_from_checkpoint=str(whole[-1].parent) if whole else None)

    student.save(checkpoints / "last")
    shutil.rmtree(checkpoints)


if __name__ == "__main__":
    try:
        train(pickle.load(sys.stdin.buffer))
    except RetcalError as error:
        sys.exit(str(error))
