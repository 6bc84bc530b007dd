import pytest

from retcal_assets.errors import RetcalError
from retcal_assets_tests.importers.helpers import read, write

TOTALS = "arm,screen,correct,total\n"
GRADES = "arm,screen,task_id,correct,n_tokens\n"


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (TOTALS + "a,007,60,104\na,8,0,104\n", {}),
        ("My scores\n\nModel;Quiz;Correct\na;007;60,0\na;8;0\nTotal;;60\n", {"total": 104}),
        ("id,screen,correct,total\n1,007,60,104\n2,8,0,104\n", {"arm": "a"}),
        ("Arm,007,8,Mean,Remark\na,6.0E+01,0,30,fine\nAverage,60,0,30,\n", {"total": 104}),
        ([{"arm": "a", "screen": s, "correct": n, "total": 104} for s, n in (("007", 60), (8, 0))], {}),
    ],
)
def test_every_layout_of_totals(tmp_path, content, options):
    cells = read(write(tmp_path / "scores", content), **options).cells
    assert [(c.arm, c.screen, c.correct, c.size) for c in cells] == [
        ("a", "007", 60, 104),
        ("a", "8", 0, 104),
    ]


def test_an_empty_wide_cell_is_missing_and_not_zero(tmp_path):
    bundle = read(write(tmp_path / "t.csv", "arm,1,2\na,5,\nb,6,7\n"), total=9)
    assert [(cell.arm, cell.screen) for cell in bundle.cells] == [("a", "1"), ("b", "1"), ("b", "2")]
    assert "t.csv:2: a has no result on 2" in bundle.warnings[0]


def test_readings_without_their_summary(tmp_path):
    bundle = read(write(tmp_path / "t.csv", "arm;screen;delta\naverage;1;\u22123,5\nTotal;1;-3,5\n"))
    assert [(r.arm, r.screen, r.delta) for r in bundle.readings] == [("average", "1", -3.5)]
    assert "t.csv:3: left out" in bundle.warnings[0]


def test_grades_keep_what_is_given(tmp_path):
    text = "arm,screen,task_id,correct,skill,expected,parsed,cap_contact\n"
    text += "a,1,007,YES,sum,05,05,no\na,1,7,0,,,,\n"
    (cell,) = read(write(tmp_path / "t.csv", text)).cells
    assert [(t.task_id, t.correct, t.skill, t.expected, t.parsed, t.cap_contact) for t in cell.tasks] == [
        ("007", True, "sum", "05", "05", False),
        ("7", False, None, None, None, None),
    ]


def test_the_reference_grades(reference):
    cells = read(reference / "calibration" / "expected_grades.csv").cells
    assert [cell.size for cell in cells] == [104] * 20


def test_names_that_look_alike_are_pointed_out(tmp_path):
    bundle = read(write(tmp_path / "t.csv", TOTALS + "base,1,1,2\nBase,1.0,1,2\n"))
    assert ["look alike" in warning for warning in bundle.warnings] == [True, True]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (TOTALS, {}, "t.csv:1: .*no rows"),
        (TOTALS + "a,1,5,4\n", {}, "t.csv:2: correct is 5, which is not between 0 and the total of 4"),
        (TOTALS + "a,1,-1,4\n", {}, "not between"),
        (TOTALS + "a,1,0,0\n", {}, "at least 1"),
        (TOTALS + "a,1,0,100001\n", {}, "limit of 100,000 tasks"),
        (TOTALS + "a,1,,4\n", {}, "t.csv:2: correct is empty"),
        (TOTALS + "a,1,1,4\na,1,1,4\n", {}, "t.csv:3: arm a on screen 1 is repeated from .*t.csv:2"),
        (TOTALS + "a,1,1,4\nb,1,1,5\n", {}, "t.csv:3: .*total of 5 here and of 4"),
        (TOTALS + "../a,1,1,4\n", {}, "t.csv:2: .*cannot name an arm"),
        (TOTALS + "a,1,1,4\n", {"total": 5}, "total is 4, but --total is 5"),
        (TOTALS + "a,1,1,4\n", {"metrics": ("acc",)}, "--metric applies"),
        (TOTALS + "a,1,1,4\n", {"arm": "a|b"}, "--arm: .*cannot name"),
        (TOTALS + "a,1,1,4\nb,1,1,4\n", {"arm": "c"}, "--arm names one arm"),
        ("arm,screen,correct\na,1,1\n", {}, "no total column"),
        ("arm,s1,s2\na,1,2\n", {}, "pass --total"),
        ("arm,s1\na,1\nb,n/a\n", {"total": 4}, "t.csv:3: s1 'n/a' is not a number"),
        ("arm,screen,score\na,1,1\n", {}, "the columns are arm, screen, score"),
        ("model,checkpoint,screen,delta\na,b,1,1\n", {}, "could each be the arm"),
        ("arm,screen,delta\na,1,1\na,1,2\n", {}, "t.csv:3: .*repeated"),
        (GRADES + "a,1,t,1,\na,1,t,0,\n", {}, "t.csv:3: task 't' is repeated from .*t.csv:2"),
        (GRADES + "a,1,t,0.5,\n", {}, "not true or false"),
        (GRADES + "a,1,t,1,-3\n", {}, "n_tokens is -3"),
    ],
)
def test_refusals(tmp_path, text, options, message):
    with pytest.raises(RetcalError, match=message):
        read(write(tmp_path / "t.csv", text), **options)
