"""Which of a file's answers are free text, for which a reply in other words is right too."""

import re
from collections import Counter
from collections.abc import Sequence

from retcal_assets.scoring.prose import words
from retcal_assets.scoring.similar import is_short
from retcal_assets.suites.answers import is_number
from retcal_assets.tasks import Task

_CODE = re.compile(
    r"\A(?:```|(?i:select\b.*\bfrom|insert into|create table)\b|def |import |class )", re.DOTALL
)
_SYMBOL = re.compile(r"[{}\[\]=;_<>\\|^]|\w\(")
_MOST_SYMBOLS, _FEWEST_LETTERS = 0.03, 0.6
_USES_OF_A_LABEL = 3


def is_free_text(task: Task, is_last_turn: bool) -> bool:
    """Sentences, as opposed to a phrase, code, or the question's own words in another order."""
    answer = task.expected
    if is_last_turn and "\n" in answer:
        return True
    if is_short(answer) or _CODE.match(answer):
        return False
    written = "".join(answer.split())
    if len(_SYMBOL.findall(answer)) > _MOST_SYMBOLS * len(written):
        return False
    if sum(not letter.isdigit() for letter in "".join(words(answer))) < _FEWEST_LETTERS * len(written):
        return False
    question = task.prompt.question.casefold()
    is_reordering = Counter(words(answer.casefold())) <= Counter(words(question))
    return not is_reordering or answer.casefold() in question


def are_labels(answers: Sequence[str]) -> bool:
    """A few that come again and again, where a near miss is another label."""
    return len(answers) >= _USES_OF_A_LABEL * len(set(answers))


def is_phrase(answer: str) -> bool:
    return is_short(answer) and not is_number(answer) and len(answer.strip("().")) > 1
