"""Whether the words around a stated answer take it back, or offer another beside it."""

import re

from retcal_assets.scoring import wording

_LONGEST = 2000
_DOUBT = re.compile(
    r"\b(?:nor|either|maybe|perhaps|possibly|might|could|not|never|wrong|incorrect|false|if|unless|but"
    r"|however|actually|wait|also|alternatively|otherwise|instead|doubt|unsure|both|too|as well)\b"
    rf"|n['\u2019]t\b|[?\uff1f]|{wording.OR}",
    re.IGNORECASE,
)
# In "the number of boxes that are not red is", the words of doubt only describe what was asked for.
_SUBJECT = re.compile(
    r"\b[Tt]he (?:\w+ ){1,3}?(?:of|for|in|that|which|who) (?:(?:is|are) )?"
    r"(?:(?:that|which|who) (?:is|are) |(?!(?:is|are|be|equals|maybe|perhaps) )[^\s,;=]{1,40} ){1,25}?"
    r"(?:is|are|equals)\b"
)
_NOT = r"(?:\b(?:not|never|cannot)|n['\u2019]t)"
_GUESS = re.compile(
    r"\b(?:maybe|perhaps|possibly|might|doubt|unsure|(?:false|wrong|incorrect) that)\b"
    rf"|{_NOT} (?:\w+ )?(?:true|sure|certain|confident|think|know|believe|say)\b",
    re.IGNORECASE,
)
_DOUBT_BEFORE = re.compile(
    rf"(?:{_NOT}|{wording.OR}|\b(?:nor|either|could|also|if|whether|unless|alternatively|otherwise|wrong|incorrect"
    r"|false|nicht|pas|não)|不是|并非)(?:,? (?:it|be|is|the|equal|to|final|correct|right)){0,4}[\W_]{0,6}\Z",
    re.IGNORECASE,
)
_VALUE_OR = re.compile(rf"(?:\d|\b[A-Z])[\W_]{{0,4}}{wording.OR} ?(?:it|the answer|else|maybe)\b")

_SENTENCE = re.compile(r"(?<=[.!?;]) |(?<=[\u3002\uff01\uff1f\uff1b])")
_SECOND_THOUGHT = re.compile(
    rf"\W*(?:(?:but|hmm+|oh),? )?(?:{wording.OR}|(?:maybe|perhaps|possibly|alternatively|wait|actually|then again"
    r"|on second thoughts?|correction|no(?=[,.!]| it| that))\b|不对|也可能)",
    re.IGNORECASE,
)
_DENIAL = re.compile(
    rf"{_NOT} (?:\w+ )?(?:right|correct|true|valid|possible|answer|it|so|that|this|work|fit)\b"
    r"|\b(?:wrong|incorrect|false|mistaken?|impossible)\b",
    re.IGNORECASE,
)
_ABOUT_THE_ANSWER = re.compile(
    r"\W*(?:(?:but|however|though|although|yet),? )?"
    r"(?:is|was|does|did|can|will|would|which|that|this|it|I|my|the answer)(?:n|no)?t?\b",
    re.IGNORECASE,
)
_OTHERS = re.compile(r"\b(?:others?|rest|remaining|distractors?|alternatives)\b", re.IGNORECASE)
# A capital that stands alone, unless it is "I" or the article.
_LETTER = re.compile(
    r"(?<![A-Za-z0-9'\u2019-])(?:[B-HJ]|"
    r"A(?! (?!(?:is|was|and|or|fits|works|could|might|may|would|also|too|as)\b)[a-z]))"
    r"(?![A-Za-z0-9'\u2019-])"
)
_VALUE = r"(?:\b[A-J]|\d)[).*]{0,3}"
_ENDORSED = re.compile(
    rf"{_VALUE},? (?:(?:also|too|equally) (?:fits|works|is|seems)|(?:fits|works|too|as well)\b"
    r"|(?:is|are|seems|(?:could|might|may|would)(?: also)? be) (?:also |both |equally |just as |the )?"
    r"(?:correct|right|true|valid|possible|acceptable|better|best|answer)\b)"
    rf"|\b(?:(?:could|might|may)(?: also)? be|so is|as is|maybe|perhaps|possibly|I mean) (?:option )?\(?{_VALUE}"
    rf"|\A\W*{_VALUE}\?|[A-J] ?也(?:正确|对|可以)"
)
_ADDS_ANOTHER = re.compile(r"\b(?:also|too|as well|could|might|maybe)\b")
_SET_ASIDE = re.compile(rf"{_NOT}|\b(?:if|only|but|neither|none|unless)\b", re.IGNORECASE)


def without_subject(text: str) -> str:
    return _SUBJECT.sub("it is", text)


def has_doubt(claim: str) -> bool:
    """Whether the few words that state an answer hold any that could weaken it."""
    return bool(_DOUBT.search(claim))


def doubts_what_follows(lead: str) -> bool:
    """Whether the start of a sentence denies, guesses or rivals the answer that comes next.

    A word such as "or" further back belongs to the question, as in "there are this many red or blue cards:".
    """
    lead = without_subject(lead[-_LONGEST:])
    return bool(_GUESS.search(lead) or _DOUBT_BEFORE.search(lead) or _VALUE_OR.search(lead))


def retracts(remark: str, answer: str) -> bool:
    """Whether what follows an answer takes it back, or calls another one right. To mention another does neither."""
    chosen = set(_LETTER.findall(answer))
    return any(_sentence_retracts(sentence, chosen) for sentence in _SENTENCE.split(remark[:_LONGEST]))


def _sentence_retracts(sentence: str, chosen: set[str]) -> bool:
    if _SECOND_THOUGHT.match(sentence) or sentence.strip("*$ ") in ("?", "\uff1f"):
        return True
    letters = set(_LETTER.findall(sentence))
    if letters - chosen or _OTHERS.search(sentence):
        return _endorses(sentence, chosen)
    if letters:
        # A question may ask which statement is false, so "B is false" can be the very reason.
        return False
    if _ABOUT_THE_ANSWER.match(sentence) and (_DENIAL.search(sentence[:60]) or _GUESS.search(sentence[:60])):
        return True
    return bool(_ADDS_ANOTHER.search(sentence)) and _endorses(sentence, chosen)


def _endorses(sentence: str, chosen: set[str]) -> bool:
    for praise in _ENDORSED.finditer(sentence):
        is_chosen = bool(chosen.intersection(re.findall(r"\b[A-J]\b", praise[0])))
        if not is_chosen and not _SET_ASIDE.search(sentence, praise.end()):
            return True
    return False
