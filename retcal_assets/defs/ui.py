"""Starting the Dagster UI and its daemon for a study."""

import os
import signal
import socket
import warnings
from zoneinfo import available_timezones

from dagster._cli import cli
from dagster._utils.schedules import is_valid_cron_string

from retcal_assets.defs.instance import dagster_home, open_instance
from retcal_assets.errors import RetcalError
from retcal_assets.store.study import HOME_VARIABLE, SETTINGS_FILE, Study

LOOPBACK = "127.0.0.1"
_WORKSPACE = "load_from: [{python_module: {module_name: retcal_assets.definitions, location_name: retcal}}]\n"


def serve(study: Study, port: int) -> None:
    if schedule := study.config.schedule:
        where = study.home / SETTINGS_FILE
        if not is_valid_cron_string(schedule.cron):
            raise RetcalError(
                f"{where}: schedule.cron: {schedule.cron!r} is not a cron line such as '0 3 * * *'."
            )
        if schedule.timezone not in available_timezones():
            raise RetcalError(
                f"{where}: schedule.timezone: {schedule.timezone!r} is not a zone such as 'Europe/Oslo'."
            )
    try:
        socket.create_server((LOOPBACK, port)).close()
    except OSError as error:
        raise RetcalError(
            f"Port {port} cannot be used ({os.strerror(error.errno or 0)}). Choose another with --port."
        ) from error
    open_instance(study).dispose()
    home = dagster_home(study)
    (home / "workspace.yaml").write_text(_WORKSPACE)
    os.environ |= {
        HOME_VARIABLE: str(study.home),
        "DAGSTER_HOME": str(home),
        "DAGSTER_DISABLE_TELEMETRY": "1",
    }
    # `dagster dev` takes settings from a .env or dagster.yaml in the working directory.
    os.chdir(home)
    # A shell starts background jobs with SIGINT ignored, and Dagster then ignores SIGTERM too.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    print(f"The Dagster UI is starting at http://{LOOPBACK}:{port}. Ctrl-C stops it.", flush=True)
    warnings.filterwarnings("ignore", "Function `dev_command` is superseded")
    cli(
        f"dev -w workspace.yaml --host {LOOPBACK} --port {port} --log-level warning".split(),
        standalone_mode=False,
    )
