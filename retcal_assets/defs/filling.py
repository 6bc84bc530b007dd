"""Filling cells: one `completions` run per load of a model, each followed by its grades.

With several devices or a cluster, the runs go side by side, each in a process of its own (a lane).
"""

import json
import logging
import subprocess
import sys
import time
import uuid
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass

import dagster as dg

from retcal_assets.defs import partitions
from retcal_assets.defs.cells import visits
from retcal_assets.defs.instance import open_instance, parallel_arms
from retcal_assets.defs.launch import materialize_cells
from retcal_assets.defs.leases import ABANDONED_TAG, abandon, sweep, wait_for_slot
from retcal_assets.errors import RetcalError
from retcal_assets.study.folder import Study
from retcal_assets.study.running import Work

log = logging.getLogger(__name__)

_TRIES = 3
Visit = tuple[str, list[str]]


def fill(study: Study, work: Work) -> dict[str, str]:
    """Do the work. An arm that fails does not stop the others: it is returned, with the cause."""
    partitions.register(open_instance(study), study.catalog())
    cells = [(arm, screen) for arm, screens in work.items() for screen in screens]
    queue = deque(visits(cells, study.config.engine.order))
    failures: dict[str, str] = {}
    run = _side_by_side if study.config.cluster or parallel_arms(study) > 1 else _in_turn
    for (arm, screens), problem in run(study, queue):
        if problem:
            failures.setdefault(arm, problem)
            for visit in [visit for visit in queue if visit[0] == arm]:
                queue.remove(visit)
        catalog = study.catalog()
        if stored := [screen for screen in screens if arm in catalog.grid and not catalog.lacks(arm, screen)]:
            materialize_cells(study, "grades", arm, stored)
        if not problem and len(stored) < len(screens):
            failures[arm] = f"Arm {arm} still lacks cells: it, or study.toml, was changed while it ran."
    return failures


def _in_turn(study: Study, queue: deque[Visit]) -> Iterator[tuple[Visit, str | None]]:
    while queue:
        visit, problem = queue.popleft(), None
        wait_for_slot(study, open_instance(study))
        try:
            materialize_cells(study, "completions", *visit)
        except RetcalError as error:
            problem = str(error)
        yield visit, problem


@dataclass
class _Lane:
    visit: Visit
    run_id: str
    process: "subprocess.Popen[bytes]"

    def end(self, instance: dg.DagsterInstance) -> None:
        self.process.kill()
        self.process.communicate()
        abandon(instance, self.run_id)


def _side_by_side(study: Study, queue: deque[Visit]) -> Iterator[tuple[Visit, str | None]]:
    instance, lanes, tries = open_instance(study), list[_Lane](), Counter[str]()
    try:
        while queue or lanes:
            while queue and len(lanes) < parallel_arms(study):
                lanes.append(_start(study, queue.popleft()))
            time.sleep(0.3)
            sweep(study, instance)
            for lane in list(lanes):
                run = instance.get_run_by_id(lane.run_id)
                lost = bool(run and ABANDONED_TAG in run.tags)
                if not lost and lane.process.poll() is None:
                    continue
                lanes.remove(lane)
                lane.end(instance)
                arm = lane.visit[0]
                tries[arm] += lost
                if lost and tries[arm] < _TRIES:
                    log.warning(
                        "The process that ran %s has died. Its unfinished cells are queued again.", arm
                    )
                    queue.appendleft(lane.visit)
                else:
                    yield lane.visit, _problem(instance, lane)
    finally:
        for lane in lanes:
            lane.end(instance)


def _start(study: Study, visit: Visit) -> _Lane:
    run_id = str(uuid.uuid4())
    # The lane reads its orders from this pipe, and ends when the pipe closes, however we end.
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", "retcal_assets.defs.lane"], stdin=subprocess.PIPE, start_new_session=True
    )
    assert process.stdin
    process.stdin.write(json.dumps([str(study.home), run_id, *visit]).encode() + b"\n")
    process.stdin.flush()
    return _Lane(visit, run_id, process)


def _problem(instance: dg.DagsterInstance, lane: _Lane) -> str | None:
    run = instance.get_run_by_id(lane.run_id)
    if run and run.is_success:
        return None
    for record in instance.all_logs(lane.run_id, of_type=dg.DagsterEventType.STEP_FAILURE):
        if error := record.get_dagster_event().step_failure_data.error:
            cause = error.cause or error
            message = cause.message.strip()
            return message.partition(": ")[2] if cause.cls_name == RetcalError.__name__ else message
    return f"Arm {lane.visit[0]}: its process ended without a result (Dagster run {lane.run_id})."
