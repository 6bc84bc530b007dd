"""The lenient rule: where a reply states its one answer, whatever the format.

It never searches the reply for the expected text, which would reward listing every option.
"""

import re

from retcal_assets.scoring import hedges, strict, wording
from retcal_assets.scoring.equivalence import equivalent, layers
from retcal_assets.scoring.strict import before_tags

_MARKER = re.compile(
    rf"{wording.ANSWER}[*_ \u00a0\u202f]{{0,4}}"
    rf"(?:{wording.COLON}|=|\u3011|{wording.IS}[*_ ]{{0,3}}{wording.COLON}|(?P<prose>{wording.IS}))"
    r"|<answer>|^#### (?=[-$0-9])|\\boxed\{",
    re.IGNORECASE | re.MULTILINE,
)
_BOX = "\\boxed{"
# "This answer is based on ..." speaks of an answer that was stated before.
_DESCRIPTION = re.compile(
    r" (?:(?:correct|right) because|based|supported|derived|obtained|found|consistent)\b"
)
_HEARSAY = re.compile(
    r"\b(?:some|many|one|you|people|students) (?:might|may|would) (?:say|think|guess|assume)(?: that)? the \Z",
    re.IGNORECASE,
)
_DENIED = re.compile(r" not \W{0,3}([A-Z]\b|\d{1,30})")
_FIRST_WORD = re.compile(r"\W{0,6}(\w{1,30})")
_ALTERNATIVE = re.compile(rf"\W*(?:{wording.OR}|(?:maybe|perhaps|possibly|alternatively)\b)", re.IGNORECASE)
_NEXT_ITEM = re.compile(r"[$*]{0,3} ?(?:[,;/]|and) ?\S{1,12}(?:,|$)")
_AFTER_ITEM = re.compile(r"(?:(?<!\w)(?:[A-Za-z]|[0-9]+)[*$]{0,3} ?(?:[,/]| and)|\b[Oo]r)$")
_JOINT = re.compile(r"[,;/]| and ")
_OPTION_LETTER = re.compile(r"\b[A-H]\b")
_OPTION_LABEL = re.compile(r"(?<!\w)[A-Za-z][.):](?!\w)")
_LABELLED_OPTION = re.compile(r"[*(]{0,3}([A-Za-z])[.):]\*{0,2} +([^\W\d_]{2}[^,;/]*|[0-9.]+)")
_EXPLANATION = re.compile(
    rf"[,\uff0c]? ?{wording.BECAUSE}(?= ?\S)|\. (?=[^\W\d_a-z][^\W\dA-Z]*,? [^ ]+ )|\u3002(?=\w{{2}})"
    r"|(?:, | \()(?=(?:and )?not \S)"
)
_STATEMENT = re.compile(r"=| (?:is|are|equals) ")
_SENTENCE_END = re.compile(r"[.!?] |[\u3002\uff01\uff1f]")


def score(reply: str, expected: str) -> tuple[str | None, float]:
    reply = reply.replace("\r", "\n")
    answer, is_right = strict.score(reply, expected)
    if is_right:
        return answer, is_right
    found = readings(reply)
    if not found:
        return None, False
    for reading in found:
        if equivalent(reading, expected):
            return layers(reading)[-1] or reading, True
    return layers(found[-1])[-1] or None, False


def readings(reply: str) -> list[str]:
    """What the reply may state as its one answer: all that it states, and then the parts that may be it."""
    stated = stated_answer(reply)
    if not stated:
        return []
    claim, remark = split_remark(stated)
    statement = hedges.without_subject(claim)
    if hedges.has_doubt(statement) or hedges.retracts(remark, claim):
        return [stated]
    found = [stated, claim] if remark else [stated]
    option = _LABELLED_OPTION.fullmatch(claim)
    if option:
        names_another = _OPTION_LABEL.search(option[2]) or _OPTION_LETTER.search(option[2])
        return found if names_another else [*found, option[2], option[1]]
    *subject, value = _STATEMENT.split(statement)
    # "2 + 3 = 5" and "The capital is Lima", but not "x <= 5" or a list of statements.
    if len(subject) == 1 and not subject[0].endswith(("<", ">", "!", "~")):
        found.append(value)
    return found


