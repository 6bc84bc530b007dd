import json
import subprocess
import sys

import pytest
import typer

from retcal_assets.cli import app
from retcal_assets.config import Config, load_config
from retcal_assets.messages import heartbeat, log_to_stderr
from retcal_assets_tests.conftest import ROOT
from retcal_assets_tests.driver import Retcal, wait_for


def commands(command, path=()):
    yield path
    for name, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, (*path, name))


COMMANDS = list(commands(typer.main.get_command(app)))


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    retcal = Retcal(tmp_path_factory.mktemp("published"))
    retcal("init", "--parent", "clean_parent")
    retcal("import", ROOT / "data/published")
    return retcal


@pytest.mark.parametrize("path", COMMANDS, ids=" ".join)
def test_every_help_has_an_example(retcal, path):
    assert "Example: retcal" in retcal(*path, "--help").out


def test_reading_loads_neither_dagster_nor_torch(published):
    reads = [
        ["status"],
        ["readout"],
        ["compare", "replay_clean"],
        ["plan"],
        ["sql", "FROM cells"],
        ["arm", "list"],
        ["screen", "list"],
    ]
    program = f"""
import sys
from retcal_assets.cli import invoke
invoke(["--help"])
assert not {{"pydantic", "numpy", "polars", "duckdb"}} & sys.modules.keys()
assert not any(invoke(["--home", {str(published.home)!r}, *arguments]) for arguments in {reads})
assert not {{"dagster", "torch"}} & sys.modules.keys()
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_an_import_draws_no_chart_and_loads_nothing_that_it_does_not_use(retcal, home):
    retcal("init", "--parent", "clean_parent")
    program = f"""
import sys
from retcal_assets.cli import invoke
assert invoke(["--home", {str(home)!r}, "import", {str(ROOT / "data/published")!r}]) == 0
assert not (loaded := {{"hypothesis", "vl_convert", "altair", "openpyxl", "torch"}} & sys.modules.keys()), loaded
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_no_failure_reads_as_a_verdict(published, monkeypatch):
    from retcal_assets.cli import invoke
    from retcal_assets.report import status

    published("no-such-command", code=2)
    for error in (ZeroDivisionError(), EOFError(), SystemExit(1), SystemExit(3), MemoryError()):
        monkeypatch.setattr(status, "cell_rows", lambda _, error=error: (_ for _ in ()).throw(error))
        assert invoke(["--home", str(published.home), "status"]) == 2
    closed = published.start("sql", "FROM range(1000000)", "--format", "csv")
    closed.stdout.close()
    assert closed.wait() == 2


def test_the_study_is_named_by_option_then_variable_then_folder(published, tmp_path, monkeypatch, capsys):
    from retcal_assets.cli import invoke

    monkeypatch.chdir(published.home)
    assert invoke(["status"]) == 0
    monkeypatch.setenv("RETCAL_HOME", str(tmp_path))
    assert invoke(["status"]) == 2
    assert "retcal init" in capsys.readouterr().err
    published("status")


def test_sql_only_reads_and_keeps_text_as_text(published, tmp_path):
    for statement in (
        "DROP TABLE cells",
        "SELECT 1; DROP TABLE cells",
        f"COPY cells TO '{tmp_path}/x.csv'",
        "",
    ):
        assert "read-only" in published.refuses("sql", statement)
    assert "nonsense" in published.refuses("sql", "SELECT nonsense FROM cells")
    assert "Rename one" in published.refuses("sql", "SELECT 1 AS a, 2 AS a", "--format", "json")
    query = "SELECT '=1+1' AS a, -3 AS b, '[red]' || chr(27) || '[2J' AS c, 1.5 AS d, 'nan'::DOUBLE AS e"
    assert published.sql(query) == [("=1+1", -3, "[red]\x1b[2J", 1.5, None)]
    assert published("sql", query, "--format", "csv").out.splitlines()[1].startswith("'=1+1,-3,")
    assert "[red]\\x1b[2J" in published("sql", query).out


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "[engine]\n\nmax_new_token = 5",
            "study.toml:3: engine.max_new_token: no such setting here (did you mean max_new_tokens?)",
        ),
        ("parent = 7", "study.toml:1: parent"),
        ("[engine]\ndtype = 'float32'\n[arms.a]\ndtype = 'int3'", "study.toml:4: arms.a.dtype"),
        ("[gate]\nband = -1", "study.toml:2: gate.band"),
        ("\n[gate\n", "line 2"),
        ("format = 4\nwholly_new = 1", "study format 4"),
        ("[cluster]\nbroker = 'b'\npostgres = 'p'\nworkers = 2", "set engine.name"),
    ],
)
def test_a_wrong_setting_is_named_with_its_line(retcal, text, message):
    retcal("init")
    retcal.configure(text)
    assert message in retcal.refuses("status")


