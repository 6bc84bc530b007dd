"""A server's fault is an error and never a verdict, and the same command then goes on."""

import pytest

from retcal_assets_tests.mock_server import serving
from retcal_assets_tests.scripted import make_study

GATE = ("gate", "served", "--protocol", "single_screen", "--json")
FAULTS = {
    "dies": "cannot be reached",
    "stalls": "no answer in time",
    "limits": "status 429",
    "null": "null reply",
    "filters": "content_filter",
    "cuts replies": "cut its reply",
    "cuts prompts": "cuts long prompts",
    "swaps": "no longer serves the model",
    "renames": "asked for the model 'm' and answered as 'other'",
}


@pytest.fixture
def server(retcal):
    make_study(
        retcal, {"parent": {"ability": 1}}, screens=0, size=24, settings="retries = 1\nstall_seconds = 7.5\n"
    )
    with serving() as running:
        retcal("arm", "add", "served", running.url)
        yield running


def test_no_fault_yields_a_verdict_and_the_gate_resumes(retcal, server):
    for fault, message in FAULTS.items():
        server.fault, server.after = fault, server.asked + (0 if fault == "cuts prompts" else 12)
        result = retcal(*GATE, code=2)
        assert (message in result.err, result.json["verdict"]) == (True, "error"), result.err
        server.root = "/models/a"
    assert retcal.sql("SELECT arm, count(*) FROM cells GROUP BY arm") == [("parent", 1)]
    server.fault, server.after, server.times = "limits", server.asked + 10, 1
    result = retcal(*GATE).json
    assert (result["attempt"], result["authenticated"], result["checks"][0]["points"]) == (1, False, 0)


def test_a_server_that_cannot_tell_its_weights_is_asked_again_and_the_key_is_kept_nowhere(
    retcal, server, monkeypatch
):
    monkeypatch.setenv("RETCAL_API_KEY", key := "sk-made-up-for-this-test")
    first = retcal(*GATE).json
    asked = server.asked
    second = retcal(*GATE).json
    assert (server.asked >= asked + 24, second["screens"], server.key) == (
        True,
        first["screens"],
        f"Bearer {key}",
    )
    server.fault = "leaks"
    said = retcal(*GATE, code=2).err + retcal("report").out
    assert ("[key]" in said, key in said) == (True, False)
    assert [
        path for path in retcal.home.rglob("*") if path.is_file() and key.encode() in path.read_bytes()
    ] == []
    assert "no password" in retcal.refuses("arm", "add", "other", server.url.replace("//", "//me:secret@"))
