"""Verdicts as Markdown: a comment for a pull request, and a block for a model card."""

import re
from collections.abc import Iterator, Sequence
from importlib.metadata import version

from retcal_assets.evaluation import curve, ladder
from retcal_assets.messages import printable
from retcal_assets.report import wording
from retcal_assets.report.wording import Result
from retcal_assets.sharing import redactor_for

_IN_FULL, _MOST_SKILLS, _MOST_ROWS = 5, 15, 100
_START, _END = b"<!-- retcal -->", b"<!-- /retcal -->"
_CARD_TITLE = "## Retention check"
_WORST_FIRST = ("fail", "undecided", "pass")


def as_markdown(
    results: Sequence[Result], answer: Result | None = None, errors: Sequence[Result] = ()
) -> str:
    """The answer first, with the figures folded away. `answer` is that of the check which gave the results."""
    redactor = redactor_for(results)
    results, answer, errors = redactor.within([results, answer, errors])
    blocks, told = [], _worst_first(results)
    for error in errors:
        blocks += [f"### retcal: {_escape(error['arm'])}: **ERROR**", _escape(error["message"])]
    if answer and answer["onsets"] is not None:
        blocks += _of_run(answer)
        told = list(curve.telling(answer["results"], answer["confirmation"]))
    elif answer and answer["ladder"]:
        blocks.append(_escape(ladder.pick_line(answer["ladder"])))
        blocks.append(_table(ladder.HEADER, ladder.ladder_rows(answer["ladder"])))
    for result in told[:_IN_FULL]:
        blocks.append(f"### retcal: {_escape(result['arm'])}: {_verdict(result)}")
        lines = [*wording.explanation_lines(result), *wording.attempt_lines(result)[-3:], *result["warnings"]]
        blocks += [_list(lines), _folded("Figures", list(_figures(result)))]
    others = [[each["arm"], wording.verdict_text(each).lower()] for each in told[_IN_FULL:]]
    if others:
        blocks.append(_table(("also checked", "verdict"), others))
    return "\n\n".join(blocks) + "\n"


def _worst_first(results: Sequence[Result]) -> list[Result]:
    return sorted(results, key=lambda result: _WORST_FIRST.index(result["standing"]["verdict"]))


def _verdict(result: Result) -> str:
    return wording.verdict_text(result, emphasis="**") + wording.which_attempt(result)


def _of_run(answer: Result) -> list[str]:
    results = answer["results"]
    lines = [*curve.pick_lines(results, answer["confirmation"]), *curve.onset_lines(results)]
    return [
        f"### retcal: **{answer['verdict'].upper()}**",
        *map(_escape, lines),
        _folded("The curve", [_table(*curve.curve_table(results)), _escape(curve.CURVE_NOTE)]),
    ]


def _figures(result: Result) -> Iterator[str]:
    yield _escape(wording.headline(result))
    yield _table(wording.CHECK_HEADER, wording.check_rows(result))
    for name, against in result["against"].items():
        yield f"**Against {_escape(name)}: {against['verdict']}**"
        yield _list(wording.control_lines(against))
        if rows := wording.skill_rows(against, flipped_only=True):
            yield _table(wording.SKILL_HEADER, rows[:_MOST_SKILLS])
    yield from wording.family_lines([result])
    if result["tree_sha256"]:
        yield f"Weights: `{result['tree_sha256']}`"


def with_card(card: bytes, results: Sequence[Result], errors: Sequence[Result]) -> bytes:
    """retcal's block replaces an earlier one, or goes at the end. The rest of the card stays as it is."""
    before, earlier, after = _split(card)
    block = _card_block(results, errors).encode(errors="backslashreplace")
    # A check that gives no verdict takes a pass away, but does not wipe out a fail.
    if not results and b"**FAIL**" in earlier:
        block += b"\n" + earlier[earlier.index(b"**FAIL**") :]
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


def _card_block(results: Sequence[Result], errors: Sequence[Result]) -> str:
    results, errors = redactor_for(results).within([results, errors])
    blocks = [_CARD_TITLE]
    for error in errors:
        blocks.append(f"**ERROR**: {_escape(error['arm'])} has no verdict. {_escape(error['message'])}")
    for result in _worst_first(results):
        blocks += _on_card(result)
    if results:
        blocks.append("A pass says nothing of what these checks do not cover.")
    return "\n\n".join(blocks) + "\n"


def _on_card(result: Result) -> Iterator[str]:
    """What was checked against what, what that covered, and how often such a verdict is wrong."""
    yield (
        f"{_verdict(result)}: {_escape(result['arm'])} against {_escape(', '.join(result['against']))}, "
        f"with retcal {version('retcal')} on {result['started_at'][:10]}. "
        f"{_escape(wording.headline(result).capitalize())}."
    )
    digests = {result["arm"]: result["tree_sha256"], **result["against_sha256"]}
    rows = [[name, digest or "not authenticated"] for name, digest in digests.items()]
    yield _table(("model", "tree digest (SHA-256)"), rows)

    lines = wording.finding_lines(result)
    for against in result["against"].values():
        if against["screens"]:
            lines += wording.rate_lines(against)
    lines += [*wording.attempt_lines(result), f"Tasks: {result['suite'] or 'stored screens'}."]
    yield _list([*lines, *wording.method_lines(result)])
    yield _table(wording.CHECK_HEADER, wording.check_rows(result, every=True))


def _folded(summary: str, blocks: Sequence[str]) -> str:
    return "\n\n".join([f"<details><summary>{summary}</summary>", *blocks, "</details>"])


def _list(lines: Sequence[str]) -> str:
    return "\n".join(f"{'  ' * line.startswith(' ')}- {_escape(line)}" for line in lines)


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    cells = [map(_escape, header), ["---"] * len(header), *(map(_escape, row) for row in rows[:_MOST_ROWS])]
    rest = f"\n\nAnd {len(rows) - _MOST_ROWS} more." if len(rows) > _MOST_ROWS else ""
    return "\n".join(f"| {' | '.join(row)} |" for row in cells) + rest


def _escape(text: str) -> str:
    """Names and skills are the user's text: no markup, no links, no mentions."""
    escaped = re.sub(r"([\\`*_\[\]<>|&~$!#])", r"\\\1", printable(" ".join(text.split())))
    return re.sub(r"@|(?<=www)\.|:(?=//)", lambda match: match[0] + "\u200b", escaped)
