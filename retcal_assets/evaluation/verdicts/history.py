"""The attempts on record, and each one's verdict as it stands among the others."""

from collections import Counter
from collections.abc import Mapping
from fractions import Fraction
from functools import cached_property

from retcal_assets.evaluation.plans.parties import Party
from retcal_assets.evaluation.plans.plan import Plan
from retcal_assets.evaluation.verdicts.coverage import coverage
from retcal_assets.evaluation.verdicts.floors import measured_floors
from retcal_assets.evaluation.verdicts.formats import read_record
from retcal_assets.evaluation.verdicts.record import Record
from retcal_assets.evaluation.verdicts.standing import standing_plans
from retcal_assets.evaluation.verdicts.summary import summarize
from retcal_assets.evaluation.verdicts.verdict import Attempt, Floor, Question, Standing, Verdict
from retcal_assets.stats.planning import any_wrong
from retcal_assets.stats.verdict import worst
from retcal_assets.store import lake_tables as tables
from retcal_assets.store.catalog import Catalog


class History:
    """The plan of every attempt, oldest first, and the record of each that finished.

    `amended` records are shown in place of the stored ones, by attempt id.
    """

    def __init__(self, catalog: Catalog, amended: Mapping[str, Record] | None = None) -> None:
        self._catalog = catalog
        self._amended = amended or {}
        attempts = catalog.rows(tables.ATTEMPTS)
        self._verdict_rows = catalog.rows(tables.VERDICTS)
        self.plans = [Plan.model_validate_json(row["plan"]) for row in attempts]
        self.started_at: dict[str, str] = {row["attempt_id"]: row["created_at"] for row in attempts}
        self._first_batch = {row["attempt_id"]: row["batch"] for row in reversed(self._verdict_rows)}

    @cached_property
    def records(self) -> dict[str, Record]:
        """By attempt id, in the order in which they finished."""
        plans = {plan.attempt_id: plan for plan in self.plans}
        latest = {row["attempt_id"]: row["result"] for row in self._verdict_rows}
        # A record whose plan was in a lost batch cannot be shown.
        records = {key: read_record(stored, plans[key]) for key, stored in latest.items() if key in plans}
        return records | dict(self._amended)

    @cached_property
    def by_origin(self) -> dict[str, Record]:
        """An attempt's record, under whichever names it finished."""
        finished = [plan for plan in self.plans if plan.attempt_id in self.records]
        return {plan.origin: self.records[plan.attempt_id] for plan in finished}

    @cached_property
    def _chances_wrong(self) -> dict[str, float | None]:
        return {origin: _chance_wrong(record) for origin, record in self.by_origin.items()}

    @cached_property
    def never(self) -> list[str]:
        """Every pattern that an attempt forbade. What matches one stays out of shared outputs."""
        return sorted(set[str]().union(*(plan.never for plan in self.plans)))

    def uses(self) -> Counter[str]:
        """How many gates have judged each stored screen."""
        screens_by_origin = {plan.origin: plan.stored_screens for plan in self.plans}
        uses = Counter[str]()
        for screens in screens_by_origin.values():
            uses.update(screens)
        return uses

    def attempt(self, plan: Plan, reason: str | None = None) -> Attempt:
        record = self.records.get(plan.attempt_id) or self.by_origin.get(plan.origin)
        return Attempt(
            **dict(self._question(plan)),
            against=[control.name for control in plan.controls],
            verdict=record.verdict if record else "unfinished",
            void=record.void if record else None,
            screens=record.screens if record else plan.screens,
            reason=reason,
        )

    def verdict(self, plan: Plan) -> Verdict:
        """Of an attempt that finished."""
        record = self.records[plan.attempt_id]
        related = self._related(plan)
        earlier = [other for other in related if other.same_series(plan) and other.attempt < plan.attempt]
        of_these_weights = [
            other for other in earlier if other.arm.same_as(plan.arm) and other.origin in self.by_origin
        ]
        chances = self._chances_so_far(plan)
        known_chances = [chance for chance in chances if chance is not None]
        floors: list[Floor] = []
        for control, outcome in record.against.items():
            floors += measured_floors(self._catalog, control, outcome.screens)
        pinned = self._catalog.pinned.get(plan.arm.name)
        return Verdict(
            **dict(self._question(plan)),
            **dict(record),
            summary=summarize(record, [self.by_origin[other.origin] for other in of_these_weights]),
            coverage=coverage(record),
            standing=self._standing(plan, record),
            servers=self._catalog.server_hosts,
            never=self.never,
            floors=floors,
            tree_sha256=plan.tree_sha256,
            against_sha256={control.name: self._digest(control) for control in plan.controls},
            step=pinned.files.step if pinned and pinned.files.run else None,
            earlier_verdicts=[self.attempt(other).verdict for other in earlier],
            other_attempts=[self.attempt(other) for other in related],
            gates_against_controls=len(chances),
            chance_any_wrong=None if None in chances else any_wrong(known_chances),
        )

    def standing(self, arm: Party) -> list[Plan]:
        """That model's attempts whose verdicts still hold, oldest first."""
        own = {plan.origin: plan for plan in self.plans if plan.arm.same_model(arm)}
        return standing_plans(list(own.values()), self.by_origin, self._catalog.screens)

    def _question(self, plan: Plan) -> Question:
        return Question(
            arm=plan.arm.name,
            attempt=plan.attempt,
            confirms=plan.confirms,
            protocol=plan.protocol,
            fail_on_skill_loss=plan.fail_on_skill_loss,
            band=float(Fraction(plan.band)),
            benchmarks={part.part: self._screens_of(plan, part) for part in plan.parts() if plan.benchmarks},
            policy=plan.policy,
            system=plan.production.system,
            temperature=plan.production.temperature,
            grading=plan.grading,
            suite=plan.suite,
            retrospective=plan.retrospective,
            started_at=self.started_at.get(plan.origin) or self.started_at[plan.attempt_id],
        )

    def _screens_of(self, plan: Plan, part: Plan) -> list[str]:
        """Of a suite's, only those that were drawn."""
        record = self.by_origin.get(plan.origin)
        used = set(record.screens if record else ())
        return [name for name in part.screens if part.retrospective or name in used]

    def _related(self, plan: Plan) -> list[Plan]:
        """The other attempts on this model, each under its first names."""
        by_origin: dict[str, Plan] = {}
        for other in self.plans:
            if other.origin != plan.origin and other.related(plan):
                by_origin.setdefault(other.origin, other)
        return list(by_origin.values())

    def _chances_so_far(self, plan: Plan) -> list[float | None]:
        """For each gate against these controls that had finished by then, the chance that its rule errs."""
        batch = self._first_batch[plan.attempt_id]
        by_origin = {}
        for other in self.plans:
            its_batch = self._first_batch.get(other.attempt_id)
            if its_batch is not None and its_batch <= batch and other.same_controls(plan):
                by_origin[other.origin] = self._chances_wrong[other.origin]
        return list(by_origin.values())

    def _standing(self, plan: Plan, record: Record) -> Standing:
        verdicts, attempts = [record.verdict], []
        for other in self.standing(plan.arm):
            its_record = self.by_origin[other.origin]
            if other.origin != plan.origin and its_record.verdict != "pass":
                verdicts.append(its_record.verdict)
                attempts.append(self.attempt(other, _first_reason(its_record)))
        return Standing(verdict=worst(verdicts), attempts=attempts)

    def _digest(self, party: Party) -> str | None:
        """Of the files that it had in the attempt, if the study still has them."""
        for arm in self._catalog.pinned.values():
            if not arm.files.server and party.marks == [self._catalog.setup.lasting_identity(arm)]:
                return arm.tree_sha256
        return None


def _first_reason(record: Record) -> str:
    if record.explanation:
        return record.explanation.lines[0]
    return next(outcome.reason for outcome in record.against.values() if outcome.verdict != "pass")


def _chance_wrong(record: Record) -> float | None:
    """Any control can fail a harmless arm, while a real loss to one control passes only if that one errs."""
    rates = [outcome.error_rates for outcome in record.against.values() if outcome.error_rates]
    if len(rates) < len(record.against):
        return None
    false_fail = any_wrong([rate.false_fail for rate in rates])
    return max(false_fail, *(rate.missed_loss for rate in rates))
