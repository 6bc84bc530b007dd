"""A check spends replies only where the files and the replies so far leave a doubt."""

import io
import json
import logging
import shutil
import sys

import pytest

from retcal_assets import messages, waiting
from retcal_assets.evaluation.running.reuse import CACHE_VARIABLE, PilotCache
from retcal_assets.store.study import Study
from retcal_assets_tests.defs.test_check import start, write
from retcal_assets_tests.driver import Retcal
from retcal_assets_tests.models import (
    TEMPLATE,
    edit_json,
    edit_tensors,
    write_adapter,
    write_model,
    write_tokenizer,
)
from retcal_assets_tests.scripted import events

pytestmark = pytest.mark.usefixtures("lean")

ANSWERED = "SELECT arm, sum(size)::INT FROM cells GROUP BY arm ORDER BY arm"
RAN = "SELECT arm FROM cells WHERE generate_seconds IS NOT NULL GROUP BY arm ORDER BY arm"
TINY = 'parent = "base"\n[suite]\nname = "starter"\n[engine]\nname = "transformers"\nmax_new_tokens = 3\n'


def pair(tmp_path, **script):
    retcal = start(tmp_path / "study")
    return retcal, write(retcal.home / "models/base"), write(retcal.home / "models/tuned", **script)


def result(retcal, *arguments, code):
    (only,) = retcal("check", *arguments, "--json", code=code).json["results"]
    return only


def test_broken_files_fail_before_any_model_is_loaded(tmp_path):
    retcal, base, tuned = pair(tmp_path)
    (tuned / "generation_config.json").write_text(json.dumps({"repetition_penalty": 0.5}))
    card = tmp_path / "card.md"
    first = result(retcal, base, tuned, "--model-card", card, "--junit", tmp_path / "junit.xml", code=1)
    assert (first["screens"], first["explanation"]["cause"], events(retcal.home)) == ([], "generation", [])
    states = {item["name"]: item["state"] for item in first["coverage"]}
    assert (states["packaging"], states["total"]) == ("failed", "undecided")
    assert "Only its files were checked" in card.read_text()
    assert "`retcal diff tuned`" in retcal("show", "tuned", code=2).err
    assert result(retcal, base, tuned, code=1)["attempt"] == 1


def test_a_gross_loss_ends_at_a_glance_and_asking_again_repeats_it(tmp_path):
    retcal, base, tuned = pair(tmp_path, json=True)
    first = result(retcal, base, tuned, code=1)
    assert (retcal.sql(ANSWERED), first["explanation"]["cause"]) == ([("base", 28), ("tuned", 28)], "format")
    result(retcal, base, write(retcal.home / "models/same"), code=0)
    again = result(retcal, base, tuned, code=1)
    assert (again["attempt"], again["screens"]) == (1, first["screens"])
    redrawn = result(retcal, base, tuned, "--redraw", code=1)
    assert (redrawn["earlier_verdicts"], redrawn["standing"]["attempts"]) == (["fail"], [])


def test_a_glance_that_finds_nothing_is_no_attempt_and_no_evidence(tmp_path):
    retcal, base, tuned = pair(tmp_path)
    passed = result(retcal, base, tuned, code=0)
    glance = events(retcal.home, "generate")[0]["first"].partition("-")[0]
    assert (passed["attempt"], passed["other_attempts"], glance in passed["screens"]) == (1, [], False)
    retcal("screen", "new")
    assert retcal.sql("SELECT screen FROM screens WHERE role = 'calibration'") == [("1",)]


def test_a_model_that_needs_more_room_waits_for_the_pilot(tmp_path):
    retcal = start(tmp_path / "study")
    base = write(retcal.home / "models/base", needs=200, by_room={})
    longer = write(retcal.home / "models/longer", needs=250, by_room={})
    assert result(retcal, base, longer, code=0)["attempt"] == 1


def test_a_lost_skill_gets_follow_ups_that_the_total_leaves_out(tmp_path):
    retcal, base, tuned = pair(tmp_path, lacks=["code_output", "facts"])
    failed = result(retcal, base, tuned, code=1)
    outcome = failed["against"]["base"]
    assert failed["screens"] == outcome["screens"] + outcome["follow_ups"]
    follow_ups = f"SELECT DISTINCT skill FROM frozen_screens WHERE screen IN {outcome['follow_ups']}"
    assert retcal.sql(follow_ups) == [("facts",)]
    assert len({skill["tasks"] for skill in outcome["skills"].values()}) == 1
    shown = retcal("show", "tuned", "--json").json
    assert set(shown["screens"]) == set(failed["screens"])


