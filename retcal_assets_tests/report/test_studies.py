"""Every kind of study gets the parts that apply to it."""

import pytest

from retcal_assets.report.blocks import MOST_ROWS
from retcal_assets.report.flips import MOST_FLIPS, MOST_TEXT
from retcal_assets.scoring import strict
from retcal_assets_tests.conftest import ROOT
from retcal_assets_tests.models import write_stand_in
from retcal_assets_tests.report.helpers import (
    assert_fits,
    begin_gate,
    import_rows,
    import_totals,
    sections,
    table,
    write_lines,
)

pytestmark = pytest.mark.usefixtures("lean")

GRADES = "arm,screen,task_id,skill,correct"
LOGS = ROOT / "retcal_assets_tests/fixtures/peer_logs"


def test_an_empty_study(retcal, home, open_report):
    retcal("init")
    page = open_report(home)
    assert page.inner_text("h1") == "This study has no results yet."
    assert sections(page) == []


def test_pinned_arms_show_digests_and_folder_names_only(retcal, home, tmp_path, open_report):
    retcal("init", "--parent", "base")
    retcal("arm", "add", "base", write_stand_in(tmp_path / "private place" / "checkpoint-500"))
    retcal("screen", "new", "--seed", "7", "--count", "2")
    page = open_report(home)
    (arm,) = table(page, "Arms")
    assert (arm["Weights"], arm["Source"]) == ("authenticated", "checkpoint-500")
    assert [(arm["Tree digest (SHA-256)"],)] == retcal.sql("select tree_sha256 from authenticated_composites")
    screen = table(page, "Screens")[0]
    assert screen["Overlap receipt"].startswith("0 overlaps with 104 prompts on 1 screen")
    assert [(screen["Screen hash (SHA-256)"],)] == retcal.sql(
        "select screen_sha256 from screens where seed = 8"
    )
    assert "private place" not in page.content()


def test_totals_only(retcal, home, open_report):
    retcal("init", "--parent", "base")
    import_totals(retcal, {"base": [70, 72, 68], "hurt": [50, 53, 47], "same": [71, 70]})
    page = open_report(home)
    assert page.inner_text("h1") == "hurt shows a real loss against base."
    assert "same has no graded cell on screen 3" in page.inner_text(".warnings")
    assert sections(page) == ["Calibration", "Error rates", "Provenance"]
    assert [row["Finding"] for row in table(page, "Pooled over screens")] == ["real loss", "within noise"]
    assert table(page, "Correct counts")[2] == {"Arm": "same", "1": "71/104", "2": "70/104", "3": ""}
    assert_fits(page)


def test_one_screen_of_totals_claims_nothing(retcal, home, open_report):
    retcal("init", "--parent", "base")
    import_totals(retcal, {"base": [70], "tuned": [50]})
    import_rows(retcal, "arm,screen,delta", [("tuned", "old", -3)])
    page = open_report(home)
    assert page.inner_text("h1") == "One screen's totals cannot tell a loss from noise for tuned."
    assert sections(page) == ["Calibration", "Provenance"]
    assert table(page, "Earlier readings")[0]["Lies"].startswith("unknown")


def test_no_parent_among_the_arms(retcal, home, open_report):
    retcal("init", "--parent", "base")
    import_totals(retcal, {"a": [70, 71], "b": [50, 51]})
    page = open_report(home)
    assert page.inner_text("h1") == "Nothing can be compared yet: the parent, base, is not among the arms."
    assert table(page, "Correct counts")[0] == {"Arm": "a", "1": "70/104", "2": "71/104"}


def test_gates_only_and_an_arm_that_is_then_removed(retcal, home, open_report):
    retcal("init", "--parent", "base")
    first_right = {"base": 20, "hurt": 50, "fine": 21}
    rows = [(arm, 1, n, "sums", int(n >= first)) for arm, first in first_right.items() for n in range(104)]
    import_rows(retcal, GRADES, rows, "--role", "gate")
    retcal("gate", "hurt", "fine", "--screen", "1", "--protocol", "single_screen", code=1)
    page = open_report(home)
    assert page.inner_text("h1") == "Of 2 models, 1 fails and 1 passes."
    assert sections(page) == ["Checks", "Replies", "Skills", "Attempts", "Provenance"]
    assert page.locator(".flip").count() == 31

    retcal("arm", "remove", "fine")
    page = open_report(home)
    assert "fine against base (since replaced or removed)" in page.inner_text(".models")
    assert page.locator(".flip").count() == 30


def test_an_unfinished_gate_and_a_damaged_batch_are_named(retcal, home, open_report):
    retcal("init", "--parent", "base")
    import_totals(retcal, {"base": [70, 72], "tuned": [69, 73]})
    begin_gate(home, "tuned", ["1", "2"])
    import_rows(retcal, "arm,screen,delta", [("tuned", "old", -3)])
    (readings,) = home.glob("data/lake/*/readings.parquet")
    readings.write_bytes(b"cut short")
    page = open_report(home)
    assert page.inner_text("h1") == "tuned was not checked to the end."
    assert table(page, "Every attempt")[0]["Verdict"] == "unfinished"
    assert "readings.parquet is damaged" in page.inner_text(".warnings")


def test_a_loss_outside_the_readouts_suite_still_leads(retcal, home, open_report):
    retcal("init", "--parent", "base")
    sizes = {"large": 200, "small": 40}
    rows = [
        (arm, screen, n, "sums", int(n >= 20 or (arm, screen) != ("tuned", "small")))
        for arm in ("base", "tuned")
        for screen, size in sizes.items()
        for n in range(size)
    ]
    import_rows(retcal, GRADES, rows)
    page = open_report(home)
    assert page.inner_text("h1") == "tuned on small shows a real loss against base."
    assert table(page, "Other suites")[0]["Lost"] == "20"


