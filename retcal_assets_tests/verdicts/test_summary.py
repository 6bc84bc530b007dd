"""What a verdict leads with."""

import pytest

from retcal_assets.checks.result import CheckResult
from retcal_assets.evaluation.verdicts.record import Explanation, Record
from retcal_assets.evaluation.verdicts.summary import summarize


def passed(points, high, confidence=90):
    figures = {"points": points, "low": -24, "high": high, "confidence": confidence}
    return Record(
        verdict="pass",
        screens=[],
        authenticated=True,
        against={},
        checks=[CheckResult(name="json", kind="skill", verdict="pass", reason="", against="base", **figures)],
        explanation=Explanation(lines=[], next="", against="base"),
        warnings=[],
    )


@pytest.mark.parametrize(
    ("high", "confidence", "worse"),
    [(-2, 90, ["The skill json: -16 points, which is within its limit."]), (3, 90, []), (-2, 95, [])],
)
def test_a_skill_that_surely_fell_is_named_in_a_pass(high, confidence, worse):
    summary = summarize(passed(-16, high, confidence))
    assert (summary.worse, summary.held) == (worse, [] if worse else ["1 skill."])


def test_a_luckier_second_check_does_not_hide_that_loss():
    first = passed(-16, -2)
    assert summarize(passed(5, 40), [first]).worse == [
        "The skill json: -16 points in an earlier check, which is within its limit."
    ]
    assert len(summarize(passed(-14, -1), [first]).worse) == 1
