"""A release policy, and the benchmarks that it speaks of."""

import difflib
import math
import re
from collections.abc import Collection, Iterable, Sequence
from fractions import Fraction
from typing import NamedTuple

from pydantic import BaseModel

from retcal_assets.checks.running import advisory_names
from retcal_assets.config import Config, GateConfig
from retcal_assets.errors import RetcalError
from retcal_assets.files import column_name
from retcal_assets.names import listing, repeats_among
from retcal_assets.stats.thresholds import default_band, exact
from retcal_assets.store.records import StoredScreen

EVERY, TOTAL = "*", "total"


class Names(NamedTuple):
    """What a policy can speak of."""

    benchmarks: Collection[str]
    skills: Collection[str]

    def for_option(self, option: str) -> set[str]:
        if option == "advisory":
            return {*self.benchmarks, *self.skills, *advisory_names()}
        return {*self.benchmarks, EVERY} if option == "tolerance" else set(self.benchmarks)


class Policy(BaseModel):
    """Stored with an attempt, and so part of the study's format."""

    tolerance: dict[str, float] = {}
    """Points by benchmark, and under `*` for all others."""
    improve: list[str] = []
    advisory: list[str] = []

    def __bool__(self) -> bool:
        return bool(self.names)

    @property
    def names(self) -> set[str]:
        return {*self.tolerance, *self.improve, *self.advisory}

    def points(self, benchmark: str) -> float | None:
        """The loss that a pass must rule out. A gain is the special case of none. None leaves it to the band."""
        return 0.0 if benchmark in self.improve else self.tolerance.get(benchmark, self.tolerance.get(EVERY))

    def only(self, names: Collection[str]) -> "Policy":
        return Policy(
            tolerance={name: points for name, points in sorted(self.tolerance.items()) if name in names},
            improve=sorted({*self.improve}.intersection(names)),
            advisory=sorted({*self.advisory}.intersection(names)),
        )

    def renamed(self, old: str, new: str) -> "Policy":
        def names(given: Iterable[str]) -> list[str]:
            return [new if name == old else name for name in given]

        tolerance = dict(zip(names(self.tolerance), self.tolerance.values(), strict=True))
        return Policy(tolerance=tolerance, improve=names(self.improve), advisory=names(self.advisory))

    def with_every_for(self, names: Iterable[str]) -> "Policy":
        """The tolerance for all holds only for these."""
        if EVERY not in self.tolerance:
            return self
        own = {name: points for name, points in self.tolerance.items() if name != EVERY}
        spread = {name: self.tolerance[EVERY] for name in names if name not in self.improve}
        return self.model_copy(update={"tolerance": spread | own})

    def over(self, standing: "Policy") -> "Policy":
        """What this says of a name replaces all that `standing` does, and a tolerance for all replaces its own."""
        rest = standing.only(standing.names - self.names)
        return Policy(
            tolerance=({} if EVERY in self.tolerance else rest.tolerance) | self.tolerance,
            improve=[*rest.improve, *self.improve],
            advisory=[*rest.advisory, *self.advisory],
        )


def read_policy(tolerance: Sequence[str], improve: Sequence[str], advisory: Sequence[str]) -> Policy:
    """`tolerance` as it is typed: `1` or `mmlu=1`."""
    points: dict[str, float] = {}
    for given in tolerance:
        name, _, figure = given.rpartition("=")
        is_number = re.fullmatch(r"(\d+\.?\d*|\.\d+)%?", figure.strip())
        value = float(figure.strip().rstrip("%")) if is_number else math.nan
        if not 0 <= value < 100:
            raise RetcalError(
                f"--tolerance takes points from 0 to under 100, as in 1 or mmlu=1, and not {given!r}."
            )
        if points.setdefault(name.strip() or EVERY, value) != value:
            raise RetcalError(f"--tolerance is given twice for {name or 'all benchmarks'}.")
    return Policy(tolerance=points, improve=list(improve), advisory=list(advisory))


def gate_band(config: Config, size: int, band: float | None = None) -> Fraction:
    chosen = config.gate.band if band is None else band
    return default_band(size) if chosen is None else exact(chosen)


def standing_policy(config: GateConfig) -> Policy:
    given = config.tolerance
    points: dict[str, float] = {}
    if isinstance(given, dict):
        points = given
    elif given is not None:
        points = {EVERY: given}
    return Policy(tolerance=points, improve=config.improve, advisory=config.advisory)


def settled(asked: Policy, standing: Policy, here: Names, in_study: Names) -> Policy:
    """The policy of one gate. `study.toml` serves every gate, so it may also name what is only `in_study`."""
    policy = asked.over(standing)
    for option in ("tolerance", "improve", "advisory"):
        known = here.for_option(option)
        _require_known(f"--{option}", getattr(asked, option), known, here)
        known |= in_study.for_option(option)
        _require_known(f"study.toml: gate.{option}", getattr(standing, option), known, here)
    both = [name for name in policy.improve if name in policy.tolerance]
    if both:
        raise RetcalError(f"{both[0]} has a tolerance and must improve. Choose one.")
    policy = policy.only(here.for_option("advisory") | {EVERY})
    if set(policy.advisory) >= set(here.benchmarks):
        raise RetcalError(
            "Every benchmark is advisory, so nothing would decide. Use `retcal compare` to only look."
        )
    return policy


def _require_known(source: str, names: Iterable[str], known: Collection[str], here: Names) -> None:
    for name in names:
        if name not in known:
            similar = difflib.get_close_matches(name, sorted(known), n=1)
            hint = f" Did you mean {similar[0]!r}?" if similar else ""
            raise RetcalError(
                f"{source} names {name!r}, which this check lacks. It has {listing(here.benchmarks, 20)}.{hint}"
            )


def find_benchmarks(
    screens: Sequence[StoredScreen], named: Collection[str] | None
) -> dict[str, list[StoredScreen]]:
    """Screens of one kind are pooled, as repeats of one benchmark, unless a policy names one of them.

    `named` has those names, or is None without a policy. With one, task files pool only if they are named as repeats.
    """
    kinds: dict[object, list[StoredScreen]] = {}
    for screen in screens:
        kinds.setdefault(screen.screen if screen.benchmark in (named or ()) else screen.kind, []).append(
            screen
        )
    found: dict[str, list[StoredScreen]] = {}
    for group in kinds.values():
        names, suite = [screen.screen for screen in group], group[0].suite
        files = named is not None and not suite and group[0].frozen
        if len(group) == 1 or (files and len(repeats_among(list(map(column_name, names)))) < len(names)):
            found |= {_free_name(screen, found): [screen] for screen in group}
            continue
        name = re.sub(r"^(benchmark|lm-eval|inspect|lighteval):|@.*", "", suite or TOTAL)
        taken = name in found or name in {screen.screen for screen in screens if screen not in group}
        found["+".join(names) if taken else name] = group
    return dict(sorted(found.items()))


def _free_name(screen: StoredScreen, taken: Collection[str]) -> str:
    return screen.screen if screen.benchmark in taken else screen.benchmark


def describe(policy: Policy) -> str:
    parts = []
    for name, points in policy.tolerance.items():
        parts.append(f"tolerance {points:g}" if name == EVERY else f"tolerance {points:g} for {name}")
    parts += [f"{name} must improve" for name in policy.improve]
    parts += [f"{name} advisory" for name in policy.advisory]
    return ", ".join(parts)
