"""The jobs: what the Launchpad offers, and what commands, the API and the automation launch."""

from typing import Any

import dagster as dg

from retcal_assets.defs import cells, inputs, results

ASSETS = dg.load_assets_from_modules([inputs, cells, results])
"""All but the gate, which is made with or without the pool."""
AUTOMATION_TAG = "retcal/automation"

_READOUT = ["grades", "pooled_readout", "stability_flags"]
JOBS: dict[str, tuple[list[str], str]] = {
    "add_arm": (
        ["authenticated_composites"],
        "Step 1: pin a model. Do so for the parent, and for each checkpoint.",
    ),
    "draw_screens": (["frozen_screens"], "Step 2: draw calibration screens, or freeze task files."),
    "fill_grid": (
        ["completions", *_READOUT],
        "Step 3: run the missing cells, and measure the noise. It needs no config.",
    ),
    "gate": (
        ["gate_verdicts", "report"],
        "Step 4: pass or fail an arm. The verdict is on the asset gate_verdicts.",
    ),
    "import_results": (
        ["imported_results", "historical_readings", *_READOUT],
        "Bring in results made elsewhere.",
    ),
    "refresh": (_READOUT, "Grade what is ungraded, and bring the readout and the warehouse up to date."),
    "write_report": (["report"], "Write the HTML page."),
    "rescreen": (
        ["frozen_screens", "completions", *_READOUT],
        "Draw one more calibration screen, and run it.",
    ),
    "grade_cell": (["grades"], "Grade the stored completions of the chosen cells."),
    "completions_on_workers": (["completions"], "Run the chosen cells on the cluster."),
}


def ops(**configs: dict[str, Any]) -> dict[str, Any]:
    return {"ops": {name: {"config": config} for name, config in configs.items()}}


def scaffolds(parent: str) -> dict[str, dict[str, Any]]:
    """What each job's Launchpad opens with."""
    return {
        "add_arm": ops(
            authenticated_composites={
                "name": f"<a name; the study's parent is called {parent}>",
                "source": "<a folder or Hub id>",
            }
        ),
        "draw_screens": ops(frozen_screens={"count": 4}),
        "gate": ops(gate_verdicts={"arms": ["<the name of the arm to gate>"], "against": [parent]}),
        "import_results": ops(imported_results={"paths": ["<a file or folder of results>"]}),
        "rescreen": ops(frozen_screens={"count": 1}),
    }


def job(name: str, config: dict[str, Any] | None = None, assets: list[str] | None = None) -> Any:
    selection, description = JOBS[name]
    tags = {AUTOMATION_TAG: "true"} if name == "rescreen" else None
    chosen = dg.AssetSelection.assets(*(assets or selection))
    return dg.define_asset_job(name, chosen, config=config, description=description, run_tags=tags)
