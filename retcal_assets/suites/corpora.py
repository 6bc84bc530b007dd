"""Training corpora, streamed once into an index of eight bytes per prompt."""

import hashlib
from array import array
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from retcal_assets import files
from retcal_assets.errors import RetcalError
from retcal_assets.suites.chat import user_texts
from retcal_assets.suites.hashes import text_hash
from retcal_assets.suites.training_rows import CHAT_FIELDS, FIELDS, PROMPT_FIELDS, TURN_BREAK, read_rows


class Corpus:
    """One corpus file: its hash, its number of rows, and which prompts it holds."""

    def __init__(self, path: Path) -> None:
        import numpy as np

        self.path = path
        self.name = files.shown(Path(path.name))
        self.rows = 0
        keys = array("Q")
        for _, hashes in self._scan():
            self.rows += 1
            keys.extend(map(_key, hashes))
        if not keys:
            raise RetcalError(f"{path}: this training corpus holds no prompts, so it would check nothing.")
        self.sha256 = file_sha256(path)
        self._keys = np.frombuffer(keys, dtype=np.uint64)
        self._keys.sort()

    def holds(self, hashes: Collection[str]) -> bool:
        for sha256 in hashes:
            # Given a Python int, numpy would compare as floats, and convert the whole array to do so.
            key = self._keys.dtype.type(_key(sha256))
            index = self._keys.searchsorted(key)
            if index < len(self._keys) and self._keys[index] == key:
                return True
        return False

    def locate(self, hashes: set[str]) -> str:
        """Where the first row with one of these prompts is. It reads the file again, so is for errors."""
        return next((where for where, held in self._scan() if held & hashes), str(self.path))

    def _scan(self) -> Iterator[tuple[str, set[str]]]:
        for where, cells in read_rows(self.path):
            pieces = set()
            for text in _prompts(cells, where):
                pieces.update([text, *TURN_BREAK.split(text)])
            yield where, {text_hash(piece) for piece in pieces if piece.strip()}


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _key(sha256: str) -> int:
    return int(sha256[:16], 16)


def _prompts(row: Mapping[str, object], where: str) -> Iterator[str]:
    chats = [name for name in FIELDS if isinstance(row.get(name), list)]
    chats += [name for name in CHAT_FIELDS if isinstance(row.get(name), str)]
    # A null prompt is an empty one, and no sign of an unknown layout.
    has_text = any(name in row and isinstance(row[name], str | None) for name in CHAT_FIELDS + PROMPT_FIELDS)
    if not chats and not has_text:
        raise RetcalError(
            f"{where}: this corpus row has no prompt to check. "
            f"It needs one of {', '.join(CHAT_FIELDS + PROMPT_FIELDS)}."
        )
    for name in chats:
        yield from user_texts(row[name], where)
    texts = {name: str(row[name]) for name in PROMPT_FIELDS if isinstance(row.get(name), str)}
    yield from texts.values()
    if "instruction" in texts and "input" in texts:
        yield f"{texts['instruction']} {texts['input']}"
