"""The jobs: what the Launchpad offers, and what commands, the API and the automation launch."""

import re
from collections.abc import Sequence
from typing import Any

import dagster as dg

from retcal_assets.defs import cells, inputs, results

ASSETS: Sequence[Any] = dg.load_assets_from_modules([inputs, cells, results])
"""All but the gate, which is made with or without the pool."""
AUTOMATION_TAG = "retcal/automation"

_READOUT = ["grades", "pooled_readout", "stability_flags"]
_IMPORT = ["imported_results", "historical_readings", *_READOUT]
JOBS: dict[str, tuple[list[str], str]] = {
    "add_arm": (["authenticated_composites"], "Step 1: pin the parent, and then each checkpoint."),
    "draw_screens": (["frozen_screens"], "Step 2: draw calibration screens, or freeze task files."),
    "fill_grid": (
        ["completions", *_READOUT],
        "Step 3: run the missing cells. It needs no partition or config.",
    ),
    "gate": (["gate_verdicts", "report"], "Step 4: pass or fail an arm. The verdict is on gate_verdicts."),
    "import_results": (_IMPORT, "Bring in results made elsewhere."),
    "refresh": (_IMPORT, "Grade what is ungraded, and bring the readout and the warehouse up to date."),
    "write_report": (["report"], "Write the HTML page."),
    "rescreen": (["frozen_screens", "completions", *_READOUT], "Draw one more screen, and run it."),
    "grade_cell": (["grades"], "Grade the stored completions of the chosen cells."),
    "completions_on_workers": (["completions"], "Run the chosen cells on the cluster."),
}


def ops(**configs: dict[str, Any]) -> dict[str, Any]:
    return {"ops": {name: {"config": config} for name, config in configs.items()}}


def scaffolds(parent: str) -> dict[str, dict[str, Any]]:
    """What each job's Launchpad opens with. Dagster shows none for a job with partitioned assets."""
    return {
        "add_arm": ops(
            authenticated_composites={
                "name": f"<a name; the study's parent is called {parent}>",
                "source": "<a folder or Hub id>",
            }
        ),
        "draw_screens": ops(frozen_screens={"count": 4}),
        "gate": ops(gate_verdicts={"arms": ["<the name of the arm to gate>"], "against": [parent]}),
    }


def linked(text: str | None) -> str:
    """Link the jobs that a description names to their Launchpads, for which the UI shows no tab."""
    return re.sub(r"job `(\w+)`", r"job [\1](/locations/retcal/jobs/\1/playground)", text or "")


def job(name: str, config: dict[str, Any] | None = None, assets: list[str] | None = None) -> Any:
    selection, description = JOBS[name]
    tags = {AUTOMATION_TAG: "true"} if name == "rescreen" else None
    chosen = dg.AssetSelection.assets(*(assets or selection))
    description += linked(f" Open the Launchpad of the job `{name}`.")
    return dg.define_asset_job(name, chosen, config=config, description=description, run_tags=tags)
