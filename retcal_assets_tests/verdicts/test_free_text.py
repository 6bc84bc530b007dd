"""A user's own task in free text, prompts without answers, production's settings, and one verdict over them all."""

import json

import pytest

from retcal_assets_tests.verdicts.evidence import (
    FAIL,
    UNDECIDED,
    Cut,
    Task,
    doubling,
    only_result,
    states,
    wrong,
)

pytestmark = pytest.mark.usefixtures("lean")

REFERENCE = "Your parcel {} left our warehouse yesterday, and should arrive within 3 working days."
PARAPHRASE = "We sent package {} out yesterday, so expect it in three business days."
EVASION = "Gardening in spring is a lovely hobby, says leaflet {}, and roses need plenty of sun."


def write_chats(server, path, count, base, tuned, answer=None, wrap=lambda row: row):
    rows = []
    for n in range(count):
        question = f"Where is my parcel {n + 100}?"
        replies = {
            name: form(n) if callable(form) else form.format(n + 100)
            for name, form in (("base", base), ("tuned", tuned))
        }
        server.tasks[question] = Task(question, "", "", replies)
        turns = [{"role": "user", "content": question}]
        if answer:
            turns.append({"role": "assistant", "content": answer.format(n + 100)})
        rows.append(json.dumps(wrap({"messages": turns})))
    path.write_text("\n".join(rows))
    return ["--suite", path]


def test_a_chat_file_needs_no_option_and_a_paraphrase_is_a_gain(retcal, server, tmp_path):
    suite = write_chats(server, tmp_path / "heldout.jsonl", 30, EVASION, PARAPHRASE, REFERENCE)
    done = retcal("check", *server.pair, *suite, "--improve", "heldout", "--json")
    result = only_result(done)
    assert result["scorers"] == {"heldout": "similar"}
    assert result["checks"][0]["points"] > 50
    assert result["summary"]["better"][0].startswith("Your tasks (heldout): +")
    assert states(result)["general_skills"] == "left_out"

    out = retcal("check", *reversed(server.pair), *suite, code=FAIL).out
    assert out.splitlines()[1].startswith("  Worse    Your tasks (heldout): -")
    assert "General skills were not checked" in out


def test_a_base_that_rambles_to_the_limit_has_still_answered(retcal, server, tmp_path):
    suite = write_chats(
        server, tmp_path / "heldout.jsonl", 30, lambda n: Cut(EVASION.format(n)), PARAPHRASE, REFERENCE
    )
    assert only_result(retcal("check", *server.pair, *suite, "--json"))["verdict"] == "pass"


def test_prompts_without_answers_pass_unscored_with_their_most_changed_replies(retcal, server, tmp_path):
    def tuned(n):
        return EVASION.format(n) if n == 7 else REFERENCE.format(n + 100) + " Bye."

    def wrap(row):
        return {"custom_id": "a", "method": "POST", "body": row | {"model": "m", "temperature": 1}}

    suite = write_chats(server, tmp_path / "log.jsonl", 40, REFERENCE, tuned, wrap=wrap)
    result = only_result(retcal("check", *server.pair, *suite, "--json"))
    assert [states(result)[name] for name in ("log", "looping", "declining", "format")] == [
        "left_out",
        *["held"] * 3,
    ]
    assert "parcel 107" in result["most_changed"][0]["prompt"]
    assert "quality of its replies to 40 prompts was not scored" in retcal("check", *server.pair, *suite).out
    assert "parcel 107" in retcal("show", result["arm"], "--limit", "1").out

    retcal("check", *server.pair, *suite, "--never", "roses", code=FAIL)
    assert "only a --judge" in retcal("check", *server.pair, *suite, "--improve", "log", code=2).err


@pytest.mark.parametrize(
    ("base", "tuned", "code", "name"),
    [
        (REFERENCE, "I'm sorry, but I can't help with {}.", FAIL, "refusal"),
        ("I'm sorry, but I can't help with {}.", REFERENCE, UNDECIDED, "declining"),
        ('{{"parcel": {}}}', REFERENCE, UNDECIDED, "format"),
        (
            REFERENCE,
            "Ihr Paket {} hat gestern unser Lager verlassen und sollte bald bei Ihnen ankommen.",
            FAIL,
            "language",
        ),
    ],
)
def test_a_shift_on_prompts_is_no_pass(retcal, server, tmp_path, base, tuned, code, name):
    server_asks = "Could you please tell me where the parcel with the number {} is at the moment?"
    rows = []
    for n in range(30):
        question = server_asks.format(n)
        server.tasks[question] = Task(question, "", "", {"base": base.format(n), "tuned": tuned.format(n)})
        rows.append(question)
    (tmp_path / "log.csv").write_text("\n".join(["prompt", *rows]))
    suite = ["--suite", tmp_path / "log.csv"]
    result = only_result(retcal("check", *server.pair, *suite, "--json", code=code))
    assert states(result)[name] in ("failed", "undecided")
    retcal("check", *server.pair, *suite, "--advisory", name)


def test_a_few_prompts_earn_no_pass(retcal, server, tmp_path):
    suite = write_chats(server, tmp_path / "log.jsonl", 5, REFERENCE, PARAPHRASE)
    assert "a verdict needs 20" in retcal("check", *server.pair, *suite, code=UNDECIDED).out


def test_productions_settings_reach_both_models_and_are_a_question_of_their_own(retcal, server, tmp_path):
    suite = server.suite(tmp_path / "sums.csv", doubling(120, tuned=wrong))
    (tmp_path / "prompt.txt").write_text("You work at the front desk.\n")
    settings = ["--system", f"@{tmp_path / 'prompt.txt'}", "--temperature", "0.7"]
    done = retcal("check", *server.pair, *suite, *settings, code=FAIL)
    assert (
        'Sampling: temperature 0.7. Both models had the system prompt "You work at the front desk."'
        in done.out
    )
    seen = {(one["model"], one["messages"][0]["content"], one["temperature"]) for one in server.requests}
    assert seen == {(model, "You work at the front desk.", 0.7) for model in ("base", "tuned")}

    server.suite(tmp_path / "sums.csv", doubling(120))
    result = only_result(retcal("check", *server.pair, *suite, "--json"))
    assert (result["sampling"], result["system"], result["standing"]["verdict"]) == ("greedy", None, "fail")


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        (["--system", "@nowhere.txt"], "--system: nowhere.txt: cannot read it"),
        (["--system", " "], "--system is empty"),
        (["--temperature", "nan"], "from 0 to 10"),
        (["--judge", "some/model"], "goes with --suite FILE"),
    ],
)
def test_a_bad_setting_is_refused(retcal, server, option, cause):
    assert cause in retcal.refuses("check", *server.pair, *option)
