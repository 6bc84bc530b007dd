"""The scorer `similar`, with its real models."""

import pytest

from retcal_assets.engines.meaning import Meaning
from retcal_assets.scoring import similar

REFERENCE = "The ferry leaves at 6 every evening, and bicycles are allowed on board."


def score(reply, expected, question=""):
    return similar.score(reply, expected, question, Meaning())[1]


@pytest.mark.parametrize(
    ("expected", "reply", "right"),
    [
        ("Lima", "The capital of Peru is Lima.", True),
        ("Lima", "It is not Lima, but Quito.", False),
        ("Lima", "Either Lima or Quito.", False),
        ("Charles Darwin", "It was written by Darwin.", True),
        ("Charles Darwin", "Erasmus Darwin wrote it.", False),
        ("14 July 1789", "On July 14th, 1789.", True),
        ("14 July 1789", "On 14 June 1789.", False),
        ("seven", "There are 7 of them.", True),
        ("Lima", "", False),
    ],
)
def test_a_short_answer_is_given_or_not(expected, reply, right):
    assert score(reply, expected, "Who was it written by?" if "Darwin" in expected else "") == right


@pytest.mark.parametrize(
    "wrong",
    [
        REFERENCE.replace("6", "9"),
        REFERENCE.replace("are allowed", "are not allowed"),
        "Your invoice was sent last week, and it is due at the end of the month.",
    ],
)
def test_a_paraphrase_beats_a_near_copy_that_is_wrong(wrong):
    paraphrase = "Each evening the ferry departs at six. You may bring a bike."
    assert score(REFERENCE, REFERENCE) == 1 > score(paraphrase, REFERENCE) > score(wrong, REFERENCE) + 0.2
