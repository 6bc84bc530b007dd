"""What a check answers: a verdict for each candidate, and one for them all. `check --json` prints it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from retcal_assets.errors import ArmError, RetcalError
from retcal_assets.evaluation.curve import Curve, Onset
from retcal_assets.evaluation.ladder import Rung, rungs, smallest_passing
from retcal_assets.evaluation.verdicts.verdict import Verdict
from retcal_assets.models import is_complete
from retcal_assets.stats.verdict import Status, worst
from retcal_assets.store.catalog import Catalog


class Answer(BaseModel, frozen=True):
    parent: str
    verdict: Status | Literal["error"]
    results: list[Verdict] = []
    errors: list[ArmError] = []
    report: str | None = None
    pick: str | None = None
    """The arm to ship, of a ladder or a training run."""
    ladder: list[Rung] | None = None
    onsets: list[Onset] | None = None
    """None unless the candidate is a training run."""
    confirmation: Verdict | None = None

    @property
    def curve(self) -> Curve | None:
        return None if self.onsets is None else Curve(self.results, self.confirmation)

    @property
    def deciding(self) -> list[Verdict]:
        """Those that the whole rests on. The checkpoints that a run's pick passed over may well fail."""
        if not self.confirmation:
            return self.results
        if self.onsets is None:
            return self.results if self.confirmation.verdict == "pass" else [*self.results, self.confirmation]
        verdicts = [self.confirmation]
        if self.verdict != self.confirmation.verdict:
            verdicts += self.results[-1:]  # The model in the run's own folder is what holds it back.
        return verdicts

    def with_errors(self, errors: Sequence[ArmError]) -> "Answer":
        if not errors:
            return self
        return self.model_copy(update={"verdict": "error", "errors": [*self.errors, *errors]})

    def raise_errors(self) -> None:
        if self.errors:
            raise RetcalError("\n".join(dict.fromkeys(error.message for error in self.errors)))


def answer_for_candidates(catalog: Catalog, parent: str, verdicts: list[Verdict]) -> Answer:
    """One verdict for each, and then any confirmations of a ladder's pick."""
    count = len({verdict.arm for verdict in verdicts})
    results, confirmations = verdicts[:count], verdicts[count:]
    ladder = rungs(catalog, parent, results)
    return Answer(
        parent=parent,
        verdict=worst(verdict.verdict for verdict in verdicts) if verdicts else "undecided",
        results=results,
        confirmation=confirmations[-1] if confirmations else None,
        ladder=ladder,
        pick=smallest_passing(ladder) if ladder else None,
    )


def answer_for_run(folder: str, parent: str, verdicts: list[Verdict]) -> Answer:
    """The verdict is the pick's. It is never a pass for a folder whose own model may not ship."""
    curve = Curve.of(verdicts)
    confirmation = curve.confirmation
    statuses: list[Status] = []
    if confirmation:
        statuses.append(confirmation.verdict)
    else:
        statuses += ["undecided", *(checkpoint.verdict for checkpoint in curve.checkpoints)]
    if curve.checkpoints and is_complete(Path(folder).expanduser()):
        statuses.append(curve.checkpoints[-1].verdict)
    return Answer(
        parent=parent,
        verdict=worst(statuses),
        results=curve.checkpoints,
        onsets=curve.onsets(),
        confirmation=confirmation,
        pick=confirmation.arm if confirmation and confirmation.verdict == "pass" else None,
    )
