"""Completions for a frozen screen, as JSON Lines: `id`, and `text` either beside it or in `outputs[0]`."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import AliasChoices, BaseModel, Field, model_validator

from retcal_assets.errors import RetcalError
from retcal_assets.files import read_json_lines, shown, validated
from retcal_assets.importers.bundle import ImportedCell, ImportedTask
from retcal_assets.importers.checks import FAILED_FINISHES, Label, Result, TokenCount, cells_of
from retcal_assets.importers.naming import UNNAMED, composed
from retcal_assets.scoring.reply import with_reasoning

_FILE_NAME = re.compile(r"seed([^_]+)_(.+)")
_TEXT = ("text", "completion", "content")
_REASONING = ("reasoning", "reasoning_content", "thinking")


class _Output(BaseModel):
    text: str = Field(validation_alias=AliasChoices(*_TEXT))
    finish_reason: str | None = None
    truncated: bool | None = Field(None, validation_alias=AliasChoices("truncated", "cap_contact"))
    n_tokens: TokenCount | None = Field(None, validation_alias=AliasChoices("n_sampled_tokens", "n_tokens"))

    @model_validator(mode="before")
    @classmethod
    def _join_reasoning(cls, given: Any) -> Any:
        """A server that parts the reasoning from the reply gives no text if the reasoning was cut off."""
        if not isinstance(given, dict):
            return given
        thoughts = [given[key] for key in _REASONING if given.get(key) and isinstance(given[key], str)]
        replies = [given[key] for key in _TEXT if given.get(key) is not None]
        reply = replies[0] if replies else ""
        if thoughts and isinstance(reply, str):
            return given | {"text": with_reasoning(thoughts[0], reply)}
        return given

    def reached_limit(self) -> bool | None:
        """None if the file does not say."""
        if self.truncated is None and self.finish_reason is None:
            return None
        return bool(self.truncated) or self.finish_reason == "length"


class _Line(BaseModel):
    id: Label = Field(validation_alias=AliasChoices("task_id", "id"))
    arm: Label | None = None
    screen: Label | None = None
    outputs: list[_Output] | None = None


def read_completions(path: Path) -> list[ImportedCell]:
    return [replace(cell, where=shown(path)) for cell in cells_of(_results(path))]


def _results(path: Path) -> Iterator[Result]:
    named = _FILE_NAME.fullmatch(shown(Path(path.stem)))
    screen, arm = named.groups() if named else (UNNAMED, UNNAMED)
    for where, record in read_json_lines(path):
        line = validated(_Line, record, where)
        outputs = [validated(_Output, record, where)] if line.outputs is None else line.outputs
        if len(outputs) != 1:
            raise RetcalError(f"{where}: there are {len(outputs)} outputs, and a task needs exactly one.")
        output = outputs[0]
        if output.finish_reason in FAILED_FINISHES:
            raise RetcalError(
                f"{where}: task {line.id!r} ended in {output.finish_reason!r}, with no answer. Run it again."
            )
        task = ImportedTask(
            line.id,
            where,
            completion=output.text,
            finish_reason=output.finish_reason,
            cap_contact=output.reached_limit(),
            n_tokens=output.n_tokens,
        )
        yield Result(composed(line.arm or arm), composed(line.screen or screen), task)
