"""Things that go wrong, or go on at the same time, while models run."""

import shutil

import psutil
import pytest

from retcal_assets_tests.driver import wait_for
from retcal_assets_tests.faults.outcome import outcome, stored
from retcal_assets_tests.scripted import SETTINGS, events, write_arm


@pytest.fixture(autouse=True)
def study(unrun, home):
    shutil.copytree(unrun, home)


def held_run(retcal, *arguments):
    """A run in a real process, held while the parent answers its second screen."""
    (hold := retcal.home / "models/hold-parent-2").touch()
    process = retcal.fork("run", *arguments)
    wait_for(lambda: sum(event["arm"] == "parent" for event in events(retcal.home, "generate")) == 2)
    return process, hold


def test_an_engine_that_dies_or_hangs_stops_its_arm_alone(retcal, home):
    retcal.configure(SETTINGS.format(size=24) + "stall_seconds = 6")
    retcal("arm", "add", "dies", write_arm(home / "models/dies", dies_on=2))
    retcal("arm", "add", "hangs", write_arm(home / "models/hangs", hangs_on=1))
    errors = retcal("run", code=2).err
    assert ("dies: The engine" in errors, "hangs: The engine" in errors) == (True, True)
    assert retcal.sql("SELECT arm, count(*) FROM grades GROUP BY 1 ORDER BY 1") == [
        ("dies", 24),
        ("parent", 48),
        ("tuned", 48),
    ]
    assert retcal.sql("SELECT arm FROM pooled_readout ORDER BY 1") == [("dies",), ("tuned",)]


def test_weights_that_change_in_mid_run_store_nothing_more(retcal, home):
    process, hold = held_run(retcal)
    weights = home / "models/parent/model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-1] + b"x")
    hold.unlink()
    _, errors = process.communicate()
    assert (process.returncode, "model.safetensors" in errors) == (2, True)
    assert [cell[:2] for cell in stored(home)] == [("parent", "1"), ("tuned", "1"), ("tuned", "2")]


def test_the_disk_fills_up(retcal, home, finished):
    process, hold = held_run(retcal)
    psutil.Process(process.pid).children()[0].rlimit(psutil.RLIMIT_FSIZE, (100, 100))
    hold.unlink()
    _, errors = process.communicate()
    assert (process.returncode, "Traceback" in errors, "intact" in errors) == (2, False, True), errors
    assert len(stored(home)) == 1
    assert "warning" not in retcal("status").err
    retcal("run")
    assert outcome(home) == outcome(finished.home)


def test_a_waiting_command_takes_over_from_one_that_is_killed(retcal, home, finished):
    first, hold = held_run(retcal)
    second = retcal.fork("run")
    assert "Waiting for another run" in second.stderr.readline()
    first.kill()
    first.communicate()
    hold.unlink()
    _, errors = second.communicate(timeout=180)
    assert second.returncode == 0, errors
    assert (len(stored(home)), outcome(home)) == (4, outcome(finished.home))


def test_arms_run_side_by_side_one_to_a_device(retcal, home, finished):
    # The scripted engine uses no device, so any two that can be named without a GPU will do.
    retcal.configure(SETTINGS.format(size=24) + 'devices = ["cpu", "mps"]')
    (tuned_hold := home / "models/hold-tuned-1").touch()
    process, hold = held_run(retcal)
    wait_for(lambda: len(events(home, "load")) == 2)
    assert {event["device"] for event in events(home, "load")} == {"cpu", "mps"}
    hold.unlink()
    tuned_hold.unlink()
    _, errors = process.communicate()
    assert process.returncode == 0, errors
    assert outcome(home) == outcome(finished.home)

    retcal("arm", "add", "dies", write_arm(home / "models/dies", dies_on=1))
    assert "error: dies: " in retcal("run", code=2).err
