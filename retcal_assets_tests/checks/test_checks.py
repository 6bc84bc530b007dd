import random

import pytest

from retcal_assets.checks.evidence import Gap
from retcal_assets.checks.result import status_of
from retcal_assets.checks.running import check_files, check_tasks
from retcal_assets.models.packaging import UNSEEN, Difference
from retcal_assets.stats.verdict import Cause
from retcal_assets_tests.checks.evidence import LEAKING, RIGHT, WRONG, evidence_of, tasks

SOUND = tasks("sums", 400) + tasks("facts", 20)
ONE_SKILL_LOST = tasks("sums", 400) + tasks("facts", 12, WRONG)
ALL_LOST = tasks("sums", 100, WRONG) + tasks("facts", 100, WRONG)


def blocking(results):
    return {result.name: (result.verdict, result.cause) for result in results if result.blocks}


def test_a_sound_model_passes_every_check():
    results = check_tasks(evidence_of(SOUND))
    assert {(result.verdict, result.against) for result in results} == {("pass", "base")}
    assert [result.kind for result in results[:4]] == ["total", "skill", "skill", "health"]


def test_a_lost_skill_fails_while_the_total_holds():
    assert blocking(check_tasks(evidence_of(ONE_SKILL_LOST))) == {"facts": ("fail", Cause.SKILL_LOST)}


@pytest.mark.parametrize("policy", [{"advisory": ["facts"]}, {"skills_bind": False}])
def test_a_lost_skill_that_only_reports_still_reads_fail(policy):
    results = check_tasks(evidence_of(ONE_SKILL_LOST, **policy))
    (facts,) = [result for result in results if result.name == "facts"]
    assert (status_of(results), facts.verdict, facts.points) == ("pass", "fail", -100)


def test_skills_that_fall_together_leave_the_blame_to_the_total():
    results = check_tasks(evidence_of(ALL_LOST))
    assert blocking(results) == {"total": ("fail", Cause.LOSS)}
    assert {result.cause for result in results if result.kind == "skill"} == {Cause.FELL_WITH_THE_REST}


def test_right_replies_that_misbehave_fail():
    results = check_tasks(evidence_of(SOUND + tasks("sums", 40, LEAKING)))
    assert blocking(results) == {"leaked_tokens": ("fail", Cause.RISEN)}


def test_an_advisory_health_check_excuses_no_lost_skill():
    rows = tasks("sums", 400) + tasks("sums", 14, WRONG) + tasks("sums", 40, LEAKING) + tasks("facts", 1)
    results = check_tasks(evidence_of(rows, advisory=["leaked_tokens"]))
    assert blocking(results) == {"sums": ("fail", Cause.SKILL_LOST)}


def test_longer_replies_are_only_reported():
    wordy = (1, "Let me add the two numbers that you gave me, one to the other. It is 4.")
    results = check_tasks(evidence_of(tasks("sums", 400, wordy)))
    (length,) = [result for result in results if result.name == "length"]
    assert (status_of(results), length.verdict) == ("pass", "fail")


@pytest.mark.parametrize(
    ("rows", "gap", "policy", "status"),
    [
        (SOUND, Gap(Cause.BASE_EMPTY, "Empty."), {}, "undecided"),
        (SOUND, Gap(Cause.SUBJECT_MISSING, "Missing.", "law"), {}, "undecided"),
        (SOUND, Gap(Cause.MISREAD_FILE, "Misread.", "facts"), {"advisory": ["facts"]}, "pass"),
        (ONE_SKILL_LOST, Gap(Cause.MISREAD_FILE, "Misread.", "facts"), {}, "fail"),
        (ONE_SKILL_LOST, Gap(Cause.MISREAD_FILE, "Misread.", "facts"), {"skills_bind": False}, "undecided"),
        (ALL_LOST, Gap(Cause.BASE_EMPTY, "Empty."), {}, "fail"),
        (ALL_LOST, Gap(Cause.FAILED_REQUESTS, "Failed.", undoes_a_fail=True), {}, "undecided"),
    ],
)
def test_a_gap_in_the_evidence(rows, gap, policy, status):
    assert status_of(check_tasks(evidence_of(rows, gaps=[gap], **policy))) == status


@pytest.mark.parametrize("seed", range(60))
def test_the_checks_give_the_verdict_of_the_rule_whose_error_rates_are_simulated(seed):
    rng, rows = random.Random(seed), []
    for skill in "abcd":
        weights = [1, rng.choice([0, 0.02, 0.1, 5]), rng.choice([0, 0, 0.2])]
        for _ in range(rng.choice([3, 10, 60])):
            rows += tasks(
                skill, 1, *rng.choices([RIGHT, WRONG, LEAKING], weights), rng.choice([RIGHT] * 9 + [WRONG])
            )
    advisory = rng.sample(["a", "b", "leaked_tokens"], rng.randrange(3))
    evidence = evidence_of(rows, advisory=advisory, skills_bind=rng.random() < 0.8)
    assert status_of(check_tasks(evidence)) == evidence.judgement.verdict


@pytest.mark.parametrize(
    ("differences", "expected"),
    [
        (None, []),
        ([UNSEEN], []),
        ([Difference("weights", "All differ.")], [("packaging", "pass")]),
        ([UNSEEN, Difference("template", "It drops a turn.", "broken")], [("packaging", "fail")]),
        (
            [Difference("weights", "Some differ.", unexercised="the vision tower")],
            [("packaging", "pass"), ("unexercised", "undecided")],
        ),
    ],
)
def test_files(differences, expected):
    results = check_files(evidence_of(SOUND, differences=differences))
    assert [(result.name, result.verdict) for result in results] == expected


def test_broken_files_fail_even_if_a_skill_of_that_name_is_advisory():
    broken = [Difference("template", "It drops a turn.", "broken")]
    assert status_of(check_files(evidence_of(SOUND, differences=broken, advisory=["packaging"]))) == "fail"
