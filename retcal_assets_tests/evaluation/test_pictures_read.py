"""A changed vision part is cleared only by pictures that the model still reads."""

from types import SimpleNamespace

import pytest

from retcal_assets.checks.result import CheckResult
from retcal_assets.evaluation.decide import _Part


@pytest.mark.parametrize(
    ("read", "verdict", "counted"), [(12, "pass", 12), (9, "pass", 12), (2, "pass", 0), (2, "fail", 12)]
)
def test_lost_pictures_that_drown_among_other_tasks_clear_nothing(read, verdict, counted):
    exchanges = [
        SimpleNamespace(
            base=SimpleNamespace(score=1, saw_picture=number < 12),
            model=SimpleNamespace(score=number < read or number >= 12),
        )
        for number in range(1000)
    ]
    evidence = SimpleNamespace(exchanges=exchanges, benchmark=None)
    total = CheckResult(name="total", kind="total", verdict=verdict, reason="")
    assert _Part(SimpleNamespace(advisory=False), None, evidence, [total]).pictures_read == counted
