import sys

import pytest

from retcal_assets import RetcalError, registry
from retcal_assets.config import SuiteConfig
from retcal_assets.engines.installed import engine_class_of, installed_engines
from retcal_assets.importers.installed import installed_suffixes
from retcal_assets.scoring import scorer_names
from retcal_assets.suites import draw_screens, everyday

SKILL = """
    import random
    from retcal_assets.plugins import Request
    LEVELS = {levels}
    def make(slot):
        number = slot.rng.below(10**6)
        return {request}
"""
SOUND = 'Request(f"Say {number}.", "exact", str(number))'


def install_skill(site, request=SOUND, levels=2, version="1.0"):
    source = SKILL.format(request=request, levels=levels)
    site.install("mine", {"retcal.skills": {"echo": "mine"}}, source, version)


def suite_of(skill):
    return everyday.fitted(SuiteConfig(size=3), everyday.Fit({skill: [1]}))


def test_plugins_are_sorted_and_imported_when_used(site, capsys):
    site.install("mine", {"retcal.checks": {"b": "mine:B", "a": "mine:A"}}, "print('hello'); A, B = 1, 2")
    found = registry.installed("checks")
    assert (list(found), "a" in found, "mine" in sys.modules) == (["a", "b"], True, False)
    assert dict(found) == {"a": 1, "b": 2}
    assert capsys.readouterr() == ("", "hello\n")


@pytest.mark.parametrize("source", ["import absent", "raise SystemExit(0)", "def (", "raise KeyError", ""])
def test_one_that_cannot_be_loaded_is_an_error(site, source):
    site.install("mine", {"retcal.checks": {"a": "mine:check"}}, source)
    with pytest.raises(RetcalError, match=r"The check 'a' of the package mine 1\.0 cannot be loaded"):
        registry.installed("checks").get("a")


def test_two_of_one_name_are_an_error(site):
    for name in ("mine", "yours"):
        site.install(name, {"retcal.checks": {"a": name}}, "")
    with pytest.raises(RetcalError, match="same name") as error:
        registry.installed("checks")
    assert "mine 1.0" in str(error.value) and "yours 1.0" in str(error.value)


@pytest.mark.parametrize(
    ("group", "name", "use"),
    [
        ("scorers", "exact", scorer_names),
        ("scorers", "my:score", scorer_names),
        ("skills", "facts", everyday.all_skills),
        ("skills", "total", everyday.all_skills),
        ("importers", "lm-eval", installed_suffixes),
        ("engines", "vllm", installed_engines),
        ("engines", "auto", installed_engines),
    ],
)
def test_a_name_that_is_taken_or_unfit_is_an_error(site, group, name, use):
    site.install("mine", {f"retcal.{group}": {name: "mine"}}, "")
    with pytest.raises(RetcalError, match=rf"'{name}' of the package mine 1\.0 (has|needs) a name"):
        use()


@pytest.mark.parametrize(
    ("group", "use"),
    [
        ("skills", everyday.all_skills),
        ("importers", installed_suffixes),
        ("engines", lambda: engine_class_of(installed_engines()["a"])),
    ],
)
def test_one_of_the_wrong_shape_is_an_error(site, group, use):
    site.install("mine", {f"retcal.{group}": {"a": "mine"}}, "")
    with pytest.raises(RetcalError, match=r"of the package mine 1\.0 must"):
        use()


def test_the_fingerprint_follows_every_file_of_the_package(site):
    site.install_example()
    plugin = registry.plugins("scorers")["date"]
    before = plugin.fingerprint()
    assert plugin.fingerprint() == before
    (site.folder / "retcal_helpdesk/__init__.py").write_text("EDITED = True")
    assert plugin.fingerprint() != before


def test_a_suite_changes_only_with_the_plugins_whose_skills_it_asks(site):
    without = suite_of("word_problems").identity
    install_skill(site)
    assert suite_of("word_problems").identity == without
    first = suite_of("echo").identity
    (screen,) = draw_screens(suite_of("echo"), [1], {}, [])
    assert all(task.prompt.question == f"Say {task.expected}." for task in screen.tasks)
    install_skill(site, version="1.1")
    upgraded = suite_of("echo").identity
    install_skill(site, SOUND.replace("Say", "Write"))
    assert len({first, upgraded, suite_of("echo").identity}) == 3


@pytest.mark.parametrize(
    ("request_", "levels", "cause"),
    [
        (SOUND, 6, "LEVELS from 1 to 5"),
        ("1 / 0", 2, "ZeroDivisionError"),
        ("{}", 2, "returned dict, and not a Request"),
        ('Request("", "exact", "1")', 2, "no question"),
        ('Request("Say 1.", "exact", "1", ["Hello"])', 2, "must be a Message"),
        ('Request("Say 1.", "os:system", "1")', 2, "no scorer 'os:system'"),
        ('Request("Say 1.", "number", "one and all")', 2, "is no number"),
        ('Request(f"Say {random.random()}.", "exact", "1")', 2, "different tasks for one seed"),
    ],
)
def test_a_faulty_skill_is_named(site, request_, levels, cause):
    install_skill(site, request_, levels)
    with pytest.raises(RetcalError, match=rf"The skill 'echo' of the package mine 1\.0 .*{cause}"):
        suite_of("echo")
