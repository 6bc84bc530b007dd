import shutil

import dagster as dg
import pytest

from retcal_assets.defs.instance import open_instance
from retcal_assets.store.study import Study
from retcal_assets_tests import scripted
from retcal_assets_tests.evaluation.tables import on, write_totals
from retcal_assets_tests.scripted import events, make_study, write_arm

pytestmark = pytest.mark.usefixtures("empty_history", "few_gates")


ARMS = {"parent": {}, "tuned": {"noise": 0.4}}


def materialized(home, asset):
    return set(open_instance(Study(home)).get_materialized_partitions(dg.AssetKey(asset)))


def loads(home):
    return [event["arm"] for event in events(home, "load")]


def test_one_load_serves_an_arm_and_a_second_run_loads_nothing(retcal, home):
    make_study(retcal, ARMS, screens=3)
    assert "screen 3 stored, 312 of 312 tasks" in retcal("run").err
    assert loads(home) == ["parent", "tuned"]
    assert retcal.sql("SELECT count(*), count(DISTINCT (arm, screen)) FROM grades") == [(624, 6)]
    assert retcal.sql(
        "SELECT count(load_seconds), count(generate_seconds) FROM cells WHERE authenticated"
    ) == [(2, 6)]
    assert retcal.sql("SELECT DISTINCT provenance->>'$.versions.scripted' FROM cells") == [("1",)]
    assert retcal.sql("SELECT max((receipt->>'overlaps')::INT) FROM screens") == [(0,)]
    before = retcal.files()
    assert "no model is loaded" in retcal("run").err
    assert (loads(home), retcal.files()) == (["parent", "tuned"], before)
    instance = open_instance(Study(home))
    assert all(run.is_success for run in instance.get_runs())
    assert instance.get_latest_materialization_event(dg.AssetKey("stability_flags"))
    assert [(pool.name, pool.limit) for pool in instance.event_log_storage.get_pool_limits()] == [
        ("device", 1)
    ]


def test_dagster_is_told_of_exactly_the_cells_that_exist(retcal, home):
    make_study(retcal, ARMS, screens=3)
    retcal("run", "--arm", "tuned", *on(1, 3))
    assert materialized(home, "completions") == materialized(home, "grades") == {"tuned|1", "tuned|3"}
    assert "2 cells done, 0 ungraded, 4 missing" in retcal("status").out


def test_screen_major_order(retcal, home):
    make_study(retcal, {"parent": {}, "first": {}}, screens=0, size=8, settings='order = "screen-major"')
    retcal("screen", "new", "--seed", "9", "--count", "2")
    retcal("run")
    assert loads(home) == ["first", "parent", "first", "parent"]
    ninth = retcal("screen", "export", "9").lines[0]["messages"][0]["content"]
    assert [event["first"] == ninth for event in events(home, "generate")] == [True, True, False, False]


def test_cells_belong_to_their_settings(retcal, home):
    make_study(retcal, ARMS, screens=1, size=8)
    retcal("run")
    settings = scripted.SETTINGS.format(size=8)
    retcal.configure(settings.replace("max_new_tokens = 8", "max_new_tokens = 9"))
    assert "max_new_tokens was 8, is 9" in retcal("status").err
    assert retcal.sql("SELECT count(*) FROM grades") == [(0,)]
    retcal.configure(settings + '[arms.tuned]\ndtype = "float16"\n')
    retcal("run")
    assert loads(home) == ["parent", "tuned", "tuned"]
    assert retcal("compare", "tuned", "--json").json["screens"] == ["1"]
    retcal.configure(settings.replace("name = ", "# name = ").replace("dtype = ", "# dtype = "))
    assert retcal.sql("SELECT count(*) FROM cells") == [(2,)]