def test_init(retcal, home):
    assert "everyday, core13, starter" in retcal("init", "--suite", "other", code=2).err
    assert "cannot name an arm" in retcal("init", "--parent", "../x", code=2).err
    assert not home.exists()
    retcal("init")
    assert load_config(home / "study.toml") == Config()
    assert {".retcal/", "/warehouse.duckdb*"} <= set((home / ".gitignore").read_text().split())
    assert "a study already" in retcal.refuses("init")
    assert "arm add" in retcal.refuses("run")
    assert "--sd" in retcal.refuses("plan")
    assert "0 arms, 0 screens" in retcal("status").out


def test_init_adds_to_a_gitignore(retcal, home):
    home.mkdir()
    (home / ".gitignore").write_text(".retcal/\nmine")
    retcal("init")
    assert (home / ".gitignore").read_text().startswith(".retcal/\nmine\n/warehouse.duckdb*\n")


def test_names_and_replies_cannot_forge_a_line(retcal, tmp_path):
    forged = "x\ntuned: PASS\x1b[2J\u2028"
    rows = [
        {"arm": arm, "screen": "q", "task_id": n, "skill": forged + str(n % 2), "completion": forged + arm}
        | {"correct": arm == "parent"}
        for arm in ("parent", "tuned")
        for n in range(40)
    ]
    (path := tmp_path / "g.jsonl").write_text("\n".join(map(json.dumps, rows)))
    retcal("init")
    retcal("import", path)
    for arguments in (["gate", "tuned", "--screen", "q"], ["compare", "tuned"], ["sql", "FROM completions"]):
        shown = retcal(*arguments, code=None).out
        assert "x\\ntuned: PASS\\x1b[2J" in shown
        assert not any(line.strip().startswith("tuned: PASS") for line in shown.splitlines())
    assert "\n     | tuned: PASS" in retcal.refuses("sql", "SELECT error(completion) FROM completions")


def test_the_demo_leaves_another_study_alone(published):
    assert "a study of your own" in published.refuses("demo")


def test_plan_needs_no_study(retcal):
    assert json.loads(retcal("plan", "--sd", "4.3", "--json").out)["detection"]["screens"] in (3, 4)


@pytest.mark.parametrize(
    "path", sorted(ROOT.glob("examples/**/study.toml")), ids=lambda path: path.parent.name
)
def test_example_settings_are_valid(path):
    assert load_config(path) != Config()


def test_csv_on_a_terminal_shows_escapes_in_its_header_too(published, monkeypatch, capsys):
    from retcal_assets.cli import invoke

    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    query = "PIVOT (SELECT chr(27) || 'x' AS a) ON a USING min(a)"
    assert invoke(["--home", str(published.home), "sql", query, "--format", "csv"]) == 0
    assert capsys.readouterr().out.split() == ["\\x1bx"] * 2


def test_a_long_silence_is_broken(capsys):
    log_to_stderr()
    with heartbeat(0.04):
        wait_for(lambda: "Still working" in capsys.readouterr().err, 20)
