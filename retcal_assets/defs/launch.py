"""A command's run of one of the jobs that materialize assets."""

from pathlib import Path
from typing import Any

import dagster as dg

from retcal_assets.defs import jobs, private_dagster
from retcal_assets.defs.gate import gate_asset
from retcal_assets.defs.instance import QUIET_CONSOLE, open_instance, own_run
from retcal_assets.defs.runs import POOL, resources, wait_for_slot
from retcal_assets.errors import RetcalError
from retcal_assets.evaluation.running.cells import unanswered_screens
from retcal_assets.evaluation.running.grades import needs_grading
from retcal_assets.evaluation.verdicts.history import History
from retcal_assets.evaluation.verdicts.verdict import Verdict
from retcal_assets.models.server import refuse_secrets
from retcal_assets.store.schema import Row
from retcal_assets.store.study import REPORT_FILE, Study


class Launch:
    """One run of a job, or of the `only` assets of it. `configs` are by asset, as in the Launchpad."""

    def __init__(self, study: Study, name: str, only: list[str] | None = None, **configs: Row) -> None:
        refuse_secrets(configs.get("authenticated_composites", {}).get("source") or "")
        self._study = study
        self._run_config = jobs.ops(**configs) | QUIET_CONSOLE
        self._materializations: list[dg.AssetMaterialization] = []

        gate_runs_models = "gate_verdicts" in configs and _runs_models(study, configs["gate_verdicts"])
        self._needs_device = gate_runs_models or "completions" in jobs.JOBS[name].assets
        definitions = dg.Definitions(
            assets=[*jobs.ASSETS, gate_asset(POOL if gate_runs_models else None)],
            jobs=[jobs.job(name, assets=only)],
            resources=resources(study),
        )
        self._job = definitions.resolve_job_def(name)

    def run(self) -> "Launch":
        """Raise what the assets raise."""
        instance = open_instance(self._study)
        if self._needs_device:
            wait_for_slot(self._study.home, instance)
        with own_run(self._study) as run_id:
            try:
                self._job.execute_in_process(self._run_config, instance, run_id=run_id)
            finally:
                self._materializations = private_dagster.materializations_of_run(instance, run_id)
        return self

    def reported(self, key: str) -> Any:
        """A value from the metadata that the run's assets gave, also if it failed afterwards."""
        for materialization in self._materializations:
            if key in materialization.metadata:
                return materialization.metadata[key].value
        return None


def _runs_models(study: Study, question: Row) -> bool:
    if not question.get("screens"):
        return True
    controls = question.get("against") or [study.config.parent]
    return bool(unanswered_screens(study.catalog(), [*question["arms"], *controls], question["screens"]))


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
    launch = Launch(study, "gate", ["gate_verdicts"], gate_verdicts=question)
    failure = None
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
