"""The strict rule: the last `ANSWER:` line, compared exactly but for spacing."""

import re

_ANSWER_LINE = re.compile(r"(?<![^\r\n])ANSWER:([^\r\n]*)")


def score(reply: str, expected: str) -> tuple[str | None, float]:
    lines = _ANSWER_LINE.findall(reply)
    answer = before_tags(lines[-1]).lstrip() if lines else ""
    if not answer:
        return None, False
    return answer, _normalized(answer) == _normalized(expected)


def before_tags(line: str) -> str:
    """Cut a line where a special token or a closing tag starts."""
    return line.partition("<|")[0].partition("</")[0]


def _normalized(text: str) -> str:
    return re.sub(r" ?([>;]) ?", r"\1", " ".join(text.split()))
