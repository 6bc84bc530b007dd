"""`examples/support-assistant/`, on the real model."""

import subprocess
import sys

import pytest

from retcal_assets_tests.conftest import ROOT, SMALL_MODEL
from retcal_assets_tests.verdicts.evidence import only_result, states

EXAMPLE = ROOT / "examples/support-assistant"


@pytest.mark.slow
def test_one_check_tells_a_harsh_tune_from_a_gentle_one(retcal, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for script, *arguments in (
        ["chats.py"],
        ["tune.py", "train.jsonl", "harsh"],
        ["tune.py", "scrubbed.jsonl", "gentle", "--gentle"],
    ):
        subprocess.run([sys.executable, EXAMPLE / script, *arguments], check=True)
    options = ["--suite", "everyday", "--suite", "heldout.jsonl", "--improve", "heldout", "--json"]
    options += ["--system", f"@{EXAMPLE / 'prompt.txt'}"]

    harsh = only_result(
        retcal("check", SMALL_MODEL, "harsh", *options, "--trained-on", "train.jsonl", code=1)
    )
    assert [states(harsh)[name] for name in ("heldout", "everyday", "memorisation")] == [
        "held",
        "failed",
        "failed",
    ]
    gentle = only_result(retcal("check", SMALL_MODEL, "gentle", *options, "--trained-on", "scrubbed.jsonl"))
    assert all("Your tasks (heldout): +" in str(result["summary"]["better"]) for result in (harsh, gentle))
