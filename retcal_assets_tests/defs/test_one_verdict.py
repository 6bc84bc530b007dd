"""Built-in suites and task files in one verdict, and models that have no chat template."""

import json

import pytest

from retcal_assets_tests import chatty
from retcal_assets_tests.driver import Retcal
from retcal_assets_tests.models import write_model
from retcal_assets_tests.scripted import make_study, write_arm
from retcal_assets_tests.verdicts.evidence import only_result, states

pytestmark = pytest.mark.usefixtures("lean")


def red_numbers(home, count=300):
    (home / "ours.csv").write_text(
        "question,answer\n" + "".join(f"Say the red number {n}.,{n}\n" for n in range(count))
    )
    return ["--suite", home / "ours.csv"]


def test_a_run_is_chosen_on_one_half_of_a_file_and_its_gain_confirmed_on_the_other(home):
    make_study(retcal := Retcal(home), {}, screens=0)
    for step, ability in ((1, 0.95), (2, 0.85)):
        write_arm(home / "run" / f"checkpoint-{step}", ability=ability)
    base = write_arm(home / "models/parent")
    answer = retcal("check", base, home / "run", *red_numbers(home), "--improve", "ours", "--json").json

    confirmation = answer["confirmation"]
    assert (answer["pick"], "Your tasks (ours)" in str(confirmation["summary"]["better"])) == (
        "checkpoint-1",
        True,
    )
    halves = [one["benchmarks"]["ours"][0] for one in (answer["results"][0], confirmation)]
    asked = f"SELECT count(*), count(DISTINCT prompt) FROM frozen_screens WHERE screen IN {halves}"
    assert retcal.sql(asked) == [(300, 300)]


def test_everyday_under_a_system_prompt_is_fitted_and_asked_with_it(home):
    home.mkdir(exist_ok=True)
    (home / "study.toml").write_text(
        chatty.SETTINGS.replace('"everyday"', '"everyday"\nskills = ["facts", "json"]')
    )
    retcal = Retcal(home)
    models = [write_arm(home / "base"), write_arm(home / "tuned", lacks=["json"])]
    result = only_result(
        retcal("check", *models, "--system", "Be kind.", "--temperature", "0.5", "--json", code=1)
    )
    assert (states(result)["json"], result["sampling"]) == ("failed", "temperature 0.5")
    asked = retcal.sql("SELECT DISTINCT messages->0->>'content', temperature FROM frozen_screens")
    assert asked == [("Be kind.", 0.5)]


def without_template(folder):
    (folder / "chat_template.jinja").unlink(missing_ok=True)
    settings = json.loads((folder / "tokenizer_config.json").read_text())
    settings.pop("chat_template", None)
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    return folder


def test_two_suites_and_a_text_are_one_verdict_on_models_without_a_template(retcal, home):
    models = [
        without_template(write_model(home / name, seed=seed)) for seed, name in enumerate(["base", "tuned"])
    ]
    (home / "book.txt").write_text(
        "\n\n".join(f"On day {n} it rained. " + "The river rose. " * 14 for n in range(8))
    )
    (home / "study.toml").write_text('parent = "base"\n[engine]\nmax_new_tokens = 3\n')
    suites = ["--suite", "starter", "--suite", "core13", "--suite", home / "book.txt"]
    result = only_result(retcal("check", *models, *suites, "--max-tasks", "40", "--json", code=3))

    totals = {check["name"]: check for check in result["checks"] if check["kind"] == "benchmark"}
    assert sorted(totals) == sorted(result["scorers"]) == ["book", "core13", "starter"]
    assert "bits per byte" in totals["book"]["reason"]
    assert totals["book"]["low"] < totals["book"]["points"] < totals["book"]["high"]
    assert "general_skills" not in states(result)
