"""What a verdict leads with."""

import pytest

from retcal_assets.checks.result import CheckResult
from retcal_assets.evaluation.verdicts.record import Explanation, Record
from retcal_assets.evaluation.verdicts.summary import summarize


@pytest.mark.parametrize(
    ("high", "confidence", "worse"),
    [(-2, 90, ["The skill json: -16 points, which is within its limit."]), (3, 90, []), (-2, 95, [])],
)
def test_a_skill_that_surely_fell_is_named_in_a_pass(high, confidence, worse):
    figures = {"points": -16, "low": -24, "high": high, "confidence": confidence}
    skill = CheckResult(name="json", kind="skill", verdict="pass", reason="", against="base", **figures)
    record = Record(
        verdict="pass",
        screens=[],
        authenticated=True,
        against={},
        checks=[skill],
        explanation=Explanation(lines=[], next="", against="base"),
        warnings=[],
    )
    summary = summarize(record)
    assert (summary.worse, summary.held) == (worse, [] if worse else ["1 skill."])
