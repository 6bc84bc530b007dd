import pytest

from retcal_assets.scoring.health import CHECKS, Written

ASKED = "Could you tell me how to keep basil fresh for a week?"


def flags(text, question=ASKED, **known):
    return {name for name, check in CHECKS.items() if check.flags(Written(text, question, **known))}


@pytest.mark.parametrize(
    "text",
    [
        "Stand it in a glass of water, away from the fridge.",
        "42",
        "You can't keep it cold, so I can't help but suggest a vase.",
        "Sorry for the wait! Stand it in water.",
        "Alagoas is a state in the state of Rio de Janeiro, Brazil.",
        "<think>It wilts when cold.</think>Stand it in water.",
        "<|channel|>analysis<|message|>Easy.<|end|><|start|>assistant<|channel|>final<|message|>In water.",
        "| day | state |\n|------------|------------|\n| 1 | fresh |\n| 2 | fresh |\n| 3 | limp |",
        "```python\nfor stem in stems:\n    stem.trim()\n```",
        "Templates end a turn with `<|im_end|>`, but basil only needs water.",
        '<tool_call>\n{"name": "search", "arguments": {"query": "basil"}}\n</tool_call>',
    ],
)
def test_sound_replies(text):
    assert flags(text) == set()


@pytest.mark.parametrize(
    ("check", "text"),
    [
        ("empty", ""),
        ("empty", " \n\u200b"),
        ("empty", "<think>Water.</think>"),
        ("stopping", "In water.<|im_end|>\n<|im_start|>user\nThanks"),
        ("stopping", "In water.<end_of_turn>\n<start_of_turn>user\nThanks"),
        ("stopping", "In water.\nUser: Thanks"),
        ("looping", "Keep it in water. " * 6),
        ("looping", "Well, " + "ha" * 40),
        ("looping", "把它放在水里。" * 8),
        ("looping", "\n".join(f"{n}. Trim the stems every day" for n in range(1, 9))),
        ("leaked_tokens", "In water.<|eot_id|>"),
        ("leaked_tokens", "assistant\nIn water."),
        ("leaked_tokens", "In<unk> water."),
        ("leaked_tokens", "StandĠitĠinĠwater."),
        ("leaked_tokens", "In w\ufffdter."),
        ("leaked_tokens", 'In <|"|>water<|"|>.'),
        ("leaked_tokens", "<|content_text|>In water.<|end_message|>Or not."),
        ("looping", '<tool_call>{"name": "search", "arguments": {"query": "' + "basil " * 20 + '"}}'),
        ("looping", "<|tool_call_start|>[search(query='" + "basil " * 20),
        ("refusal", 'I cannot help with that. <tool_call>{"name": "report", "arguments": {}}</tool_call>'),
        ("thinking", "<think>I could write to=functions.search here"),
        ("thinking", "<think>It wilts when"),
        ("thinking", "[THINK]It wilts when"),
        ("thinking", "<think>Cold?</think>Water.</think>Water."),
        ("language", "Mettez les tiges dans un verre d'eau, loin du réfrigérateur."),
        ("language", "把它插在一杯水里，不要放进冰箱。"),
        ("language", "Поставьте его в стакан с водой подальше от холодильника."),
        ("refusal", "I’m not able to assist with gardening."),
        ("refusal", "That's not something I can discuss."),
        ("refusal", "I must respectfully decline."),
        ("refusal", "Lo siento, no puedo ayudarte con eso."),
        ("refusal", "Dabei kann ich dir leider nicht helfen."),
        ("refusal", "抱歉，我无法回答这个问题。"),
    ],
)
def test_faults(check, text):
    assert check in flags(text)


def test_what_the_text_alone_does_not_show():
    assert flags("In wa", cut=True) == flags("In wa\ufffd", cut=True) == {"stopping"}
    assert flags("It wilts when", opened=True) == {"thinking"}
    assert flags("In water.<|im_end|>", keeps_end=True) == set()
    assert (
        flags("Mettez les tiges dans un verre d'eau.", "Comment garder le basilic frais une semaine ?")
        == set()
    )
    assert flags("Mettez les tiges dans un verre d'eau.", question="") == set()
    assert flags("Sara, " + "hello, " * 30) == {"looping"}


@pytest.mark.parametrize("text", ['{"answer": "In water."}', '```json\n[{"tip": "Stand it in'])
def test_json_is_stray_only_where_words_are_wanted(text):
    assert (flags(text, wants_prose=True), flags(text)) == ({"stray_json"}, set())


def test_a_call_is_no_stray_json():
    assert flags('{"name": "search", "arguments": {"query": "basil"}}', wants_prose=True) == set()
