"""A file of plain text as tasks: passages, of which a model gives the likelihood."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from retcal_assets import files
from retcal_assets.errors import RetcalError
from retcal_assets.files.limits import MAX_TABLE_BYTES
from retcal_assets.scoring import PER_BYTE
from retcal_assets.suites.suite import Candidate
from retcal_assets.suites.training_rows import paragraphs
from retcal_assets.tasks import PLAIN, Message, Prompt, Task

SUFFIXES = (".txt", ".md", ".text", ".rst")
SKILL = "text"
MOST_PASSAGES = 400
_SHORTEST, _LONGEST = 200, 600
"""In characters."""
_PIECE = re.compile(rf".{{1,{_LONGEST}}}(?=\s|\Z)|.{{1,{_LONGEST}}}", re.DOTALL)
_LEAD = re.compile(r"\S{1,20}(?=\s)|.", re.DOTALL)


def read_passages(path: Path) -> list[tuple[str, Candidate]]:
    """Of a long text, some that are spread evenly over it."""
    files.check_file(path, MAX_TABLE_BYTES, 0)
    count = sum(1 for _ in _passages(path))
    if not count:
        raise RetcalError(f"{files.shown(path)}: this file holds no tasks, and no text.")
    chosen = {number * count // MOST_PASSAGES for number in range(MOST_PASSAGES)}
    located = {}
    for number, (where, text, paragraph) in enumerate(_passages(path)):
        if number in chosen:
            located[text] = (where, Candidate(_task(number, text), paragraph))
    return list(located.values())


def _passages(path: Path) -> Iterator[tuple[str, str, str]]:
    """Each one's place and text, and the paragraph that it ends in, by which a corpus would hold it."""
    text = where = paragraph = ""
    for where, paragraph in paragraphs(path):
        text = f"{text}\n\n" if text else ""
        for piece in _PIECE.finditer("\n".join(map(str.rstrip, paragraph.strip().split("\n")))):
            text += piece[0]
            if len(text) >= _SHORTEST:
                yield where, text.strip(), paragraph
                text = ""
    if len(text.split()) > 1:
        yield where, text.strip(), paragraph


def _task(number: int, text: str) -> Task:
    """Its first word is given, since some models have no token that starts a text."""
    found = _LEAD.match(text)
    assert found
    rest = text[found.end() :]
    continuations = json.dumps([rest], ensure_ascii=False)
    prompt = Prompt(f"{number + 1:07}", (Message(PLAIN, found[0]),), continuations=continuations)
    return Task(prompt, SKILL, rest, scorer=PER_BYTE)
