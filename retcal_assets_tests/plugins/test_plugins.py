"""Scorers, importers and engines from plugins, through the commands."""

import json

import pytest

from retcal_assets import RetcalError
from retcal_assets.evaluation.running.grades import grade_cells
from retcal_assets.evaluation.tasks.suite_choice import skills_of
from retcal_assets.importers import ImportOptions, read_results
from retcal_assets.store.study import Study
from retcal_assets_tests.scripted import events, make_study, write_arm

IMPORTER = """
    import json
    SUFFIXES = [".trial"]
    def recognises(path):
        return path.read_text().startswith('{"marks"')
    def read(path):
        for number, mark in enumerate(json.loads(path.read_text())["marks"]):
            yield {"benchmark": "trial", "task_id": number, "correct": mark}
    def conditions(path):
        return {"temperature": json.loads(path.read_text())["temperature"]}
"""


def install_scorer(site, body="expected in reply", version="1.0"):
    source = f"def score(reply, expected):\n    return {body}\n"
    site.install("mine", {"retcal.scorers": {"holds": "mine:score"}}, source, version)


def write_tasks(path, **more):
    rows = [{"question": f"Say the red number {n}.", "answer": str(n), **more} for n in range(100, 220)]
    path.write_text("\n".join(map(json.dumps, rows)))
    return path


def write_trial(folder, marks, temperature=0):
    folder.mkdir()
    (folder / "run.trial").write_text(json.dumps({"marks": marks, "temperature": temperature}))
    return folder


@pytest.mark.parametrize("named_by", ["option", "task"])
def test_grades_follow_a_scorers_code_and_version(site, retcal, tmp_path, named_by):
    install_scorer(site, "1")
    make_study(retcal, {"parent": {"ability": 1}, "tuned": {"ability": 0.3}}, screens=0)
    command = ["check", "parent", "tuned", "--json", "--suite", tmp_path / "own.jsonl"]
    if named_by == "option":
        write_tasks(command[-1])
        command += ["--scorer", "holds"]
    else:
        write_tasks(command[-1], scorer="holds")
    (result,) = retcal(*command).json["results"]
    assert (result["verdict"], result["scorers"]) == ("pass", {"own": "holds"})
    generated = events(retcal.home, "generate")

    install_scorer(site)
    assert retcal(*command, code=1).json["verdict"] == "fail"
    assert events(retcal.home, "generate") == generated
    assert grade_cells(Study(retcal.home)) == []
    install_scorer(site, version="1.1")
    assert len(grade_cells(Study(retcal.home))) == 2

    site.uninstall("mine")
    assert grade_cells(Study(retcal.home)) == []
    assert all(cell.grading for _, cell in Study(retcal.home).catalog().cells())


def test_a_scorer_that_is_broken_or_gone_gives_no_grade(site, retcal, tmp_path):
    site.install("mine", {"retcal.scorers": {"holds": "mine:score"}}, "import absent")
    make_study(retcal, {"parent": {}, "tuned": {}}, screens=0)
    tasks = write_tasks(tmp_path / "own.jsonl", scorer="holds")
    error = retcal("check", "parent", "tuned", "--suite", tasks, code=2).err
    assert "The scorer 'holds' of the package mine 1.0 cannot be loaded" in error
    site.uninstall("mine")
    with pytest.raises(RetcalError, match="'holds', which is not installed"):
        grade_cells(Study(retcal.home))


def test_a_skill_joins_everyday_and_no_other_suite(site, retcal):
    retcal("init")
    study = Study(retcal.home)
    before = {name: skills_of(study, name) for name in ("everyday", "core13")}
    site.install_example()
    assert skills_of(study, "everyday") == [*before["everyday"], "due_dates"]
    assert skills_of(study, "core13") == before["core13"]


def test_an_engine_is_chosen_by_name(site, retcal, tmp_path):
    site.install("mine", {"retcal.engines": {"scripted": "retcal_assets_tests.scripted:Engine"}})
    base = write_arm(tmp_path / "models/base", ability=1)
    tuned = write_arm(tmp_path / "models/tuned", ability=0.3)
    command = ["check", base, tuned, "--suite", write_tasks(tmp_path / "own.jsonl")]
    assert "auto, transformers, vllm or scripted" in retcal(*command, "--engine", "other", code=2).err
    assert retcal(*command, "--engine", "scripted", "--json", code=1).json["verdict"] == "fail"
    assert {event["arm"] for event in events(tmp_path, "generate")} == {"base", "tuned"}
    site.uninstall("mine")
    assert Study(retcal.home).catalog().setup.engine == "scripted"


def test_an_importers_logs_are_checked(site, retcal, tmp_path):
    site.install("mine", {"retcal.importers": {"trial": "mine"}}, IMPORTER)
    base = write_trial(tmp_path / "base", [True] * 80)
    tuned = write_trial(tmp_path / "tuned", [True, False] * 40)
    sampled = write_trial(tmp_path / "sampled", [True] * 80, temperature=1)
    assert retcal("check", base, tuned, "--json", code=1).json["verdict"] == "fail"
    assert "temperature" in retcal("check", base, sampled, code=2).err


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("mark}", '"perhaps"}', r"run\.trial: row 1: correct 'perhaps' is not true or false"),
        ('"task_id": number', '"task_id": 7', "task '7' is repeated"),
        ('"correct"', '"fine"', "mine 1.0 gave rows that are no results"),
        ("yield {", "yield 1, {", r"mine 1.0 failed on .*row 1 is not a dict"),
        ('["marks"]', '["marks"][:0]', "mine 1.0 failed on .*no results"),
        ('["marks"]', '["absent"]', "mine 1.0 failed on .*KeyError"),
    ],
)
def test_a_faulty_importer_imports_nothing(site, tmp_path, old, new, cause):
    site.install("mine", {"retcal.importers": {"trial": "mine"}}, IMPORTER.replace(old, new))
    with pytest.raises(RetcalError, match=cause):
        read_results([write_trial(tmp_path / "base", [True, False])], ImportOptions(arm="base"))


def test_two_importers_of_one_file_are_an_error(site, tmp_path):
    for name in ("mine", "yours"):
        site.install(name, {"retcal.importers": {name: name}}, IMPORTER)
    with pytest.raises(RetcalError, match=r"mine 1\.0 and 'yours' of yours 1\.0 both recognise"):
        read_results([write_trial(tmp_path / "base", [True])], ImportOptions(arm="base"))
