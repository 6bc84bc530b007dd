"""`kill -9` at 50 seeded moments, and Ctrl-C."""

import multiprocessing
import random
import shutil
import signal
import time

import psutil
import pytest

from retcal_assets.cli import invoke
from retcal_assets.defs.instance import open_instance
from retcal_assets.store.study import Study
from retcal_assets_tests.driver import Retcal, wait_for
from retcal_assets_tests.evaluation.tables import write_grades
from retcal_assets_tests.faults.outcome import outcome, stored
from retcal_assets_tests.scripted import events
from retcal_assets_tests.test_released import copy_study, gives_the_same_answers


def running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.fixture(scope="module")
def start():
    """Starts a command in a process that has its imports behind it, so that kills land in real work."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(
        ["retcal_assets.cli", "retcal_assets.definitions", "pandera.polars", "pyarrow", "scipy.special"]
    )

    def started(home, arguments):
        process = context.Process(target=invoke, args=(["--home", str(home), *map(str, arguments)],))
        process.start()
        return process

    return started


@pytest.mark.kills
@pytest.mark.parametrize(("command", "kills"), [("run", 18), ("import", 14), ("gate", 18)])
def test_kill_9(start, unrun, tmp_path, command, kills):
    grades = write_grades(tmp_path / "g.csv", {"x": lambda s, t: t % 3 > 0, "parent": lambda s, t: t % 4 > 0})
    grades.write_text(grades.read_text().replace(",1,t", ",a,t").replace(",2,t", ",b,t"))
    arguments = {
        "run": ["run"],
        "import": ["import", grades],
        "gate": ["gate", "tuned", "--protocol", "pooled_k2"],
    }[command]

    calm = shutil.copytree(unrun, tmp_path / "calm")
    process, began = start(calm, arguments), time.monotonic()
    process.join()
    duration = time.monotonic() - began
    expected, cells = outcome(calm), len(stored(calm))
    assert cells >= 4

    rng, trial = random.Random(command), 0
    while trial < kills:
        home = tmp_path / f"study-{trial}"
        shutil.rmtree(home, ignore_errors=True)
        # Some start without Dagster's folder, so that kills land in its creation too.
        shutil.copytree(unrun, home, ignore=shutil.ignore_patterns(".retcal") if trial % 6 == 0 else None)
        process = start(home, arguments)
        process.join(duration * (trial + rng.random()) / kills)
        process.kill()
        process.join()
        if process.exitcode != -signal.SIGKILL:
            duration *= 0.9
            continue
        trial += 1
        wait_for(lambda home=home: not any(running(event["pid"]) for event in events(home)), 30)
        kept, generated = stored(home), len(events(home, "generate"))
        assert command != "import" or len(kept) in (0, cells)

        assert Retcal(home)(*arguments, code=None).code != 2
        assert outcome(home) == expected
        assert set(kept) <= set(stored(home))
        assert len(stored(home)) == cells
        assert len(events(home, "generate")) - generated == (0 if command == "import" else cells - len(kept))
        assert all(run.is_finished for run in open_instance(Study(home)).get_runs())


@pytest.mark.kills
def test_a_study_of_format_1_survives_kills_while_it_is_first_written_to(start, tmp_path):
    """That is when its completions are graded again, and its warehouse is made anew."""
    process, began = start(copy_study(tmp_path / "calm"), ["regrade"]), time.monotonic()
    process.join()
    duration, retcal = time.monotonic() - began, Retcal(tmp_path / "killed")
    for share in (0.3, 0.5, 0.7, 0.85):
        shutil.rmtree(retcal.home, ignore_errors=True)
        process = start(copy_study(retcal.home), ["regrade"])
        process.join(duration * share)
        process.kill()
        process.join()
        gives_the_same_answers(retcal)


def test_ctrl_c_stops_cleanly(unrun, finished, retcal, home):
    shutil.copytree(unrun, home)
    (hold := home / "models/hold-parent-2").touch()
    process = retcal.start("run", preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler))
    wait_for(lambda: len(events(home, "generate")) == 2)
    process.send_signal(signal.SIGINT)
    _, errors = process.communicate(timeout=60)
    assert (process.returncode, "Traceback" in errors, "Interrupted" in errors) == (130, False, True)
    assert not running(events(home)[0]["pid"])
    assert len(stored(home)) == 1
    assert open_instance(Study(home)).get_runs(limit=1)[0].status.value == "CANCELED"
    hold.unlink()
    retcal("run")
    assert outcome(home) == outcome(finished.home)
