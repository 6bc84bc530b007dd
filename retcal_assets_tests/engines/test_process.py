import os
import signal
import subprocess
import sys
from contextlib import suppress
from multiprocessing.shared_memory import SharedMemory

import psutil
import pytest

from retcal_assets.engines import claim_device
from retcal_assets.errors import RetcalError
from retcal_assets.tasks import Message, Prompt
from retcal_assets_tests.conftest import ROOT
from retcal_assets_tests.engines.unruly import prompts, running


def alive(pids):
    return [pid for pid in map(int, pids.split()) if psutil.pid_exists(pid)]


def test_an_engine_answers_and_leaves_nothing_behind(tmp_path, capfd):
    counts = []
    with running(tmp_path) as engine:
        with pytest.raises(RetcalError, match=r"^too long$"):
            engine.check(prompts("long"))
        assert [g.text for g in engine.generate(prompts("a", "b"), counts.append)] == ["A", "B"]
        assert len(alive(engine.versions["pids"])) == 2
    assert counts == [1, 1]
    assert not alive(engine.versions["pids"])
    assert engine.load_seconds > 0
    assert not {"torch", "dagster", "transformers"} & set(engine.versions["modules"].split())
    assert (engine.versions["HF_HUB_OFFLINE"], engine.versions["CUDA_VISIBLE_DEVICES"]) == ("1", "")
    assert (tmp_path / "log").read_text() == "noise\n"
    assert capfd.readouterr() == ("", "")


def test_an_engine_is_asked_to_end_before_it_is_killed(tmp_path):
    with running(tmp_path) as engine:
        engine.generate(prompts("tidy"), lambda count: None)
    assert (tmp_path / "log").read_text() == "noise\ntidied\n"


def test_an_engine_heeds_sigterm_although_its_caller_ignores_it(tmp_path):
    handler = signal.signal(signal.SIGTERM, signal.SIG_IGN)
    try:
        with running(tmp_path) as engine:
            assert engine.versions["SIGTERM"] == "SIG_DFL"
    finally:
        signal.signal(signal.SIGTERM, handler)


@pytest.mark.parametrize("end", ["a", "kill", "deaf"])
def test_an_engines_shared_memory_goes_with_it_and_no_one_elses(tmp_path, end):
    name = f"retcal-test-{os.getpid()}-{end}"
    with running(tmp_path) as engine:
        engine.generate([Prompt("share", (Message("user", name),))], lambda count: None)
        other = SharedMemory(create=True, size=8)
        with suppress(RetcalError):
            engine.generate(prompts(end), lambda count: None)
    other.unlink()  # Raises if it is gone.
    assert not alive(engine.versions["pids"])
    with pytest.raises(FileNotFoundError):
        SharedMemory(name)


def test_an_engine_sees_only_its_own_cards(tmp_path, monkeypatch):
    monkeypatch.setattr("retcal_assets.engines.devices._installed_gpus", tuple)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,6,5")
    with running(tmp_path, device="cuda:1,2") as engine:
        assert engine.versions["CUDA_VISIBLE_DEVICES"] == "6,5"


@pytest.mark.parametrize(
    ("task_id", "message"),
    [
        ("exit", "died: it exited with status 7"),
        ("kill", "died: it was killed by SIGKILL"),
        ("raise", "KeyError: 'no such thing'"),
        ("skip", "did not answer each prompt"),
    ],
)
def test_a_failure_is_named(tmp_path, task_id, message):
    with pytest.raises(RetcalError, match=message), running(tmp_path) as engine:
        engine.generate(prompts("a", task_id), lambda count: None)
    assert not alive(engine.versions["pids"])


def test_silence_is_a_hang_and_slowness_is_not(tmp_path):
    with running(tmp_path) as engine:
        engine._stall_seconds = 2
        assert engine.generate(prompts("slow"), lambda count: None)
        with pytest.raises(RetcalError, match="no sign of life for 2 seconds"):
            engine.generate(prompts("hang"), lambda count: None)
    assert not alive(engine.versions["pids"])


@pytest.mark.parametrize(
    ("name", "message"),
    [("vlm", "no engine 'vlm'"), ("absent:Engine", "needs absent"), ("json:Engine", "json has no Engine")],
)
def test_an_unknown_engine_is_named(tmp_path, name, message):
    with pytest.raises(RetcalError, match=message), running(tmp_path, engine=name):
        pass


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_the_device_is_free_only_once_an_ended_callers_engine_is_gone(tmp_path, number):
    command = [sys.executable, "-m", "retcal_assets_tests.engines.unruly", tmp_path]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=ROOT, text=True, start_new_session=True, **pipes) as caller:
        pids = caller.stdout.readline()
        assert len(alive(pids)) == 2
        [supervisor] = psutil.Process(caller.pid).children()
        supervisor.suspend()
        os.killpg(caller.pid, number)
        if number != signal.SIGINT:
            caller.wait()
        waits = []
        with claim_device(["cpu"], lambda message: (waits.append(message), supervisor.resume())):
            assert not alive(pids)
        assert len(waits) == 1
        assert caller.stderr.read() == ""
    assert (tmp_path / "log").read_text() == "noise\n"
