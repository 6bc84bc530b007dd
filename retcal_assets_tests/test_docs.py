"""The manual's commands, settings and queries work as written."""

import json
import re
import shlex
import shutil
import tomllib
from pathlib import Path

import pytest

from retcal_assets.cli.reference import reference
from retcal_assets.config import Config, Section
from retcal_assets.store.dictionary import dictionary
from retcal_assets_tests import chatty
from retcal_assets_tests.conftest import ROOT
from retcal_assets_tests.driver import Retcal
from retcal_assets_tests.scripted import SETTINGS, make_study, write_arm

pytestmark = pytest.mark.usefixtures("empty_history", "few_gates")


PAGES = [ROOT / "README.md", ROOT / "data/published/README.md", *sorted(ROOT.glob("docs/*.md"))]
LOGS = ROOT / "retcal_assets_tests/fixtures/peer_logs/lm_eval/gen"
# These run until stopped, or need vLLM or a model that calls tools. They have tests of their own, and here only
# their arguments are checked.
ELSEWHERE = re.compile(r" (ui|worker) |requests\.jsonl|output\.jsonl|BFCL")
# These need llama.cpp, and `engines/test_gguf.py` runs them.
CONVERTED = re.compile(r"gguf|http://|--drift| doctor")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def commands(page):
    return [line for block in blocks(page, "sh") for line in block.splitlines() if line.startswith("retcal ")]


def lay_out(folder):
    """The files that the manual speaks of. Scripted arms stand in for models."""
    for name, script in {
        "base": {"wiped": "gold"},
        "tuned": {"noise": 0.05},
        "checkpoint-500": {"noise": 0.1},
    }.items():
        write_arm(folder / name, **script)
    (folder / "models").mkdir(exist_ok=True)  # Where a run's scripted checkpoints log.
    for step in (1, 2):
        write_arm(folder / f"run/checkpoint-{step}", ability=0.7 + step / 10)
    rows = (f"Say the red number {n}.,{n}\n" for n in range(200))
    (folder / "questions.csv").write_text("question,answer\n" + "".join(rows))
    chats = [
        {
            "messages": [
                {"role": "user", "content": f"Say the gold number {n}."},
                {"role": "assistant", "content": str(n)},
            ]
        }
        for n in range(60)
    ]
    (folder / "heldout.jsonl").write_text("\n".join(map(json.dumps, chats)))
    (folder / "prompt.txt").write_text("Be kind.")
    (folder / "train.jsonl").write_text(json.dumps({"prompt": "Say hello.", "completion": "Hello!"}))
    shutil.copytree(ROOT / "data/published", folder / "data/published")
    for source, name in zip(sorted(LOGS.iterdir()), ("base-model", "tuned-model"), strict=True):
        for results in shutil.copytree(source, folder / f"out/org__{name}").glob("results_*"):
            results.write_text(results.read_text().replace(source.name.replace("__", "/"), f"org/{name}"))


@pytest.fixture(scope="module")
def gated(tmp_path_factory):
    retcal = Retcal(tmp_path_factory.mktemp("gated"))
    arms = {"parent": {}, "a": {"ability": 0.6}, "b": {"ability": 0.6, "format": " **{}**"}}
    make_study(retcal, arms, size=24)
    retcal("run")
    retcal("gate", "a", "--screen", "1", "--screen", "2", code=None)
    return retcal


@pytest.mark.parametrize(
    "page", [page for page in PAGES if commands(page)], ids=lambda page: str(page.relative_to(ROOT))
)
def test_commands(page, gated, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    retcal = Retcal(Path())
    if "--suite everyday" in "".join(commands(page)):
        Path("study.toml").write_text(
            chatty.SETTINGS.replace('"everyday"', '"everyday"\nskills = ["facts", "json"]')
        )
    elif commands(page)[0].startswith(("retcal check", "retcal fix")):
        make_study(retcal, {}, screens=0)
    elif not any(" init" in line for line in commands(page)):
        shutil.copytree(gated.home, tmp_path, dirs_exist_ok=True)
    lay_out(tmp_path)
    for line in commands(page):
        arguments = shlex.split(line.split(" > ")[0], comments=True)[1:]
        if ELSEWHERE.search(line) or CONVERTED.search(line):
            assert "Usage" in retcal(*arguments, "--help").out
            continue
        # The sample logs hold 20 tasks of two different models, which decide little.
        assert retcal(*arguments, code=None).code in ((0, 3) if "--tolerance" in line else (0,))
        if arguments == ["init", "--parent", "base"]:
            retcal.configure(SETTINGS.format(size=104).replace('"parent"', '"base"'))
    for program in blocks(page, "python"):
        exec(program, {})
        assert "print(" not in program or capsys.readouterr().out.startswith("pass True")


def test_queries(gated):
    queries = blocks(ROOT / "docs/queries.md", "sql")
    assert len(queries) == 10
    assert [query for query in queries if not gated.sql(query)] == []


def test_json_keys(gated):
    table = (ROOT / "docs/gating.md").read_text()
    for command in (["readout"], ["compare", "a"], ["gate", "a", "--screen", "1", "--screen", "2"]):
        keys = re.findall(r"`(\w+)`", re.search(rf"\| `{command[0]} --json` \|(.*)", table)[1])
        output = json.dumps(gated(*command, "--json", code=None).json)
        assert [key for key in keys if f'"{key}":' not in output] == []


def test_settings_are_valid_and_all_documented():
    for page in PAGES:
        for block in blocks(page, "toml"):
            Config.model_validate(tomllib.loads(block))
    manual = "".join(
        (ROOT / f"docs/{name}.md").read_text() for name in ("configuration", "suites", "task-files")
    )
    names = {name for section in Section.__subclasses__() for name in section.model_fields}
    assert [
        name for name in names if not re.search(rf"[`.\[]{name}[`.\]]|^{name} =", manual, re.MULTILINE)
    ] == []


def test_the_data_dictionary_is_current():
    assert (ROOT / "docs/tables.md").read_text() == dictionary() + "\n", "run `make docs`"


def test_the_page_of_commands_is_current():
    assert (ROOT / "docs/commands.md").read_text() == reference() + "\n", "run `make docs`"


def test_links_lead_somewhere():
    for page in PAGES:
        for path, _, anchor in (
            link.partition("#") for link in re.findall(r"\]\((?!http)(.*?)\)", page.read_text())
        ):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {path}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
                # As GitHub makes them, without punctuation.
                anchors = [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
                assert anchor in anchors, f"{page.name}: {anchor}"
