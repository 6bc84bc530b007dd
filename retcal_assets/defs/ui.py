"""Starting the Dagster UI and its daemon."""

import os
import runpy
import signal
import socket
import sys
import warnings
from pathlib import Path
from zoneinfo import available_timezones

import dagster as dg

from retcal_assets.defs import private_dagster
from retcal_assets.defs.checking import WORKING_FOLDER_VARIABLE
from retcal_assets.defs.instance import dagster_home, instance_at, open_instance
from retcal_assets.engines import default_devices
from retcal_assets.errors import RetcalError
from retcal_assets.store.study import HOME_VARIABLE, SETTINGS_FILE, Study

LOOPBACK = "127.0.0.1"
_WORKSPACE = "load_from: [{python_module: {module_name: retcal_assets.definitions, location_name: retcal}}]\n"


def serve(home: Path, port: int) -> None:
    """Run `dagster dev`. Where `home` holds no study yet, the job `check` starts one."""
    study = Study(home) if (home / SETTINGS_FILE).exists() else None
    if study:
        _require_valid_schedule(study)
    _require_free_port(port)
    private_dagster.disconnect(open_instance(study) if study else instance_at(home, len(default_devices())))

    folder = dagster_home(home)
    (folder / "workspace.yaml").write_text(_WORKSPACE)
    os.environ |= {
        HOME_VARIABLE: str(home),
        WORKING_FOLDER_VARIABLE: str(Path.cwd()),
        "DAGSTER_HOME": str(folder),
        "DAGSTER_DISABLE_TELEMETRY": "1",
    }
    # `dagster dev` takes settings from a .env or dagster.yaml in the working directory.
    os.chdir(folder)
    # A shell starts background jobs with SIGINT ignored, and Dagster then ignores SIGTERM too.
    signal.signal(signal.SIGINT, signal.default_int_handler)

    address = f"http://{LOOPBACK}:{port}"
    print(f"The Dagster UI is starting at {address}. Ctrl-C stops it.")
    print(f"To check a model, open {address}/locations/retcal/jobs/check/playground", flush=True)
    if not study:
        print(f"The first check starts a study in {home}.", flush=True)
    warnings.filterwarnings("ignore", "Function `dev_command` is superseded")
    # In this process, so that the UI ends with the command, however that ends.
    sys.argv = f"dagster dev -w workspace.yaml --host {LOOPBACK} --port {port} --log-level warning".split()
    runpy.run_module("dagster", run_name="__main__")


def _require_valid_schedule(study: Study) -> None:
    """Dagster would only say so in the UI, and load none of the jobs."""
    schedule = study.config.schedule
    if not schedule:
        return
    where = study.home / SETTINGS_FILE
    try:
        dg.ScheduleDefinition(job_name="rescreen", cron_schedule=schedule.cron)
    except dg.DagsterInvalidDefinitionError as error:
        raise RetcalError(
            f"{where}: schedule.cron: {schedule.cron!r} is not a cron line such as '0 3 * * *'."
        ) from error
    if schedule.timezone not in available_timezones():
        raise RetcalError(
            f"{where}: schedule.timezone: {schedule.timezone!r} is not a zone such as 'Europe/Oslo'."
        )


def _require_free_port(port: int) -> None:
    try:
        socket.create_server((LOOPBACK, port)).close()
    except OSError as error:
        raise RetcalError(
            f"Port {port} cannot be used ({os.strerror(error.errno or 0)}). Choose another with --port."
        ) from error
