"""A scorer that gives partial credit, from the suite to the verdict."""

from dataclasses import replace
from statistics import fmean, stdev

import pytest

from retcal_assets.scoring import SCORERS
from retcal_assets.suites.suite import Candidate
from retcal_assets_tests.evaluation.tables import on
from retcal_assets_tests.scripted import make_study

pytestmark = pytest.mark.usefixtures("lean")


ARMS = {"parent": {"ability": 1}, "close": {"ability": 0.97}, "far": {"ability": 0.5}}


def near(reply, expected):
    """A wrong answer earns from a quarter to three quarters."""
    return reply, 1 if reply.endswith(expected) else (1 + int(expected) % 3) / 4


@pytest.fixture(autouse=True)
def scored(monkeypatch):
    monkeypatch.setitem(SCORERS, "near", near)
    monkeypatch.setattr(
        Candidate, "of", lambda task: Candidate(replace(task, scorer="near"), task.prompt.question)
    )


def test_statistics_and_verdicts_follow_the_scores(retcal):
    make_study(retcal, ARMS, screens=3)
    retcal("run")
    rows = retcal.sql("SELECT screen, score - 1 FROM grades WHERE arm = 'far' ORDER BY screen")
    assert {difference for _, difference in rows} == {0, -0.25, -0.5, -0.75}
    deltas = [sum(difference for screen, difference in rows if screen == name) for name in "123"]
    far = retcal("readout", "--json").json["arms"]["far"]
    assert (far["deltas"], far["pooled_delta"]) == (deltas, pytest.approx(fmean(deltas)))
    error = stdev(difference for _, difference in rows) * 104 / len(rows) ** 0.5
    assert far["high"] - far["low"] == pytest.approx(2 * 1.96 * error, rel=0.25)
    assert retcal.sql("SELECT score - 104 FROM cells WHERE arm = 'far' ORDER BY screen") == [
        (d,) for d in deltas
    ]
    close, far = retcal("gate", "close", "far", *on(1, 2, 3), "--json", code=1).lines
    assert (close["verdict"], far["verdict"], far["against"]["parent"]["deltas"]) == ("pass", "fail", deltas)
    assert "McNemar" not in retcal("gate", "far", "--protocol", "sequential", code=1).out


def test_a_score_out_of_range_is_an_error(retcal, monkeypatch):
    monkeypatch.setitem(SCORERS, "near", lambda reply, expected: (reply, float("nan")))
    make_study(retcal, {"parent": {}}, screens=1, size=8)
    assert "not a number from 0 to 1" in retcal("run", code=2).err
    assert retcal.sql("SELECT count(*) FROM grades") == [(0,)]
