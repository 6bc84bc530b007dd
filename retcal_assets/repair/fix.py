"""A repair, from its request to its answer. The cheapest that fits is tried first, and only a confirmed one counts."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from retcal_assets.errors import RetcalError, arm_errors
from retcal_assets.evaluation.check import ask_of_models
from retcal_assets.evaluation.inputs import Inputs, resolve
from retcal_assets.evaluation.picks import confirm, on_half
from retcal_assets.evaluation.plans.gate_request import ReadCalibration
from retcal_assets.evaluation.plans.plan import Plan
from retcal_assets.evaluation.request import FixRequest
from retcal_assets.evaluation.running.cells import raise_failures
from retcal_assets.evaluation.sources import plain_name
from retcal_assets.evaluation.tasks.variants import CONFIRMING
from retcal_assets.evaluation.verdicts.history import History
from retcal_assets.evaluation.verdicts.verdict import Verdict
from retcal_assets.files import check_file
from retcal_assets.models.server import is_url
from retcal_assets.names import listing
from retcal_assets.repair import copies, packaging, stepping
from retcal_assets.repair.bench import Bench, Copy
from retcal_assets.repair.diagnosis import recited_rows, standing_fail
from retcal_assets.repair.gain import LEAST_GAIN, Gain
from retcal_assets.repair.mends.faults import Unknowable
from retcal_assets.repair.result import LEAST_KEPT, Repair, record, recorded
from retcal_assets.repair.search import Found, Search, is_promising
from retcal_assets.store.study import Study

log = logging.getLogger(__name__)

_MOST_ROWS_NAMED = 200
_UNMEASURED = (
    "The tune showed no gain on {subject}, so whatever the restored part had learnt is lost unmeasured."
)


def resolve_fix(request: FixRequest) -> Inputs:
    """Nothing is stored yet, so a mistake leaves no study behind."""
    inputs = resolve(request)
    if inputs.run:
        raise RetcalError(f"{inputs.run} is a training run. Name one checkpoint of it, or add --final.")
    if len(inputs.sources) != 2 or inputs.are_logs or any(map(is_url, inputs.sources)):
        raise RetcalError("A repair takes the files of one base and one model: no logs, and no server.")
    if not request.out:
        raise RetcalError("Name the folder for the repaired copy, with --out.")
    copies.require_new(Path(request.out).expanduser(), inputs.sources)
    if request.replay:
        check_file(Path(request.replay).expanduser(), None, 0)
    return replace(inputs, is_picked=True)


def failed_repair(request: FixRequest, error: Exception) -> Repair:
    model = plain_name(request.candidates[0] if request.candidates else request.base)
    return Repair(
        base=plain_name(request.base), model=model, verdict="error", errors=arm_errors(error, [model])
    )


def run_fix(study: Study, request: FixRequest, inputs: Inputs, read_calibration: ReadCalibration) -> Repair:
    with study.running():
        bench = Bench(study, ask_of_models(study, request, inputs, read_calibration))
        replay = Path(request.replay).expanduser() if request.replay else None
        search = Search(bench, tuned=bench.original, gainer=bench.original, own_replay=replay)
        repairing = _Repairing(bench, search, Path(request.out).expanduser())
        try:
            repair = repairing.run()
        except Unknowable as error:
            repair = repairing.ended(
                [str(error)], "Correct that by hand, or save the model again. Nothing was written."
            )
        finally:
            bench.clear()
    record(study, repair)
    return repair


@dataclass
class _Repairing:
    bench: Bench
    search: Search
    out: Path
    confirmation: Verdict | None = None
    gain_kept: float | None = None
    kept_line: str | None = None

    def run(self) -> Repair:
        bench, search = self.bench, self.search
        standing = standing_fail(bench, bench.original.arm)
        copy = packaging.mend_broken(bench, bench.original)
        # A fail on broken files says nothing of the weights.
        verdict = standing if standing and copy is bench.original else search.diagnose(copy)
        unrestored = None
        while not is_promising(verdict):
            search.note(copy, None, verdict)
            mended = packaging.mend_blamed(bench, copy, verdict)
            restored = self._restore_parts(mended, verdict)
            if restored is copy:
                break
            if restored is not mended:
                unrestored = unrestored or mended
            copy, verdict = restored, search.diagnose(restored)

        search.tuned = copy
        # A part that went back to the base may have held the gain.
        search.gainer = unrestored or copy
        if is_promising(verdict):
            found = search.note(copy, None, verdict)
            if unrestored:
                self._require_a_measure()
            if self._confirm(found):
                if unrestored and search.whole_gain < LEAST_GAIN:
                    return self._fixed(copy, _UNMEASURED.format(subject=search.gain.subject))
                if unrestored and not self._keeps_its_gain(found):
                    return self.ended(list(self._trade()), "Train it anew, and mix in tasks for that part.")
                return self._fixed(copy)
            assert self.confirmation
            verdict = self.confirmation
        return self._repair_weights(verdict)

    def _require_a_measure(self) -> None:
        if not self.search.gain.is_measurable:
            raise RetcalError(
                "Its weights need a repair, and the base itself would pass, so a repair needs a measure of what the "
                "tune gained. Add --suite FILE --improve NAME, or --trained-on FILE."
            )

    def _restore_parts(self, copy: Copy, verdict: Verdict) -> Copy:
        """Such as a vision tower, where no task cleared its change."""
        parts = {one.unexercised for one in verdict.differences if one.unexercised and one.kind == "weights"}
        in_doubt = any(check.blocks and check.name in ("unexercised", "images") for check in verdict.checks)
        if not parts or not in_doubt or self._obstacle(copy):
            return copy
        step = stepping.restoring(parts)
        return copy if step.sentence in copy.changes else self.search.stepped(step, copy)

    def _obstacle(self, copy: Copy) -> str | None:
        return stepping.obstacle(self.bench.files(copy.arm), self.bench.files(self.bench.base))

    def _repair_weights(self, verdict: Verdict) -> Repair:
        search = self.search
        advice = verdict.explanation.next if verdict.explanation else None
        rows = recited_rows(self.bench, verdict)
        if rows:
            line = "It recites its training data. No repair takes that out of the weights for sure."
            return self.ended([line], f"Train it anew without these rows: {listing(rows, _MOST_ROWS_NAMED)}.")
        if verdict.verdict != "fail":
            lines = ["Nothing fails that could be repaired, and its check is undecided.", *_findings(verdict)]
            return self.ended(lines, advice).model_copy(update={"verdict": "undecided"})
        obstacle = self._obstacle(search.tuned)
        if obstacle:
            return self.ended([*_findings(verdict), obstacle], advice)
        self._require_a_measure()
        if search.whole_gain < LEAST_GAIN:
            line = f"It has no gain to keep: {search.whole_gain:+.1f} points on {search.gain.subject}."
            return self.ended([line], "Ship the base, or train it anew.")
        if search.gain.may_be_chance(search.gainer.arm):
            line = (
                f"Its gain may be chance: {search.whole_gain:+.1f} points on half of {search.gain.subject}."
            )
            return self.ended([line], "Give more tasks there, or train it anew.")

        search.note(search.tuned, 1, verdict)
        for found in search.candidates(verdict):
            if self._confirm(found) and self._keeps_its_gain(found):
                return self._fixed(found.copy)
        return self.ended(list(self._trade()), self._advice(verdict))

    def _confirm(self, found: Found) -> bool:
        study = self.bench.study
        request = on_half(study, self.bench.request, CONFIRMING, every=True)
        gated = confirm(study, request, found.copy.arm, self._failed_confirmations())
        raise_failures(gated.failures)
        self.confirmation = gated.verdicts(study.catalog())[-1]
        passed = self.confirmation.verdict == "pass"

        trials = self.search.trials
        self.search.note(found.copy, trials[found.trial].gain_kept, self.confirmation)
        trials[found.trial] = trials[found.trial].model_copy(update={"confirmed": passed})
        return passed

    def _failed_confirmations(self) -> list[Plan]:
        """In this repair, and in earlier ones of the same model."""
        catalog = self.bench.study.catalog()
        trials = list(self.search.trials)
        for earlier in recorded(catalog):
            if earlier.sha256.get("model") == self._digests()["model"]:
                trials += earlier.trials
        arms = {trial.arm for trial in trials if trial.confirmed is False}
        return [plan for plan in History(catalog).plans if plan.confirms and plan.arm.name in arms]

    def _keeps_its_gain(self, found: Found) -> bool:
        """On the half that did not choose it."""
        gain = Gain(self.bench, CONFIRMING)
        arm, tune = found.copy.arm, self.search.gainer.arm
        self.gain_kept = gain.kept(arm, tune)
        self.kept_line = gain.sentence(arm, tune)
        trials = self.search.trials
        trials[found.trial] = trials[found.trial].model_copy(update={"gain_kept": self.gain_kept})
        return self.gain_kept >= LEAST_KEPT

    def _trade(self) -> Iterator[str]:
        yield f"No copy both passes and keeps {LEAST_KEPT:.0%} of the gain on {self.search.gain.subject}."
        if self.kept_line:
            yield f"One passed, and is no success. {self.kept_line}"

    def _advice(self, verdict: Verdict) -> str:
        if not self.bench.study.trained_on:
            return "Add --trained-on FILE, so that it can be healed too."
        path = self.bench.folder / "replay.jsonl"
        copies.put(path, self.search.healer.replay_file())
        lost = [
            check.label
            for check in verdict.checks
            if check.verdict == "fail" and check.blocks and not check.is_total
        ]
        harm = f" Look for rows that work against {listing(lost)}." if lost else ""
        return f"Train it anew, with a lower learning rate or fewer steps, and with {path} mixed in.{harm}"

    def _digests(self, **others: str) -> dict[str, str]:
        pinned = self.bench.study.catalog().pinned
        arms = {"base": self.bench.base, "model": self.bench.original.arm, **others}
        return {role: pinned[arm].tree_sha256 for role, arm in arms.items()}

    def _answer(self, **fields: Any) -> Repair:
        return Repair(
            base=self.bench.base,
            model=self.bench.original.arm,
            gain_kept=self.gain_kept,
            confirmation=self.confirmation,
            trials=self.search.trials,
            **fields,
        )

    def ended(self, lines: list[str], advice: str | None) -> Repair:
        return self._answer(verdict="fail", lines=lines, next=advice, sha256=self._digests())

    def _fixed(self, copy: Copy, *remarks: str) -> Repair:
        lines = [self.kept_line, *remarks] if self.kept_line else [*remarks]
        if self.kept_line and not self.search.gain.improved:
            lines.append(
                "That is how well it knows those rows, and not how it answers new prompts, which --improve measures."
            )
        if not copy.changes:
            lines.append("It needed no repair, so this is an unchanged copy.")
        repair = self._answer(
            verdict="pass",
            fixed=str(self.out.absolute()),
            changes=list(copy.changes),
            lines=lines,
            sha256=self._digests(fixed=copy.arm),
        )
        # The record travels with the model, so it has no path and no reply.
        shared = repair.model_dump_json(
            indent=2, include={"base", "model", "changes", "gain_kept", "trials", "sha256"}
        )
        records = {"repair.json": shared.encode()}
        if "replay" in vars(self.search.healer):
            records["replay.jsonl"] = self.search.healer.replay_file()
        self.bench.files(copy.arm)  # It raises if the files have changed since they were checked.
        self.bench.moved(copy, copies.publish(copy.path, self.out, records))
        return repair


def _findings(verdict: Verdict) -> list[str]:
    return [*verdict.summary.worse, *(f"Undecided: {names}" for names in verdict.summary.unsure)]