def stated_answer(reply: str) -> str:
    """What follows the last marker or, without one, a reply of a single line. Empty if there is none."""
    marker = _last_marker(reply)
    if marker is None:
        lines = _lines(reply)
        return lines[0] if len(lines) == 1 else ""
    before, after = reply[: marker.start()], reply[marker.end() :]
    lead = _SENTENCE_END.split(before.rpartition("\n")[2])[-1]
    following = _lines(after)
    continues_a_list = _AFTER_ITEM.search(before.rstrip("*_$ \n")[-20:])
    if not following or continues_a_list or hedges.doubts_what_follows(lead):
        return ""
    if len(following) > 1 and _ALTERNATIVE.match(following[1]):
        return ""
    if marker[0] == _BOX:
        return _boxed_alone(lead, following[0])
    earlier = _MARKER.search(lead)
    if earlier and _JOINT.search(lead, earlier.end()):
        return ""
    on_next_line = not after.partition("\n")[0].strip("*_$ \t")
    return "" if on_next_line and _is_list(following) else following[0]


def split_remark(stated: str) -> tuple[str, str]:
    """A stated answer, and the explanation that may follow it."""
    joint = _EXPLANATION.search(stated, 1)
    if joint is None:
        return stated, ""
    return stated[: joint.start()], stated[joint.end() :]


def has_marker(reply: str) -> bool:
    return bool(_MARKER.search(reply))


def last_boxed(text: str) -> str:
    if _BOX not in text:
        return ""
    inside, _ = _boxed(text.rpartition(_BOX)[2])
    return inside.strip()


def _last_marker(reply: str) -> re.Match[str] | None:
    """A label outranks "the answer is", which may be prose that follows it."""
    markers = list(_MARKER.finditer(reply))
    labels = [marker for marker in markers if not marker["prose"]]
    stating: list[re.Match[str]] = []
    for marker in markers:
        is_remark = stating and _speaks_of_another(reply, marker, stating[-1])
        if not is_remark and not _DESCRIPTION.match(reply, marker.end()):
            stating.append(marker)
    ranked = labels or stating or markers
    return ranked[-1] if ranked else None


def _speaks_of_another(reply: str, marker: re.Match[str], earlier: re.Match[str]) -> bool:
    """As "the answer is not A" and "some would say the answer is A" do, once B has been stated."""
    if _HEARSAY.search(reply[max(0, marker.start() - 60) : marker.start()]):
        return True
    denied = _DENIED.match(reply, marker.end())
    stated = _FIRST_WORD.match(reply, earlier.end())
    return bool(denied and stated and denied[1] != stated[1])


def _boxed_alone(lead: str, line: str) -> str:
    """What is in the box that `line` continues, unless its sentence offers more."""
    answer, rest = _boxed(line)
    other_boxes = lead.count(_BOX) > lead.count(f"{_BOX}{answer}}}")
    if other_boxes or _NEXT_ITEM.match(rest) or hedges.retracts(rest, answer):
        return ""
    return answer


def _lines(text: str) -> list[str]:
    lines = (before_tags(line).strip() for line in text.split("\n"))
    return [line for line in lines if line.strip("*_`$") and line not in (r"\[", r"\]")]


def _is_list(lines: list[str]) -> bool:
    """Whether what stands under a marker goes on as further options, rather than as prose."""
    if len(lines) < 2:
        return False
    is_short = len(lines[1].split()) <= 3 and not lines[1].endswith("\u3002")
    return is_short or bool(_OPTION_LABEL.search(lines[1][:4]))


def _boxed(text: str) -> tuple[str, str]:
    """Split at the brace that closes a box."""
    depth = 1
    for brace in re.finditer(r"[{}]", text):
        depth += 1 if brace[0] == "{" else -1
        if depth == 0:
            return text[: brace.start()], text[brace.end() :]
    return "", ""
