"""The study's calibration, with its stability flags and a sentence on what it means."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from fractions import Fraction
from functools import lru_cache
from itertools import chain
from statistics import fmean

from retcal_assets.config import GradingRule
from retcal_assets.evaluation.evidence.differences import paired
from retcal_assets.evaluation.evidence.pairing import Pairing, choose_screens, missing_notices, pair
from retcal_assets.evaluation.plans.gate_request import ScreenKind, ScreensToRun
from retcal_assets.evaluation.plans.policy import gate_band
from retcal_assets.stats.pairs import PairedScreen
from retcal_assets.stats.readout import Calibration, calibrate, stability_flag
from retcal_assets.stats.rules import protocol_screens
from retcal_assets.stats.thresholds import REFERENCE_SIZE, thresholds
from retcal_assets.store import lake_tables as tables
from retcal_assets.store.catalog import Catalog
from retcal_assets.store.records import StoredScreen
from retcal_assets.store.schema import Row
from retcal_assets.store.study import Study


@dataclass(frozen=True)
class Readout:
    parent: str
    suite: str | None
    size: int
    band: Fraction
    parent_correct: dict[str, float]
    pairs: dict[str, list[PairedScreen]]
    calibration: Calibration
    flags: list[Row]
    missing: list[tuple[str, str]]
    refusals: list[str]
    warnings: list[str]

    @property
    def screens(self) -> list[str]:
        shared = {screen.screen for screen in chain.from_iterable(self.pairs.values())}
        return [name for name in self.parent_correct if name in shared]

    def figures(self) -> Row:
        """The study-wide figures."""
        figures = {name: value for name, value in vars(self.calibration).items() if name != "arms"}
        return {**figures, "parent": self.parent, "n_screens": len(self.screens)}

    @property
    def rows(self) -> list[Row]:
        figures = self.figures()
        return [{**figures, **vars(result), "arm": arm} for arm, result in self.calibration.arms.items()]

    def to_json(self) -> Row:
        parent = {
            "screens": list(self.parent_correct),
            "correct": list(self.parent_correct.values()),
            "deltas": [0 for _ in self.parent_correct],
            "pooled_delta": 0.0,
            "delta_sd": None,
            "flip_sd": None,
        }
        return {
            "parent": self.parent,
            "screens": self.screens,
            "arms": {self.parent: parent}
            | {name: asdict(arm) for name, arm in self.calibration.arms.items()},
            **self.figures(),
            "stability_flags": self.flags,
            "suite": self.suite,
            "screen_size": self.size,
            "band": float(self.band),
            "missing_cells": [{"arm": arm, "screen": screen} for arm, screen in self.missing],
            "warnings": self.warnings,
            "summary": self.summary(),
        }

    @property
    def screens_to_run(self) -> int:
        return max(start_screens(self.calibration), self.calibration.screens_needed or 1)

    def summary(self) -> str:
        result = self.calibration
        if result.delta_sd_pooled is None or result.adjudication_protocol is None:
            if result.flip_sd_pooled is None:
                return "There is no calibration yet: it needs an arm that shares two screens with the parent."
            return (
                f"The flips on one screen suggest that an arm's gap to {self.parent} moves by about "
                f"{result.flip_sd_pooled:.1f} of {self.size} tasks from screen to screen. A second screen "
                "is needed to set the protocol."
            )
        noise = (
            f"An unchanged arm's gap to {self.parent} moves by about {result.delta_sd_pooled:.1f} of {self.size} "
            "tasks from one fresh screen to the next"
        )
        if (result.flip_sd_low or 0) > result.delta_sd_pooled:
            return (
                f"{noise}, but the flips suggest {result.flip_sd_pooled:.1f}, so these screens probably "
                "agree by luck. A calibrated gate draws as many screens as a pair's own flips need."
            )
        k = self.screens_to_run
        return (
            f"{noise}, so one screen can show only a drop of more than {result.recommended_band:.3g}. To hold an arm "
            f"to a band of {float(self.band):.3g}, "
            + (f"take the mean of {k} screens." if k > 1 else "one screen is enough.")
        )


def start_screens(calibration: Calibration | None) -> int:
    """The screens that a calibrated gate starts with: three, until the study knows better."""
    protocol = calibration.adjudication_protocol if calibration else None
    return protocol_screens(protocol or "pooled_k3") or 3


@lru_cache(maxsize=32)
def read_calibration(catalog: Catalog, parent: str, kind: ScreenKind, band: float | None) -> ScreensToRun:
    """What a gate takes from the calibration."""
    calibration = read_screens(catalog, parent, catalog.calibration.get(kind, []), band=band).calibration
    return ScreensToRun(start_screens(calibration), calibration.screens_needed)


def read_out(catalog: Catalog, parent: str, named: Sequence[str] = ()) -> Readout:
    others = [arm for arm in catalog.arms if arm != parent]
    return read_screens(catalog, parent, *choose_screens(catalog, parent, others, named))


@lru_cache(maxsize=1)
def study_readout(catalog: Catalog) -> Readout | None:
    """The readout against the study's own parent, once it has one."""
    return read_out(catalog, catalog.config.parent) if catalog.config.parent in catalog.grid else None