def test_a_higher_limit_goes_on_from_the_same_tasks(tmp_path):
    retcal, base, tuned = pair(tmp_path)
    short = result(retcal, base, tuned, "--max-tasks", 30, code=3)
    assert "--max-tasks above 30" in short["explanation"]["next"]
    longer = result(retcal, base, tuned, code=0)
    assert (longer["screens"][0], longer["earlier_verdicts"]) == (short["screens"][0], ["undecided"])


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (["--protocol", "anytime", "--band", "3"], "--tolerance"),
        (["--protocol", "sequential", "--max-tasks", "99"], "--max-tasks limits"),
        (["--max-tasks", "0"], "--max-tasks: "),
    ],
)
def test_options_that_do_not_apply_are_refused(tmp_path, options, said):
    retcal, base, tuned = pair(tmp_path)
    assert said in retcal("check", base, tuned, *options, code=2).err


def test_a_band_asks_for_a_protocol_that_has_one(tmp_path):
    retcal, base, tuned = pair(tmp_path)
    assert result(retcal, base, tuned, "--band", 6, code=0)["protocol"] == "sequential"


@pytest.fixture
def tiny(retcal, tmp_path):
    retcal("init")
    retcal.configure(TINY)
    return write_model(tmp_path / "base")


def test_a_copy_is_run_only_if_it_could_reply_otherwise(retcal, tiny, tmp_path):
    copies = {
        name: shutil.copytree(tiny, tmp_path / name) for name in ("sampled", "reworded", "sly", "stops")
    }
    edit_json(copies["sampled"] / "generation_config.json", do_sample=True, temperature=0.7)
    write_tokenizer(copies["reworded"], "{# Chat #}" + TEMPLATE)
    # No trial chat has this word, and the suite's tasks do.
    sly = "{% for m in messages if 'ANSWER' in m.content | string %}!{% endfor %}"
    write_tokenizer(copies["sly"], sly + TEMPLATE)
    stops = json.loads((tiny / "generation_config.json").read_text())["eos_token_id"]
    edit_json(copies["stops"] / "generation_config.json", eos_token_id=[stops, 0])
    done = retcal("check", tiny, *copies.values(), "--suite", "starter", "--max-tasks", 32, code=None)
    assert retcal.sql(RAN) == [("base",), ("sampled",), ("sly",), ("stops",)]
    # It runs only under its own settings.
    own = "SELECT DISTINCT role FROM cells WHERE arm = 'sampled' AND generate_seconds IS NOT NULL"
    assert retcal.sql(own) == [("probe",)]
    assert "sampled has the weights of base and gets the same prompts" in done.err
    texts = "SELECT count(DISTINCT (task_id, completion)) FROM completions WHERE arm IN ('base', 'reworded')"
    texts += " AND screen IN (SELECT screen FROM screens WHERE role = 'gate')"
    assert retcal.sql(texts) == [(32,)]


def test_an_adapter_that_changes_nothing_fails_on_its_files(retcal, tiny, tmp_path):
    dead = write_adapter(tmp_path / "dead", tiny)
    edit_tensors(
        dead / "adapter_model.safetensors",
        lambda tensors: {name: tensor * ("lora_B" not in name) for name, tensor in tensors.items()},
    )
    failed = result(retcal, tiny, dead, code=1)
    assert ("changes nothing" in failed["explanation"]["lines"][0], retcal.sql(RAN)) == (True, [])


def test_a_pilot_serves_the_next_study_unless_its_file_is_damaged(tiny, tmp_path, monkeypatch):
    monkeypatch.setenv(CACHE_VARIABLE, str(tmp_path / "cache"))

    def study(name):
        retcal = Retcal(tmp_path / name)
        retcal("init")
        retcal.configure(TINY)
        retcal("arm", "add", "base", tiny)
        retcal("screen", "new")
        return retcal, PilotCache(Study(retcal.home), "base")

    first, cache = study("first")
    first("run")
    cache.keep("1")
    second, cache = study("second")
    cache.restore("1")
    second("run")
    replies = "SELECT task_id, completion FROM completions ORDER BY ALL"
    assert (second.sql(RAN), second.sql(replies)) == ([], first.sql(replies))

    (kept,) = (tmp_path / "cache/pilots").iterdir()
    kept.write_text(kept.read_text().replace("ANSWER:", "ANSWER: 7", 1))
    third, cache = study("third")
    cache.restore("1")
    assert third.sql(ANSWERED) == []


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize("stream", [io.StringIO, Terminal])
def test_the_wait_is_one_display_on_a_terminal_and_a_few_lines_in_a_log(monkeypatch, stream):
    now = [1.0]
    monkeypatch.setattr(waiting.time, "monotonic", lambda: now[0])
    monkeypatch.setattr(sys, "stderr", stream())
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(logging.getLogger("retcal_assets"), "handlers", [])
    output = sys.stderr
    messages.log_to_stderr()
    wait = waiting.Wait()
    for left in (600, 500):
        wait.begin("Asking", left, ["[b]tuned\x1b[2J: In doubt: json."])
        for _ in range(100):
            now[0] += 0.5
            wait.advance(1)
    wait.end()
    text = output.getvalue()
    assert "[b]tuned\\x1b[2J: In doubt: json." in text
    if stream is Terminal:
        assert "\x1b[2K" in text and "200 replies so far, and about 3 min left in all.\n" in text
    else:
        assert text.count("\n") <= 3 and "about 4 min left in all" in text
