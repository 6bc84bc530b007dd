"""Everything that changes a study, for the command line, the Python API and the automation alike.

Input is checked first, in plain code. Dagster is loaded only once there is something to materialize.
"""

import logging
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from retcal_assets.composites import Composite, pin
from retcal_assets.errors import RetcalError
from retcal_assets.importers import read_results
from retcal_assets.importers.bundle import ImportOptions
from retcal_assets.names import check_name
from retcal_assets.store.lake import Changes
from retcal_assets.study import arms, freezing
from retcal_assets.study.folder import Study
from retcal_assets.study.importing import Import
from retcal_assets.study.marking import needs_grading
from retcal_assets.study.publishing import publish
from retcal_assets.study.running import Work, pending_work

log = logging.getLogger(__name__)

READOUT = ("pooled_readout", "stability_flags")


def materialize(study: Study, assets: Sequence[str], changes: Changes | None = None) -> None:
    from retcal_assets.defs import launch

    launch.materialize(study, assets, changes)


def store(study: Study, asset: str, plan: Callable[[], Changes]) -> None:
    """Plan and store under one lock, so that no other command comes between."""
    with study.writing():
        if changes := plan():
            materialize(study, [asset], changes)
        else:
            # An earlier try may have been killed between storing and publishing.
            publish(study)


def fill(study: Study, work: Work) -> dict[str, str]:
    if not work:
        return {}
    from retcal_assets.defs import filling

    return filling.fill(study, work)


def pin_arm(
    study: Study,
    name: str,
    source: str,
    revision: str | None = None,
    base: str | None = None,
    receipt: Path | None = None,
    for_gate: bool = False,
) -> Composite:
    check_name(name, "arm")
    composite = pin(source, home=study.home, revision=revision, base=base, receipt=receipt)
    add_arm(study, name, composite, for_gate)
    return composite


def add_arm(study: Study, name: str, composite: Composite, for_gate: bool) -> None:
    store(
        study, "authenticated_composites", lambda: arms.plan_arm(study.catalog(), name, composite, for_gate)
    )


def remove_arm(study: Study, name: str) -> None:
    store(study, "authenticated_composites", lambda: arms.plan_removal(study.catalog(), name))


def draw_screens(
    study: Study, count: int, seed: int | None = None, role: str = "calibration", origin: str = "screen new"
) -> list[str]:
    suite = freezing.load_suite(study)
    with study.writing() as catalog:
        seeds = freezing.next_seeds(catalog, count) if seed is None else range(seed, seed + count)
        store(study, "frozen_screens", lambda: freezing.plan_draw(study, suite, seeds, role, origin))
    for note in suite.notes:
        log.info("%s", note)
    if suite.screens_left:
        from retcal_assets.study.planning import pool_power

        log.info("%s", pool_power(study.catalog(), suite))
    return [str(seed) for seed in seeds]


def add_screens(study: Study, files: Sequence[tuple[str, Path]], role: str | None) -> None:
    store(study, "frozen_screens", lambda: freezing.plan_files(study, files, role))


def import_results(study: Study, paths: Sequence[Path], options: ImportOptions, role: str | None) -> Import:
    bundle = read_results(paths, options)
    with study.writing() as catalog:
        result = Import(catalog, bundle, role, screen_named=options.screen is not None)
        materialize(study, ["imported_results", "historical_readings", *READOUT], result.changes)
    for warning in result.warnings:
        log.warning("%s", warning)
    return result


def run(study: Study, arm_names: Sequence[str] = (), screens: Sequence[str] = ()) -> None:
    """Fill what is missing, then refresh the readout, also when an arm failed."""
    catalog = study.catalog()
    work = pending_work(catalog, arm_names, screens)
    if not work and not catalog.cells():
        lacking = "`retcal screen new` draws a screen" if catalog.pinned else "`retcal arm add` pins an arm"
        raise RetcalError(f"There is nothing to run yet: {lacking}.")
    missing = sum(catalog.lacks(arm, screen) for arm, names in work.items() for screen in names)
    log.info("%s", f"{missing} cells to run." if missing else "Every cell is stored, so no model is loaded.")
    failures = fill(study, work)
    materialize(study, READOUT)
    raise_failures(failures)


def raise_failures(failures: Mapping[str, str]) -> None:
    if failures:
        raise RetcalError("\n".join(failures.values()))


def regrade(study: Study) -> int:
    """Grade what is ungraded or from an older grader, apply the rule, and count the cells graded anew."""
    from retcal_assets.defs import launch

    stale: Work = {}
    for arm, cell in study.catalog().cells():
        if needs_grading(cell):
            stale.setdefault(arm, []).append(cell.screen)
    for arm, screens in stale.items():
        launch.materialize_cells(study, "grades", arm, screens)
    materialize(study, READOUT)
    return sum(map(len, stale.values()))


def write_report(study: Study, path: Path | None = None) -> Path:
    from retcal_assets.defs import launch

    target = (path or study.home / "report.html").resolve()
    launch.materialize(study, ["report"], config={"report": {"path": str(target)}})
    return target