def read_screens(
    catalog: Catalog,
    parent: str,
    screens: Sequence[StoredScreen],
    notices: Sequence[str] = (),
    band: float | None = None,
) -> Readout:
    rule = catalog.config.grading.rule
    suite, size = screens[0].kind if screens else (None, REFERENCE_SIZE)
    pairings = [pair(catalog, arm, parent, screens) for arm in catalog.arms if arm != parent]
    pairs = {pairing.arm: _of_one_size(pairing, rule) for pairing in pairings if pairing.cells}
    parent_correct = {}
    for screen in screens:
        cell = catalog.grid[parent].get(screen.screen)
        correct = cell.correct(rule) if cell else None
        if correct is not None:
            parent_correct[screen.screen] = correct
    exact_band = gate_band(catalog.config, size, band)
    limits = thresholds(size, **catalog.config.calibration.model_dump())
    calibration = calibrate(parent_correct, pairs, limits, exact_band)
    missing, refusals, of_pairings = [], [], []
    for pairing in pairings:
        refusals += pairing.refusals
        of_pairings += pairing.warnings()
        if not catalog.gated_only(pairing.arm):
            missing += pairing.missing
    missing = list(dict.fromkeys(missing))
    warnings = [
        *notices,
        *filter(None, [catalog.settings_notice()]),
        *missing_notices(missing),
        *of_pairings,
        *calibration.warnings,
        *_level_warnings(catalog, parent, parent_correct, exact_band),
    ]
    return Readout(
        parent=parent,
        suite=suite,
        size=size,
        band=exact_band,
        parent_correct=parent_correct,
        pairs=pairs,
        calibration=calibration,
        flags=[
            row | asdict(stability_flag(calibration.arms.get(row["arm"]), row["delta"]))
            for row in catalog.reading_rows()
        ],
        missing=missing,
        refusals=refusals,
        warnings=list(dict.fromkeys(warnings)),
    )


def _of_one_size(pairing: Pairing, rule: GradingRule) -> list[PairedScreen]:
    """A screen that only partly repeats another stays whole, since a spread needs screens of one size."""
    screens = pairing.screens(rule)
    whole = all(screen.size == pairing.cells[0][0].size for screen in screens)
    return screens if whole else [paired(*cells, rule) for cells in pairing.cells]


def _level_warnings(
    catalog: Catalog, parent: str, correct: dict[str, float], band: Fraction
) -> Iterator[str]:
    """A parent that gets little right, or loses much to format, looks steady and measures nothing."""
    if not correct:
        return
    level = fmean(correct.values())
    if level < 2 * band:
        yield f"{parent} averages only {level:.1f} correct: too little to lose, so no gate can decide."
    cells = [catalog.grid[parent][screen] for screen in correct]
    lenient = fmean(cell.correct("lenient") or 0 for cell in cells)
    if lenient - level > 2 * band:
        yield (
            f"{parent} averages {level:.1f} correct, but {lenient:.1f} under lenient grading, so many of its "
            'errors are of format. Consider rule = "lenient" under [grading].'
        )


def record_readout(study: Study) -> Readout | None:
    """The study's readout. Its figures go on record if they differ from the last."""
    with study.writing() as (catalog, batch):
        readout = study_readout(catalog)
        if readout and readout.pairs:
            figures = {name: readout.figures()[name] for name in tables.READOUTS.dtypes}
            if not any(figures.items() <= row.items() for row in catalog.rows(tables.READOUTS)[-1:]):
                batch.add(tables.READOUTS, [figures])
    return readout


def protocol_change(catalog: Catalog) -> tuple[str, str] | None:
    """The old and the new protocol, if the latest change of the readout changed it."""
    protocols = [row["adjudication_protocol"] for row in catalog.rows(tables.READOUTS)[-2:]]
    return (protocols[0], protocols[1]) if len(set(protocols)) == 2 and None not in protocols else None
