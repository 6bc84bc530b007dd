"""What is made for sharing leaks nothing, and a user's file is written whole or not at all."""

import errno
import os

import pytest

from retcal_assets.sharing import Redactor, masked
from retcal_assets_tests.verdicts.evidence import ERROR, FAIL, doubling, write_log

PRIVATE = ["kim.doe@example.org", "+44 20 7946 0123", "sk-proj-A1b2C3d4E5f6G7h8J9"]


def test_shared_outputs_have_no_address_path_or_private_detail(retcal, server, home, tmp_path):
    tasks = doubling(30, tuned=lambda n, right: f"Ask {' or '.join(PRIVATE)} instead.")
    suite = server.suite(tmp_path / "t.csv", tasks)
    card, junit = tmp_path / "card.md", tmp_path / "junit.xml"
    files = ["--model-card", card, "--junit", junit]
    markdown = retcal("check", *server.pair, *suite, "--markdown", *files, code=FAIL).out
    report = (home / "report.html").read_text()
    assert "e-mail" in markdown and "[e-mail]" in report
    for text in (markdown, card.read_text(), report):
        plain = text.replace("\\", "").replace("\u200b", "")
        for secret in [*PRIVATE, "127.0.0.1", f":{server.server_port}", str(tmp_path)]:
            assert secret not in plain
    assert not any(secret in junit.read_text() for secret in PRIVATE)
    assert retcal.sql(f"select count(*) from completions where completion like '%{PRIVATE[0]}%'") == [(30,)]


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("Write to o'neil+x@mail.example.co.uk.", "Write to [e-mail]."),
        ("It is (555) 010-4477, or 555.010.4477", "It is [phone], or [phone]"),
        ("Tel: 5550104477", "Tel: [phone]"),
        ("Use hf_AbCdEfGh1234567890xyz now", "Use [key] now"),
        ('{"api_key": "9f8e7d6c5b4a39281706"}', '{"api_key": "[key]"}'),
        ("See http://10.0.0.7:8000/v1/models.", "See [server]."),
        ("It is in /home/kim/data.csv", "It is in ~/data.csv"),
    ],
)
def test_private_details_are_masked(text, shown):
    assert masked(text) == shown


@pytest.mark.parametrize(
    "text",
    [
        "1234567 + 7654321 = 8888888",
        "On 2024-03-09 at 10:30",
        "0.123456789012",
        "a task-based risk-free plan",
    ],
)
def test_ordinary_text_is_not_masked(text):
    assert masked(text) == text


def test_one_model_on_two_servers_keeps_two_names():
    redactor = Redactor(["gpu-a.internal", "gpu-b.internal:8000"])
    sentence = "m@gpu-a.internal beats m@gpu-b.internal:8000, says /srv/runs/log.txt"
    assert redactor.sentence(sentence) == "m@server-1 beats m@server-2, says log.txt"


def test_a_full_disk_leaves_the_card_as_it_was(retcal, tmp_path, monkeypatch):
    logs = [write_log(tmp_path / model, {"sums": [True] * 100}) for model in ("base", "tuned")]
    (tmp_path / "model").mkdir()
    card = tmp_path / "model/README.md"
    card.write_text("# My model\n" * 80)
    fsync = os.fsync

    def full_beside_the_card(descriptor):
        beside = [path.stat() for path in card.parent.iterdir()]
        if any(os.path.samestat(os.fstat(descriptor), each) for each in beside):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", full_beside_the_card)
    done = retcal("check", *logs, "--model-card", card, code=ERROR)
    assert f"{card}: No space left" in done.err
    assert (card.read_text(), list(card.parent.iterdir())) == ("# My model\n" * 80, [card])
