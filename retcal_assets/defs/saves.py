"""The process in which `RetentionCallback` checks one save. The question and the answer are JSON."""

import json
import logging
import sys
from collections.abc import Sequence
from typing import Any

from retcal_assets.defs.checking import check
from retcal_assets.errors import RetcalError
from retcal_assets.evaluation.request import CheckRequest
from retcal_assets.messages import log_to_stderr
from retcal_assets.stats.stopping import fails_to_stop
from retcal_assets.store.schema import Row
from retcal_assets.store.study import SETTINGS_FILE, Study, find_home

log = logging.getLogger("retcal_assets")


def check_save(
    base: str, folder: str, stop: bool, suites: Sequence[str], home: str | None, **options: Any
) -> Row:
    path = find_home(home, start=True)
    if not (path / SETTINGS_FILE).exists():
        options["engine"] = "transformers"  # vLLM is slow to start, and takes all the memory that is free.

    def gate(redraw: bool) -> Row:
        request = CheckRequest(base, [folder], suites, redraw=redraw, checkpoint=True, **options)
        answer, error = check(path, request)
        if error:
            raise error
        return dict(answer["results"][0])

    result = gate(redraw=False)
    pinned = Study(path).catalog().pinned
    saves = sum(arm.files.run == pinned[result["arm"]].files.run for arm in pinned.values())
    for _ in range(fails_to_stop(saves) - 1 if stop else 0):
        if result["verdict"] == "fail":
            log.info("%s fails. Before training is stopped, it is tried on fresh screens.", result["arm"])
            result = gate(redraw=True)
    return {"result": result, "stop": stop and result["verdict"] == "fail"}


if __name__ == "__main__":
    log_to_stderr()
    try:
        print(json.dumps(check_save(**json.load(sys.stdin)), default=str))
    except (RetcalError, OSError) as error:
        print(json.dumps({"error": str(error)}))
