"""A model stands by its latest answer to each question that was asked of it."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from retcal_assets.checks.result import CheckResult
from retcal_assets.evaluation.plans.parties import Party
from retcal_assets.evaluation.plans.plan import Plan
from retcal_assets.evaluation.verdicts.record import Outcome, Record, Subject
from retcal_assets.stats.verdict import Cause


@dataclass(frozen=True)
class Answer:
    """To one question: on one benchmark or suite, against one control."""

    control: Party
    subjects: Mapping[str, Subject]
    sampling: str | None
    verdict: str
    screens: Sequence[str]
    added_checks: Sequence[CheckResult]
    """The results of those that packages add."""
    plan: Plan
    probes: Sequence[CheckResult]

    def replaces(self, earlier: "Answer") -> bool:
        if not self.control.same_model(earlier.control):
            return False
        if earlier.plan.on_files_alone:
            return self.control.name in self.plan.differences
        if not self._asks_all_of(earlier):
            return False
        if not self._probes_all_of(earlier):
            return False
        judged = {check.added_by for check in self.added_checks if check.cause is not Cause.NOT_APPLICABLE}
        if any(check.blocks and check.added_by not in judged for check in earlier.added_checks):
            return False
        if earlier.verdict != "fail":
            return True
        # A fail is not undone on fewer tasks, on other tasks of the same name, or under other sampling.
        if not _agree(self.sampling, earlier.sampling):
            return False
        for name, then in earlier.subjects.items():
            now = self.subjects.get(name, then)
            if now.tasks < then.tasks or not _agree(now.prompts, then.prompts):
                return False
        return True

    def _probes_all_of(self, earlier: "Answer") -> bool:
        """Leaving out `--never` or `--trained-on` does not undo what they found."""
        blocked = {check.name for check in earlier.probes if check.blocks}
        if not blocked <= {check.name for check in self.probes}:
            return False
        return not blocked or self.plan.probes_all_of(earlier.plan)

    def _asks_all_of(self, earlier: "Answer") -> bool:
        # A glance also asks the skills that the pilot then leaves out.
        if earlier.plan.glance:
            return earlier.plan.skills_asked <= self.plan.skills_asked
        return earlier.subjects.keys() <= self.subjects.keys()


def standing_plans(
    plans: Sequence[Plan], records: Mapping[str, Record], screens: Collection[str]
) -> list[Plan]:
    """Of one model's attempts, oldest first, those whose verdict still holds. `screens` are the study's.

    One that did not finish answers nothing, and so replaces nothing.
    """
    later: list[Answer] = []
    standing = []
    for plan in reversed(plans):
        record = records.get(plan.origin)
        if not record:
            continue
        answers = list(_answers(plan, record))
        deciding = [answer for answer in answers if answer.verdict != "pass"] or answers
        if any(_still_asked(answer, screens) and not _replaced(answer, later) for answer in deciding):
            standing.append(plan)
        later += answers
    return standing[::-1]


def _still_asked(answer: Answer, screens: Collection[str]) -> bool:
    """Taking its tasks out of the study withdraws a question, though never a fail."""
    return answer.verdict == "fail" or all(name in screens for name in answer.screens)


def _replaced(answer: Answer, later: Sequence[Answer]) -> bool:
    return any(newer.replaces(answer) for newer in later)


def _agree(one: str | None, other: str | None) -> bool:
    return one is None or other is None or one == other


def _answers(plan: Plan, record: Record) -> Iterator[Answer]:
    added = [check for check in record.checks if check.added_by]
    for control in plan.controls:
        # The record may be that of a twin, whose control had another name.
        whole = record.against.get(control.name) or next(iter(record.against.values()))
        binding = [
            part.verdict for name, part in whole.benchmarks.items() if name not in plan.policy.advisory
        ]
        for part in plan.parts():
            outcome = whole.benchmarks.get(part.part, whole)
            # Broken files, or a void pass, are the verdict of every benchmark.
            verdict = outcome.verdict if whole.verdict in binding else whole.verdict
            yield Answer(
                control,
                {subject.name: subject for subject in _subjects(part, outcome)},
                outcome.sampling,
                "pass" if part.advisory else verdict,
                part.screens if part.retrospective else [],
                [check for check in added if not part.benchmarks or check.benchmark == part.part],
                plan,
                [check for check in record.checks if check.kind == "probe"],
            )


def _subjects(part: Plan, outcome: Outcome) -> list[Subject]:
    if not part.retrospective:
        # A built-in suite is the same question at another version, size or fit.
        suite = re.sub(r"@\d{1,3}\b| (fit|size|each)=\w+", "", part.suite or "")
        return [Subject(name=f"{suite}/{skill}") for skill in ("", *outcome.skills)]
    if outcome.subjects is None:  # They were not recorded in format 1, or at first in format 2.
        return [Subject(name=screen, tasks=part.size) for screen in part.screens]
    return outcome.subjects
