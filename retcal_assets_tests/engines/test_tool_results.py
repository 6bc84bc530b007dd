"""A task whose chat holds a call and its result reaches the model whole, or is refused."""

import json

import pytest

from retcal_assets.engines.chat import load_tokenizer
from retcal_assets.engines.protocol import EngineSpec
from retcal_assets.engines.template import Template
from retcal_assets.errors import RetcalError
from retcal_assets.tasks import Message, Prompt
from retcal_assets_tests.engines.families import FAMILIES, QUESTION, TOOLS
from retcal_assets_tests.models import write_tokenizer

CALL = {
    "id": "call00001",
    "type": "function",
    "function": {"name": "send_note", "arguments": '{"room": "attic"}'},
}
MESSAGES = (
    Message("user", QUESTION),
    Message("assistant", "", json.dumps([CALL])),
    Message("tool", "Delivered at noon", tool_call_id="call00001", name="send_note"),
)


@pytest.fixture(scope="module")
def tokenizer(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tokenizer")
    write_tokenizer(folder, FAMILIES[0].source)
    return load_tokenizer(EngineSpec("transformers", folder, None, "float32", 64))


@pytest.mark.parametrize("family", [each for each in FAMILIES if each.calls], ids=lambda each: each.template)
def test_each_family_is_shown_the_call_and_its_result(family, tokenizer):
    prompt = Prompt("1", MESSAGES, None if family.arguments_as_text else json.dumps(TOOLS))
    text, _ = Template(family.source, tokenizer, None).render(prompt)
    after_question = text.partition(QUESTION)[2]
    assert "Delivered at noon" in after_question.partition("attic")[2]
    assert '\\"attic' not in after_question


@pytest.mark.parametrize(
    ("source", "lost"),
    [
        ("{% for m in messages %}{{ m.content }}{% endfor %}", "assistant's call"),
        (
            "{% for m in messages if m.role != 'tool' %}{{ m.tool_calls or m.content }}{% endfor %}",
            "tool message",
        ),
    ],
)
def test_a_template_that_drops_either_is_refused(tokenizer, source, lost):
    with pytest.raises(RetcalError, match=f"leaves out the {lost}"):
        Template(source, tokenizer, None).render(Prompt("1", MESSAGES))
