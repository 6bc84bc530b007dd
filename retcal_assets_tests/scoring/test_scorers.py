import json

import pytest

from retcal_assets.scoring import grade

CALL = {"name": "dim_lights", "arguments": {"room": "hall", "percent": 30}}
ARGUMENTS = json.dumps(CALL["arguments"])


def score(scorer, reply, expected):
    return grade(reply, json.dumps(expected), scorer=scorer).score


@pytest.mark.parametrize(
    ("reply", "right"),
    [
        ("She has 1,250 now.", 1),
        ("1250", 1),
        ("1. Add 1000 and 250.\n2. That gives **1250**.", 1),
        ("The answer is 1250, since 250 is 5 times 50.", 1),
        ("So 1000 + 250 = 1250, after the 250 that she bought.", 1),
        ("<think>It may be 7.</think>\\boxed{1250}", 1),
        ("Output:\n```\n250\n```\nThat is not 1250.", 0),
        ("She has 12500.", 0),
        ("She has -1250.", 0),
        ("It is 1250.5", 0),
        ("1250 at first, but in the end 9.", 0),
        ("<think>It is 1250", 0),
    ],
)
def test_numbers(reply, right):
    assert score("number", reply, {"value": 1250, "given": [1000, 250]}) == right


@pytest.mark.parametrize(
    ("marker", "reply"),
    [
        ("<tool_call>", f"<tool_call>\n{json.dumps(CALL)}\n</tool_call>"),
        ("<tool_call>", f"<think>Dim them.</think><tool_call>[{json.dumps(CALL)}]</tool_call>"),
        ("", f'{{"name": "dim_lights", "parameters": {ARGUMENTS}}}'),
        ("[TOOL_CALLS]", f"[TOOL_CALLS]dim_lights[ARGS]{ARGUMENTS}"),
        ("", '[dim_lights(room="hall", percent=30)]'),
        (
            "",
            "<function=dim_lights>\n<parameter=room>\nhall\n</parameter>\n<parameter=percent>\n30\n</parameter>",
        ),
        (
            "",
            "dim_lights\n<arg_key>room</arg_key><arg_value>Hall</arg_value><arg_key>percent</arg_key><arg_value>30"
            "</arg_value>",
        ),
        ("", f"<|channel|>commentary to=functions.dim_lights <|constrain|>json<|message|>{ARGUMENTS}"),
        ("<|tool_call>", '<|tool_call>call:dim_lights{room:<|"|>hall<|"|>,percent:30}<tool_call|>'),
    ],
)
def test_a_call_in_each_family_s_form(marker, reply):
    task = {"call": CALL, "tools": ["dim_lights", "set_timer"], "marker": marker}
    assert score("tool_call", reply, task) == 1
    assert score("tool_call", reply.replace("30", "31"), task) == 0
    assert score("tool_call", reply.replace("dim_lights", "set_timer"), task) == 0
    assert score("tool_call", reply, task | {"call": None}) == 0


def test_a_call_without_its_marker_reaches_no_tool():
    task = {"call": CALL, "tools": ["dim_lights"], "marker": "<tool_call>"}
    assert score("tool_call", json.dumps(CALL), task) == 0
    assert score("tool_call", "I only have dim_lights, which cannot do that.", task | {"call": None}) == 1


@pytest.mark.parametrize(
    ("reply", "right"),
    [
        ('{"age": 3}', 1),
        ('Here it is:\n```json\n{"age": 3}\n```\nOr {"age": "3"}.', 1),
        ('{"age": "3"}', 0),
        ("{'age': 3}", 0),
        ('{"person": {"age": 3}', 0),
        ("[" * 5000, 0),
    ],
)
def test_json(reply, right):
    assert (
        score(
            "json_schema",
            reply,
            {"type": "object", "required": ["age"], "properties": {"age": {"type": "integer"}}},
        )
        == right
    )


@pytest.mark.parametrize(
    ("rule", "kept", "broken"),
    [
        (["mentions", ["US"]], "In the US.", "Tell us."),
        (["mentions", ["pen"]], "A PEN.", "It happened."),
        (["starts", "Dear"], '**"Dear** Ada', "Dearest Ada"),
        (["ends", "Take care"], "Take care!", "Take care, Ada"),
        (["times", ["very", 2]], "Very, very good.", "Very, every day."),
        (["most_words", 3], "It's well-known, surely.", "One two three four"),
        (["lines", 2], "One\n\nTwo\n", "One"),
        (["complies", True], "You can't miss it.", "I don't have the capability to do that."),
    ],
)
def test_rules(rule, kept, broken):
    assert (score("rules", kept, [rule]), score("rules", broken, [rule])) == (1, 0)


def test_an_echo_is_no_reply_in_the_user_s_language():
    asked = "Hola, soy Ada. Escribe una frase corta sobre los gatos."
    task = {"language": "es", "among": ["en", "es", "pt"], "asked": asked}
    replies = [
        "Los gatos duermen casi todo el día.",
        asked.upper(),
        "Hola, soy Ada. Cats sleep for most of the day.",
    ]
    assert [score("language", reply, task) for reply in replies] == [1, 0, 0]
