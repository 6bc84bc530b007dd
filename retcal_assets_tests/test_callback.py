"""The callback in a real trainer. The model is tiny and really trains; a scripted engine answers for it."""

import random

import numpy as np
import pytest
import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, Trainer, TrainerCallback, TrainingArguments

from retcal_assets import RetcalError, RetentionCallback
from retcal_assets_tests import scripted
from retcal_assets_tests.models import write_model


class Logs(TrainerCallback):
    def __init__(self):
        self.seen = []

    def on_log(self, args, state, control, logs=None, **_):
        self.seen += [(state.global_step, logs)] * ("retention/passed" in logs)


@pytest.fixture
def base(retcal, tmp_path):
    scripted.make_study(retcal, {}, screens=0)
    retcal.configure(scripted.SETTINGS.format(size=104).replace("scripted:Engine", "scripted:Forgetful"))
    return write_model(tmp_path / "base", name="base")


def train(base, folder, steps, *callbacks):
    torch.manual_seed(0)
    model = get_peft_model(
        AutoModelForCausalLM.from_pretrained(base), LoraConfig(target_modules=["q_proj"], lora_dropout=0.3)
    )
    rows = [{"input_ids": ids, "labels": ids} for ids in torch.randint(5, 300, (16, 8)).tolist()]
    settings = {"max_steps": steps, "save_steps": 2, "per_device_train_batch_size": 2, "use_cpu": True}
    trainer = Trainer(
        model, TrainingArguments(folder, **settings), train_dataset=rows, callbacks=list(callbacks)
    )
    trainer.train()
    weights = b"".join(each.numpy().tobytes() for each in model.state_dict().values())
    states = random.getstate(), np.random.get_state()[1].tobytes(), torch.get_rng_state().tolist()
    return trainer.state.global_step, weights, model.training, states


def test_it_logs_stops_on_a_repeated_fail_and_changes_nothing_else(base, home, retcal, tmp_path):
    callback, logs = RetentionCallback(stop=True, home=home), Logs()
    stopped = train(base, tmp_path / "run", 8, callback, logs)
    assert [(each.verdict, each.details["attempt"]) for each in callback.results] == [
        ("pass", 1),
        ("fail", 2),
    ]
    assert [
        (step, each["retention/passed"], each["retention/skill/red"] < 0) for step, each in logs.seen
    ] == [
        (2, 1, False),
        (4, 0, True),
    ]

    class Stop(TrainerCallback):
        def on_save(self, args, state, control, **_):
            control.should_training_stop = state.global_step == 4

    assert stopped == train(base, tmp_path / "plain", 8, Stop())


def test_its_errors_leave_the_training_alone(base, home, tmp_path, monkeypatch):
    warnings = []
    monkeypatch.setattr(
        "retcal_assets.callback.log.warning", lambda text, *values: warnings.append(text % values)
    )
    callback = RetentionCallback(tmp_path / "nowhere", stop=True, home=home)
    assert train(base, tmp_path / "run", 2, callback) == train(base, tmp_path / "plain", 2)
    assert "nowhere: no such folder" in warnings[0]


def test_a_fixed_set_cannot_stop_a_run():
    with pytest.raises(RetcalError, match="needs fresh screens"):
        RetentionCallback(stop=True, suite="ours.csv")
