"""What the files say before any model runs: which arms are broken, and which are bound to reply as a control does."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from retcal_assets.engines.stops import configured_stops
from retcal_assets.evaluation.diff import Files, diff
from retcal_assets.evaluation.plans.gate_request import GateRequest
from retcal_assets.evaluation.plans.parties import runs_here
from retcal_assets.evaluation.plans.plan import fails_on_files
from retcal_assets.evaluation.plans.planning import Diffs
from retcal_assets.evaluation.probes.changes import find_changes
from retcal_assets.evaluation.running.arms import authenticate_arm
from retcal_assets.evaluation.running.cells import Work, fill
from retcal_assets.evaluation.running.reuse import REPLIES_OF, Replies, read_cell, store_cell
from retcal_assets.evaluation.tasks.screens import frozen_tasks
from retcal_assets.hashing import canonical_json
from retcal_assets.models.packaging import Difference
from retcal_assets.store.machine import ENGINES
from retcal_assets.store.study import Study


@dataclass(frozen=True)
class Compared:
    diffs: Mapping[str, Diffs]
    """By arm."""
    files: Mapping[str, Files]
    originals: Mapping[str, str]
    """For each arm that is only a control's model saved anew, that control."""

    def failing(self, advisory: Collection[str]) -> list[str]:
        """The arms that fail on their files alone."""
        return [
            arm for arm, own in self.diffs.items() if fails_on_files(own.differences, own.changes, advisory)
        ]

    def fill(self, study: Study, work: Work) -> dict[str, str]:
        """Run the missing cells, but for those that a copy can take from its original."""
        copies = {arm: names for arm, names in work.items() if arm in self.originals}
        failures = fill(study, {arm: names for arm, names in work.items() if arm not in copies})
        copies = {arm: names for arm, names in copies.items() if self.originals[arm] not in failures}
        for arm, names in copies.items():
            for screen in names:
                self._take_replies(study, arm, screen)
        return failures | fill(study, copies)

    def _take_replies(self, study: Study, arm: str, screen: str) -> None:
        catalog = study.catalog()
        original = self.originals[arm]
        if not catalog.lacks(arm, screen) or catalog.lacks(original, screen):
            return
        if not self._same_prompts(study, arm, screen):
            return
        replies = read_cell(catalog, catalog.grid[original][screen])
        own = {"tree_sha256": catalog.pinned[arm].tree_sha256, REPLIES_OF: original}
        provenance = canonical_json(json.loads(replies.provenance) | own)
        store_cell(study, arm, screen, Replies(rows=replies.rows, provenance=provenance))

    def _same_prompts(self, study: Study, arm: str, screen: str) -> bool:
        """Templates that agree on the trial chats may still differ on these."""
        ours, theirs = self.files[arm], self.files[self.originals[arm]]
        if ours.chat_files() == theirs.chat_files():
            return True
        prompts = [task.prompt for task in frozen_tasks(study.catalog(), screen)]
        return bool(ours.format.writes_alike(theirs.format, prompts))


def compare_files(study: Study, request: GateRequest) -> Compared:
    catalog = study.catalog()
    files = {}
    for name in (*request.arms, *request.controls):
        if name in catalog.pinned:
            weights = authenticate_arm(study, name)
            if runs_here(catalog, name, request.screens):
                files[name] = Files(study, name, weights)
    diffs = {arm: Diffs({}, {}) for arm in request.arms}
    originals = {}
    for arm in request.arms:
        comparable = [control for control in request.controls if arm in files and control in files]
        for control in comparable:
            differences = diff(files[arm], files[control])
            diffs[arm].differences[control] = differences
            changes = find_changes(files[arm], files[control], differences)
            if changes:
                diffs[arm].changes[control] = changes
            if request.anytime and _is_copy(files[arm], files[control], differences):
                originals[arm] = control
    # A tokenizer can take a hundred megabytes, and only those of copies are used again.
    of_copies = {name: files[name] for name in (*originals, *originals.values())}
    return Compared(diffs, of_copies, originals)


def _is_copy(ours: Files, theirs: Files, differences: Sequence[Difference]) -> bool:
    """The same weights and config, run in the same way. Only the probe `sampling` applies generation settings."""
    if any(one.kind != "generation" and one.severity != "cosmetic" for one in differences):
        return False
    # A model's own code is not compared, and a floor is there to be run again.
    if ours.spec.engine not in ENGINES or ours.spec.trust_remote_code or ours.composite.floor:
        return False
    if any(
        getattr(ours.spec, name) != getattr(theirs.spec, name) for name in ("engine", "dtype", "quantization")
    ):
        return False
    return _stop_tokens(ours) == _stop_tokens(theirs)


def _stop_tokens(arm: Files) -> set[int]:
    return set().union(*configured_stops(arm.spec.folders).values())
