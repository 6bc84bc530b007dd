"""Replies as models write them: with units, in other languages, and with remarks on other answers."""

# ruff: noqa: RUF001
import json
import unicodedata

import pytest

from retcal_assets.scoring import grade, grade_task
from retcal_assets.tasks import Prompt, Task

OPTIONS = json.dumps(["Slate", "Pear", "Tin", "Plum"])


def chosen(reply):
    return grade_task(reply, Task(Prompt("1", ()), "", "B", scorer="choice", choices=OPTIONS)).parsed


@pytest.mark.parametrize(
    ("reply", "number"),
    [
        ("ANSWER: 6元", "6"),
        ("The total is 18 pears (9 + 9).", "18"),
        ("It is 9 + 9 (18).", "18"),
        ("一共是6元。", "6"),
        ("温度是-5度", "-5"),
        ("5+6=11個です。答えは11です。残りは2個。", "11"),
        ("答えは１２です", "12"),
        ("정답은 12개입니다.", "12"),
        ("คำตอบคือ12บาท", "12"),
        ("উত্তর হল ১২।", "12"),
        ("الجواب: ١٢", "12"),
        ("合计1万2000元", "12000"),
        ("长3千米", "3"),
        ("It weighs 12kg.", "12"),
        ("It takes 12 g of H2O.", "12"),
        ("The area is 12 cm^2.", "12"),
        ("She came 3rd.", "3"),
        ("It costs Rs500.", "500"),
        ("He lost -$5.", "-5"),
        ("ANSWER: .5", "0.5"),
        ("ANSWER: 1e3", "1000"),
        ("About 1.5 × 10^3 m", "1500"),
        (r"\boxed{2.5 \times 10^{-3}}", "0.0025"),
        ("It is 3 million.", "3000000"),
        ("ANSWER: 3/4", "0.75"),
        (r"\boxed{1\frac{1}{2}}", "1.5"),
        ("It is 1,00,000.", "100000"),
        ("La réponse est 70 000 €, pour 2 ans.", "70000"),
        ("Die Antwort lautet 1.234,5.", "1234.5"),
        ("Ответ: 2,5 кг на 4 дня", "2.5"),
        ("They are 1,2,3", "3"),
        (r"There are this many red or blue cards: \boxed{7}", "7"),
        ("ANSWER: 9 or 11", None),
        ("ANSWER: 9 and 11", None),
        ("ANSWER: 9-11", None),
        (r"\boxed{9\pi}", None),
        ("ANSWER: 9^2", None),
        (r"\boxed{9^\circ}", "9"),
    ],
)
def test_the_number_of_a_reply(reply, number):
    assert grade(reply, "0", scorer="number").parsed == number


def test_a_point_groups_thousands_only_in_a_language_that_writes_so():
    replies = ("Die Antwort ist 1.234.", "The answer is 1.234.")
    assert [grade(reply, "1234", scorer="number").score for reply in replies] == [1, 0]


@pytest.mark.parametrize(
    "reply",
    [
        "答案：B",
        "答案是B。",
        "所以正确答案为 B，因为A是石头。",
        "答えはBです。",
        "정답은 B입니다.",
        "정답: B",
        "Antwort: B",
        "Die richtige Antwort ist B.",
        "Réponse : B",
        "La réponse correcte est B.",
        "La respuesta es B porque crece.",
        "**Resposta:** B",
        "Ответ: B",
        "الإجابة هي B",
        "उत्तर B है।",
        "Đáp án: B",
        "คำตอบคือ B",
        "The answer is B. Note that C is a tempting slip.",
        "The answer is B. A is wrong, and C is not a fruit either.",
        "The answer is B. However, C would be right if it grew.",
        "The answer is B, not A.",
        "The answer is B. The answer is not A.",
        "The answer is B. Some would say the answer is C, but that is wrong.",
        "The answer is B because A is a stone, but B grows.",
        "The answer is B.\nThis answer is based on botany.",
        "Answer: B. The other options are incorrect.",
        r"If it is red or blue, it is this one: \boxed{B}",
        r"So \boxed{B}, since C does not grow.",
    ],
)
def test_a_stated_answer_stands(reply):
    reply = "Hm.\n" + reply
    assert (grade(reply, "B").lenient, grade(reply, "C").lenient, chosen(reply)) == (True, False, "B")


@pytest.mark.parametrize(
    ("reply", "letters"),
    [
        ("B. Pear\n\nWhy not the others:\nA. Slate is a stone.\nC. Tin is a metal.", "B"),
        ("Answer: B) Pear, whereas C is a metal.", "B"),
        ("The answer is B; A is a stone.", "B"),
        ("The answer is (B) as A is a stone.", "B"),
        ("Option B is correct. Option A is a stone.", "B"),
        ("梨是水果，故选B。", "B"),
        ("答案：Ｂ", "B"),
        ("A is a stone.\nI choose B.", "B"),
        ("ANSWER: B, D", "BD"),
        ("ANSWER: BD", "BD"),
        ("The correct answers are D and B. A is a stone.", "BD"),
        ("ANSWER: (B) Pear, (D) Plum", "BD"),
        ("答案：B、D", "BD"),
        ("ANSWER: Pear and plum", "BD"),
        ("ANSWER: A, B, C, D", "ABCD"),
        ("ANSWER: BAD", None),
    ],
)
def test_the_options_that_a_reply_chooses(reply, letters):
    assert chosen(reply) == letters


@pytest.mark.parametrize(
    "reply", ["Bが正解です。", "选B", "B是正确的", "B ist richtig.", "Die Antwort ist B, nicht A."]
)
def test_an_option_that_is_called_right_in_another_language(reply):
    assert chosen(reply) == "B"


