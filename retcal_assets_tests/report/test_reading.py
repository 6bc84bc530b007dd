"""What a new reader does with the page, at a desk and on a phone."""

import pytest

from retcal_assets.report.flips import MOST_FLIPS
from retcal_assets.report.marks import marked
from retcal_assets_tests.driver import Retcal
from retcal_assets_tests.report.helpers import assert_fits, import_rows, import_totals
from retcal_assets_tests.scripted import make_study

pytestmark = pytest.mark.usefixtures("lean")

SINGLE = ("--protocol", "single_screen")
SKILLS = 16


@pytest.fixture(params=[1280, 390], ids=["desk", "phone"])
def opened(request, open_report):
    return lambda home: open_report(home, request.param)


@pytest.fixture(scope="module")
def crowd(tmp_path_factory):
    """The report on fifty arms, of which the first eight fail. Each arm loses a task of every skill."""
    retcal = Retcal(tmp_path_factory.mktemp("crowd") / "study")
    retcal("init", "--parent", "base")
    wrong = {"base": 0, **{f"hurt{n}": 10 for n in range(8)}, **{f"fine{n}": 1 for n in range(42)}}
    rows = [
        (arm, 1, f"{skill}-{n}", f"<i>{skill}", int((n + place * (skill + 1) + place // 25) % 25 >= count))
        for place, (arm, count) in enumerate(wrong.items())
        for skill in range(SKILLS)
        for n in range(25)
    ]
    import_rows(retcal, "arm,screen,task_id,skill,correct", rows, "--role", "gate")
    retcal("gate", *list(wrong)[1:], "--screen", "1", *SINGLE, code=1)
    retcal("report")
    return retcal.home / "report.html"


@pytest.fixture(scope="module")
def second_try(tmp_path_factory):
    retcal = Retcal(tmp_path_factory.mktemp("second") / "study")
    make_study(retcal, {"parent": {}, "tuned": {"ability": 0.5}}, screens=0)
    retcal("gate", "tuned", *SINGLE, code=1)
    retcal("gate", "tuned", *SINGLE, "--band", "30")
    retcal("report")
    return retcal


def test_one_noise_figure_governs_and_an_import_has_a_next_step(retcal, home, opened):
    retcal("init", "--parent", "base")
    import_totals(retcal, {"base": [70, 72, 68], "hurt": [50, 57, 44]})
    page = opened(home)
    assert page.locator(".figures dt").all_inner_texts() == ["Noise", "One screen can show", "Screens to run"]
    assert page.locator(".figures .value").all_inner_texts() == ["SD 4.51", "a drop over 10", "4"]
    command = page.inner_text("header .next code")
    assert command == "retcal gate hurt --screen 1 --screen 2 --screen 3"
    assert retcal(*command.split()[1:], code=1).out.startswith("hurt: FAIL")


def test_failures_come_first_and_every_lost_skill_keeps_an_example(crowd, opened):
    page = opened(crowd)
    assert page.locator(".gate > h3 .badge").all_text_contents() == ["fail"] * 8 + ["pass"] * 42
    kinds = page.locator(".flip").evaluate_all(
        "all => all.map(flip => flip.dataset.pair + flip.dataset.skill)"
    )
    assert len(set(kinds)) == 50 * SKILLS > MOST_FLIPS
    assert f"holds {len(kinds)} of {(8 * 10 + 42) * SKILLS:,}" in page.inner_text("#flips")
    assert page.locator("i").count() == 0


def test_back_and_links_keep_the_filter_and_the_list_together(crowd, opened):
    page = opened(crowd)

    def state():
        shown = page.locator(".flip:visible").evaluate_all("all => all.map(flip => flip.dataset.skill)")
        return page.input_value("[name=skill]"), set(shown), page.inner_text("#matches")

    start = state()
    page.select_option("[name=skill]", "<i>3")
    chosen, link = state(), page.locator("#link").evaluate("link => link.href")
    assert chosen == ("<i>3", {"<i>3"}, "50 of 800 match; the first 15 are shown.")
    page.locator("[name=text]").press_sequentially("hurt")
    page.click("nav a[href='#gates']")
    assert state()[2] == "8 of 800 match."
    page.go_back(), page.go_back()
    assert (state(), page.input_value("[name=text]")) == (chosen, "")
    page.go_back()
    assert state() == start
    page.goto(link)
    assert state() == chosen


def test_the_keyboard_keeps_its_place(crowd, opened):
    page = opened(crowd)
    page.select_option("[name=skill]", "<i>3")
    page.locator("#more").press("Enter")
    assert page.is_hidden("#more")
    page.keyboard.press("Enter")
    assert (
        page.locator(".flip:visible")
        .nth(15)
        .evaluate("flip => flip.open && flip.contains(document.activeElement)")
    )
    page.locator("nav a[href='#gates']").press("Enter")
    page.keyboard.press("Tab")
    assert page.evaluate("document.querySelector('.gate').contains(document.activeElement)")


def test_a_second_attempt_shows_the_first_and_a_digest_can_be_copied_whole(second_try, opened):
    page = opened(second_try.home / "report.html")
    assert page.inner_text("h1") == "tuned (attempt 2, after fail) passes."
    assert page.locator(".checks tr", has_text="total").inner_text().count("(") == 1
    [(digest,)] = second_try.sql("SELECT tree_sha256 FROM authenticated_composites WHERE arm = 'tuned'")
    page.locator(".gate .copy").press("Enter")
    assert page.evaluate("getSelection().toString()") == digest
    box = page.locator(".gate .digest").bounding_box()
    assert box["x"] + box["width"] <= page.viewport_size["width"]
    assert page.locator(".flip").first.locator("mark").count() == 2
    assert_fits(page)


def test_terms_are_explained_where_they_first_appear_and_the_theme_is_the_systems(second_try, opened):
    page = opened(second_try.home / "report.html")
    terms = page.locator(".terms dt").all_inner_texts()
    assert {"attempt", "points"} <= set(page.locator("header .terms dt").all_inner_texts())
    assert ("digest" in page.locator("#gates .terms dt").all_inner_texts(), len(terms)) == (
        True,
        len(set(terms)),
    )
    colours = []
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        colours.append(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert colours == ["rgb(255, 255, 255)", "rgb(26, 26, 26)"]


def test_only_the_words_that_differ_are_marked():
    assert marked("It is in old Paris.", "It is in new York.") == (
        [("It is in ", False), ("old Paris", True), (".", False)],
        [("It is in ", False), ("new York", True), (".", False)],
    )
