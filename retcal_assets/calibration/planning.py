"""Planning gates from a study's own noise, or from a stated one."""

from pathlib import Path
from statistics import median

from retcal_assets.calibration.readout import start_screens, study_readout
from retcal_assets.config import Config
from retcal_assets.errors import RetcalError
from retcal_assets.evaluation.evidence.pairing import pair
from retcal_assets.evaluation.plans.policy import find_benchmarks, gate_band
from retcal_assets.evaluation.tasks.screens import taken_prompts
from retcal_assets.stats.noise import noise_from_pairs, noise_from_sd
from retcal_assets.stats.pairs import Differences
from retcal_assets.stats.planning import Plan, error_rates, plan
from retcal_assets.stats.rules import Rule
from retcal_assets.stats.thresholds import REFERENCE_SIZE
from retcal_assets.stats.tolerance import supported
from retcal_assets.stats.variance import pooled_skills
from retcal_assets.store.catalog import Catalog
from retcal_assets.store.schema import Row
from retcal_assets.store.study import SETTINGS_FILE, Study
from retcal_assets.suites import Suite

REFERENCE_SD = 4.3
"""The published study's noise on 104 tasks, which stands in before a study has measured its own."""
ASSUMED_FLIPS = 0.06


def plan_gates(
    home: Path,
    *,
    sd: float | None,
    size: int | None,
    band: float | None,
    loss: float | None,
    false_fail: float,
    miss: float,
) -> tuple[Plan | None, list[Row]]:
    """The plan for screens, and the benchmarks' tolerances. With a stated SD, `home` need not be a study."""
    catalog = Study(home).catalog() if sd is None or (home / SETTINGS_FILE).exists() else None
    readout = study_readout(catalog) if catalog else None
    benchmarks = supported_tolerances(catalog) if catalog else []
    measured = noise_from_pairs(list(readout.pairs.values())) if readout and sd is None else None
    if sd is not None:
        noise = noise_from_sd(sd, size or (readout.size if readout else REFERENCE_SIZE))
    elif size is not None:
        raise RetcalError("--size goes with --sd. The study's own noise is for its own screens.")
    elif measured:
        noise = measured
    elif benchmarks:
        return None, benchmarks
    else:
        raise RetcalError(
            "The study has not measured its noise yet. Calibrate it first, or state an SD with --sd."
        )
    return plan(
        noise,
        gate_band(catalog.config if catalog else Config(), noise.size, band),
        start_screens=start_screens(readout.calibration if readout and sd is None else None),
        screens_per_look=catalog.config.gate.screens_per_look if catalog else 1,
        loss=loss,
        false_fail=false_fail,
        miss=miss,
    ), benchmarks


def supported_tolerances(catalog: Catalog) -> list[Row]:
    """For each benchmark, the least tolerance at which a harmless arm passes them all 95% of the time."""
    benchmarks = find_benchmarks([screen for screen in catalog.screens.values() if screen.seed is None], ())
    parent, rows = catalog.config.parent, []
    for name, screens in benchmarks.items():
        arms = [arm for arm in catalog.arms if arm != parent and parent in catalog.grid]
        seen = []
        for arm in arms:
            paired = pair(catalog, arm, parent, screens).screens(catalog.config.grading.rule)
            skills = pooled_skills(paired) if paired else None
            if skills:
                seen.append(Differences.pooled(skills.values()))
        # What an arm lost on the whole is no noise.
        rates = [flips.squares / flips.tasks - (flips.total / flips.tasks) ** 2 for flips in seen]
        tasks = max((flips.tasks for flips in seen), default=sum(screen.size for screen in screens))
        rate = median(rates or [ASSUMED_FLIPS])
        tolerance = supported(tasks, rate, len(benchmarks))
        rows.append(
            {"name": name, "tasks": tasks, "flip_rate": rate, "measured": bool(rates), "tolerance": tolerance}
        )
    return rows


def pool_power(catalog: Catalog, suite: Suite) -> str | None:
    """What a pool's screens can detect, since their size is set by how many tasks there are."""
    if suite.screens_left is None:
        return None
    band = gate_band(catalog.config, suite.size)
    noise = noise_from_sd(REFERENCE_SD * (suite.size / REFERENCE_SIZE) ** 0.5, suite.size)
    rates = error_rates(Rule("calibrated", band), noise)
    undecided = max(rates.undecided_no_loss or 0, rates.undecided_at_loss or 0)
    return (
        f"The pool has tasks for about {suite.screens_left(taken_prompts(catalog))} more screens of {suite.size}. "
        f"If about 18% of tasks flip, a gate takes {rates.screens_no_loss:.1f} of them on average, fails a "
        f"harmless arm {rates.false_fail:.1%} of the time, misses a loss of {rates.loss:.3g} tasks "
        f"{rates.missed_loss:.1%} of the time, and is undecided up to "
        f"{undecided:.0%} of the time. "
        "`retcal plan` uses the measured noise."
    )
