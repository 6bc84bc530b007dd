"""A gate attempt: what is fixed before any model runs, and which attempts belong together."""

from collections.abc import Collection, Mapping, Sequence
from fractions import Fraction
from functools import partial
from itertools import chain, count, takewhile
from typing import Any, Literal

from pydantic import BaseModel, Field

from retcal_assets.checks.probes import context
from retcal_assets.checks.probes.evidence import Changes, Training
from retcal_assets.config import GradingRule
from retcal_assets.errors import RetcalError
from retcal_assets.evaluation.plans.judging import Judging
from retcal_assets.evaluation.plans.parties import Party, all_among, evidence, party
from retcal_assets.evaluation.plans.policy import TOTAL, Policy
from retcal_assets.evaluation.tasks.screens import derived_seed
from retcal_assets.hashing import digest
from retcal_assets.models.packaging import Difference
from retcal_assets.names import listing
from retcal_assets.stats.measures import PREFERENCE_MARGIN
from retcal_assets.stats.rules import ANYTIME, Rule, most_screens
from retcal_assets.stats.thresholds import default_band
from retcal_assets.store.catalog import Catalog
from retcal_assets.store.records import StoredScreen
from retcal_assets.suites.everyday import QUIET, SAFEGUARDS, STRICT, with_other_sides
from retcal_assets.suites.portions import is_portion, whole
from retcal_assets.suites.production import Production

QUESTION = (
    "protocol",
    "band",
    "fail_on_skill_loss",
    "grading",
    "retrospective",
    "evidence",
    "policy",
    "never",
    "training",
    "production",
)
Measure = Literal["score", "prompts", "text"]
"""Right answers, replies to prompts that have none, or the likelihood of passages."""


class Terms(BaseModel):
    """The screens that are pooled, and what the rule takes from their kind."""

    suite: str | None
    size: int
    conditions: str
    band: str
    start_screens: int
    screens_needed: int | None
    screens: list[str]
    """The stored screens to judge, or every screen that the protocol may come to draw."""
    evidence: str | None
    """For stored screens, a hash of the cells."""
    retrospective: bool = True
    fit: dict[str, Any] | None = None
    max_tasks: int = 0
    follow_up_size: int = 0
    """Under `anytime`, on fresh tasks."""
    glance: bool = False
    """It is the one screen before a pilot."""
    draws_freely: bool = False
    """Its suite cannot run out of tasks."""
    measure: Measure = "score"
    judging: Judging | None = None


