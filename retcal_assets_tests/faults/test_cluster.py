"""Real Redis, PostgreSQL and two workers, all on loopback."""

import json
import os
import shutil
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import dagster as dg
import psutil
import pytest

from retcal_assets.defs.instance import open_instance
from retcal_assets.store.study import Study
from retcal_assets_tests.driver import Retcal, end, free_port, listens, wait_for
from retcal_assets_tests.faults.outcome import outcome, stored
from retcal_assets_tests.scripted import SETTINGS, events, write_arm

pytestmark = pytest.mark.cluster


def program(name):
    found = shutil.which(name) or max(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"), default=None)
    assert found, f"{name} is not installed; `make test-cluster` installs it"
    return found


@pytest.fixture
def servers(tmp_path):
    # PostgreSQL refuses to run as root, and its user cannot enter pytest's folders.
    user = {"user": "nobody"} if os.geteuid() == 0 else {}
    with (
        tempfile.TemporaryDirectory() as folder,
        ExitStack() as started,
        (tmp_path / "servers.log").open("w") as log,
    ):
        if user:
            shutil.chown(folder, **user)
        options = {"cwd": folder, "stdout": log, "stderr": log, **user}
        redis, postgres = free_port(), free_port()
        subprocess.run(
            [program("initdb"), "-D", "db", "-U", "retcal", "-A", "trust", "-E", "UTF8", "-N"],
            check=True,
            **options,
        )
        for command in (
            [program("postgres"), "-D", "db", "-h", "127.0.0.1", "-p", str(postgres), "-k", "", "-F"],
            [program("redis-server"), "--bind", "127.0.0.1", "--port", str(redis), "--save", ""],
        ):
            started.callback(end, subprocess.Popen(command, **options))
        wait_for(lambda: listens(redis) and listens(postgres))
        yield f"redis://127.0.0.1:{redis}/0", f"postgresql://retcal@127.0.0.1:{postgres}/postgres"


@contextmanager
def two_workers(retcal, folder, monkeypatch):
    with ExitStack() as stack:
        workers = []
        for number in range(2):
            # Each worker stands for a machine, with a device and a device lock of its own.
            monkeypatch.setenv("RETCAL_LOCK_DIR", str(folder / f"machine-{number}"))
            serving = retcal.serving("worker", "--device", "cpu", log=folder / f"worker-{number}.log")
            workers.append(stack.enter_context(serving))
        yield workers


def descendants(process):
    return {child.pid for child in psutil.Process(process.pid).children(recursive=True)}


def test_the_broker_hands_no_long_arm_to_a_second_worker(servers, retcal, home):
    from retcal_assets.evaluation.running.cluster import _app

    retcal("init")
    retcal.configure(
        SETTINGS.format(size=24) + '[cluster]\nbroker = "{}"\npostgres = "{}"\nworkers = 2\n'.format(*servers)
    )
    with _app(Study(home)).connection_for_read() as connection:
        assert connection.default_channel.qos.visibility_timeout > 365 * 86_400


def test_a_study_survives_the_loss_of_a_worker(servers, unrun, retcal, home, tmp_path, monkeypatch):
    shutil.copytree(unrun, home)
    retcal("arm", "add", "third", write_arm(home / "models/third", noise=0.5))
    alone = Retcal(shutil.copytree(home, tmp_path / "alone"))
    alone("run")

    broker, postgres = servers
    monkeypatch.setenv("STUDY_DATABASE", postgres)
    retcal.configure(
        SETTINGS.format(size=24)
        + f'[cluster]\nbroker = "{broker}"\npostgres = "$STUDY_DATABASE"\nworkers = 2\n'
    )
    holds = [home / f"models/hold-{arm}-2" for arm in ("parent", "third")]
    for hold in holds:
        hold.touch()
    with two_workers(retcal, tmp_path, monkeypatch) as workers, ExitStack() as stack:
        untouched = (home / "warehouse.duckdb").read_bytes()
        run = retcal.start("run")
        stack.callback(end, run)
        wait_for(lambda: len(events(home, "generate")) == 4 or run.poll() is not None)
        assert run.poll() is None, run.stderr.read()
        engines = {event["pid"] for event in events(home, "load")}
        assert [len(engines & descendants(worker)) for worker in workers] == [1, 1]
        assert (len(stored(home)), (home / "warehouse.duckdb").read_bytes() == untouched) == (2, True)

        workers[0].kill()
        workers[0].wait()
        wait_for(lambda: sum(map(psutil.pid_exists, engines)) == 1)
        for hold in holds:
            hold.unlink()
        _, errors = run.communicate(timeout=300)
        assert (run.returncode, "queued again" in errors) == (0, True), errors
        assert (len(stored(home)), outcome(home)) == (6, outcome(alone.home))
        on_cluster = retcal("gate", "tuned", "--json", code=None).json
        on_one_machine = alone("gate", "tuned", "--json", code=None).json
        assert on_cluster == on_one_machine | {"started_at": on_cluster["started_at"]}


def test_a_checks_candidates_run_side_by_side_on_the_workers(servers, retcal, home, tmp_path, monkeypatch):
    retcal("init")
    retcal.configure(
        SETTINGS.format(size=24) + '[cluster]\nbroker = "{}"\npostgres = "{}"\nworkers = 2\n'.format(*servers)
    )
    scripts = {"parent": {}, "same": {}, "weak": {"ability": 0.1}}
    folders = [write_arm(home / "models" / name, **script) for name, script in scripts.items()]
    holds = [home / f"models/hold-{arm}-1" for arm in ("same", "weak")]
    for hold in holds:
        hold.touch()

    def engines_of_candidates():
        return {event["pid"] for event in events(home, "generate") if event["arm"] != "parent"}

    with two_workers(retcal, tmp_path, monkeypatch) as workers, ExitStack() as stack:
        check = retcal.start("check", *folders, "--protocol", "pooled_k2", "--json")
        stack.callback(end, check)
        wait_for(lambda: len(engines_of_candidates()) == 2 or check.poll() is not None)
        assert check.poll() is None, check.stderr.read()
        assert [len(engines_of_candidates() & descendants(worker)) for worker in workers] == [1, 1]
        for hold in holds:
            hold.unlink()
        out, errors = check.communicate(timeout=300)

    assert check.returncode == 1, errors
    verdicts = {result["arm"]: result["verdict"] for result in json.loads(out)["results"]}
    assert verdicts == {"same": "pass", "weak": "fail"}
    assert len(stored(home)) == 6
    instance = open_instance(Study(home))
    assert [(run.job_name, run.is_success) for run in instance.get_runs()] == [("check", True)]
    assert len(instance.get_materialized_partitions(dg.AssetKey("grades"))) == 6
