"""Stepping back and healing: what is kept, what is confirmed, and when there is no repair."""

import errno
import json
import re
import shutil

import pytest
from safetensors.torch import load_file
from torch.testing import assert_close

import retcal_assets
from retcal_assets.engines.healing.job import RESULT
from retcal_assets.repair import search
from retcal_assets_tests.repair.tunes import LAYERS, add_ear, share, write_base, write_tune

IMPROVE = ["--suite", "ours.csv", "--improve", "ours"]
FIX = ["fix", "base", "tuned", "--out", "fixed"]


def lay_out(workshop, harmed_above, as_adapter=False, **script):
    write_tune(workshop / "tuned", write_base(workshop / "base", harmed_above, **script), as_adapter)


@pytest.mark.parametrize("as_adapter", [False, True])
def test_a_step_back_is_confirmed_on_tasks_that_the_search_never_saw(retcal, workshop, as_adapter):
    lay_out(workshop, 0.6, as_adapter)
    answer = retcal(*FIX, *IMPROVE, "--json").json
    assert answer["changes"] == [
        "Scaled the tune's change by depth, from nothing at the first layer to 0.6 at the last."
    ]
    assert [round(share(workshop / "fixed", layer), 3) for layer in range(LAYERS)] == [0.15, 0.3, 0.45, 0.6]
    assert (workshop / "fixed/adapter_config.json").exists() == as_adapter
    assert answer["gain_kept"] == 1

    confirmed = answer["confirmation"]["screens"]
    others = f"SELECT prompt FROM frozen_screens JOIN cells USING (screen) WHERE screen NOT IN {confirmed}"
    shared = f"SELECT count(*) FROM frozen_screens WHERE screen IN {confirmed} AND prompt IN ({others})"
    assert retcal.sql(shared) == [(0,)]
    assert retcal.sql("SELECT count(*) FROM gate_verdicts WHERE verdict = 'fail'") == [(1,)]


