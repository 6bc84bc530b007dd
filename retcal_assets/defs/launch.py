"""Running a job in this process, in the study's own instance, so that the UI shows it like any other."""

import uuid
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import dagster as dg
from dagster._core.errors import DagsterAssetCheckFailedError

from retcal_assets.defs import jobs
from retcal_assets.defs.gate import gate_asset
from retcal_assets.defs.instance import open_instance
from retcal_assets.defs.runs import POOL, run_lease, study_resource, sweep, wait_for_slot
from retcal_assets.errors import RetcalError
from retcal_assets.evaluation.looks import unanswered_screens
from retcal_assets.evaluation.running.grades import needs_grading
from retcal_assets.evaluation.verdicts.history import History
from retcal_assets.evaluation.verdicts.verdict import Verdict
from retcal_assets.models.server import refuse_secrets
from retcal_assets.store.schema import Row
from retcal_assets.store.study import REPORT_FILE, Study


class Launch:
    """One run of a job, or of the `only` assets of it. `configs` are by asset, as in the Launchpad."""

    def __init__(self, study: Study, name: str, only: list[str] | None = None, **configs: Row) -> None:
        self._study, self._configs, self._id = study, configs, str(uuid.uuid4())
        self._reported: Sequence[dg.EventLogEntry] = []
        refuse_secrets(configs.get("authenticated_composites", {}).get("source") or "")
        question = configs.get("gate_verdicts", {})
        arms = [*question.get("arms", ()), *(question.get("against") or [study.config.parent])]
        needs_device = (
            not question.get("screens")
            or question.get("pick")
            or unanswered_screens(study.catalog(), arms, question["screens"])
        )
        assets = [*jobs.ASSETS, gate_asset(POOL if needs_device else None)]
        resources = {"study": study_resource(study), "io_manager": dg.mem_io_manager}
        self._job = dg.Definitions(
            assets, jobs=[jobs.job(name, assets=only)], resources=resources
        ).resolve_job_def(name)

    def run(self) -> "Launch":
        """Raise what the assets raise. A failed check fails the run, but has said its piece as a warning."""
        study, instance = self._study, open_instance(self._study)
        config = jobs.ops(**self._configs)
        config["loggers"] = {"console": {"config": {"log_level": "CRITICAL"}}}
        if any(op.pool for op in self._job.graph.iterate_op_defs()):
            wait_for_slot(study, instance)
        try:
            with run_lease(study, self._id), suppress(DagsterAssetCheckFailedError):
                self._job.execute_in_process(config, instance, run_id=self._id)
        except BaseException as error:
            sweep(study, instance)
            if isinstance(error, dg.DagsterResourceFunctionError):
                raise error.user_exception from None
            if isinstance(error, dg.DagsterInvalidConfigError):
                raise RetcalError(error.errors[0].message) from error
            raise
        finally:
            self._reported = instance.all_logs(self._id, dg.DagsterEventType.ASSET_MATERIALIZATION)
            instance.dispose()
        return self

    def reported(self, key: str) -> Any:
        """A value from the metadata that the run's assets gave, also if it failed afterwards."""
        for entry in self._reported:
            if entry.asset_materialization and (found := entry.asset_materialization.metadata.get(key)):
                return found.value
        return None


def fill_grid(study: Study, **choice: Any) -> None:
    """What the other arms finished is graded and read out, also when one failed."""
    try:
        Launch(study, "fill_grid", completions=choice).run()
    except RetcalError:
        if any(needs_grading(cell) for _, cell in study.catalog().cells()):
            Launch(study, "refresh").run()
        raise


def gate(study: Study, **question: Any) -> tuple[list[Verdict], RetcalError | None]:
    """The verdicts, and the error that kept any arm from one."""
    launch, failure = Launch(study, "gate", ["gate_verdicts"], gate_verdicts=question), None
    try:
        launch.run()
    except RetcalError as error:
        if not launch.reported("attempts"):
            raise
        failure = error
    history = History(study.catalog())
    by_id = {plan.attempt_id: plan for plan in history.plans}
    return [history.verdict(by_id[key]) for key in launch.reported("attempts")], failure


def write_report(study: Study, path: Path | None = None) -> Path:
    target = (path or study.home / REPORT_FILE).resolve()
    Launch(study, "write_report", report={"path": str(target)}).run()
    return target
