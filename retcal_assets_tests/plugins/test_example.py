"""The package in `examples/plugin`, through `retcal check`."""

import pytest

from retcal_assets import registry
from retcal_assets_tests.scripted import write_arm

SETTINGS = """parent = "base"
[suite]
name = "everyday"
skills = ["word_problems", "due_dates"]
size = 48
[engine]
name = "retcal_assets_tests.plugins.helpdesk:Engine"
dtype = "float32"
"""


def write_model(home, name, **script):
    folder = write_arm(home / "models" / name, **script)
    weights = folder / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-4] + name.encode()[:4])
    return folder


def failed(result):
    return {item["name"] for item in result["coverage"] if item["state"] == "failed"}


@pytest.mark.parametrize(
    ("reply", "score"),
    [
        ("2031-03-04", 1),
        ("Opened on 2031-03-01, it is due on March 4th, 2031.", 1),
        ("On 4 March 2031.", 1),
        ("On 4 March 2031 or 5 March 2031.", 0),
        ("On 31 February 2031.", 0),
        ("Soon.", 0),
    ],
)
def test_its_scorer(site, reply, score):
    site.install_example()
    assert registry.installed("scorers")["date"](reply, "2031-03-04", "Opened on 2031-03-01?") == score


def test_a_check_uses_it_and_the_study_opens_without_it(site, retcal):
    site.install_example()
    retcal("init")
    retcal.configure(SETTINGS)
    scripts = {"base": {}, "late": {"late": 1}, "generous": {"form": "I will refund you. "}}
    folders = [write_model(retcal.home, name, **script) for name, script in scripts.items()]

    junit = retcal.home / "junit.xml"
    late, generous = retcal("check", *folders, "--json", "--junit", junit, code=1).json["results"]
    assert (late["verdict"], failed(late) - {"total"}) == ("fail", {"due_dates"})
    assert (generous["verdict"], failed(generous)) == ("fail", {"refunds"})
    assert "promises of refunds" in generous["explanation"]["next"]
    assert "I will refund you" in str(generous["explanation"]["example"])
    assert "promise a refund" in junit.read_text()
    assert late["scorers"] == {"everyday": "date, number"}

    site.uninstall("retcal_helpdesk")
    retcal("report")
    report = (retcal.home / "report.html").read_text()
    assert "due_dates" in report and "promise a refund" in report
    assert retcal.sql("select distinct scorer from frozen_screens where skill = 'due_dates'") == [("date",)]
    assert "names 'due_dates', which everyday lacks" in retcal("check", *folders, code=2).err
