"""The published study's report, in a real browser."""

import shutil

from retcal_assets_tests.report.helpers import assert_fits, sections, table

GATE_SCREENS = ("--screen", "88027", "--screen", "88028", "--screen", "88030")


def test_the_page_leads_with_the_finding_and_has_a_table_behind_each_chart(reference_study, open_report):
    page = open_report(reference_study)
    assert page.inner_text("h1") == "No arm shows a real overall loss against clean_parent."
    top = page.inner_text("header")
    assert "That does not rule one out: axis160_direct averages -3.75 of 104 tasks" in top
    assert "axis160_direct in u_trace" in top
    assert "has not checked which weights answered" in top
    assert "imported with unknown settings" in top
    assert page.locator(".figures .value").all_inner_texts() == ["SD 4.27", "a drop over 9", "3"]
    assert sections(page) == ["Replies", "Skills", "Calibration", "Error rates", "Provenance"]
    assert page.locator("figure:has(svg)").count() == page.locator("figure:has(svg):has(td)").count() == 5

    deltas = [
        row["Delta"] for row in table(page, "Each arm on each screen") if row["Arm"] == "axis160_direct"
    ]
    assert deltas == ["-7", "-10", "+0", "+2"]
    assert [row["Lies"] for row in table(page, "Earlier readings")] == ["inside"] * 5
    worst = table(page, "On the calibration screens, against clean_parent")[0]
    assert (worst["Model"], worst["Skill"], worst["Net"]) == ("axis160_direct", "u_trace", "-11")
    assert page.locator("#skills .wide text", has_text="*").all_text_contents() == ["-11*"]
    ids = page.locator("[id]").evaluate_all("elements => elements.map(element => element.id)")
    assert len(ids) == len(set(ids))
    assert str(reference_study.parent) not in page.content()
    assert "default-src 'none'" in page.get_attribute("meta[http-equiv]", "content")
    assert_fits(page)


def test_the_filter_finds_the_flips_that_the_grades_hold(reference_study, home, retcal, open_report, lean):
    shutil.copytree(reference_study, home)
    expected = retcal.sql(
        "select task_id, a.completion as ours, b.completion as theirs "
        "from grades g join grades p using (screen, task_id) "
        "join completions a using (screen, task_id) join completions b using (screen, task_id) "
        "where g.arm = 'axis160_direct' and a.arm = g.arm and p.arm = 'clean_parent' and b.arm = p.arm "
        "and g.skill = 'u_trace' and p.correct and not g.correct"
    )
    page = open_report(home)
    shown = page.locator(".flip:visible")
    assert shown.count() == 15
    page.click("#more")
    assert shown.count() == 60

    page.select_option("[name=pair]", "axis160_direct vs clean_parent")
    page.select_option("[name=skill]", "u_trace")
    page.select_option("[name=direction]", "lost")
    assert shown.count() == len(expected) >= 11
    assert page.inner_text("#matches").startswith(f"{len(expected)} of ")
    assert page.is_hidden("#more")

    task_id, ours, theirs = min(expected, key=lambda row: len(row[1]) + len(row[2]))
    page.fill("[name=text]", task_id.upper())
    assert shown.count() == 1
    shown.evaluate("flip => flip.open = true")
    assert shown.locator(".answer pre").all_text_contents() == [theirs, ours]
    left, right = (side.bounding_box() for side in shown.locator(".answer").all())
    assert left["y"] == right["y"] and left["x"] < right["x"]

    page.fill("[name=text]", "words that no task holds")
    assert shown.count() == 0


def test_a_second_attempt_does_not_hide_the_first(reference_study, home, retcal, open_report, lean):
    shutil.copytree(reference_study, home)
    gate = ("gate", "feedloop_state", "--against", "hygiene_explore_parent", "--against", "replay_ctl")
    gate += (*GATE_SCREENS, "--protocol", "pooled_k3")
    retcal(*gate, code=1)
    page = open_report(home)
    assert page.inner_text("h1") == "feedloop_state fails."
    assert page.inner_text(".gate h3") == "FAIL feedloop_state against replay_ctl"
    assert "the score fell by 5.4 points" in page.inner_text(".story")

    retcal(*gate, "--band", "8")
    page = open_report(home)
    assert page.inner_text("h1") == "feedloop_state (attempt 2, after fail) passes."
    assert "Also on record: attempt 1" in page.inner_text(".gate")
    attempts = {(row["Attempt"], row["Against"], row["Verdict"]) for row in table(page, "Every attempt")}
    assert attempts == {
        ("1", "hygiene_explore_parent", "pass"),
        ("1", "replay_ctl", "fail"),
        ("2", "hygiene_explore_parent", "pass"),
        ("2", "replay_ctl", "pass"),
    }
    assert table(page, "In the latest checks")[0]["Skill"] == "u_abstain"
    assert_fits(page)