def test_imported_logs(retcal, home, open_report):
    retcal("init", "--parent", "small")
    for arm, folder in zip(("small", "large"), sorted((LOGS / "lm_eval/gen").iterdir()), strict=True):
        retcal("import", folder, "--arm", arm)
    result = retcal("compare", "large", "--json").json
    page = open_report(home)
    assert page.locator(".flip").count() == result["lost"] + result["gained"] > 0
    assert all("tool: lm" in row["Settings"] for row in table(page, "Engine settings"))
    assert_fits(page)


def test_a_large_study_is_bounded_and_keeps_the_worst_arm(retcal, home, open_report):
    retcal("init", "--parent", "base")
    arms = {"base": 0, **{f"a-rather-long-checkpoint-name-at-step-{n}": 3 for n in range(15)}, "z_hurt": 6}
    rows = [
        (arm, screen, n, f"skill{n % 2}", int((n + screen) % 8 >= wrong))
        for arm, wrong in arms.items()
        for screen in range(14)
        for n in range(8)
    ]
    import_rows(retcal, GRADES, rows)
    page = open_report(home)
    text = page.text_content("main")
    assert page.inner_text("h1") == "16 of 16 arms show a real loss against base."
    assert "the 10 arms with the lowest mean delta, of 16, and the last 12 of 14 screens" in text
    assert "z_hurt" in page.locator(".wide").first.text_content()
    assert len(table(page, "Each arm on each screen")) == MOST_ROWS
    assert f"{MOST_ROWS} of 224 rows" in text
    assert page.locator(".flip").count() == MOST_FLIPS
    assert f"holds {MOST_FLIPS} of 714" in text
    assert_fits(page)


def test_markup_stays_text_and_long_text_is_cut(retcal, home, tmp_path, open_report):
    markup = "</pre></text></svg><script>document.title='ran'</script><img src=x.png>{{7*7}}&amp;\"'"
    skills = [markup, "constructor", "__proto__", "odd\uffff"]
    tasks = [
        {
            "id": f"<b>{n}",
            "skill": skill,
            "answer": '<i>"yes',
            "messages": [{"role": "user", "content": f"{n}{markup}"}],
        }
        for n, skill in enumerate(skills)
    ]
    right, wrong = f'\n{markup}\nANSWER: <i>"yes', f"\x1b[31m{'w' * 5000}\nANSWER: <img src=x.png>"
    retcal("init", "--parent", "base")
    retcal("screen", "add", write_lines(tmp_path / "seed1.jsonl", tasks))
    for arm, text in (("base", right), ("toString", wrong)):
        lines = [{"id": task["id"], "text": text} for task in tasks]
        retcal("import", write_lines(tmp_path / f"seed1_{arm}.jsonl", lines))
    page = open_report(home)

    assert page.title() == "study: retcal report"
    assert page.locator("img, i, svg script").count() == 0
    assert page.locator("script").count() == 1
    page.select_option("[name=skill]", markup)
    flip = page.locator(".flip:visible")
    prompt, theirs, ours = flip.locator("pre").all_text_contents()
    assert (prompt, theirs) == (f"0{markup}", right)
    assert ours.startswith("\\x1b[31m") and ours.endswith("ANSWER: <img src=x.png>")
    assert "characters left out" in ours and len(ours) < MOST_TEXT + 50
    assert flip.locator("code").all_text_contents() == ['<i>"yes', '<i>"yes', "<img src=x.png>"]
    drawn = page.locator("#skills .wide text").all_text_contents()
    assert {"constructor", "__proto__", "toString"} <= set(drawn)
    assert any(label.startswith("</pre></text>") for label in drawn)
    assert_fits(page)


def test_partial_scores(retcal, home, tmp_path, monkeypatch, open_report):
    def thirds(reply, expected):
        return (answer := reply.split()[-1]), len(answer) / len(expected)

    monkeypatch.setattr(strict, "score", thirds)
    retcal("init", "--parent", "base")
    answers = {"base": ["xxx"] * 20 + ["xx"] * 20, "hurt": ["xx"] * 20 + ["x"] * 19 + ["xxx"]}
    for seed in (1, 2):
        tasks = [{"id": n, "question": f"Sum {n} of {seed}?", "answer": "xxx"} for n in range(40)]
        retcal("screen", "add", write_lines(tmp_path / f"seed{seed}.jsonl", tasks))
        for arm, written in answers.items():
            lines = [{"id": n, "text": f"ANSWER: {answer}"} for n, answer in enumerate(written)]
            retcal("import", write_lines(tmp_path / f"seed{seed}_{arm}.jsonl", lines))
    retcal("gate", "hurt", "--screen", "1", "--screen", "2", code=1)
    page = open_report(home)
    assert page.inner_text("h1") == "hurt fails."
    row = table(page, "Each arm on each screen")[0]
    assert (row["Correct"], row["Parent correct"], row["Delta"]) == ("20.67", "33.33", "-12.67")
    assert "-12.67" in page.locator("#deltas .wide text").all_text_contents()
    assert table(page, "Correct counts")[0]["1"] == "33.33/40"
    assert [page.locator(f".flip[data-direction={way}]").count() for way in ("lost", "gained")] == [78, 2]
    assert set(page.locator(".answer .badge").all_text_contents()) == {"right", "scored 0.67", "scored 0.33"}
    assert_fits(page)
