"""A check that a package adds: what it says is never lost, overturned or taken for a pass."""

import pytest

from retcal_assets.checks import CheckResult, running
from retcal_assets.checks.evidence import Gap
from retcal_assets.checks.result import status_of
from retcal_assets.checks.running import check_tasks
from retcal_assets.errors import RetcalError
from retcal_assets.evaluation.plans import planning
from retcal_assets.stats.verdict import Cause
from retcal_assets_tests.checks.evidence import evidence_of, tasks
from retcal_assets_tests.verdicts.evidence import ERROR, FAIL, UNDECIDED, only_result, write_log

SOUND = tasks("sums", 200)


def install(site, body):
    source = f"from retcal_assets.checks import CheckResult\ndef check(evidence):\n    {body}"
    site.install("mine", {"retcal.checks": {"tone": "mine:check"}}, source)


def test_one_with_nothing_to_say_is_left_out(site):
    install(site, "return []")
    tone = check_tasks(evidence_of(SOUND))[-1]
    assert (tone.name, tone.verdict, tone.advisory, tone.cause) == (
        "tone",
        "undecided",
        True,
        Cause.NOT_APPLICABLE,
    )


@pytest.mark.parametrize(
    "body",
    ["1 / 0", "return None", "yield True", "yield CheckResult(name='tone', verdict='FAIL', reason='')"],
)
def test_one_that_breaks_is_an_error(site, body):
    install(site, body)
    with pytest.raises(RetcalError, match="The check 'tone' of the package mine"):
        check_tasks(evidence_of(SOUND))


def test_its_fail_outlasts_a_gap_and_cannot_pose_as_another_check(site):
    install(site, "yield CheckResult(name='total', kind='total', verdict='fail', reason='Rude.')")
    results = check_tasks(
        evidence_of(SOUND, gaps=[Gap(Cause.FAILED_REQUESTS, "Failed.", undoes_a_fail=True)])
    )
    assert (status_of(results), results[-1].name, results[-1].reason) == ("fail", "tone.total", "Rude.")


@pytest.mark.usefixtures("lean")
def test_removing_its_package_does_not_undo_its_fail(site, retcal, tmp_path):
    logs = [write_log(tmp_path / name, {"sums": [True] * 120}) for name in ("base", "tuned")]
    retcal("check", *logs)
    example = "example=evidence.exchanges[0].place"
    fails = f"yield CheckResult(name='tone', verdict='fail', reason='Rude to ann@example.org.', {example})"
    install(site, fails)
    retcal("check", *logs, "--junit", tmp_path / "junit.xml", code=FAIL)
    assert "Rude to [e-mail]." in (tmp_path / "junit.xml").read_text()
    assert "ann@" not in (tmp_path / "junit.xml").read_text()
    assert len(retcal("show", "tuned", "--check", "tone", "--json").json["replies"]) == 1

    site.uninstall("mine")
    assert "has yet to pass the check tone" in retcal("check", *logs, code=ERROR).err
    install(site, "return []")
    assert only_result(retcal("check", *logs, "--json"))["standing"]["verdict"] == "fail"

    install(site, fails)
    retcal("check", *logs, "--advisory", "tone")
    site.uninstall("mine")
    assert only_result(retcal("check", *logs, "--json"))["standing"]["verdict"] == "pass"


@pytest.mark.usefixtures("lean")
@pytest.mark.parametrize(
    ("listed_in", "verdict", "code"), [("ON_REPLIES", "undecided", UNDECIDED), ("ON_FILES", "fail", FAIL)]
)
def test_one_that_is_built_in_explains_itself(retcal, tmp_path, monkeypatch, listed_in, verdict, code):
    def check(evidence):
        yield CheckResult(name="links", verdict=verdict, reason="Two are dead.", advice="mend them")

    monkeypatch.setattr(running, listed_in, (*getattr(running, listed_in), check))
    monkeypatch.setattr(planning, "BUILT_IN_NAMES", (*running.BUILT_IN_NAMES, "links"))
    logs = [write_log(tmp_path / name, {"sums": [True] * 120}) for name in ("base", "tuned")]
    for _ in range(2):
        explanation = only_result(retcal("check", *logs, "--json", code=code))["explanation"]
        assert "Two are dead." in explanation["lines"][0]
        assert explanation["next"] == "Mend them, and check again."
