"""The files that `check` and `gate` write besides printing: JUnit XML, and a block in a model card."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from retcal_assets.errors import ArmError, RetcalError
from retcal_assets.evaluation.verdicts.verdict import Verdict
from retcal_assets.files.atomic import write_whole
from retcal_assets.repair.result import Repair
from retcal_assets.report.junit import as_junit
from retcal_assets.report.model_card import has_block, with_block


@dataclass(frozen=True)
class VerdictFiles:
    junit: Path | None
    model_card: Path | None

    def begin(self, arms: Sequence[str]) -> None:
        """Before any model runs. A command that is killed must not leave an earlier pass to stand for it."""
        for option, path in (("--junit", self.junit), ("--model-card", self.model_card)):
            if path and (path.is_dir() or not path.parent.is_dir()):
                raise RetcalError(f"{option}: {path} is a folder, or lies in none.")
        unfinished = [ArmError(arm, "The check has not finished.") for arm in arms]
        if self.junit and self.junit.is_file():
            _write_junit(self.junit, [], unfinished)
        if self.model_card and has_block(_read_card(self.model_card)):
            _write_card(self.model_card, [], unfinished)

    def write(self, verdicts: Sequence[Verdict], errors: Sequence[ArmError]) -> None:
        if self.junit:
            _write_junit(self.junit, verdicts, errors)
        # An error alone is no reason to add to a card that has no verdict to take back.
        if self.model_card and (verdicts or has_block(_read_card(self.model_card))):
            _write_card(self.model_card, verdicts, errors)

    def write_repair(self, repair: Repair) -> None:
        """Only a copy that was written has a verdict here."""
        if repair.fixed and repair.confirmation:
            self.write([repair.confirmation], [])
        else:
            self.write(
                [], repair.errors or [ArmError(repair.model, " ".join(["It was not fixed.", *repair.lines]))]
            )


def _write_junit(path: Path, verdicts: Sequence[Verdict], errors: Sequence[ArmError]) -> None:
    try:
        write_whole(path, as_junit(verdicts, errors), "the JUnit report")
    except RetcalError:
        # No file is better than an earlier green one.
        if path.is_file():
            with suppress(OSError):
                path.unlink()
        raise


def _read_card(path: Path) -> bytes:
    return path.read_bytes() if path.is_file() else b""


def _write_card(path: Path, verdicts: Sequence[Verdict], errors: Sequence[ArmError]) -> None:
    write_whole(path, with_block(_read_card(path), verdicts, errors), "the model card")
