"""Where a repair works: it makes copies, pins each as an arm, and checks them."""

import logging
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from retcal_assets.evaluation.diff import Files
from retcal_assets.evaluation.gating import run_gate
from retcal_assets.evaluation.plans.gate_request import GateRequest
from retcal_assets.evaluation.running.arms import add_arm, authenticate_arm
from retcal_assets.evaluation.running.cells import raise_failures
from retcal_assets.evaluation.sources import free_name
from retcal_assets.evaluation.verdicts.verdict import Verdict
from retcal_assets.hashing import digest
from retcal_assets.models import Authenticated, Composite, Tree, pin
from retcal_assets.models.layout import ADAPTER_CONFIG
from retcal_assets.names import MAX_NAME_LENGTH
from retcal_assets.repair.copies import appearing_whole, link_files
from retcal_assets.store.study import Study

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Copy:
    """The model, or a copy of it with these changes."""

    arm: str
    path: Path
    changes: Sequence[str] = ()
    label: str = "as it is"


class Bench:
    def __init__(self, study: Study, request: GateRequest) -> None:
        self.study = study
        self.request = request
        (self.base,) = request.controls
        (arm,) = request.arms
        self.original = Copy(arm, _own_files(authenticate_arm(study, arm)))
        digests = [study.catalog().pinned[name].tree_sha256 for name in (self.base, arm)]
        self.folder = study.home / "models" / "repairs" / digest(digests)[:12]

    def files(self, arm: str) -> Files:
        return Files(self.study, arm, authenticate_arm(self.study, arm))

    def derive(self, source: Copy, label: str, edit: Callable[[Path], Sequence[str]]) -> Copy:
        """`edit` gets a folder of links to the source's files, and says what it changed. That may be nothing."""
        known = self.study.catalog().pinned[source.arm]
        folder = self.folder / "copies" / digest([known.tree_sha256, label, *source.changes])[:12]
        shutil.rmtree(folder, ignore_errors=True)
        with appearing_whole(folder) as scratch:
            link_files(source.path, scratch)
            changes = edit(scratch)
        if not changes:
            return source

        path = folder / source.path.name if source.path.is_file() else folder
        composite = self._pin(path, like=source.arm)
        name = f"{self.original.arm[: MAX_NAME_LENGTH - 40]} ({label})"
        arm = free_name(self.study.catalog(), name, composite.tree_sha256)
        add_arm(self.study, arm, composite, for_gate=True)
        return Copy(arm, path, [*source.changes, *changes], label)

    def moved(self, copy: Copy, path: Path) -> None:
        """Its arm goes on working once the working copies are gone."""
        if copy is not self.original:
            add_arm(self.study, copy.arm, self._pin(path, like=copy.arm), for_gate=True)

    def _pin(self, path: Path, like: str) -> Composite:
        """On the base, the engine and the quantization of that arm."""
        known = self.study.catalog().pinned[like].files
        under = known.base if (path / ADAPTER_CONFIG).exists() else None
        composite = pin(
            str(path),
            home=self.study.home,
            base=self._source_of(under) if under else None,
            base_revision=under.revision if under else None,
            hashed=[under] if under else [],
        )
        return replace(composite, engine=known.engine, load_in=known.load_in)

    def _source_of(self, tree: Tree) -> str:
        return tree.source if tree.revision else str(self.study.home / tree.source)

    def check(self, arm: str, request: GateRequest) -> Verdict:
        gated = run_gate(self.study, replace(request, arms=[arm]))
        raise_failures(gated.failures)
        return gated.verdicts(self.study.catalog())[-1]

    def discard(self, copy: Copy) -> None:
        """Full weights take room, and can be made again."""
        if copy.path.is_relative_to(self.folder):
            shutil.rmtree(copy.path, ignore_errors=True)

    def clear(self) -> None:
        shutil.rmtree(self.folder / "copies", ignore_errors=True)


def _own_files(weights: Authenticated) -> Path:
    return weights.adapter or weights.model
