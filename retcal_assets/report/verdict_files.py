"""The files that `check` and `gate` write besides printing: JUnit XML, and a block in a model card."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from retcal_assets.errors import RetcalError
from retcal_assets.evaluation.curve import deciding
from retcal_assets.files.atomic import write_whole
from retcal_assets.report.junit import as_junit
from retcal_assets.report.markdown import has_block, with_card

Rows = Sequence[Mapping[str, Any]]


@dataclass(frozen=True)
class VerdictFiles:
    junit: Path | None
    model_card: Path | None

    def begin(self, arms: Sequence[str]) -> None:
        """Before any model runs. A command that is killed must not leave an earlier pass to stand for it."""
        for option, path in (("--junit", self.junit), ("--model-card", self.model_card)):
            if path and (path.is_dir() or not path.parent.is_dir()):
                raise RetcalError(f"{option}: {path} is a folder, or lies in none.")
        unfinished = [{"arm": arm, "message": "The check has not finished."} for arm in arms]
        if self.junit and self.junit.is_file():
            _write_junit(self.junit, [], unfinished)
        if self.model_card and has_block(_read_card(self.model_card)):
            _write_card(self.model_card, [], unfinished)

    def write_check(self, answer: Mapping[str, Any]) -> None:
        """Of a training run, they tell of the pick. The checkpoints that it passed over may well fail."""
        is_run = answer["onsets"] is not None
        self.write(deciding(answer) if is_run else answer["results"], answer["errors"])

    def write(self, results: Rows, errors: Rows) -> None:
        if self.junit:
            _write_junit(self.junit, results, errors)
        # An error alone is no reason to add to a card that has no verdict to take back.
        if self.model_card and (results or has_block(_read_card(self.model_card))):
            _write_card(self.model_card, results, errors)


def _write_junit(path: Path, results: Rows, errors: Rows) -> None:
    try:
        write_whole(path, as_junit(results, errors), "the JUnit report")
    except RetcalError:
        # No file is better than an earlier green one.
        if path.is_file():
            with suppress(OSError):
                path.unlink()
        raise


def _read_card(path: Path) -> bytes:
    return path.read_bytes() if path.is_file() else b""


def _write_card(path: Path, results: Rows, errors: Rows) -> None:
    write_whole(path, with_card(_read_card(path), results, errors), "the model card")
