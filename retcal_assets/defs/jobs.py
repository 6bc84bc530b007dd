"""The jobs that materialize assets. The job `check` is in `checking.py`."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import dagster as dg

from retcal_assets.defs import cells, inputs, results
from retcal_assets.defs.instance import AUTOMATION_TAG

ASSETS: Sequence[Any] = dg.load_assets_from_modules([inputs, cells, results])
"""All but the gate, which is made with or without the pool."""


class AssetJob(NamedTuple):
    assets: list[str]
    description: str


_READOUT = ["grades", "pooled_readout", "stability_flags"]
_IMPORT = ["imported_results", "historical_readings", *_READOUT]
JOBS = {
    "add_arm": AssetJob(["authenticated_composites"], "Step 1: pin the parent, and then each checkpoint."),
    "draw_screens": AssetJob(["frozen_screens"], "Step 2: draw calibration screens, or freeze task files."),
    "fill_grid": AssetJob(
        ["completions", *_READOUT], "Step 3: run the missing cells. It needs no partition or config."
    ),
    "gate": AssetJob(
        ["gate_verdicts", "report"], "Step 4: pass or fail an arm. The verdict is on gate_verdicts."
    ),
    "import_results": AssetJob(_IMPORT, "Bring in results made elsewhere."),
    "refresh": AssetJob(
        _IMPORT, "Grade what is ungraded, and bring the readout and the warehouse up to date."
    ),
    "write_report": AssetJob(["report"], "Write the HTML page."),
    "rescreen": AssetJob(["frozen_screens", "completions", *_READOUT], "Draw one more screen, and run it."),
    "grade_cell": AssetJob(["grades"], "Grade the stored completions of the chosen cells."),
    "completions_on_workers": AssetJob(["completions"], "Run the chosen cells on the cluster."),
}


def ops(**configs: dict[str, Any]) -> dict[str, Any]:
    return {"ops": {name: {"config": config} for name, config in configs.items()}}


DEFAULT_CONFIGS = {
    "add_arm": ops(authenticated_composites={"name": None, "source": None}),
    "draw_screens": ops(frozen_screens={"count": 4}),
    "gate": ops(gate_verdicts={"arms": [], "against": []}),
}
"""What each job's Launchpad opens with. "Materialize all" launches it unseen, so it must be fit to run as it is."""


def linked(text: str | None) -> str:
    """Link the jobs that a description names to their Launchpads, for which the UI shows no tab."""
    return re.sub(r"job `(\w+)`", r"job [\1](/locations/retcal/jobs/\1/playground)", text or "")


def job(name: str, config: dict[str, Any] | None = None, assets: list[str] | None = None) -> Any:
    """`assets` narrows it to some of its own."""
    return dg.define_asset_job(
        name,
        dg.AssetSelection.assets(*(assets or JOBS[name].assets)),
        config=config,
        description=linked(f"{JOBS[name].description} Open the Launchpad of the job `{name}`."),
        run_tags={AUTOMATION_TAG: "true"} if name == "rescreen" else None,
    )
