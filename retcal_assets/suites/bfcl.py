"""Rows in the layout of the Berkeley Function Calling Leaderboard (BFCL), as ordinary rows of a task file."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from retcal_assets import files
from retcal_assets.errors import RetcalError
from retcal_assets.scoring.tool_call import ONE_OF, is_call_answer
from retcal_assets.suites.answers import decoded, listed
from retcal_assets.suites.columns import Layout
from retcal_assets.suites.records import Record, Row

_ANSWERS_FOLDER = "possible_answer"
_CATEGORY = re.compile(r"((?:live_)?(?:simple|multiple|parallel|irrelevance|relevance)[a-z_]*)_[\d-]+")
# BFCL names types as Python, Java and JavaScript do. Servers and templates know only JSON Schema's.
_TYPE_NAMES = {
    "object": ("dict", "hashmap", "hashtable"),
    "array": ("array", "tuple", "list", "arraylist", "queue", "stack"),
    "number": ("float", "double"),
    "integer": ("int", "long", "short", "byte", "bigint"),
    "boolean": ("boolean", "bool"),
    "string": ("string", "str", "char", "any", ""),
}


def as_task_rows(records: Sequence[Record], path: Path, layout: Layout) -> Sequence[Record]:
    """Those of any other layout stay as they are."""
    _, first_row = records[0]
    if not _is_bfcl(first_row):
        return records
    answers_file = path.parent / _ANSWERS_FOLDER / path.name
    answers = {}
    if answers_file.exists():
        for _, row in files.read_json_lines(answers_file):
            answers[files.cell_text(row.get("id"))] = row.get("ground_truth")
    return [(where, _task_row(row, where, layout, answers, answers_file)) for where, row in records]


def _is_bfcl(row: Row) -> bool:
    if _rounds(row):
        return True
    first = next(iter(listed(decoded(row.get("function")))), None)
    return isinstance(first, dict) and {"name", "parameters"} <= first.keys()


def _rounds(row: Row) -> list[Any]:
    """BFCL's question is a list of rounds, each a list of messages. Its first versions had no rounds."""
    rounds = decoded(row.get("question"))
    if not isinstance(rounds, list) or not rounds or not isinstance(rounds[0], list):
        return []
    return rounds if all(isinstance(message, dict) for message in rounds[0]) else []


def _task_row(row: Row, where: str, layout: Layout, answers: Mapping[str, object], answers_file: Path) -> Row:
    rounds = _rounds(row)
    if len(rounds) > 1 or "involved_classes" in row:
        raise RetcalError(
            f"{where}: this BFCL task needs its tools to be run over several turns, which retcal does not do. "
            "Use the simple, multiple, parallel and irrelevance files."
        )
    task = dict(row)
    if rounds:
        task["question"] = rounds[0]
    tools = [_with_json_types(tool) for tool in listed(decoded(task.pop("function", None)) or [])]
    tools_column = "function" if "function" in layout.named("tools") else "tools"
    task[tools_column] = tools or row.get("tools")

    task_id = files.cell_text(row.get("id"))
    named = _CATEGORY.fullmatch(task_id)
    category = named[1] if named else ""
    if not _has(row, "skill", layout):
        task["skill"] = category
    if task_id in answers and not _has(row, "answer", layout):
        task["ground_truth"] = answers[task_id]
    if not _has(task, "answer", layout):
        task["ground_truth"] = _implied_answer(category, task_id, where, answers_file)
    _convert_answer(task, where, layout)
    return task


def _has(row: Row, role: str, layout: Layout) -> bool:
    names = layout.names(role)
    return any(files.column_name(key) in names and files.cell_text(value) for key, value in row.items())


def _implied_answer(category: str, task_id: str, where: str, answers_file: Path) -> str:
    if "irrelevance" in category:
        return "none"
    if "relevance" in category:
        raise RetcalError(
            f"{where}: BFCL's relevance tasks take any call for right, which no scorer here does."
        )
    raise RetcalError(
        f"{where}: task {task_id[:60]!r} has no answer. BFCL's are read from {files.shown(answers_file)}, "
        "or from a column ground_truth."
    )


def _convert_answer(task: dict[str, object], where: str, layout: Layout) -> None:
    for column in ("ground_truth", "answer", *layout.named("answer")):
        value = decoded(task.get(column))
        if is_call_answer(files.cell_text(value)):
            # Without tools on offer, "none" would be taken for a word to say.
            if not task.get("tools") and not task.get("function"):
                task.setdefault("scorer", "tool_call")
        elif isinstance(value, list | dict):
            task[column] = _calls(value, where)


def _calls(truth: object, where: str) -> list[dict[str, Any]]:
    """From `[{"tool": {"parameter": [values that it may have]}}]`."""
    calls = []
    for item in listed(truth):
        if not isinstance(item, dict) or not all(isinstance(part, dict | None) for part in item.values()):
            raise RetcalError(
                f"{where}: the answer must list calls as BFCL does, such as "
                '[{"weather": {"city": ["Oslo"]}}], or each with a name and arguments.'
            )
        for name, arguments in item.items():
            # Parquet gives each row the tools of all the others, as nulls.
            if arguments is not None:
                calls.append({"name": name, "arguments": _with_alternatives(arguments)})
    return calls


def _with_alternatives(value: object) -> Any:
    """Every field of an object, however deep, lists the values that it may have."""
    if isinstance(value, list):
        return [_with_alternatives(item) for item in value]
    if isinstance(value, dict):
        return {key: _one_of(values) for key, values in value.items()}
    return value


def _one_of(values: object) -> Any:
    if not isinstance(values, list) or not values:
        return values
    allowed = _with_alternatives(values)
    # An empty text among them means that the argument may be left out.
    if "" in values:
        allowed.append(None)
    return {ONE_OF: allowed}


def _with_json_types(value: object) -> Any:
    if not isinstance(value, dict):
        return value
    schema = dict(value)
    written = schema.get("type")
    for json_type, names in _TYPE_NAMES.items():
        if isinstance(written, str) and written.lower() in names:
            schema["type"] = json_type
    for key in schema.keys() & {"parameters", "items"}:
        schema[key] = _with_json_types(schema[key])
    if isinstance(schema.get("properties"), dict):
        schema["properties"] = {name: _with_json_types(part) for name, part in schema["properties"].items()}
    return schema
