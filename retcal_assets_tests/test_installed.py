"""The product as a user installs it: outside the checkout, on the real model."""

import json
import shutil
import subprocess
import sys
import urllib.request

import pytest

from retcal_assets_tests.conftest import ROOT, SMALL_MODEL
from retcal_assets_tests.driver import end, free_port, listens, wait_for
from retcal_assets_tests.models import edit_json

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    """A new environment. Both installs use it in turn, so that the dependencies are fetched once."""
    folder = tmp_path_factory.mktemp("venv")
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    return folder / "bin"


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_demo_report_and_ui(source, programs, tmp_path, monkeypatch, open_report):
    monkeypatch.delenv("PYTHONPATH")
    subprocess.run([programs / "pip", "uninstall", "--quiet", "--yes", "retcal"], check=True)
    package = f"git+file://{ROOT}"
    if source == "wheel":
        subprocess.run([sys.executable, "-m", "build", "--outdir", tmp_path / "dist", ROOT], check=True)
        (package,) = tmp_path.glob("dist/*.whl")
    subprocess.run(
        [programs / "pip", "install", "--quiet", "-c", ROOT / "constraints.txt", package], check=True
    )
    (home := tmp_path / "empty").mkdir()

    def retcal(*arguments):
        return subprocess.run(
            [programs / "retcal", *arguments], cwd=home, capture_output=True, text=True, check=True
        )

    demo = retcal("demo").stdout
    assert ("rounded_8bit: PASS" in demo, "rounded_4bit: FAIL" in demo) == (True, True)
    assert demo.rstrip().endswith(str(home / "report.html"))
    assert all(
        0.3 < n / 104 < 0.8
        for n in json.loads(retcal("readout", "--json").stdout)["arms"]["parent"]["correct"]
    )
    assert "loading" not in retcal("demo").stderr
    retcal("report", "--out", "again.html")
    assert "rounded_4bit" in (home / "again.html").read_text()

    assert "rounded_4bit" in open_report(home).inner_text(".models .fail")

    (elsewhere := tmp_path / "elsewhere").mkdir()
    command = [programs / "retcal", "check", SMALL_MODEL, home / "models/rounded_4bit"]
    checked = subprocess.run(command, cwd=elsewhere, capture_output=True, text=True)
    assert (checked.returncode, checked.stdout.partition("\n")[0]) == (1, "rounded_4bit: FAIL")
    assert (elsewhere / "retcal-study/report.html").exists()

    broken = shutil.copytree(home / "models/rounded_8bit", elsewhere / "broken")
    edit_json(broken / "generation_config.json", eos_token_id=0)
    command = [programs / "retcal", "fix", SMALL_MODEL, "broken", "--out", "fixed"]
    fixed = subprocess.run(command, cwd=elsewhere, capture_output=True, text=True)
    assert (fixed.returncode, fixed.stdout.partition(",")[0]) == (0, "fixed: PASS")

    port = free_port()
    server = subprocess.Popen([programs / "retcal", "ui", "--port", str(port)], cwd=home)
    try:
        wait_for(lambda: listens(port))
        with urllib.request.urlopen(
            f"http://127.0.0.1:{port}/graphql?query=%7BassetNodes%7Bid%7D%7D"
        ) as response:
            assert "pooled_readout" in response.read().decode()
    finally:
        end(server)

    if source == "wheel":
        example = shutil.copy(ROOT / "examples/finetune_lora.py", tmp_path)
        result = subprocess.run([programs / "python", example, home], capture_output=True, text=True)
        assert "### retcal" in result.stdout, result.stderr
