"""What a newcomer is shown: plain words, a list of verdicts, and what each covers, at any width."""

import re

import pytest

from retcal_assets.report.drawing import labels
from retcal_assets.report.questions import _OF_A_SKILL
from retcal_assets.scoring import in_words, rules
from retcal_assets.sharing import Redactor
from retcal_assets.suites import everyday
from retcal_assets.suites.everyday.topics import TOPICS
from retcal_assets_tests import chatty
from retcal_assets_tests.driver import Retcal
from retcal_assets_tests.repair.conftest import workshop  # noqa: F401
from retcal_assets_tests.repair.tunes import write_base, write_tune
from retcal_assets_tests.report.helpers import assert_fits
from retcal_assets_tests.scripted import make_study, write_arm
from retcal_assets_tests.verdicts.evidence import write_log

JARGON = re.compile(
    r"\b(arms?|pinning|band|cap contacts|Holm|screens?|cells?|gates?|control|parent)\b|fit=", re.I
)
LONG = "acme-support-assistant-v2-lora-r16-{}-cosine-schedule-bf16-merged-final"


@pytest.fixture(scope="module")
def checked(tmp_path_factory):
    retcal = Retcal(tmp_path_factory.mktemp("newcomer"))
    skills = '"everyday"\nskills = ["facts", "json", "system_message"]'
    (retcal.home / "study.toml").write_text(chatty.SETTINGS.replace('"everyday"', skills))
    models = [write_arm(retcal.home / "base"), write_arm(retcal.home / "good")]
    return retcal, [*models, write_arm(retcal.home / "bad", lacks=["system_message"])]


def test_a_check_speaks_plainly_in_every_output(checked, tmp_path, lean):
    retcal, models = checked
    files = ["--junit", tmp_path / "junit.xml", "--model-card", tmp_path / "card.md"]
    done = retcal("check", *models, *files, code=1)
    outputs = [done.out, done.err, retcal("check", *models, "--markdown", code=1).out]
    outputs += [path.read_text() for path in (tmp_path / "junit.xml", tmp_path / "card.md")]
    assert [found[0] for text in outputs for found in JARGON.finditer(text)] == []
    assert "Also in the prompt, as system" in done.out


def test_the_report_shows_what_a_pass_covers_and_the_whole_prompt(checked, open_report):
    retcal, models = checked
    retcal("check", *models, code=1)
    page = open_report(retcal.home)
    assert page.inner_text("h1") == "Of 2 models, 1 fails and 1 passes."
    failing, passing = (page.locator(link.get_attribute("href")) for link in page.locator(".models a").all())
    assert all(
        words in failing.inner_text()
        for words in ("System message", "Expected: A reply that", "its system message?")
    )

    page.evaluate("document.querySelectorAll('details').forEach((one) => one.open = false)")
    page.emulate_media(media="print")
    assert all(
        words in passing.inner_text() for words in ("Covered: ", "may have lost up to", "no safety audit")
    )
    assert "following a system message" in passing.locator(".story").inner_text()
    assert "_" not in passing.locator(".story").inner_text()
    assert re.search("may still have lost up to .*, whose limit is 25", page.inner_text(".models li.pass"))
    assert page.locator("#rates, #deltas").count() == 0
    assert "max_new_tokens: 1024" not in page.content()


def test_a_link_to_a_filter_is_copied_or_said_to_be_gone(checked, open_report):
    retcal, models = checked
    retcal("check", *models, code=1)
    page = open_report(retcal.home)
    page.goto(f"{page.url}?skill=juggling#flips")
    assert '"juggling", which this report no longer has' in page.inner_text("#gone")

    page.evaluate("navigator.clipboard.writeText = async (text) => { window.copiedText = text }; 0")
    page.select_option("[name=skill]", "system_message")
    page.click("#link")
    assert (page.evaluate("window.copiedText"), page.inner_text("#copied")) == (page.url, "Copied.")
    assert page.locator("#gone").is_hidden()


def test_twelve_long_names_make_a_short_headline_and_keep_their_limits_on_a_phone(
    retcal, tmp_path, open_report
):
    make_study(retcal, {}, screens=0)
    models = [
        write_arm(retcal.home / "models" / LONG.format(f"lr{n}"), ability=0.7 - n % 2 / 2) for n in range(12)
    ]
    retcal("check", write_arm(retcal.home / "models/base"), *models, code=1)
    page = open_report(retcal.home)
    assert (page.inner_text("h1"), page.locator(".models li").count()) == (
        "Of 12 models, 6 fail and 6 pass.",
        12,
    )
    assert_fits(page)

    page.set_viewport_size({"width": 390, "height": 800})
    checks = page.locator(".checks").first
    assert all(words in checks.inner_text() for words in ("Points", "worse", "a loss of 25"))
    assert all(f"lr{n}" in page.locator("#skills .narrow").text_content() for n in range(1, 12, 2))


