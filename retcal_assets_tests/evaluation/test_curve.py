from retcal_assets.checks import CheckResult
from retcal_assets.evaluation.curve import Curve
from retcal_assets.evaluation.verdicts.verdict import Verdict
from retcal_assets.report.picks import curve_table


def test_a_lost_skill_is_not_hidden_by_a_health_check_of_its_name():
    checks = [
        CheckResult(name="refusal", kind="skill", verdict="fail", reason="", points=-60),
        CheckResult(name="refusal", kind="health", verdict="pass", reason="", points=6),
    ]
    checkpoint = Verdict.model_construct(arm="a", step=5, verdict="fail", retrospective=False, checks=checks)
    curve = Curve([checkpoint], None)
    assert [(onset.name, onset.kind) for onset in curve.onsets()] == [("refusal", "skill")]
    header, (row,) = curve_table(curve)
    assert (header[3:], row[3:]) == (["refusal (skill)", "refusal (health)"], ["-60*", "+6"])
