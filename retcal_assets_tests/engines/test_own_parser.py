"""A made-up family, whose markers only the `response_template` in its own files explains."""

import pytest

from retcal_assets.engines.chat import Chat
from retcal_assets.scoring.calls import read_calls
from retcal_assets.scoring.reply import after_thinking, has_thought, read_reply
from retcal_assets.tasks import Message, Prompt
from retcal_assets_tests.engines.support import spec_for
from retcal_assets_tests.models import END, edit_json, write_tokenizer

PROMPT = Prompt("t", (Message("user", "Q"),))
PARSER = {
    "defaults": {"role": "assistant"},
    "start_anchor": "assistant: ",
    "fields": {
        "thinking": {"open_pattern": "@@muse|<think>", "close_pattern": "@@said|</think>", "content": "text"},
        "tool_calls": {
            "open_pattern": r"@@use (?P<name>\w+) ",
            "close": "@@used",
            "repeats": True,
            "content": "json",
            "transform": {"type": "function", "function": {"name": "{name}", "arguments": "{content}"}},
        },
        "content": {"content": "text"},
    },
}


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    write_tokenizer(folder)
    edit_json(folder / "tokenizer_config.json", response_template=PARSER)
    chat = Chat(spec_for(folder))
    return lambda text: chat.generation(PROMPT, [*chat.followed(PROMPT, text)[1], END]).text


def test_it_finds_the_thought(stored):
    text = stored("@@muse ANSWER: 11 @@said ANSWER: 12")
    assert has_thought(text, opened=False)
    assert "ANSWER: 11" in text
    assert read_reply(text).strip() == "ANSWER: 12"


def test_it_finds_the_calls(stored):
    text = stored('@@use add {"a": 1}@@used@@use drop {}@@used')
    assert read_calls(after_thinking(text), []) == [("add", {"a": 1}), ("drop", {})]


@pytest.mark.parametrize("text", [" ANSWER: 12 ", "<think>Count.</think>12", '@@use add {"a": @@used'])
def test_any_other_text_is_stored_as_it_was_written(stored, text):
    assert stored(text) == text
