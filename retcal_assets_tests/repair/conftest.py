import json

import pytest

from retcal_assets_tests.scripted import SETTINGS


@pytest.fixture
def workshop(retcal, tmp_path, monkeypatch, lean):
    """A study with the engine of `tunes.py`, and a working folder with a task file and training data."""
    retcal("init")
    retcal.configure(SETTINGS.format(size=104).replace("scripted:Engine", "repair.tunes:Engine"))
    monkeypatch.chdir(tmp_path)
    rows = "".join(f"Say the gold number {n}.,{n}\n" for n in range(100, 220))
    (tmp_path / "ours.csv").write_text(f"question,answer\n{rows}")
    chats = [{"prompt": f"Greet guest {n}.", "completion": f"Welcome, guest {n}!"} for n in range(12)]
    (tmp_path / "train.jsonl").write_text("\n".join(map(json.dumps, chats)))
    return tmp_path
