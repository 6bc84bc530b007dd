"""From a path to lines of text: existence, size and encoding."""

import codecs
import re
import stat
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import BinaryIO

from retcal_assets.errors import RetcalError
from retcal_assets.files.limits import MAX_LINE_LENGTH

_SURROGATE = re.compile("[\ud800-\udfff]")
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
_WINDOWS_ENCODINGS = ["cp1252", "cp1250", "cp1251", "cp932", "gb18030", "cp949", "cp950"]
_SAMPLE_BYTES = 1 << 18


def storable(text: str) -> str:
    """Replace lone surrogates, which UTF-8 and so Parquet cannot hold."""
    return _SURROGATE.sub("\ufffd", text)


def shown(path: Path) -> str:
    """A path as text that can be printed and stored."""
    return storable(str(path))


def check_file(path: Path, max_bytes: int | None) -> bytes:
    """Refuse what is not a readable file within `max_bytes`, and return its first bytes."""
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            kind = "a folder" if stat.S_ISDIR(status.st_mode) else "a pipe or a device"
            raise RetcalError(f"{shown(path)}: this is {kind}, and a file is needed.")
        if max_bytes is not None and status.st_size > max_bytes:
            raise RetcalError(
                f"{shown(path)}: the file has {status.st_size:,} bytes, over the limit of "
                f"{max_bytes >> 20:,} MiB. Split it."
            )
        with path.open("rb") as file:
            return file.read(4096)
    except OSError as error:
        raise RetcalError(f"{shown(path)}: cannot read it: {error.strerror}.") from error


def read_lines(path: Path, max_bytes: int | None, max_line: int = MAX_LINE_LENGTH) -> Iterator[str]:
    """Stream a text file's lines, with every kind of line end turned into a line feed."""
    head = check_file(path, max_bytes)
    try:
        encoding = _encoding(path, head)
        with path.open(encoding=encoding) as file:
            for number, line in enumerate(iter(partial(file.readline, max_line + 1), ""), 1):
                if len(line) > max_line:
                    raise RetcalError(
                        f"{shown(path)}:{number}: the line is over the limit of {max_line:,} characters."
                    )
                # Files joined with `cat` have a byte-order mark at each seam.
                yield line.removeprefix("\ufeff")
    except UnicodeError as error:
        raise RetcalError(f"{shown(path)}: the text is damaged ({error}). Save it as UTF-8.") from error
    except OSError as error:
        raise RetcalError(f"{shown(path)}: cannot read it: {error.strerror}.") from error


def _encoding(path: Path, head: bytes) -> str:
    for mark, encoding in _MARKS.items():
        if head.startswith(mark):
            return encoding
    if head.count(0) * 8 > len(head):
        return _guess(path, head, ["utf_16_le", "utf_16_be"])
    with path.open("rb") as file:
        sample = _lines_that_are_not_utf8(path, file)
    return _guess(path, sample, _WINDOWS_ENCODINGS) if sample else "utf-8"


def _lines_that_are_not_utf8(path: Path, file: BinaryIO) -> bytes:
    sample, first, good, bad = bytearray(), 0, 0, 0
    for number, line in enumerate(iter(partial(file.readline, 4 * MAX_LINE_LENGTH), b""), 1):
        if len(sample) >= _SAMPLE_BYTES or len(line) == 4 * MAX_LINE_LENGTH:
            break
        try:
            good += len(line.decode()) < len(line)
        except UnicodeDecodeError:
            sample += line
            first, bad = first or number, bad + 1
    # Reading damaged UTF-8 in a Windows encoding would garble all its sound lines.
    if 0 < bad <= good:
        raise RetcalError(f"{shown(path)}:{first}: the file is UTF-8, but this line is not. Save it again.")
    return bytes(sample)


def _guess(path: Path, sample: bytes, encodings: list[str]) -> str:
    from charset_normalizer import from_bytes

    matches = from_bytes(sample, cp_isolation=encodings, preemptive_behaviour=False)
    best = matches.best()
    if best is None:
        raise RetcalError(
            f"{shown(path)}: this is not text in an encoding that retcal knows. Save it as UTF-8."
        )
    # A few accents say too little about the language, so a tie goes to the commonest encoding.
    for match in matches:
        if encodings[0] in match.could_be_from_charset and match.chaos <= best.chaos:
            return best.encoding if best.multi_byte_usage else encodings[0]
    return best.encoding
