"""The callback in a real trainer. The model is tiny and really trains; a scripted engine answers for it."""

import random
import sys
from datetime import timedelta
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, BitsAndBytesConfig, Trainer, TrainerCallback, TrainingArguments

from retcal_assets import RetcalError, RetentionCallback
from retcal_assets.callback import _loaded_in, _time_limit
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


@pytest.fixture
def warnings(monkeypatch):
    seen = []
    monkeypatch.setattr(
        "retcal_assets.callback.log.warning", lambda text, *values: seen.append(text % values)
    )
    return seen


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


def test_its_errors_leave_the_training_alone(base, home, tmp_path, warnings):
    callback = RetentionCallback(tmp_path / "nowhere", stop=True, home=home)
    assert train(base, tmp_path / "run", 2, callback) == train(base, tmp_path / "plain", 2)
    assert "nowhere: no such folder" in warnings[0]


def test_a_fixed_set_cannot_stop_a_run():
    with pytest.raises(RetcalError, match="needs fresh screens"):
        RetentionCallback(stop=True, suite="ours.csv")


def test_a_check_that_runs_out_of_time_is_ended_and_training_goes_on(tmp_path, monkeypatch, warnings):
    monkeypatch.setattr("retcal_assets.callback._CHECKING", ["sleep", "600"])
    callback = RetentionCallback(stop=True, timeout=0.1)
    steps, *_ = train(write_model(tmp_path / "base"), tmp_path / "run", 4, callback)
    assert (steps, callback.results) == (4, [])
    assert ["given up after 0.1 seconds" in warning for warning in warnings] == [True, True]
    assert "sleep" not in [child.name() for child in psutil.Process().children()]


def test_the_time_limit_is_below_that_of_the_other_ranks(monkeypatch):
    args = SimpleNamespace(world_size=2, ddp_timeout=1800, device=torch.device("cpu"))
    assert _time_limit(args) == pytest.approx(1260)
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    store = torch.distributed.HashStore()
    torch.distributed.init_process_group(
        "gloo", store=store, rank=0, world_size=1, timeout=timedelta(seconds=100)
    )
    try:
        assert _time_limit(args) == pytest.approx(70)
    finally:
        torch.distributed.destroy_process_group()


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        (None, None),
        ({"quant_method": "gptq"}, None),
        (BitsAndBytesConfig(load_in_8bit=True), "int8"),
        (BitsAndBytesConfig(load_in_4bit=True), "fp4"),
        (
            BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_use_double_quant=True),
            "nf4-double",
        ),
    ],
)
def test_a_qlora_base_is_loaded_as_it_is_trained(settings, expected):
    assert _loaded_in(SimpleNamespace(config=SimpleNamespace(quantization_config=settings))) == expected
