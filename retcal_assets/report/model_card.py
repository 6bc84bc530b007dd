"""retcal's block in a model card. The rest of the card is the user's, and stays byte for byte."""

from collections.abc import Iterator, Sequence
from importlib.metadata import version

from retcal_assets.errors import ArmError
from retcal_assets.evaluation.verdicts.verdict import Verdict
from retcal_assets.report import figures, wording
from retcal_assets.report.markdown import bold_verdict, bullets, escape, table, worst_first
from retcal_assets.report.masking import masked_copy, masked_error, redactor_for

_START, _END = b"<!-- retcal -->", b"<!-- /retcal -->"
_TITLE = "## Retention check"
_FAIL = b"**FAIL**"


def with_block(card: bytes, verdicts: Sequence[Verdict], errors: Sequence[ArmError]) -> bytes:
    """The block replaces an earlier one, or goes at the end."""
    before, earlier, after = _split(card)
    block = _block(verdicts, errors).encode(errors="backslashreplace")
    # A check that gives no verdict takes a pass away, but does not wipe out a fail.
    if not verdicts and _FAIL in earlier:
        block += b"\n" + earlier[earlier.index(_FAIL) :]
    return before + _START + b"\n" + block + _END + after


def has_block(card: bytes) -> bool:
    return bool(_split(card)[1])


def _split(card: bytes) -> tuple[bytes, bytes, bytes]:
    """What comes before retcal's block, the block, and what follows it."""
    before, start, rest = card.rpartition(_START)
    block, end, after = rest.partition(_END)
    if start and end:
        return before, block, after or b"\n"
    return card + b"\n" if card else b"", b"", b"\n"


def _block(verdicts: Sequence[Verdict], errors: Sequence[ArmError]) -> str:
    redactor = redactor_for(verdicts)
    blocks = [_TITLE]
    for error in errors:
        error = masked_error(error, redactor)
        blocks.append(f"**ERROR**: {escape(error.arm)} has no verdict. {escape(error.message)}")
    for verdict in worst_first(verdicts):
        blocks += _verdict_blocks(masked_copy(verdict, redactor))
    if verdicts:
        blocks.append("A pass says nothing of what these checks do not cover.")
    return "\n\n".join(blocks) + "\n"


def _verdict_blocks(verdict: Verdict) -> Iterator[str]:
    """What was checked against what, what that covered, and how often such a verdict is wrong."""
    yield (
        f"{bold_verdict(verdict)}: {escape(verdict.arm)} against {escape(', '.join(verdict.against))}, "
        f"with retcal {version('retcal')} on {verdict.started_at[:10]}. "
        f"{escape(wording.plain_headline(verdict))}"
    )
    digests = {verdict.arm: verdict.tree_sha256, **verdict.against_sha256}
    rows = [[name, digest or "not authenticated"] for name, digest in digests.items()]
    yield table(("model", "tree digest (SHA-256)"), rows)

    lines = [line.text for line in wording.summary_lines(verdict)] + wording.finding_lines(verdict)
    lines += [figures.rate_line(outcome) for outcome in verdict.against.values() if outcome.screens]
    lines += wording.attempt_lines(verdict.other_attempts)
    lines += wording.method_lines(verdict, quoting=False)
    yield bullets([wording.Line(text) for text in lines])
    yield table(figures.CHECK_HEADER, figures.check_rows(verdict, every=True))
