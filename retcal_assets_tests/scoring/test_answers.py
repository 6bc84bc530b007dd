import pytest

from retcal_assets.scoring import grade, grade_task
from retcal_assets.tasks import Prompt, Task


@pytest.mark.parametrize(
    ("expected", "right", "wrong"),
    [
        (r"\frac{3}{4}", r"So it is $\boxed{0.75}$.", r"\boxed{\frac{4}{3}}"),
        (r"\dfrac{3}{4}", "ANSWER: 6/8", "ANSWER: 3"),
        (r"1\frac{1}{2}", r"\boxed{\frac32}", r"\boxed{\frac12}"),
        (r"2\sqrt{2}", r"\boxed{\sqrt{8}}", r"\boxed{\sqrt{2}}"),
        (r"\frac{\sqrt{3}}{3}", "ANSWER: 1/√3", "ANSWER: √3"),
        (r"(-\infty, 3]", r"\boxed{x \le 3}", r"\boxed{(-\infty, 3)}"),
        (r"[0,1) \cup (2,3)", r"\boxed{(2, 3) \cup [0, 1)}", r"\boxed{[0,3)}"),
        (r"12 \text{ cm}", r"The length is \boxed{12}.", r"\boxed{120 \text{ cm}}"),
        ("45", r"\boxed{45^\circ}", r"\boxed{54^\circ}"),
        ("18", "ANSWER: 18 dollars", "ANSWER: 19 dollars"),
        (r"\$1,250", r"\boxed{1250}", r"\boxed{125}"),
        (r"25\%", r"\boxed{25}", r"\boxed{52\%}"),
        ("0.25", r"\boxed{25\%}", r"\boxed{2.5\%}"),
        ("x^2+2x+1", r"\boxed{(x+1)^2}", r"\boxed{(x-1)^2}"),
        (r"\left( 3, \frac{\pi}{2} \right)", r"\boxed{(3, \pi/2)}", r"\boxed{(\pi/2, 3)}"),
        (r"\text{Evelyn}", r"\boxed{Evelyn}", r"\boxed{Carla}"),
        ("7", r"<think>\boxed{8}</think> Final Answer: The final answer is $7$.", r"<think>\boxed{7}"),
    ],
)
def test_math(expected, right, wrong):
    assert [grade(reply, expected, scorer="math").score for reply in (right, wrong)] == [1, 0]


@pytest.mark.parametrize(
    ("reply", "chosen"),
    [
        ("B", "B"),
        ("(b)", "B"),
        ("B) Pear, which grows on trees.", "B"),
        ("A pear is a fruit, so the correct option is **B**.", "B"),
        ("Tin.", "C"),
        ("A. Slate\nB. Pear\nC. Tin", None),
        ("A or B", None),
        ("A fruit is sweet.", None),
        ("ANSWER: E", None),
    ],
)
def test_choice(reply, chosen):
    task = Task(Prompt("1", ()), "", "B", scorer="choice", choices='["Slate", "Pear", "Tin"]')
    assert (grade_task(reply, task).parsed, grade_task(reply, task).score) == (chosen, chosen == "B")


def test_json_is_equal_only_in_type_too():
    replies = ('Here: {"a": [1, true]}', '{"a": [1.0, true]}', '{"a": [1, 1]}', '{"a": [true, 1]}', "{a}")
    assert [grade(reply, '{"a": [1, true]}', scorer="json").score for reply in replies] == [1, 1, 0, 0, 0]
