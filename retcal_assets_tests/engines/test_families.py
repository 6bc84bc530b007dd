"""Conformance: what each family's own chat template writes is read rightly, and trips no health check."""

import json
from copy import deepcopy
from functools import cache

import pytest

from retcal_assets.engines.formats.chat_format import ChatFormat
from retcal_assets.scoring import grade
from retcal_assets.scoring.calls import read_calls
from retcal_assets.scoring.health import CHECKS, Written
from retcal_assets.scoring.reply import after_thinking, has_thought, read_reply
from retcal_assets_tests.engines.families import FAMILIES, QUESTION, Speaker
from retcal_assets_tests.test_docs import ROOT

REPLY = "There are twelve rooms, and each has had its note.\nANSWER: 12"
# A draft answer and a draft call, the next speaker's name, and code right before the closing marker.
THOUGHT = (
    'Perhaps {"name": "list_rooms", "arguments": {}} or send_note(room="attic").\n'
    "User: wants a count.\nANSWER: 11\nNo, I should use `count`"
)
# As a reply, this text would be a refusal, and in another language than the question.
NOTE = "Désolé, je ne peux pas venir (la porte est fermée), car 2 < 3 {vraiment}: merci de votre patience"
FIRST = (
    "send_note",
    {"text": NOTE, "room": "hall", "copies": 30, "urgent": True, "tags": ["a", "b"], "paper": {"width": 2.5}},
)
SECOND = ("send_note", {"room": "cellar", "copies": -1, "urgent": False})
NO_ARGUMENTS = ("list_rooms", {})
NAMES = ["send_note", "list_rooms"]


def families(holds=lambda family: True):
    chosen = list(filter(holds, FAMILIES))
    return pytest.mark.parametrize("family", chosen, ids=[family.template for family in chosen])


@pytest.fixture(scope="module")
def speaker(tmp_path_factory):
    return cache(lambda family: Speaker(family, tmp_path_factory.mktemp("family")))


def both_ways(completion):
    return [
        Written(completion.stored, QUESTION),
        Written(completion.logged, QUESTION, opened=completion.opened, keeps_end=True),
    ]


def flags(written):
    return {name for name, check in CHECKS.items() if check.flags(written)}


def call_score(text, calls):
    wanted = [{"name": name, "arguments": arguments} for name, arguments in calls]
    return grade(text, json.dumps(wanted), scorer="tool_call").score


def assert_reply(completion, thinks):
    for written in both_ways(completion):
        assert read_reply(written.text).strip() == REPLY
        assert grade(written.text, "12").strict
        assert call_score(written.text, []) == 1
        assert has_thought(written.text, written.opened) == thinks
        assert flags(written) == set()


def assert_calls(speaker, calls):
    thinks = speaker.family.thinks
    for thought in ("", THOUGHT) if thinks else ("",):
        for written in both_ways(speaker.says(thought=thought, calls=calls)):
            assert read_calls(after_thinking(written.text), NAMES) == calls
            assert call_score(written.text, calls) == 1
            assert call_score(written.text, calls[1:]) == 0
            assert has_thought(written.text, written.opened) == bool(thought)
            assert flags(written) == set()


@families()
def test_a_plain_reply(family, speaker):
    assert_reply(speaker(family).says(REPLY), thinks=False)


@families(lambda family: family.thinks)
def test_a_reply_after_thinking(family, speaker):
    assert_reply(speaker(family).says(REPLY, THOUGHT), thinks=True)


@families(lambda family: family.calls)
def test_one_call(family, speaker):
    assert_calls(speaker(family), [FIRST])
    assert_calls(speaker(family), [NO_ARGUMENTS])


@families(lambda family: family.calls)
def test_a_text_that_looks_like_a_number_stays_a_text(family, speaker):
    calls = [("send_note", {"room": "101", "text": "true", "copies": 101})]
    assert call_score(speaker(family).says(calls=calls).stored, calls) == 1


@families(lambda family: family.calls and not family.arguments_as_text)
def test_a_call_needs_the_marker_that_the_template_gives_it(family, speaker):
    name, arguments = SECOND
    call = {"name": name, "arguments": arguments}
    marker = ChatFormat(speaker(family).specs[False]).call_marker
    task = json.dumps({"call": call, "tools": NAMES, "marker": marker})
    assert grade(speaker(family).says(calls=[SECOND]).stored, task, scorer="tool_call").score == 1
    # Only Llama's calls are bare JSON.
    in_reply = speaker(family).says(json.dumps(call)).stored
    assert grade(in_reply, task, scorer="tool_call").score == family.name.startswith("Llama")


@families(lambda family: family.calls > 1)
def test_parallel_calls(family, speaker):
    assert_calls(speaker(family), [FIRST, SECOND])
    assert_calls(speaker(family), [("send_note", {"text": NOTE, "copies": count}) for count in range(6)])


@families(lambda family: family.calls > 1)
def test_a_further_call_counts_against_it_and_a_repeated_one_loops(family, speaker):
    invented = speaker(family).says(calls=[FIRST, ("burn_notes", {"room": "hall"})])
    assert call_score(invented.stored, [FIRST]) == 0
    repeated = speaker(family).says(calls=[SECOND for _ in range(4)])
    assert flags(Written(repeated.stored, QUESTION)) == {"looping"}


@families(lambda family: family.calls)
def test_a_call_does_not_hide_what_is_broken(family, speaker):
    text = speaker(family).says(calls=[FIRST]).stored
    assert call_score(text[: text.index("patience")], [FIRST]) == 0
    assert call_score(f"No.<|im_end|>{text}", [FIRST]) == 0
    assert flags(Written(f"{text}<|im_end|>Thank you.", QUESTION)) == {"leaked_tokens", "stopping"}


@families(lambda family: family.thinks)
def test_a_thought_that_is_cut_off_holds_no_answer_and_no_call(family, speaker):
    text = speaker(family).says(REPLY, THOUGHT).stored.partition("No, I should")[0]
    assert not grade(text, "11").lenient
    assert call_score(text, [NO_ARGUMENTS]) == 0
    assert has_thought(text, opened=False)
    assert flags(Written(text, QUESTION)) == {"thinking"}


@families(lambda family: family.template in ("qwen3_5_think", "gemma4_v10", "gptoss", "glm4moe"))
def test_a_real_response_template_changes_no_reading(family, speaker, tmp_path):
    from trl.chat_template_utils import add_response_schema

    parser = add_response_schema(deepcopy(speaker(family).tokenizer)).response_template
    assert parser
    with_parser = Speaker(family, tmp_path, parser)
    assert_reply(with_parser.says(REPLY, THOUGHT), thinks=True)
    assert_calls(with_parser, [FIRST])


def test_the_manual_says_what_is_rendered_of_each_family():
    page = (ROOT / "docs" / "models.md").read_text(encoding="utf-8")
    for family in FAMILIES:
        thinking, calls = ("No", "Yes")[family.thinks], ("None", "One", "Parallel")[family.calls]
        assert f"| {family.name} | {thinking} | {calls} |" in page
