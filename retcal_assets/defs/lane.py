"""The process of one `completions` run, when several go side by side. `filling.py` starts it."""

import json
import os
import sys
import threading
from contextlib import suppress
from pathlib import Path

from retcal_assets.errors import RetcalError
from retcal_assets.messages import log_to_stderr


def _end_with_parent() -> None:
    os.read(0, 1)
    os._exit(2)


def main() -> None:
    home, run_id, arm, screens = json.loads(sys.stdin.readline())
    threading.Thread(target=_end_with_parent, daemon=True).start()
    log_to_stderr()

    from retcal_assets.defs.launch import materialize_cells
    from retcal_assets.study.folder import Study

    study = Study(Path(home))
    if study.config.cluster:
        from retcal_assets.defs.cluster import run_on_worker

        run_on_worker(study, arm, screens, run_id)
    else:
        # The parent reads the cause from the run's log.
        with suppress(RetcalError):
            materialize_cells(study, "completions", arm, screens, run_id)


if __name__ == "__main__":
    main()
