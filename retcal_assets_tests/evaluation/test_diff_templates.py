"""What `diff` finds in chat templates that take tools: one of our own, and those of real families."""

import json
import shutil

import pytest

from retcal_assets.engines.formats.chat_format import ChatFormat
from retcal_assets.engines.formats.renderings import compare_renderings
from retcal_assets.engines.protocol import EngineSpec
from retcal_assets.engines.tiny_model import write_tiny_model
from retcal_assets.engines.trials import ROUND_TRIP
from retcal_assets_tests.engines.families import FAMILIES
from retcal_assets_tests.evaluation.test_diff import differences
from retcal_assets_tests.models import TOOL_TEMPLATE, WITHOUT_RESULTS, edit_json, write_tokenizer


@pytest.fixture(scope="module")
def parent(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parent")
    write_tiny_model(folder, TOOL_TEMPLATE)
    return folder


@pytest.fixture
def candidate(parent, tmp_path):
    return shutil.copytree(parent, tmp_path / "candidate")


EDITS = {
    "results": ("m.role == 'tool'", "m.role == 'ipython'", "leaves out the result of a tool"),
    "arguments": ("call.function.arguments | tojson", "'{}'", "leaves out an earlier call's arguments"),
    "the called name": ("{{ call.function.name }}", "", "leaves out the name of a tool that was called"),
    "a second call": ("m.tool_calls or []", "(m.tool_calls or [])[:1]", "the second of two calls"),
    "a second result": (
        "m.role == 'tool'",
        "m.role == 'tool' and loop.previtem.role != 'tool'",
        "the second of two results",
    ),
    "an old result": ("m.role == 'tool'", "m.role == 'tool' and loop.last", "the result of a tool"),
    "parameters": ("tools | tojson", "tools[0].function.name", "a tool's parameters"),
    "tools after a call": ("if tools", "if tools and messages[-1].role != 'tool'", "once one has answered"),
    "tools beside a system message": (
        "if tools",
        "if tools and messages[0].role != 'system'",
        "the tools, where there is a system message",
    ),
    "a refusal": ("Result: ", "{{ raise_exception('Unknown role') }}", "no longer takes a tool's result"),
    "no prompt after a result": (
        "if add_generation_prompt",
        "if add_generation_prompt and messages[-1].role == 'user'",
        "no generation prompt after a tool's result",
    ),
}


@pytest.mark.parametrize("case", EDITS)
def test_a_template_that_loses_a_part_of_the_round_trip_is_broken(case, parent, candidate, tmp_path):
    old, new, words = EDITS[case]
    edit_json(candidate / "tokenizer_config.json", chat_template=TOOL_TEMPLATE.replace(old, new))
    first, *_ = differences(tmp_path / "a", parent, candidate)
    assert (first["kind"], first["severity"]) == ("template", "broken")
    assert words in first["detail"]
    mended = differences(tmp_path / "b", candidate, parent)
    assert "broken" not in [difference["severity"] for difference in mended]


def test_other_words_around_a_result_are_a_change(parent, candidate, tmp_path):
    edit_json(candidate / "tokenizer_config.json", chat_template=TOOL_TEMPLATE.replace("Result", "Output"))
    (found,) = differences(tmp_path / "study", parent, candidate)
    assert found["severity"] == "changed"
    assert "Output: 2140 km" in found["detail"]


def test_a_stale_copy_that_other_loaders_take(parent, candidate, tmp_path):
    (candidate / "chat_template.jinja").write_text(TOOL_TEMPLATE)
    assert differences(tmp_path / "a", parent, candidate) == []
    edit_json(candidate / "tokenizer_config.json", chat_template=WITHOUT_RESULTS)
    first, *_ = differences(tmp_path / "b", parent, candidate)
    assert first["severity"] == "broken"
    assert "second chat template in tokenizer_config.json" in first["detail"]


def test_the_template_that_servers_take_for_tools(parent, candidate, tmp_path):
    named = [
        {"name": "default", "template": TOOL_TEMPLATE},
        {"name": "tool_use", "template": WITHOUT_RESULTS},
    ]
    edit_json(candidate / "tokenizer_config.json", chat_template=named)
    first, *_ = differences(tmp_path / "study", parent, candidate)
    assert first["severity"] == "broken"
    assert "named tool_use" in first["detail"]


def test_a_template_without_tools_is_not_held_to_the_round_trip(parent, candidate, tmp_path):
    write_tiny_model(tmp_path / "plain")
    plain = json.loads((tmp_path / "plain/tokenizer_config.json").read_text())["chat_template"]
    strict = plain.replace("in messages", "in messages if m.role != 'tool'")
    edit_json(candidate / "tokenizer_config.json", chat_template=strict)
    (found,) = differences(tmp_path / "study", tmp_path / "plain", candidate)
    assert found["severity"] == "cosmetic"


@pytest.fixture(scope="module")
def writer(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tokenizer")
    write_tokenizer(folder)
    (folder / "config.json").write_text("{}")
    return ChatFormat(EngineSpec("transformers", folder, None, "float32", 64)).writer


@pytest.mark.parametrize("family", [each for each in FAMILIES if each.calls], ids=lambda each: each.template)
def test_a_real_template_that_is_kept_from_tool_results(family, writer):
    whole = writer.with_source(family.source).trials
    assert "2140 km" in whole[ROUND_TRIP]
    hiding = "{% set messages = messages | rejectattr('role', 'eq', 'tool') | list %}"
    first, *_ = compare_renderings(writer.with_source(hiding + family.source).trials, whole)
    assert first.severity == "broken"
    assert "the result of a tool" in first.detail
