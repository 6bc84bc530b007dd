import pytest

from retcal_assets.scoring import grade
from retcal_assets.scoring.reply import has_thought, open_thinking, opened_by_prompt, with_reasoning

BAR = "\uff5c"
BLOCKS = [
    ("<think>", "</think>"),
    ("<thinking>", "</thinking>"),
    ("<thought>", "</thought>"),
    ("<reasoning>", "</reasoning>"),
    ("<seed:think>", "</seed:think>"),
    ("<longcat_think>", "</longcat_think>"),
    ("[THINK]", "[/THINK]"),
    ("\u25c1think\u25b7", "\u25c1/think\u25b7"),
    ("<|channel>thought", "<channel|>"),
    ("<|START_THINKING|>", "<|END_THINKING|><|START_RESPONSE|>"),
    ("<|begin_of_thought|>", "<|end_of_thought|>\n\n<|begin_of_solution|>"),
    ("<|inner_prefix|>", "<|inner_suffix|>"),
    ("<think>", "</think><response>"),
    ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
    (" to=self<|message|>", "<|eom|><|start|>assistant to=user<|message|>"),
    ("<|content_thinking|>", "<|end_message|><|message_model|><|content_text|>"),
    ("<|think|>", "<|end|><|begin|>assistant<|content|>"),
]
ENDS = [
    *("<|im_end|>", "<|im_start|>user", "<|endoftext|>", "<|eot_id|>", "<|end|>", "<|return|>", "<|user|>"),
    *("<end_of_turn>", "<turn|>", "<eos>", "</s>", "[INST]", "<seed:eos>", "[|endofturn|]", "</assistant>"),
    *("<|END_RESPONSE|>", "<|end_of_text|>", "<end_of_utterance>", "[e~[", "<extra_id_1>"),
    f"<{BAR}end\u2581of\u2581sentence{BAR}>",
]


def grades(text, expected="12"):
    result = grade(text, expected)
    return result.strict, result.lenient


@pytest.mark.parametrize(("opening", "closing"), BLOCKS)
def test_only_what_follows_the_thinking_is_the_reply(opening, closing):
    draft = "\nPerhaps\nANSWER: 11\nCount again."
    for thought in (opening + draft, draft):
        assert grades(f"{thought}{closing}ANSWER: 12") == (True, True)
        assert grades(f"{thought}{closing}I cannot tell.", "11") == (False, False)
    assert grades(opening + draft, "11") == (False, False)
    assert grades(f"{opening}{draft}<|im_end|>{closing}ANSWER: 12") == (False, False)
    assert open_thinking(opening + draft) == opening
    assert open_thinking(opening + draft + closing) == ""


@pytest.mark.parametrize(("opening", "closing"), BLOCKS)
def test_a_thought_is_a_block_with_words_in_it(opening, closing):
    assert has_thought(f"{opening}\nCount.{closing}12", opened=False)
    assert has_thought(f"{opening}\nCount and", opened=False)
    assert has_thought(f"Count.{closing}12", opened=True)
    assert has_thought(f"Count.{closing}12", opened=False)
    assert has_thought(f"<|im_start|>assistant\n{opening}Count.{closing}12", opened=False)
    assert not has_thought(f"{opening}\n\n{closing}12", opened=False)
    assert not has_thought(f"\n{closing}12", opened=True)
    assert not has_thought(f"12<|im_end|>{opening}Count.{closing}", opened=False)


@pytest.mark.parametrize(
    "text",
    [
        "ANSWER: 12",
        "<|channel|>final<|message|>12",
        "<|channel|>commentary<|message|>I will add.<|end|><|start|>assistant<|channel|>final<|message|>12",
        '<|channel|>analysis to=functions.add <|constrain|>json<|message|>{"a": 1}',
        "<think></think>12</think>12",
        '<|channel|>commentary to=functions.add <|constrain|>json<|message|>{"a": 1}',
        ' to=functions.add<|channel|>commentary json<|message|>{"a": 1}',
    ],
)
def test_a_reply_or_a_call_alone_is_no_thought(text):
    assert not has_thought(text, opened=False)


@pytest.mark.parametrize("end", ENDS)
def test_nothing_after_the_turn_is_an_answer(end):
    assert grades(f"ANSWER: 12{end}\nAnd 6 + 7?\n</think>\nANSWER: 13") == (True, True)
    assert grades(f"I cannot tell.{end}\nANSWER: 12") == (False, False)
    assert grades(f"{end}\nANSWER: 12") == (False, False)


