"""The lenient rule: where a reply states its one answer, whatever the format.

It never searches the reply for the expected text, which would reward listing every option.
"""

import re

from retcal_assets.grading.equivalence import equivalent, layers
from retcal_assets.grading.strict import before_tags, strict_answer, strictly_equal

_THINKING_TAG = re.compile(r"<(/?)think(?:ing)?>|\[(/?)THINK\]")
_MARKER = re.compile(
    r"(?<![a-z])answer[*_ ]{0,4}(?:[:\uff1a=]|(?<=[*_ ])is\b[*_]{0,3}:?)"
    r"|<answer>|^#### (?=[-$0-9])|\\boxed\{",
    re.IGNORECASE | re.MULTILINE,
)
_BOX = "\\boxed{"
_DOUBT = re.compile(
    r"\b(?:or|nor|either|maybe|perhaps|possibly|might|could|not|never|wrong|incorrect|false|if|unless|but"
    r"|however|actually|wait|also|alternatively|otherwise|instead)\b|n['\u2019]t\b|\?",
    re.IGNORECASE,
)
_ALTERNATIVE = re.compile(r"\W*(?:or|maybe|perhaps|possibly|alternatively)\b", re.IGNORECASE)
_NEXT_ITEM = re.compile(r"[$*]{0,3} ?(?:[,;/]|and) ?\S{1,12}(?:,|$)")
_OPTION_LABEL = re.compile(r"(?<!\w)[A-Za-z][.):](?!\w)")
_LABELLED_OPTION = re.compile(r"[*(]{0,3}([A-Za-z])[.):]\*{0,2} +([^\W\d_]{2}[^,;/]*|[0-9.]+)")
_EXPLANATION = re.compile(r",? (?:because|since) |\. (?=[A-Z][a-z]* [^ ]+ )")
_STATEMENT = re.compile(r"=| (?:is|are|equals) ")
_SENTENCE_END = re.compile(r"[.!?] ")


def lenient_grade(text: str, expected: str, thinking: bool) -> tuple[str | None, bool]:
    reply = _without_thinking(text, thinking).replace("\r", "\n")
    if strictly_equal(answer := strict_answer(reply), expected):
        return answer, True
    readings = _readings(_stated_answer(reply))
    for reading in readings:
        if equivalent(reading, expected):
            return layers(reading)[-1] or reading, True
    return (layers(readings[-1])[-1] or None) if readings else None, False


def _without_thinking(text: str, inside: bool) -> str:
    kept: list[str] = []
    position = 0
    for tag in _THINKING_TAG.finditer(text):
        closing = bool(tag[1] or tag[2])
        if not inside and closing:
            kept.clear()  # The chat template opened this block, in the prompt.
        elif not inside:
            kept.append(text[position : tag.start()])
        inside, position = not closing, tag.end()
    return "" if inside else "\n".join([*kept, text[position:]])


def _stated_answer(reply: str) -> str:
    """What follows the last marker or, without one, a reply of a single line. Empty if there is none."""
    markers = list(_MARKER.finditer(reply))
    if not markers:
        lines = _lines(reply)
        return lines[0] if len(lines) == 1 else ""
    last = markers[-1]
    start = reply.rfind("\n", 0, last.start()) + 1
    lead, following = reply[start : last.start()], _lines(reply[last.end() :])
    if not following or _DOUBT.search(_SENTENCE_END.split(lead)[-1]):
        return ""
    if len(following) > 1 and _ALTERNATIVE.match(following[1]):
        return ""
    if last[0] == _BOX:
        answer, rest = _boxed(following[0])
        other_boxes = lead.count(_BOX) > lead.count(f"{_BOX}{answer}}}")
        return "" if other_boxes or _NEXT_ITEM.match(rest) or _DOUBT.search(rest) else answer
    on_next_line = not reply[last.end() :].partition("\n")[0].strip("*_$ \t")
    after_another = _MARKER.search(lead) and lead.rstrip("*_ ").endswith((",", ";", "/", " and"))
    return "" if after_another or (on_next_line and _is_list(following)) else following[0]


def _lines(text: str) -> list[str]:
    lines = (before_tags(line).strip() for line in text.split("\n"))
    return [line for line in lines if line.strip("*_`$") and line not in (r"\[", r"\]")]


def _is_list(lines: list[str]) -> bool:
    """Whether what stands under a marker goes on as further options, rather than as prose."""
    return len(lines) > 1 and (len(lines[1].split()) <= 3 or bool(_OPTION_LABEL.search(lines[1][:4])))


def _boxed(text: str) -> tuple[str, str]:
    """Split at the brace that closes a box."""
    depth = 1
    for brace in re.finditer(r"[{}]", text):
        depth += 1 if brace[0] == "{" else -1
        if depth == 0:
            return text[: brace.start()], text[brace.end() :]
    return "", ""


def _readings(stated: str) -> list[str]:
    """The stated answer, then the parts of it that are the answer if the rest only explains it."""
    if not stated:
        return []
    readings = [stated]
    if _DOUBT.search(stated):
        return readings
    if option := _LABELLED_OPTION.fullmatch(stated):
        return readings if _OPTION_LABEL.search(option[2]) else [stated, option[2], option[1]]
    claim, *explanation = _EXPLANATION.split(stated, maxsplit=1)
    if explanation and not _OPTION_LABEL.search(explanation[0]):
        readings.append(claim)
    *subject, value = _STATEMENT.split(readings[-1])
    # "2 + 3 = 5" and "The capital is Lima", but not "x <= 5" or a list of statements.
    if len(subject) == 1 and not subject[0].endswith(("<", ">", "!", "~")):
        readings.append(value)
    return readings
