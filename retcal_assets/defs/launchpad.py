"""retcal's messages name the command line's options. In the UI they name the Launchpad's fields instead."""

import logging
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager

import dagster as dg

from retcal_assets.errors import RetcalError

_FIELDS = {"range": "score_range"}
"""Any other option is called as its field is, but for a plural."""
_JOBS = {"`retcal arm add`": "the job add_arm", "`retcal screen new`": "the job draw_screens"}
# A command that is quoted whole, in plain text or in escaped Markdown, is for a terminal and keeps its options.
_COMMAND_OR_OPTION = re.compile(r"`retcal [^`]*`|(?<![^\s(])--(?P<option>[a-z][a-z-]*)(?![\w-])")


def with_field_names(text: str, fields: Collection[str]) -> str:
    """An option for which there is no field stays, since it may well be another program's."""

    def reword(match: re.Match[str]) -> str:
        if not match["option"]:
            return _JOBS.get(match[0], match[0])
        name = _FIELDS.get(match["option"], match["option"].replace("-", "_"))
        for field in (name, f"{name}s"):
            if field in fields:
                return f"`{field}`"
        return match[0]

    return _COMMAND_OR_OPTION.sub(reword, text)


def markdown_with_field_names(markdown: str, fields: Collection[str]) -> str:
    """An example's question and replies are quoted as they are."""
    lines = markdown.split("\n")
    for index, line in enumerate(lines):
        following = lines[index + 1] if index + 1 < len(lines) else ""
        # The replies are the only nested items, and the question is the line above them.
        is_example = line.startswith("  - ") or following.startswith("  - ")
        if not is_example:
            lines[index] = with_field_names(line, fields)
    return "\n".join(lines)


class Refusal(dg.Failure):
    """A `RetcalError` as the UI shows it. A command unwraps it."""

    def __init__(self, error: RetcalError, fields: Collection[str]) -> None:
        super().__init__(with_field_names(str(error), fields), allow_retries=False)
        self.error = error


@contextmanager
def messages_shown(
    context: dg.AssetExecutionContext | dg.OpExecutionContext, fields: Collection[str] = ()
) -> Iterator[None]:
    """Around the body of every op: retcal's log and its errors go to the run's log."""
    logger = logging.getLogger("retcal_assets")
    handler = _RunLog(context.log, fields)
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    except RetcalError as error:
        refusal = Refusal(error, fields)
        try:
            raise refusal from None
        finally:
            refusal.__context__ = None  # Dagster would show the message a second time, with the options.
    finally:
        logger.removeHandler(handler)


class _RunLog(logging.Handler):
    def __init__(self, run_log: logging.Logger, fields: Collection[str]) -> None:
        super().__init__()
        self._run_log = run_log
        self._fields = fields

    def emit(self, record: logging.LogRecord) -> None:
        self._run_log.log(record.levelno, with_field_names(record.getMessage(), self._fields))
