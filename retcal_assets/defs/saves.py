"""The process in which `RetentionCallback` checks one save. The question and the answer are JSON."""

import json
import logging
import sys
from collections.abc import Sequence
from typing import Any

from retcal_assets.defs.checking import check
from retcal_assets.errors import RetcalError
from retcal_assets.evaluation.request import CheckRequest
from retcal_assets.evaluation.verdicts.verdict import Verdict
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

    def gate(redraw: bool) -> Verdict:
        answer = check(path, CheckRequest(base, [folder], suites, redraw=redraw, checkpoint=True, **options))
        answer.raise_errors()
        return answer.results[0]

    verdict = gate(redraw=False)
    pinned = Study(path).catalog().pinned
    saves = sum(arm.files.run == pinned[verdict.arm].files.run for arm in pinned.values())
    # The more saves a run has, the likelier a fail by chance, and so the more fails it takes to stop it.
    retries = fails_to_stop(saves) - 1 if stop else 0
    for _ in range(retries):
        if verdict.verdict != "fail":
            break
        log.info("%s fails. Before training is stopped, it is tried on fresh screens.", verdict.arm)
        verdict = gate(redraw=True)
    return {"result": verdict.model_dump(), "stop": stop and verdict.verdict == "fail"}


if __name__ == "__main__":
    log_to_stderr()
    try:
        print(json.dumps(check_save(**json.load(sys.stdin)), default=str))
    except (RetcalError, OSError) as error:
        print(json.dumps({"error": str(error)}))