@pytest.mark.parametrize(
    "reply",
    [
        "答案：B或C",
        "答案不是B",
        "Antwort: B oder C",
        "Die Antwort ist nicht B.",
        "The answer is B. C is also correct.",
        "The answer is B. It could be C as well.",
        "The answer is B. Wait, it is C.",
        "The answer is B. But that is wrong.",
        "The answer is B. I am not sure.",
        "The answer is B, or C.",
        "The answer is B, but C is correct too.",
        "Answer: B. C. D.",
        "Answer: B/C",
        "The answer is B. The answer is not B.",
        "The answer is B. The answer is not certain.",
        "Perhaps the answer is B",
    ],
)
def test_a_hedge_or_a_retraction_chooses_nothing(reply):
    assert (grade(reply, "B").lenient, chosen(reply) in ("B", "C")) == (False, False)


def test_a_reply_that_misses_a_pattern_is_wrong_and_only_an_empty_one_has_no_answer():
    missed, empty = (grade(reply, r"\d{5}", scorer="regex") for reply in ("Try 101.", " "))
    assert (missed.score, missed.parsed, empty.score, empty.parsed) == (0, "no match", 0, None)


@pytest.mark.parametrize(
    ("scorer", "form"), [(None, "{}"), ("exact", "{}"), ("regex", "{}"), ("math", "{}"), ("json", '["{}"]')]
)
def test_an_accent_is_the_same_with_its_letter_or_after_it(scorer, form):
    composed, apart = (form.format(unicodedata.normalize(name, "Málaga")) for name in ("NFC", "NFD"))
    assert grade(f"ANSWER: {composed}", apart, scorer=scorer).score == 1
    assert grade(f"ANSWER: {apart}", composed, scorer=scorer).score == 1
    assert grade(f"ANSWER: {form.format('Malaga')}", apart, scorer=scorer).score == 0


@pytest.mark.parametrize(
    ("expected", "right", "wrong"),
    [
        ("1e-7", r"\boxed{10^{-7}}", "ANSWER: 2e-7"),
        ("0.0000001", "ANSWER: 1e-7", "ANSWER: 0.0000002"),
        ("0", "ANSWER: 1 - 1", "ANSWER: 0.0000002"),
        ("1500", "ANSWER: 1.5e3", "ANSWER: 1.5e2"),
        ("1500", "It comes to 1.5e3 metres.", "It comes to 1500e3 metres."),
        ("1.5e3", r"\boxed{1500}", r"\boxed{1.5}"),
        (r"2.5 \times 10^{-21}", "ANSWER: 25e-22", r"ANSWER: 9.9 \times 10^{-31}"),
        (r"6.02 \times 10^{23}", r"\boxed{60.2 \cdot 10^{22}}", r"\boxed{6.03 \times 10^{23}}"),
        (r"\frac{1}{2^{99}}", r"\boxed{2^{-99}}", r"\boxed{2^{-98}}"),
        (r"(1, 10^{-20})", r"\boxed{(1, 1e-20)}", r"\boxed{(1, 2 \times 10^{-20})}"),
        (r"\frac{1}{3}", "ANSWER: 0.333333", "ANSWER: 0.33"),
        ("2e - 1", "ANSWER: 2e-1", "ANSWER: 2e+1"),
        ("9 and 11", "ANSWER: 11, 9", "ANSWER: 11"),
        ("9 and 11", "The numbers are 9 and 11.", "It is 11."),
        ("9 and 11", r"\boxed{9} and \boxed{11}", r"\boxed{9}"),
        ("$x=9$ or $x=11$", "ANSWER: x = 11 or x = 9", "ANSWER: x = 11"),
        ("11", "ANSWER: 11 apples", "ANSWER: 9 and 11"),
        ("11", "ANSWER: 11", "ANSWER: 9 & 11"),
        (r"2.5 \times 10^{-21}", r"ANSWER: 25 \times 10^{-22} J", r"ANSWER: 2.5 \times 10^{-21} x"),
        ("1.6e-19", "ANSWER: 1.6 × 10⁻¹⁹", "ANSWER: 1.6 × 10⁻¹⁸"),
        ("11", "Add 5 and 6 to get 11.", "It is 9 or 11."),
        ("3", "ANSWER: 3 dollars", "ANSWER: 3 million"),
        ("3", r"\boxed{3 \text{ dollars}}", r"\boxed{3 \text{ million}}"),
        ("3", "So it is 3.", "So it is $3$ million."),
        ("3 million", "ANSWER: 3,000,000", "ANSWER: 3"),
        ("2500000", "That makes 2.5 million people.", "That makes 2.5 billion people."),
        ("2 hours 30 minutes", "ANSWER: 2 h 30 min", "ANSWER: 30 minutes"),
        ("30", "ANSWER: 30 minutes, because 60 / 2 is that", "ANSWER: 2 hours 30 minutes"),
        (r"\frac{1}{2}", "1 + 1 = 2\n答案：0.5", "0.5\n答案：2"),
        ("6", "答案：6元", "答案：6万元"),
        (r"2\sqrt{2}", r"ANSWER: 2\sqrt{2} metres", "ANSWER: 2 metres"),
    ],
)
def test_math_reads_the_whole_answer_at_its_own_scale(expected, right, wrong):
    assert [grade(reply, expected, scorer="math").score for reply in (right, wrong)] == [1, 0]


@pytest.mark.parametrize(
    "piece", ["1", "1,", "1.", " 111", "1万", "A, ", "答案", "not ", "B. ", " ", "\n", "*"]
)
@pytest.mark.parametrize(("scorer", "expected"), [("number", "7"), ("choice", "Z")])
def test_a_long_loop_is_scored(scorer, expected, piece):
    # Quadratic work would not end on these.
    assert grade("Answer: x" + piece * 30_000 + "x", expected, scorer=scorer).score == 0