class Plan(Terms):
    """One attempt, as it is fixed before any model runs. It is stored as JSON, and so is part of the study's format."""

    attempt_id: str = ""
    twin_of: str | None = None
    """The attempt that this one repeats under other names. The two share their number and screens."""
    attempt: int = 0
    arm: Party
    controls: list[Party]
    tree_sha256: str | None
    protocol: str
    fail_on_skill_loss: bool
    grading: GradingRule
    screens_per_look: int
    policy: Policy = Policy()
    benchmarks: dict[str, Terms] = {}
    """Each is judged on its own. Empty where the gate has only a total."""
    leads: str | None = None
    """Where a suite's fresh tasks are asked beside those benchmarks, its name. The attempt's own terms are its."""
    part: str = Field(TOTAL, exclude=True)
    differences: dict[str, list[Difference]] = {}
    """By control, where both arms' files are here."""
    added_checks: dict[str, str] = {}
    """Those that packages add, each with its fingerprint."""
    confirms: int = 0
    """1 for the gate that confirms the pick of a run, and 2 for the second that an earlier failure calls for."""
    never: list[str] = []
    training: Training | None = None
    changes: dict[str, Changes] = {}
    """By control, where the settings of both can be read."""
    production: Production = Production()
    repair: str | None = None
    """The `fix` command that asks a copy what this attempt asks."""

    @property
    def on_files_alone(self) -> bool:
        """Its files are broken, so it asks no task."""
        return not self.size

    @property
    def most_screens(self) -> int:
        return self.max_tasks // self.size if self.max_tasks else most_screens(self.rule)

    def screens_among(self, used: Mapping[str, StoredScreen]) -> list[str]:
        """Those of an attempt's screens that are this part's, with any follow-ups last."""
        own = [name for name in self.screens if name in used]
        if self.retrospective or not own:
            return own
        follow_ups: list[str] = []
        for skill in used[own[0]].skill_masks:
            follow_ups += takewhile(used.__contains__, map(partial(self.follow_up, skill), count()))
        return [*own, *follow_ups]

    def follow_up(self, skill: str, index: int) -> str:
        """The name of a screen of one skill. Attempts that share their screens share these too."""
        return str(derived_seed([self.screens[0], skill, index]))

    @property
    def skills_asked(self) -> set[str]:
        """Of `everyday`, with those that were left out."""
        return {*self.fit["levels"], *self.fit["left_out"]} if self.fit else set()

    @property
    def origin(self) -> str:
        return self.twin_of or self.attempt_id

    @property
    def names(self) -> list[str]:
        return [self.arm.name, *sorted(control.name for control in self.controls)]

    def under_names(self, asked: "Plan") -> "Plan":
        """Each name has a record of its own, but a new name is no new roll of the dice."""
        if self.names == asked.names:
            return self
        own = {
            "arm": asked.arm,
            "controls": asked.controls,
            "differences": asked.differences,
            "changes": asked.changes,
            "repair": asked.repair,
            "attempt_id": digest([self.origin, asked.names]),
        }
        return self.model_copy(update=own | {"twin_of": self.origin})

    @property
    def rule(self) -> Rule:
        advisory = with_other_sides(self.policy.advisory) if self.fit else self.policy.advisory
        return Rule(
            self.protocol,
            Fraction(self.band),
            self.start_screens,
            self.screens_needed,
            self.screens_per_look,
            self.fail_on_skill_loss,
            tolerance=self._tolerance,
            benchmarks=(len(self.benchmarks) or int(self.lone_screen)) if self.retrospective else 0,
            # A benchmark's name means that benchmark, even where a health check or another's skill has it too.
            advisory=frozenset(advisory).difference(self.benchmarks),
            own_band=self.protocol != ANYTIME and Fraction(self.band) > default_band(self.size),
            max_tasks=self.max_tasks,
            follow_up_size=self.follow_up_size,
            quiet=QUIET if self.fit else frozenset(),
            safeguards=SAFEGUARDS if self.fit else frozenset(),
            strict=STRICT if self.fit else frozenset(),
        )

    @property
    def _tolerance(self) -> float | None:
        tolerance = self.policy.points(self.part)
        is_preference = self.measure == "prompts" and self.judging
        return PREFERENCE_MARGIN if tolerance is None and is_preference else tolerance

    @property
    def lone_screen(self) -> bool:
        """A single log or task file is a benchmark, by whichever command it is judged."""
        return self.retrospective and len(self.screens) == 1

    @property
    def allowed_share(self) -> float:
        """The share of the tasks that the arm may lose."""
        tolerance = self._tolerance
        return tolerance / 100 if tolerance else float(Fraction(self.band) / self.size)

    def parts(self) -> list["Plan"]:
        """The attempt as it applies to each suite and benchmark."""
        parts = [
            self.model_copy(update={**vars(terms), "part": name}) for name, terms in self.benchmarks.items()
        ]
        if self.leads:
            return [self.model_copy(update={"part": self.leads}), *parts]
        return parts or [self]

    def fresh_parts(self) -> list["Plan"]:
        """Those that draw their screens, in the order of their suites."""
        return [part for part in self.parts() if not part.retrospective]

    @property
    def stored_screens(self) -> list[str]:
        if not self.leads:
            return self.screens if self.retrospective else []
        return [name for part in self.benchmarks.values() if part.retrospective for name in part.screens]

    @property
    def advisory(self) -> bool:
        return self.part in self.policy.advisory

    @property
    def doomed(self) -> bool:
        """Whether it fails on its files, whatever it scores."""
        return fails_on_files(self.differences, self.changes, self.policy.advisory)

    def probes_all_of(self, earlier: "Plan") -> bool:
        """Whether it has each pattern and training file that the other had."""
        files, earlier_files = (set(one.training.sha256 if one.training else ()) for one in (self, earlier))
        return set(earlier.never) <= set(self.never) and earlier_files <= files

    def same_series(self, other: "Plan") -> bool:
        """Same model, controls, suite and settings: the two are numbered and shown together."""
        return (
            self.conditions == other.conditions
            and self._same_suite(other)
            and self.arm.same_model(other.arm)
            and self.same_controls(other)
        )

    def _same_suite(self, other: "Plan") -> bool:
        """Neither smaller screens nor a glance make it another."""
        if self.glance or other.glance:
            return self.skills_asked == other.skills_asked
        if is_portion(self.suite) or is_portion(other.suite):
            return whole(self.suite) == whole(other.suite)
        return (self.suite, self.size) == (other.suite, other.size)

    def related(self, other: "Plan") -> bool:
        """The same model, the same weights at another precision, or other results under the same name."""
        same_weights = self.tree_sha256 is not None and self.tree_sha256 == other.tree_sha256
        logged_alike = self.arm.logged_as is not None and self.arm.logged_as == other.arm.logged_as
        same_name = self.arm.name == other.arm.name
        return same_weights or logged_alike or same_name or self.arm.same_model(other.arm)

    def same_controls(self, other: "Plan") -> bool:
        return all_among(self.controls, other.controls) and all_among(other.controls, self.controls)

    def same_question(self, other: "Plan") -> bool:
        """Within one series. An attempt that let a lost skill pass is judged again, and not drawn again."""
        fields = set(QUESTION) - {"fail_on_skill_loss"} if other.fail_on_skill_loss else set(QUESTION)
        if self.protocol == ANYTIME:
            fields.remove("band")  # It only follows the screen's size.
        judgings = [[part.judging for part in plan.parts()] for plan in (self, other)]
        return judgings[0] == judgings[1] and all(
            getattr(self, field) == getattr(other, field) for field in fields
        )


def fails_on_files(
    differences: Mapping[str, Sequence[Difference]], changes: Mapping[str, Changes], advisory: Collection[str]
) -> bool:
    """Against any control."""
    if any(difference.severity == "broken" for difference in chain.from_iterable(differences.values())):
        return True
    return context.NAME not in advisory and any(own.window_shrank for own in changes.values())


def require_unchanged(catalog: Catalog, plan: Plan) -> None:
    """Cells are found by name, and another command may have given a name to something else by now."""
    parties = [plan.arm, *plan.controls]
    arm, *controls = names = [one.name for one in parties]
    if not set(names) <= catalog.grid.keys():
        unchanged = False
    elif plan.retrospective:
        unchanged = plan.evidence == evidence(catalog, arm, controls, plan.screens)
    else:
        unchanged = plan.conditions == catalog.setup.conditions and all(
            one.marks == party(catalog, one.name, []).marks for one in parties
        )
    if not unchanged:
        raise RetcalError(
            f"One of {listing(names)} was removed or replaced during the gate, so it has no verdict."
        )