def test_a_full_disk_is_an_error_of_the_answer_and_leaves_no_copy(retcal, workshop, monkeypatch):
    def take(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(search.stepping, "take", take)
    lay_out(workshop, 0.6)
    answer = retcal(*FIX, *IMPROVE, "--json", code=2).json
    assert "No space left" in answer["errors"][0]["message"]
    assert (answer["verdict"], (workshop / "fixed").exists()) == ("error", False)


def test_without_a_measure_of_the_gain_it_asks_for_one(retcal, workshop):
    lay_out(workshop, 0.6)
    assert "--improve NAME, or --trained-on FILE" in retcal(*FIX, code=2).err
    result = retcal_assets.fix("base", "tuned", "fixed", trained_on="train.jsonl", home=retcal.home)
    assert (result.fixed, round(result.gain_kept, 2)) == (workshop / "fixed", 1)
    assert "not how it answers new prompts" in result.details["lines"][-1]


def test_a_copy_that_keeps_the_likelihood_and_replies_as_the_base_is_no_repair(retcal, workshop, monkeypatch):
    monkeypatch.setattr(search.Search, "_healed", lambda _: [])
    lay_out(workshop, 0.3, whole_gain_at=1, speaks_above=0.9)
    monkeypatch.setattr(search, "_STEPS", ([search.stepping.by_depth(0.8)],))
    answer = retcal(*FIX, "--trained-on", "train.jsonl", "--json", code=1).json
    assert [trial["gain_kept"] for trial in answer["trials"]] == [1, 0]


def test_a_copy_that_replies_as_the_tune_keeps_its_share_of_the_likelihood(retcal, workshop, monkeypatch):
    lay_out(workshop, 0.3, whole_gain_at=1, speaks_above=0.7)
    monkeypatch.setattr(search, "_STEPS", ([search.stepping.by_depth(0.8)],))
    answer = retcal(*FIX, "--trained-on", "train.jsonl", "--json").json
    assert round(answer["gain_kept"], 2) == 0.8
    assert re.search(r"answers (\d+) of \1 of those prompts more like the tune", answer["lines"][0])


def test_where_nothing_passes_it_shows_the_trade_and_writes_nothing(retcal, workshop):
    lay_out(workshop, 0.01)
    out = retcal(*FIX, *IMPROVE, code=1).out
    assert out.startswith("tuned: NOT FIXED")
    assert all(words in out for words in ("scaled 0.5", "fail: ", "Add --trained-on FILE"))
    assert not (workshop / "fixed").exists()


def test_a_copy_that_looks_harmed_spends_no_confirmation(retcal, workshop, monkeypatch):
    """So few tasks leave the loss open, in the tune and in the first step back."""
    monkeypatch.setattr(search, "_SEARCH_TASKS", 40)
    lay_out(workshop, 0.2, harmed_ability=0.7)
    monkeypatch.setattr(search, "_STEPS", ([search.stepping.even(0.5)], [search.stepping.even(0.6)]))
    confirmed = []
    monkeypatch.setattr(
        "retcal_assets.repair.fix._Repairing._confirm", lambda _, found: confirmed.append(found.copy.label)
    )
    answer = retcal(*FIX, *IMPROVE, "--json", code=1).json
    assert [trial["verdict"] for trial in answer["trials"]] == ["fail", "undecided", "undecided"]
    assert confirmed == ["scaled 0.5", "scaled 0.6"]


@pytest.mark.parametrize("gain_is_elsewhere", [True, False])
def test_a_restored_part_must_not_take_the_gain_with_it(retcal, workshop, gain_is_elsewhere):
    base, tuned = write_base(workshop / "base"), workshop / "tuned"
    write_tune(tuned, base) if gain_is_elsewhere else shutil.copytree(base, tuned)
    add_ear(base, 0)
    add_ear(tuned, 1)
    assert "needs a measure of what the tune gained" in retcal(*FIX, code=2).err
    answer = retcal(*FIX, "--trained-on", "train.jsonl", "--json", code=None).json
    assert (answer["gain_kept"], bool(answer["fixed"])) == (gain_is_elsewhere, gain_is_elsewhere)


def test_a_restored_part_whose_gain_cannot_be_seen_says_so(retcal, workshop):
    base = write_base(workshop / "base")
    tuned = shutil.copytree(base, workshop / "tuned")
    add_ear(base, 0)
    add_ear(tuned, -1)
    answer = retcal(*FIX, "--trained-on", "train.jsonl", "--json").json
    assert answer["gain_kept"] is None
    assert answer["lines"][0].endswith("whatever the restored part had learnt is lost unmeasured.")


def test_a_gain_that_may_be_chance_starts_no_search(retcal, workshop):
    lay_out(workshop, 0.6, whole_gain_at=73)
    answer = retcal(*FIX, *IMPROVE, "--json", code=1).json
    assert answer["lines"][0].startswith("Its gain may be chance: +")
    assert len(answer["trials"]) == 1


def test_a_fail_is_not_repaired_by_leaving_its_question_out(retcal, workshop):
    lay_out(workshop, 1)
    retcal("check", "base", "tuned", "--never", "no", code=1)
    assert "failed a check with --never, which this repair lacks" in retcal.refuses(*FIX)


@pytest.mark.parametrize("as_adapter", [False, True])
def test_a_heal_trains_for_real_and_loads_in_plain_libraries(retcal, workshop, as_adapter):
    from transformers import AutoModelForCausalLM

    lay_out(workshop, 0.01, as_adapter, whole_gain_at=0.1)
    (workshop / "own.csv").write_text("prompt\n" + "".join(f"Tell me about day {n}.\n" for n in range(9)))
    replay = ["--replay", "own.csv"] if as_adapter else []
    done = retcal(*FIX, *IMPROVE, "--trained-on", "train.jsonl", *replay)
    assert done.out.startswith("fixed: PASS, confirmed on ")
    assert "Healing: step 3 of 51, and about" in done.err

    fixed = workshop / "fixed"
    assert (share(fixed, 0), share(fixed, LAYERS - 1) == 1) == (0, False)
    AutoModelForCausalLM.from_pretrained(fixed)
    chats = [
        json.loads(line)["messages"] for line in (fixed / "retcal/replay.jsonl").read_text().splitlines()
    ]
    assert {chat[-1]["content"] for chat in chats} == {" fine, thanks."}
    assert (len(chats) == 9) == as_adapter


def test_a_heal_that_is_still_harmed_is_stepped_back_without_more_training(retcal, workshop, monkeypatch):
    promising = search.is_promising
    monkeypatch.setattr(search, "is_promising", lambda one: promising(one) and "(healed)" not in one.arm)
    lay_out(workshop, 0.01, whole_gain_at=0.1)
    answer = retcal(*FIX, *IMPROVE, "--trained-on", "train.jsonl", "--json").json
    assert answer["changes"][-1] == "Scaled what is left of the change to 0.5."

    (heal,) = retcal.home.glob("models/repairs/*/heals/*")
    healed = load_file(heal / RESULT)
    base, fixed = (load_file(workshop / name / "model.safetensors") for name in ("base", "fixed"))
    for name, weight in healed.items():
        halfway = base[f"model.{name}"].float().lerp(weight, 0.5)
        assert_close(fixed[f"model.{name}"].float(), halfway, rtol=0.01, atol=1e-4)
