import csv

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from retcal_assets.files import read_json_lines
from retcal_assets.scoring import grade


def test_the_reference_grades_are_reproduced(reference):
    folder = reference / "calibration"
    texts = {
        (path.stem, line["id"]): line["outputs"][0]["text"]
        for path in (folder / "runs").iterdir()
        for _, line in read_json_lines(path)
    }
    rows = list(csv.DictReader((folder / "expected_grades.csv").read_text().splitlines()))
    assert len(rows) == 2080
    for row in rows:
        result = grade(texts[f"seed{row['screen']}_{row['arm']}", row["task_id"]], row["expected"])
        assert (result.parsed or "", result.strict) == (row["parsed"], row["correct"] == "true")


@pytest.mark.parametrize(
    ("text", "expected", "parsed", "correct"),
    [
        ("ANSWER: A\nANSWER: B\nDone.", "B", "B", True),
        ("ANSWER:  a > b ;  c  d <|end|>", "a>b;c d", "a > b ;  c  d ", True),
        ("ANSWER:5</s>", "5", "5", True),
        ("x\r\nANSWER: 5\r\n", "5", "5", True),
        ("ANSWER: 5\nANSWER:", "5", None, False),
        ("ANSWER:\n5", "5", None, False),
        (" ANSWER: 5", "5", None, False),
        ("ANSWER: b", "B", "b", False),
        ("ANSWER: a, b", "a,b", "a, b", False),
        ("ANSWER:", "", None, False),
    ],
)
def test_strict(text, expected, parsed, correct):
    result = grade(text, expected)
    assert (result.parsed, result.strict) == (parsed, correct)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("**ANSWER:** B", "B"),
        ("**Answer**: B", "B"),
        ("**Answer: B**", "B"),
        ("Answer: b.", "B"),
        ("The answer is (B).", "B"),
        ("Answer: B) Lima", "B"),
        ("Answer: B. It has the lowest cost.", "B"),
        ("Answer: B because it is cheapest", "B"),
        ("Final answer:\n\n**B**", "B"),
        ("**Answer:** B\n\nThe answer is based on the costs.", "B"),
        ("Answer: The answer is B.", "B"),
        ("The answer is: **B**", "B"),
        ("<answer>B</answer>", "B"),
        (r"So we get $\boxed{29}$.", "29"),
        (r"The final answer is \boxed{\text{29}}", "29"),
        (r"\boxed{\frac{1}{2}}", r"\frac{1}{2}"),
        (r"The share of cats that are not black is $\boxed{3}$.", "3"),
        (r"The total for both days is \boxed{3}", "3"),
        (r"The chance of a king or a queen is \boxed{3}", "3"),
        (r"There are \boxed{3} cats that do not purr.", "3"),
        ("The number of cats that are not black is 3.", "3"),
        ("The answer is (B). The others do not float.", "B"),
        (r"\boxed{1 \dfrac{3}{4}}", r"1\frac{3}{4}"),
        ("ANSWER: $29.00", "29"),
        ("$29.00", "29"),
        ("ANSWER: 1,292", "1292"),
        ("ANSWER: \u22125", "-5"),
        ("Two steps.\n#### 29", "29"),
        ("ANSWER: `[1, 2]`", "[1,2]"),
        ("Answer: x = 1; y = 2", "x=1;y=2"),
        ("2 + 3 = 5", "5"),
        ("ANSWER: 2 + 3 = 5", "5"),
        ("The capital of Peru is Lima.<|im_end|>", "Lima"),
        ("<think>\nANSWER: A\n</think>\nB", "B"),
        ("ANSWER: A\n</think>Answer: B", "B"),
    ],
)
def test_lenient_accepts_another_format(text, expected):
    result = grade(text, expected)
    assert (result.strict, result.lenient) == (False, True)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("ANSWER: 1292", "292"),
        ("ANSWER: 1,292", "292"),
        ("ANSWER: 1, 292", "1292"),
        ("ANSWER: -5", "5"),
        ("ANSWER: .5", "5"),
        ("ANSWER: 5!", "5"),
        ("ANSWER: 5%", "5"),
        ("ANSWER: 7", "007"),
        ("ANSWER: 5\xb2", "52"),
        ("ANSWER: (1, 2)", "[1,2]"),
        ("ANSWER: 12345678901234567890123456789012", "12345678901234567890123456789013"),
        ("ANSWER: not 5", "5"),
        ("2 + 3 != 5", "5"),
        ("2 + 3 = 5?", "5"),
        ("It is false that 2 + 2 = 5", "5"),
        ("5 + 3 = 8", "5"),
        (r"The number of cats is not \boxed{5}", "5"),
        (r"The number of cats is 4 or it is \boxed{5}", "5"),
        (r"I doubt that the number of cats is \boxed{5}", "5"),
        (r"\boxed{5} is not the answer", "5"),
        (r"\boxed{5} does not work", "5"),
        ("The answer is 5. That is not quite right.", "5"),
        ("The answer is 5. No it is not.", "5"),
        ("I doubt the answer is 5", "5"),
        ("<think>\nANSWER: 5", "5"),
        ("<think>\nANSWER: 5\n</think>", "5"),
        ("", ""),
    ],
)
def test_lenient_refuses_another_answer(text, expected):
    assert not grade(text, expected).lenient


@pytest.mark.parametrize(
    "text",
    [
        "ANSWER: A or B",
        "ANSWER: A, B",
        "ANSWER: A/B",
        "Answer: A. B. C.",
        "Answer: A) Lima B) Quito",
        "Answer: A. Maybe it is B.",
        "Answer: A. Option B fits as well.",
        "Answer: A. Option B fits the facts.",
        "Answer: 1. Then again 2 fits as well.",
        "Answer: A\nOr B.",
        "Answer:\nA\nB",
        "A\nB",
        "Answer: A, answer: B",
        "The answer is A and the answer is B",
        r"\boxed{A} or \boxed{B}",
        r"\boxed{A}, \boxed{B}",
        r"\boxed{A} or B",
        r"\boxed{A}, B",
        r"A, \boxed{B}",
        "\\boxed{A}\nor\n\\boxed{B}",
        "It is A, it is B",
        "Either A or it is B",
    ],
)
def test_a_hedge_is_right_for_no_option(text):
    assert not any(grade(text, option).lenient for option in "AB12")


def test_a_block_that_the_prompt_opened_must_close():
    unclosed = grade("ANSWER: 5\nLet me check", "5", thinking=True)
    assert (unclosed.strict, unclosed.lenient_parsed, unclosed.lenient) == (True, None, False)
    assert grade("Hm.\n</think>\nAnswer: 5.", "5", thinking=True).lenient_parsed == "5"


PIECES = [
    *("ANSWER:", "answer is ", "\\boxed{", "}", "\n", " ", "*", "$", "(", ")", ".", ",", "=", ">"),
    *("5", "A", "A) ", " or ", "<|", ". It is so ", "<think>", "</think>", "the sum of ", "that is not "),
]


@pytest.mark.parametrize("piece", PIECES)
def test_a_long_loop_is_graded(piece):
    # Quadratic work would not end on these.
    assert not grade("Answer: x" + piece * 100_000 + "x", "7").lenient


@settings(derandomize=True, deadline=None, max_examples=600)
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=4), max_size=10).map("".join), st.text(max_size=3))
def test_any_text_gets_a_consistent_grade(text, other):
    for expected in ("5", "A", other, grade(text, "").parsed or ""):
        result = grade(text, expected)
        assert result.parsed is not None or not result.strict
        assert result.lenient_parsed is not None or not result.lenient
        assert result.lenient or not result.strict
