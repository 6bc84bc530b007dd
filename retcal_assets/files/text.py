"""From a path to lines of text: existence, size and encoding."""

import logging
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from pathlib import Path

import chardet

from retcal_assets.errors import RetcalError
from retcal_assets.files.limits import MAX_LINE_LENGTH

log = logging.getLogger(__name__)

_SURROGATE = re.compile("[\ud800-\udfff]")
_UNICODE = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
# What Windows saves "CSV" in, but for the Baltic and Vietnamese code pages, which Western text is often taken for.
_CODE_PAGES = ["cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp874"]
_CODE_PAGES += ["cp932", "gb18030", "cp949", "cp950"]
_SAMPLE_BYTES = 8 << 20
_SAVE_AS_UTF8 = 'Save it as UTF-8, which Excel calls "CSV UTF-8".'


def storable(text: str) -> str:
    """Replace lone surrogates, which UTF-8 and so Parquet cannot hold."""
    return _SURROGATE.sub("\ufffd", text)


def shown(path: Path) -> str:
    """A path as text that can be printed and stored."""
    return storable(str(path))


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Name the file in whatever error a library has for a damaged one."""
    try:
        yield
    except (RetcalError, MemoryError):
        raise
    except Exception as error:
        reason = storable(str(error)).partition("\n")[0][:200]
        raise RetcalError(f"{shown(path)}: cannot read it as {kind}: {reason}") from error


def check_file(path: Path, max_bytes: int | None, head: int = 4096) -> bytes:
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
            return file.read(head)
    except OSError as error:
        raise RetcalError(f"{shown(path)}: cannot read it: {error.strerror}.") from error


def read_lines(path: Path, max_bytes: int | None, max_line: int = MAX_LINE_LENGTH) -> Iterator[str]:
    """Stream a text file's lines, with every kind of line end turned into a line feed."""
    encoding = _encoding(check_file(path, max_bytes, _SAMPLE_BYTES), shown(path))
    try:
        with path.open(encoding=encoding) as file:
            # Read with a limit, so that a file without line ends cannot fill the memory.
            lines = iter(partial(file.readline, max_line + 1), "")
            for number, line in enumerate(lines, 1):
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


@lru_cache(1)
def _encoding(sample: bytes, name: str) -> str:
    """A file does not say which code page it is in, so a guess at one is never silent."""
    guess = chardet.detect(sample, max_bytes=_SAMPLE_BYTES, include_encodings=_UNICODE + _CODE_PAGES)
    encoding = guess["encoding"]
    if encoding is None or encoding == "ascii":  # What follows the sample need not be.
        return "utf-8"
    if encoding == "Windows-1250":  # Short Western texts get this guess too, and would lose their accents.
        raise RetcalError(
            f"{name}: this is not UTF-8, and may be Windows-1250 or Windows-1252. {_SAVE_AS_UTF8}"
        )
    if not encoding.lower().startswith("utf"):
        log.warning("%s is not UTF-8. It is read as %s, which is a guess. %s", name, encoding, _SAVE_AS_UTF8)
    return encoding
