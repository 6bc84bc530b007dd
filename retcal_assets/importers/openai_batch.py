"""The OpenAI batch format, which `vllm run-batch` uses: requests out, completions back."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from retcal_assets.errors import RetcalError
from retcal_assets.files import cell_text, read_json_lines, validated
from retcal_assets.importers.bundle import ImportedCell, ImportedTask
from retcal_assets.importers.checks import FAILED_FINISHES, Label, Result, TokenCount, cells_of
from retcal_assets.importers.naming import UNNAMED
from retcal_assets.names import listing
from retcal_assets.scoring.reply import with_reasoning
from retcal_assets.tasks import Prompt

_SEPARATOR = "|"
"""Between screen and task id in `custom_id`. No screen's name can hold it."""


class _Message(BaseModel):
    content: str | None = None
    refusal: str | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None


class _Choice(BaseModel):
    message: _Message
    finish_reason: str | None = None


class _Usage(BaseModel):
    completion_tokens: TokenCount | None = None


class _Body(BaseModel):
    model: str | None = None
    choices: list[_Choice] = Field(min_length=1, max_length=1)
    usage: _Usage | None = None


class _Response(BaseModel):
    status_code: int = 200
    body: dict[str, Any] | None = None


class _Line(BaseModel):
    custom_id: Label
    response: _Response | None = None
    error: Any = None


def batch_request(
    prompt: Prompt, *, screen: str, model: str, max_tokens: int, thinking: bool | None
) -> dict[str, Any]:
    """One line of a batch file. Settings beyond OpenAI's own appear only where the prompt needs them."""
    body: dict[str, Any] = {
        "model": model,
        "messages": prompt.chat(),
        "temperature": 0,
        "max_completion_tokens": prompt.max_new_tokens or max_tokens,
        **prompt.offered(),
    }
    if prompt.prefill:
        body |= {"continue_final_message": True, "add_generation_prompt": False}
    if thinking is not None:
        body["chat_template_kwargs"] = {"enable_thinking": thinking}
    custom_id = f"{screen}{_SEPARATOR}{prompt.task_id}"
    return {"custom_id": custom_id, "method": "POST", "url": "/v1/chat/completions", "body": body}


def read_outputs(paths: Sequence[Path]) -> list[ImportedCell]:
    """Merge the output files of one arm. A success makes up for a failure of the same request."""
    answered: dict[str, tuple[Path, Result]] = {}
    failed: dict[str, tuple[str, str]] = {}
    models: set[str] = set()
    for path in paths:
        for where, record in read_json_lines(path):
            line = validated(_Line, record, where)
            body = _body_or_failure(line, where)
            if isinstance(body, str):
                failed.setdefault(line.custom_id, (where, body))
                continue
            if body.model:
                models.add(body.model)
            if len(models) > 1:
                raise RetcalError(
                    f"{where}: the outputs come from several models: {listing(sorted(models))}. "
                    "Import each model's files with its own --arm."
                )
            result = _result(line.custom_id, body, where)
            first_path, first = answered.setdefault(line.custom_id, (path, result))
            # A retry's file may repeat an answer, but not change it.
            if first is not result and (
                first_path == path or first.task.completion != result.task.completion
            ):
                raise RetcalError(
                    f"{where}: request {line.custom_id!r} was already answered at {first.task.where}. "
                    "Keep one answer, and retry only the requests that failed."
                )
    _check_all_answered(failed, answered)
    conditions = {"tool": "openai-batch"}
    provenance = {"model": min(models, default=None)}
    cells = []
    for cell in cells_of(result for _, result in answered.values()):
        file, _, _ = cell.where.rpartition(":")
        cells.append(replace(cell, where=file, conditions=conditions, provenance=provenance))
    return cells


def _check_all_answered(failed: Mapping[str, tuple[str, str]], answered: Collection[str]) -> None:
    """`failed` has each failed request's place and reason."""
    missing = [custom_id for custom_id in failed if custom_id not in answered]
    if missing:
        where, reason = failed[missing[0]]
        raise RetcalError(
            f"{where}: {len(missing)} of {len(missing) + len(answered)} requests failed, and are not graded: "
            f"{listing(missing, 20)}. The first says: {reason[:300]} "
            "Run them again, and pass the output of that retry along with this file."
        )


def _body_or_failure(line: _Line, where: str) -> _Body | str:
    response = line.response or _Response()
    error = line.error or (response.body or {}).get("error")
    # Servers wrap the message in one object or several.
    while isinstance(error, dict) and (error.get("error") or error.get("message")):
        error = error.get("error") or error.get("message")
    if error:
        return f"{cell_text(error).rstrip('.')}."
    if response.status_code != 200:
        return f"status {response.status_code}."
    if response.body is None:
        return "no response."
    body = validated(_Body, response.body, where)
    if not body.choices[0].message.model_fields_set:
        return "its message has no content."
    finish = body.choices[0].finish_reason
    return f"it ended in {finish!r}." if finish in FAILED_FINISHES else body


def _result(custom_id: str, body: _Body, where: str) -> Result:
    screen, task_id = custom_id.split(_SEPARATOR, 1) if _SEPARATOR in custom_id else (UNNAMED, custom_id)
    choice = body.choices[0]
    reasoning = choice.message.reasoning or choice.message.reasoning_content
    task = ImportedTask(
        task_id,
        where,
        completion=with_reasoning(reasoning, choice.message.content or choice.message.refusal or ""),
        finish_reason=choice.finish_reason,
        cap_contact=choice.finish_reason == "length" if choice.finish_reason else None,
        n_tokens=body.usage.completion_tokens if body.usage else None,
    )
    return Result(UNNAMED, screen, task)