def test_identical_weights_are_warned_of_and_share_cells(retcal, home, tmp_path):
    make_study(retcal, {"parent": {}}, screens=1, size=8)
    copy = shutil.copytree(home / "models/parent", home / "models/copy")
    assert "same digest as parent" in retcal("arm", "add", "copy", copy).err
    retcal("run")
    assert len(loads(home)) == 1
    assert retcal.sql("SELECT count(*) FROM grades") == [(16,)]
    assert "pinned to other weights" in retcal.refuses("arm", "add", "copy", write_arm(tmp_path / "other"))


def test_changed_weights_stop_their_arm_alone(retcal, home):
    make_study(retcal, ARMS, screens=1, size=8)
    (home / "models/parent/extra.json").write_text("{}")
    assert "extra.json" in retcal("run", code=2).err
    assert "extra.json" in retcal.refuses("arm", "verify")
    assert retcal.sql("SELECT arm FROM cells") == [("tuned",)]


def test_screens_are_drawn_once_and_never_overlap(retcal, tmp_path):
    retcal("init", "--suite", "starter")
    retcal("screen", "new", "--seed", "5", "--count", "2")
    before = retcal.files()
    retcal("screen", "new", "--seed", "5")
    assert retcal.files() == before
    retcal("screen", "new")
    assert retcal.sql("SELECT screen, (receipt->>'overlaps') FROM screens ORDER BY 1") == [
        (s, "0") for s in "567"
    ]
    assert retcal.sql("SELECT count(DISTINCT messages) FROM frozen_screens") == [(312,)]
    assert "already has a screen 5" in retcal.refuses("screen", "new", "--seed", "5", "--role", "gate")
    (quiz := tmp_path / "quiz.csv").write_text("question,answer\nWhat is 1+1?,2\n")
    retcal("screen", "add", quiz)
    assert "quiz.csv:2" in retcal.refuses("screen", "add", quiz, "--name", "again")
    assert "other tasks" in retcal.refuses("screen", "add", quiz, "--name", "5")
    assert "cannot name" in retcal.refuses("screen", "add", quiz, "--name", "a|b")


def test_a_pool_says_what_power_it_leaves_and_when_it_runs_out(retcal, home):
    retcal("init")
    (home / "pool.csv").write_text(
        "question,answer\n" + "".join(f"What is {n} + 1?,{n + 1}\n" for n in range(120))
    )
    retcal.configure('[suite]\npool = "pool.csv"\n')
    assert "tasks for about 8 more screens of 10" in retcal("screen", "new", "--count", "4").err
    assert "pool.csv" in retcal.refuses("screen", "new", "--count", "9")
    retcal.configure('[suite]\npool = "pool.csv"\nprefill = "ANSWER:"\n')
    assert "tasks for about 7 more screens" in retcal("screen", "new").err


def test_auto_goes_back_to_what_it_meant(retcal, home):
    make_study(retcal, {"parent": {}}, screens=1, size=8)
    settings = scripted.SETTINGS.format(size=8)
    for dtype in ("auto", "float16", "auto"):
        retcal.configure(settings.replace("float32", dtype))
        retcal("run")
    assert len(loads(home)) == 2
    assert retcal.sql("SELECT provenance->>'dtype' FROM cells") != [("float16",)]


def test_an_imported_cell_does_not_stand_in_for_pinned_weights(retcal, home, tmp_path):
    make_study(retcal, {}, screens=1, size=8)
    retcal("import", write_totals(tmp_path / "t.csv", {"parent": [8]}, total=8))
    retcal("arm", "add", "parent", write_arm(home / "models/parent", ability=0))
    retcal("run")
    assert retcal.sql("SELECT correct, authenticated FROM cells") == [(0, True)]


def test_run_follows_the_latest_suite_and_warns_of_a_parent_that_loses_to_format(retcal, home):
    make_study(retcal, {"parent": {"format": " **{}**"}}, screens=1, size=8)
    retcal.configure(scripted.SETTINGS.format(size=24))
    retcal("screen", "new")
    errors = retcal("run").err
    assert retcal.sql("SELECT screen FROM cells") == [("2",)]
    assert ("too little to lose" in errors, 'rule = "lenient"' in errors) == (True, True)