def test_two_benchmarks_are_both_on_the_map_and_neither_is_left_out(retcal, tmp_path, open_report):
    right, half = [1] * 200, [1, 0] * 100
    base = write_log(tmp_path / "base", {"sums": right, "words": right[:150]})
    retcal("check", base, write_log(tmp_path / "tuned", {"sums": right, "words": half[:150]}), code=1)
    page = open_report(retcal.home)
    assert "left out" not in page.inner_text("header")
    assert all(name in page.locator("#skills .wide").text_content() for name in ("sums", "words"))


def test_a_pass_names_the_advisory_check_that_it_failed(retcal, tmp_path, open_report):
    right, half = [1] * 200, [1, 0] * 100
    base = write_log(tmp_path / "base", {"sums": right, "words": right[:150]})
    tuned = write_log(tmp_path / "tuned", {"sums": right, "words": half[:150]})
    retcal("check", base, tuned, "--advisory", "words")
    reason = open_report(retcal.home).inner_text(".models li.pass")
    assert "It passes with a warning on words" in reason
    assert "No loss is beyond" not in reason


@pytest.mark.parametrize("is_built_in", [True, False])
def test_only_a_built_in_suite_leaves_your_own_task_untested(retcal, is_built_in, lean):
    make_study(retcal, {}, screens=0)
    if is_built_in:
        retcal.configure(chatty.SETTINGS.replace('"everyday"', '"everyday"\nskills = ["facts", "json"]'))
    base, tuned = (write_arm(retcal.home / "models" / name) for name in ("base", "tuned"))
    weights = tuned / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-1] + b"\1")
    assert ("learnt your own task" in retcal("check", base, tuned, "--markdown").out) == is_built_in


def test_a_repair_shows_gain_against_loss(retcal, workshop, open_report):  # noqa: F811
    write_tune(workshop / "tuned", write_base(workshop / "base", 0.6))
    done = retcal("fix", "base", "tuned", "--out", "fixed", "--suite", "ours.csv", "--improve", "ours")
    assert JARGON.findall(done.out) == []
    page = open_report(retcal.home)
    assert page.inner_text("h1").startswith("fixed: PASS")
    copy, failed = page.locator(".models li").all_inner_texts()
    assert all(words in copy for words in ("fixed, the repair of tuned", "of its gain", "Ship it"))
    assert "Do not ship this one. Its repair is fixed." in failed
    assert page.locator(".checks th[scope=row]").first.bounding_box()["width"] > 250
    assert "Gain kept" in page.locator("#repairs .wide").text_content()
    assert page.locator("#gates article").count() == 2
    card = page.inner_text("#gates article.pass")
    assert ("served only to choose the repair" in card, "Also on record" in card) == (True, False)
    assert "misses the limit of a whole score at most 4.0%" in card
    assert "at that skill's limit, passes at most 9.5%" in card
    assert_fits(page)


def test_labels_keep_what_tells_names_apart():
    assert list(labels([LONG.format("lr1"), LONG.format("lr2")], 22, 1).values()) == ["…lr1…", "…lr2…"]


def test_every_skill_and_rule_has_its_words():
    assert (_OF_A_SKILL.keys(), in_words.RULES.keys()) == (everyday.SKILLS.keys(), rules._RULES.keys())
    assert TOPICS.keys() == everyday.SKILLS.keys()
    for skill in everyday.SKILLS:
        task = everyday.task(everyday.Fit({}), skill, 1, 0)
        assert not in_words.in_words(task.scorer, task.expected).startswith(("[", "{"))


def test_a_shared_fix_command_loses_its_folders_and_none_of_its_words():
    command = "`retcal fix /m/base runs/tuned --out ./x --trained-on '/my data/a b.jsonl' --system @/srv/p.txt` repairs"
    shown = "`retcal fix base runs/tuned --out ./x --trained-on 'a b.jsonl' --system @p.txt` repairs"
    assert Redactor().sentence(command) == shown


def test_a_shared_fix_command_has_no_pattern_and_no_system_prompt():
    command = (
        "`retcal fix a b --never 'top secret' --never KEY --system 'It'\"'\"'s mine' --system @p.txt` repairs"
    )
    assert (
        Redactor().sentence(command)
        == "`retcal fix a b --never ... --never ... --system ... --system @p.txt` repairs"
    )
