"""The Python `check` takes all that the command does."""

import inspect
from xml.etree import ElementTree

import pytest

import retcal_assets
from retcal_assets.cli import checks


def test_each_option_of_the_command_is_a_parameter():
    renamed = {"column": "columns", "filter_": "filter"}
    only_printing = {"context", "as_json", "markdown"}
    options = inspect.signature(checks.check).parameters.keys() - only_printing
    parameters = inspect.signature(retcal_assets.check).parameters.keys() - {"home"}
    assert {renamed.get(name, name) for name in options} == parameters


def test_ratings_are_judged_on_their_range_and_the_files_are_written(home, tmp_path):
    for arm, rating in (("base", 9), ("tuned", 4)):
        rows = [f"{arm},essays,t{n},{rating + n % 2}" for n in range(60)]
        (tmp_path / f"{arm}.csv").write_text("\n".join(["arm,screen,task_id,score", *rows]))
    junit, card = tmp_path / "junit.xml", tmp_path / "card.md"
    logs = [tmp_path / "base.csv", tmp_path / "tuned.csv"]
    result = retcal_assets.check(*logs, score_range=(0, 10), junit=junit, model_card=card, home=home)
    assert (result.verdict, result.results[0].details["checks"][0]["points"]) == ("fail", pytest.approx(-50))
    assert ElementTree.parse(junit).find(".//failure") is not None and "**FAIL**" in card.read_text()


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ({"metric": "acc"}, "apply to logs"),
        ({"last_turn": True}, "go with --suite"),
        ({"model": "m"}, "once for each URL"),
    ],
)
def test_an_option_that_does_not_apply_is_refused(home, option, message):
    with pytest.raises(retcal_assets.RetcalError, match=message):
        retcal_assets.check("org/base", "org/tuned", home=home, **option)
    assert not home.exists()