@pytest.mark.parametrize(
    "text",
    [
        "ANSWER: 12<|never_seen|>\nANSWER: 13",
        "<|never_seen|>ANSWER: 12",
        "<|im_start|>assistant\nANSWER: 12",
        "<|start_header_id|>assistant<|end_header_id|>\n\nANSWER: 12",
        "<|start|>assistant<|channel|>final<|message|>ANSWER: 12<|return|>",
        "<|channel|>final<|message|>ANSWER: 12<|end|><|start|>assistant<|channel|>final<|message|>ANSWER: 13",
        "analysisCount.\nANSWER: 11\nNo.assistantfinalANSWER: 12",
        "Here is my thought process:\nCount.\nHere is my response: ANSWER: 12",
        "ANSWER: <|begin_of_box|>12<|end_of_box|>",
        "ANSWER: 12\n<think>\nANSWER: 13",
        "ANSWER: 12\nuser\nAnd 6 + 7?\nassistant\nANSWER: 13",
        "The log says:\nUser: a dozen\nANSWER: 12",
        "The tags `<think>` and `<|im_end|>` are markup, as are <b> and a <|> b.\nANSWER: 12",
    ],
)
def test_the_reply_is_found(text):
    assert grades(text) == (True, True)


def test_another_tag_does_not_close_a_block():
    assert grades("<think>Use <reasoning>x</reasoning>\nANSWER: 12\nOr") == (False, False)


@pytest.mark.parametrize(
    ("prompt", "opening"),
    [
        ("<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n<think>\n", "<think>"),
        ("<|im_start|>assistant\n<think>\n\n</think>\n\n", ""),
        ("<|im_start|>user\nWhat is <think>?<|im_end|>\n<|im_start|>assistant\n", ""),
        ("<|turn>system\n<|think|><turn|>\n<|turn>user\nHi<turn|>\n<|turn>model\n", ""),
        ("[INST]What is [THINK]?[/INST]", ""),
        (f"<{BAR}User{BAR}>Hi<{BAR}Assistant{BAR}><think>", "<think>"),
        ("Hi<|end|><|start|>assistant<|channel|>analysis<|message|>", "<|channel|>analysis<|message|>"),
    ],
)
def test_only_the_last_turn_of_a_prompt_leaves_a_block_open(prompt, opening):
    assert open_thinking(prompt) == opening


def test_a_lone_closing_marker_shows_that_the_prompt_opens_blocks():
    assert opened_by_prompt(["Cut off", "Hm.[/THINK]ANSWER: 1"])
    assert not opened_by_prompt(["<think>Hm.</think>1", "<|START_RESPONSE|>1", "1<|im_end|></think>"])


def test_a_marker_within_separate_reasoning_is_only_text():
    assert grades(with_reasoning("I end with </think>\nANSWER: 12\nor", "")) == (False, False)
    assert grades(with_reasoning("I end with <|im_end|>", "ANSWER: 12")) == (True, True)


@pytest.mark.parametrize(("opening", "closing"), BLOCKS)
def test_separate_reasoning_is_a_thought_whatever_it_holds(opening, closing):
    text = with_reasoning(f"{closing}ANSWER: 11 {opening}", "ANSWER: 12")
    assert has_thought(text, opened=False)
    assert grades(text) == (True, True)


@pytest.mark.parametrize("reasoning", [None, "", "\n\n"])
def test_blank_separate_reasoning_is_no_thought(reasoning):
    assert not has_thought(with_reasoning(reasoning, "ANSWER: 12"), opened=False)


@pytest.mark.parametrize(("opening", "closing"), BLOCKS)
@pytest.mark.parametrize("code", ["Use `len(rows)`", "Run:\n```python\nlen(rows)\n```"])
def test_a_thought_may_end_in_code(opening, closing, code):
    assert grades(f"{opening}\n{code}{closing}ANSWER: 12") == (True, True)


@pytest.mark.parametrize(
    "piece", ["<|x|>", "<|channel|>final", "<a", "a_", "answer:", " ", "<|end|>", "\nuser"]
)
def test_a_long_loop_is_read(piece):
    # Quadratic work would not end on these.
    assert grades("<" + piece * 100_000) == grades(piece * 100_000) == (False, False)
