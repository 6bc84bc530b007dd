import re

import pytest

import retcal_assets
from retcal_assets.scoring.reply import read_reply
from retcal_assets_tests.models import write_model
from retcal_assets_tests.scripted import SETTINGS, SKILLS, events, make_study, write_arm

pytestmark = pytest.mark.usefixtures("lean")


FORMAT = {"format": "The answer is {}."}


@pytest.fixture
def sheet(retcal, tmp_path):
    make_study(retcal, {}, screens=0)
    retcal.configure(SETTINGS.partition("[suite]")[0] + "[engine]" + SETTINGS.partition("[engine]")[2])
    rows = [f"Say the {SKILLS[n % 4]} number {n}.,{n},{SKILLS[n % 4]}" for n in range(200)]
    (path := tmp_path / "faq.csv").write_text("\n".join(["Question,Answer,Category", *rows]))
    return path


def model(retcal, name, **script):
    return write_arm(retcal.home / "models" / name, **FORMAT | script)


def test_a_spreadsheet_gates_one_checkpoint_after_another(retcal, sheet):
    base = model(retcal, "base")
    for week, ability in enumerate([0.7, 0.72, 0.3], 1):
        checked = retcal(
            "check", base, model(retcal, f"week{week}", ability=ability), "--suite", sheet, code=week // 3
        )
        assert "The tasks of faq are a fixed set" in checked.out
        assert (f"this is check {week} on them" in checked.out) == (week > 1)
    assert [event["arm"] for event in events(retcal.home, "generate")] == ["base", "week1", "week2", "week3"]
    assert "Say the" in retcal("show", "week3", "--check", "faq").out
    assert not retcal_assets.check(base, "week3", suite=sheet, tolerance=5, home=retcal.home)
    assert [(each["uses"], each["scorer"]) for each in retcal("screen", "list", "--json").json] == [
        (4, "number")
    ]
    sheet.write_text(sheet.read_text() + "\nSay the red number 999.,999,red")
    assert "faq.csv has changed" in retcal("check", base, "week1", "--suite", sheet).err


def test_a_pool_that_has_run_out_serves_as_a_fixed_set(retcal, sheet):
    retcal.configure(
        (retcal.home / "study.toml").read_text() + f'[suite]\npool = "{sheet}"\nsize = 48\nscorer = "number"'
    )
    fresh = []
    for name in ("parent", "a", "b", "c"):
        retcal("arm", "add", name, model(retcal, name))
        if name != "parent":
            fresh.append(not retcal("gate", name, "--tolerance", "total=6", "--json").json["retrospective"])
    assert (fresh[0], fresh[-1]) == (True, False)


def test_another_scorer_regrades_without_a_model_and_a_faulty_one_is_an_error(retcal, sheet):
    retcal("screen", "add", sheet)
    for name in ("parent", "tuned"):
        retcal("arm", "add", name, model(retcal, name, ability=1))
    retcal("gate", "tuned", "--screen", "faq", code=3)
    ran, code = events(retcal.home), retcal.home / "own.py"

    def mean():
        return retcal.sql("SELECT avg(score) FROM grades")[0][0]

    assert mean() == 0
    retcal("regrade", "--scorer", "exact")
    assert mean() == 1
    code.write_text(
        "def score(reply, expected, skill):\n    print('noise')\n    return 0.5 * (skill == 'red')"
    )
    retcal("regrade", "--scorer", "own:score", "--screen", "faq")
    assert mean() == 0.125
    retcal.configure((retcal.home / "study.toml").read_text() + "[grading]\nseconds = 0.5")
    for body, message in {
        "1 / 0": "raised ZeroDivisionError",
        "7": "not a number from 0 to 1",
        "time.sleep(60)": "hung on task",
    }.items():
        code.write_text(f"import time\ndef score(reply, expected): return {body}")
        assert message in retcal("gate", "tuned", "--screen", "faq", code=2).err
    assert (retcal.sql("FROM grades"), events(retcal.home)) == ([], ran)
    assert "no scorer 'fuzzy'" in retcal.refuses("regrade", "--scorer", "fuzzy")


def test_sampled_repeats_are_averaged_within_a_task(retcal, tmp_path):
    (path := tmp_path / "any.csv").write_text(
        "question,answer\n" + "\n".join(f"Q{n},^[^a-m]*$" for n in range(6))
    )
    retcal("init")
    retcal.configure('[engine]\nmax_new_tokens = 12\ntemperature = 5\nrepeats = 4\n[suite]\nscorer = "regex"')
    retcal("arm", "add", "parent", write_model(tmp_path / "model"))
    retcal("screen", "add", path)
    retcal("run")
    replies = retcal.sql("SELECT task_id, list(DISTINCT completion) FROM completions GROUP BY 1 ORDER BY 1")
    expected = [
        (task, sum(not re.search("[a-m]", read_reply(text)) for text in texts) / 4, len(texts))
        for task, texts in replies
    ]
    assert retcal.sql("SELECT task_id, score, 4 FROM grades ORDER BY 1") == expected
    assert (any(0 < score < 1 for _, score, _ in expected), retcal.sql("SELECT size FROM cells")) == (
        True,
        [(6,)],
    )
