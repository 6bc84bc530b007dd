"""The rows of a file of training data, and the chat or text that each one holds."""

import re
from collections.abc import Iterator, Mapping
from itertools import groupby
from pathlib import Path

from retcal_assets import files
from retcal_assets.files import parquet
from retcal_assets.suites.chat import spoken_turns
from retcal_assets.suites.unread import texts_in
from retcal_assets.tasks import Message

CHAT_FIELDS = ("messages", "conversations", "conversation")
PROMPT_FIELDS = ("prompt", "question", "instruction", "input", "query", "problem", "text")
# Preference data keeps its prompt in these, either as chat turns or not at all.
PREFERENCE_FIELDS = ("chosen", "rejected")
FIELDS = CHAT_FIELDS + PROMPT_FIELDS + PREFERENCE_FIELDS
_SYSTEM_FIELDS = ("system", "system_prompt")
_REPLY_FIELDS = (
    "completion",
    "response",
    "output",
    "answer",
    "reply",
    "target",
    "solution",
    "assistant",
    "chosen",
)
_TABLES = (".csv", ".tsv", ".xlsx", ".xlsm")
_TEXTS = (".txt", ".md")

# What separates turns in text to which a ChatML, Llama, Gemma, Mistral or Alpaca template was applied.
TURN_BREAK = re.compile(
    r"<\|im_start\|>\w*|<start_of_turn>\w*|<end_of_turn>|<\|\w+\|>|\[/?INST\]|</?s>|### [A-Z]\w+:"
)
TEXT = "text"
"""The role of a piece that is not known to be anyone's turn."""

Row = Mapping[str, object]


def read_rows(path: Path, whole: bool = False) -> Iterator[tuple[str, Row]]:
    """Each with its place, and its columns under their plain names. Unless `whole`, replies may be left out."""
    suffix = path.suffix.lower()
    rows: Iterator[tuple[str, Row]]
    if parquet.is_parquet(path):
        rows = parquet.read_parquet_rows(path, FIELDS, others=whole)
    elif suffix in _TABLES:
        sheet = files.read_table(path, [*FIELDS, *_REPLY_FIELDS])
        blank = dict.fromkeys(sheet.columns, "")
        rows = ((row.where, blank | row.cells) for row in sheet.rows)
    elif suffix in _TEXTS and not _opens_as_json(path):
        rows = ((where, {"text": text}) for where, text in paragraphs(path))
    else:
        rows = files.read_json_lines(path, limit_size=False)
    for where, row in rows:
        yield where, {files.column_name(name): value for name, value in row.items()}


def _opens_as_json(path: Path) -> bool:
    first = next((line for line in files.read_lines(path, None) if line.strip()), "")
    return first.lstrip().startswith(('{"', "[{"))


def paragraphs(path: Path) -> Iterator[tuple[str, str]]:
    """Each with its place."""
    numbered = enumerate(files.read_lines(path, None), 1)
    for has_text, group in groupby(numbered, key=lambda line: bool(line[1].strip())):
        if has_text:
            numbers, lines = zip(*group, strict=True)
            yield f"{files.shown(path)}:{numbers[0]}", "".join(lines)


def turns_of(row: Row, where: str) -> list[Message]:
    """All that the model was shown of a row. Any other column of text comes last, in case it was too."""
    texts = {name: str(value) for name, value in row.items() if isinstance(value, str) and value.strip()}
    turns = [Message("system", texts.pop(name)) for name in _SYSTEM_FIELDS if name in texts]
    for name in (*CHAT_FIELDS, *PROMPT_FIELDS):
        if isinstance(row.get(name), list) or (name in CHAT_FIELDS and name in texts):
            texts.pop(name, None)
            turns += spoken_turns(row[name], where)
    has_reply = any(row.get(name) for name in _REPLY_FIELDS)
    # Alpaca's instruction comes before its input.
    asked = [texts.pop(name) for name in PROMPT_FIELDS if name in texts and (name != "text" or has_reply)]
    if asked:
        turns.append(Message("user", "\n\n".join(asked)))
    for name in _REPLY_FIELDS:
        value = row.get(name)
        if isinstance(value, list) and all(isinstance(turn, dict) for turn in value):
            turns += [turn for turn in spoken_turns(value, where) if turn not in turns]
        elif name in texts:
            turns.append(Message("assistant", texts.pop(name)))
    for text in (*texts.values(), *_nested_texts(row, turns)):
        turns += [Message(TEXT, piece.strip()) for piece in TURN_BREAK.split(text) if piece.strip()]
    return turns


def _nested_texts(row: Row, turns: list[Message]) -> Iterator[str]:
    """Those in lists and objects that no turn has come from."""
    known = {turn.content for turn in turns}
    for name, value in row.items():
        if name not in (*CHAT_FIELDS, *PROMPT_FIELDS) and isinstance(value, list | dict):
            yield from (text for text in texts_in(value) if not any(text in said for said in known))
