"""A model stands by its latest answer to each question that was asked of it."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from retcal_assets.evaluation.plans.plan import Attempt, Party
from retcal_assets.store.schema import Row


class Subject(NamedTuple):
    """A stored benchmark, or a skill of a suite."""

    tasks: int = 0
    prompts: str | None = None
    """A task file's digest, less its answers."""


@dataclass(frozen=True)
class Answer:
    """To one question: on one benchmark or suite, against one control."""

    control: Party
    subjects: Mapping[str, Subject]
    sampling: str | None
    verdict: str
    screens: Sequence[str]

    def replaces(self, earlier: "Answer") -> bool:
        if not self.control.same_model(earlier.control) or earlier.subjects.keys() - self.subjects.keys():
            return False
        if earlier.verdict != "fail":
            return True
        # A fail is not undone on fewer tasks, on other tasks of the same name, or under other sampling.
        if not _agree(self.sampling, earlier.sampling):
            return False
        for name, then in earlier.subjects.items():
            now = self.subjects[name]
            if now.tasks < then.tasks or not _agree(now.prompts, then.prompts):
                return False
        return True


def standing_attempts(
    attempts: Sequence[Attempt], outcomes: Mapping[str, Row], screens: Collection[str]
) -> list[Attempt]:
    """Of one model's attempts, oldest first, those whose verdict still holds. `screens` are the study's.

    One that did not finish answers nothing, and so replaces nothing.
    """
    later: list[Answer] = []
    standing = []
    for attempt in reversed(attempts):
        result = outcomes.get(attempt.origin)
        if not result:
            continue
        answers = list(_answers(attempt, result))
        deciding = [each for each in answers if each.verdict != "pass"] or answers
        # Taking its tasks out of the study withdraws a question, though never a fail.
        asked = [
            each for each in deciding if each.verdict == "fail" or all(n in screens for n in each.screens)
        ]
        if any(not _replaced(each, later) for each in asked):
            standing.append(attempt)
        later += answers
    return standing[::-1]


def _replaced(answer: Answer, later: Sequence[Answer]) -> bool:
    return any(newer.replaces(answer) for newer in later)


def _agree(one: str | None, other: str | None) -> bool:
    return one is None or other is None or one == other


def _answers(attempt: Attempt, result: Row) -> Iterator[Answer]:
    for control in attempt.controls:
        whole = result["against"].get(control.name) or next(iter(result["against"].values()))
        outcomes = whole.get("benchmarks", {})
        binding = [each["verdict"] for name, each in outcomes.items() if name not in attempt.policy.advisory]
        for part in attempt.parts():
            outcome = outcomes.get(part.part, whole)
            # Broken files, or a void pass, are the verdict of every benchmark.
            verdict = outcome["verdict"] if whole["verdict"] in binding else whole["verdict"]
            yield Answer(
                control,
                _subjects(part, outcome),
                outcome.get("sampling"),
                "pass" if part.advisory else verdict,
                part.screens if part.retrospective else [],
            )


def _subjects(part: Attempt, outcome: Row) -> dict[str, Subject]:
    if not part.retrospective:
        # A built-in suite is the same question at another version, size or fit.
        suite = re.sub(r"@\d{1,3}\b| (fit|size)=\w+", "", part.suite or "")
        return {f"{suite}/{skill}": Subject() for skill in ("", *outcome["skills"])}
    if "subjects" not in outcome:  # It was not recorded in format 1, or at first in format 2.
        return dict.fromkeys(part.screens, Subject(part.size))
    return {each["name"]: Subject(each["tasks"], each["prompts"]) for each in outcome["subjects"]}
