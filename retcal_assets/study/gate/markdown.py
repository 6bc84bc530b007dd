"""Verdicts as Markdown: a comment for a pull request, and a block for a model card."""

import re
from collections.abc import Iterator, Sequence
from importlib.metadata import version

from retcal_assets.messages import printable
from retcal_assets.study import curve, ladder
from retcal_assets.study.gate import wording
from retcal_assets.study.gate.wording import Result

_IN_FULL, _MOST_SKILLS, _MOST_ROWS = 5, 15, 100
_START, _END = b"<!-- retcal -->", b"<!-- /retcal -->"
_WORST_FIRST = ("fail", "undecided", "pass")


def as_markdown(results: Sequence[Result], answer: Result | None = None) -> str:
    """The answer first, with the figures folded away. `answer` is that of the check which gave the results."""
    blocks, told = [], sorted(results, key=lambda result: _WORST_FIRST.index(result["verdict"]))
    if answer and answer["onsets"] is not None:
        first, *rest = curve.pick_lines(results, answer["confirmation"])
        blocks += [
            f"### retcal: **{answer['verdict'].upper()}**",
            *map(_escape, [first, *rest, *curve.onset_lines(results)]),
        ]
        blocks.append(_folded("The curve", [_table(*curve.curve_table(results)), _escape(curve.CURVE_NOTE)]))
        told = list(curve.telling(answer["results"], answer["confirmation"]))
    elif rungs := answer and answer["ladder"]:
        blocks += [_escape(ladder.pick_line(rungs)), _table(ladder.HEADER, ladder.ladder_rows(rungs))]
    for result in told[:_IN_FULL]:
        blocks.append(
            f"### retcal: {_escape(result['arm'])}: **{result['verdict'].upper()}**{wording.standing(result)}"
        )
        lines = [*wording.explanation_lines(result), *wording.attempt_lines(result)[-3:], *result["warnings"]]
        blocks += [_list(lines), _folded("Figures", list(_figures(result)))]
    if told[_IN_FULL:]:
        blocks.append(
            _table(("also checked", "verdict"), [[each["arm"], each["verdict"]] for each in told[_IN_FULL:]])
        )
    return "\n\n".join(blocks) + "\n"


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


def card_block(results: Sequence[Result]) -> str:
    """What was checked against what, what that covered, and how often such a verdict is wrong."""
    blocks = ["## Retention check"]
    for result in results:
        against = ", ".join(result["against"])
        blocks.append(
            f"**{result['verdict'].upper()}**{wording.standing(result)}: {_escape(result['arm'])} "
            f"against {_escape(against)}, "
            f"with retcal {version('retcal')} on {result['started_at'][:10]}. "
            f"{_escape(wording.headline(result).capitalize())}."
        )
        digests = {result["arm"]: result["tree_sha256"], **result["against_sha256"]}
        blocks.append(
            _table(
                ("model", "tree digest (SHA-256)"),
                [[name, each or "not authenticated"] for name, each in digests.items()],
            )
        )
        lines = result["explanation"]["lines"] if result["explanation"] else wording.explanation_lines(result)
        rates = [
            line
            for each in result["against"].values()
            if each["screens"]
            for line in wording.rate_lines(each)
        ]
        blocks.append(
            _list(
                [
                    *lines,
                    *rates,
                    *wording.attempt_lines(result),
                    f"Tasks: {result['suite'] or 'stored screens'}.",
                ]
            )
        )
        blocks.append(_table(wording.CHECK_HEADER, wording.check_rows(result, every=True)))
    return "\n\n".join([*blocks, "A pass says nothing of what these checks do not cover."]) + "\n"


def with_card(card: bytes, block: str) -> bytes:
    """The block replaces an earlier one, or goes at the end. The rest of the card stays as it is."""
    before, _, rest = card.rpartition(_START)
    if _START not in card or _END not in rest:
        before, rest = card + b"\n" * bool(card), b""
    return (
        before
        + _START
        + b"\n"
        + block.encode(errors="backslashreplace")
        + _END
        + (rest.partition(_END)[2] or b"\n")
    )


def _folded(summary: str, blocks: Sequence[str]) -> str:
    return "\n\n".join([f"<details><summary>{summary}</summary>", *blocks, "</details>"])


def _list(lines: Sequence[str]) -> str:
    return "\n".join(f"{'  ' * line.startswith(' ')}- {_escape(line)}" for line in lines)


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    cells = [map(_escape, header), ["---"] * len(header), *(map(_escape, row) for row in rows[:_MOST_ROWS])]
    rest = f"\n\nAnd {len(rows) - _MOST_ROWS} more." * (len(rows) > _MOST_ROWS)
    return "\n".join(f"| {' | '.join(row)} |" for row in cells) + rest


def _escape(text: str) -> str:
    """Names and skills are the user's text: no markup, no links, no mentions."""
    escaped = re.sub(r"([\\`*_\[\]<>|&~$!#])", r"\\\1", printable(" ".join(text.split())))
    return re.sub(r"@|(?<=www)\.|:(?=//)", lambda match: match[0] + "\u200b", escaped)
