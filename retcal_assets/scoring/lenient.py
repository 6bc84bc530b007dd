"""The lenient rule: where a reply states its one answer, whatever the format.

It never searches the reply for the expected text, which would reward listing every option.
"""

import re

from retcal_assets.scoring import strict
from retcal_assets.scoring.equivalence import equivalent, layers
from retcal_assets.scoring.strict import before_tags

_MARKER = re.compile(
    r"(?<![a-z])answer[*_ ]{0,4}(?:[:\uff1a=]|(?<=[*_ ])is[*_]{0,3}:|(?P<prose>(?<=[*_ ])is\b))"
    r"|<answer>|^#### (?=[-$0-9])|\\boxed\{",
    re.IGNORECASE | re.MULTILINE,
)
_BOX = "\\boxed{"
_DOUBT = re.compile(
    r"\b(?:or|nor|either|maybe|perhaps|possibly|might|could|not|never|wrong|incorrect|false|if|unless|but"
    r"|however|actually|wait|also|alternatively|otherwise|instead|doubt|unsure|both|too|as well)\b"
    r"|n['\u2019]t\b|\?",
    re.IGNORECASE,
)
# In "the number of boxes that are not red is", the words of doubt only describe what was asked for.
_SUBJECT = re.compile(
    r"\b[Tt]he (?:\w+ ){1,3}?(?:of|for|in|that|which|who) (?:(?:is|are) )?"
    r"(?:(?:that|which|who) (?:is|are) |(?!(?:is|are|be|equals|maybe|perhaps) )[^\s,;=]{1,40} ){1,25}?"
    r"(?:is|are|equals)\b"
)
# Beside an answer, a negation is no retraction unless it is about that answer.
_PLAIN_NEGATION = re.compile(
    r"(?:\b(?:not|never|both)|n['\u2019]t) (?!(?:\w+ )?(?:right|correct|sure|certain|confident|true|think|know"
    r"|believe|answer|it|so|that|this)\b)(?=[a-z]{2})"
)
_ABOUT_THE_ANSWER = re.compile(
    r"\W*(?:is|was|does|did|can|will|would|which|that|this|I|no)(?:n|no)?t?\b", re.IGNORECASE
)
_ALTERNATIVE = re.compile(r"\W*(?:or|maybe|perhaps|possibly|alternatively)\b", re.IGNORECASE)
_NEXT_ITEM = re.compile(r"[$*]{0,3} ?(?:[,;/]|and) ?\S{1,12}(?:,|$)")
_AFTER_ITEM = re.compile(r"(?:(?<!\w)(?:[A-Za-z]|[0-9]+)[*$]{0,3} ?(?:[,/]| and)|\b[Oo]r)$")
_JOINT = re.compile(r"[,;/]| and ")
_OPTION_LETTER = re.compile(r"\b[A-H]\b")
_OPTION_LABEL = re.compile(r"(?<!\w)[A-Za-z][.):](?!\w)")
_LABELLED_OPTION = re.compile(r"[*(]{0,3}([A-Za-z])[.):]\*{0,2} +([^\W\d_]{2}[^,;/]*|[0-9.]+)")
_EXPLANATION = re.compile(r",? (?:because|since) |\. (?=[A-Z][a-z]* [^ ]+ )")
_STATEMENT = re.compile(r"=| (?:is|are|equals) ")
_SENTENCE_END = re.compile(r"[.!?] ")


def score(reply: str, expected: str) -> tuple[str | None, float]:
    reply = reply.replace("\r", "\n")
    if (exact := strict.score(reply, expected))[1]:
        return exact
    found = readings(reply)
    for reading in found:
        if equivalent(reading, expected):
            return layers(reading)[-1] or reading, True
    return (layers(found[-1])[-1] or None) if found else None, False


def readings(reply: str) -> list[str]:
    """What the reply may state as its one answer."""
    return _readings(_stated_answer(reply))


def last_boxed(text: str) -> str:
    return _boxed(text.rpartition(_BOX)[2])[0].strip() if _BOX in text else ""


def _stated_answer(reply: str) -> str:
    """What follows the last marker or, without one, a reply of a single line. Empty if there is none."""
    markers = list(_MARKER.finditer(reply))
    if not markers:
        lines = _lines(reply)
        return lines[0] if len(lines) == 1 else ""
    # "The answer is" may be prose that follows a labelled answer, so a label outranks it.
    last = next((marker for marker in reversed(markers) if not marker["prose"]), markers[-1])
    before, after = reply[: last.start()], reply[last.end() :]
    lead, following = _SENTENCE_END.split(before.rpartition("\n")[2])[-1], _lines(after)
    if not following or _AFTER_ITEM.search(before.rstrip("*_$ \n")[-20:]):
        return ""
    if _DOUBT.search(_SUBJECT.sub("it is", lead)):
        return ""
    if len(following) > 1 and _ALTERNATIVE.match(following[1]):
        return ""
    if last[0] == _BOX:
        answer, rest = _boxed(following[0])
        other_boxes = lead.count(_BOX) > lead.count(f"{_BOX}{answer}}}")
        return "" if other_boxes or _NEXT_ITEM.match(rest) or _retracts(rest) else answer
    earlier = _MARKER.search(lead)
    if earlier and _JOINT.search(lead, earlier.end()):
        return ""
    on_next_line = not after.partition("\n")[0].strip("*_$ \t")
    return "" if on_next_line and _is_list(following) else following[0]


def _retracts(remark: str) -> bool:
    about_the_answer = _ABOUT_THE_ANSWER.match(remark)
    return bool(_DOUBT.search(remark if about_the_answer else _PLAIN_NEGATION.sub("", remark)))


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
    claim, *explanation = _EXPLANATION.split(stated, maxsplit=1)
    statement = _SUBJECT.sub("it is", claim)
    if _DOUBT.search(statement) or any(map(_retracts, explanation)):
        return readings
    if option := _LABELLED_OPTION.fullmatch(stated):
        names_another = _OPTION_LABEL.search(option[2]) or _OPTION_LETTER.search(option[2])
        return readings if names_another else [stated, option[2], option[1]]
    if explanation and set(_OPTION_LETTER.findall(explanation[0])) <= set(_OPTION_LETTER.findall(claim)):
        readings.append(claim)
    elif explanation:
        statement = stated
    *subject, value = _STATEMENT.split(statement)
    # "2 + 3 = 5" and "The capital is Lima", but not "x <= 5" or a list of statements.
    if len(subject) == 1 and not subject[0].endswith(("<", ">", "!", "~")):
        readings.append(value)
    return readings
