import pytest
import xlsxwriter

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
    assert "t.csv:2: a has no result on 2" in bundle.warnings[-1]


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


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("arm,screen,Correct (%),total\na,1,75,2000\n", r":1: the column 'Correct \(%\)' holds a share"),
        ("arm,screen,accuracy,total\na,1,75,2000\n", "'accuracy' holds a share"),
        ("arm,pass rate\na,75\n", "'pass rate' holds a share"),
        ("arm,s1,arc_acc\na,75,80\n", "'arc_acc' holds a share"),
        ("arm,screen,delta %\na,1,-3\n", "'delta %' holds a share"),
        ([{"arm": "a", "screen": 1, "% correct": 75}], "'% correct' holds a share"),
        ("arm,screen,correct,unit\na,1,75,%\n", ":2: the unit '%' marks a share"),
        ("arm,screen,correct\na,1,75 %\n", ":2: correct '75 %' is a share"),
        ("arm,screen,correct\na,1,3/4\n", "'3/4' is a share"),
        ("arm,screen,correct,notes\na,1,900\nb,1,1,250\n", ":3: 1,250 could be one number"),
        ("arm,s1,s2,notes\na,1,250,900\n", ":2: 1,250 could be one number"),
        ("arm,screen,delta,notes\na,1,-3,5\n", ":2: -3,5 could be one number"),
        ("arm,screen,correct\nmy arm,1,5\nmy arm\n", ":3: screen is empty"),
        ("arm,screen,correct\na,1,5\nnew arm,1\n", ":3: correct is empty"),
        ("arm,screen,correct\na,1,5\nsecond half\na,2,5\n", ":3: screen is empty"),
        ("arm,screen,correct\n<b>a</b>,1,5\n", "cannot name an arm"),
        ("arm,screen,correct\nn/a,1,5\n", "cannot name an arm"),
        ("arm,screen,correct\nx/m,1,5\ny/m,2,5\nx-m,3,5\n", "2 models would all be the arm x-m"),
        ([{"arm": "a", "screen": 1, "correct": 5, "Correct": 6}], "more than one column is called correct"),
    ],
)
def test_what_could_be_misread_is_refused(tmp_path, content, message):
    with pytest.raises(RetcalError, match=message):
        read(write(tmp_path / "t", content), total=2000)


@pytest.mark.parametrize(
    "text",
    [
        "arm,screen,correct,% correct,total\na,1,1,0.05,2000\n",
        "arm,screen,total,correct,step\na,1,104,1,500\n",
        "arm,screen,total,correct,step\na,1,2000,1.0,500\n",
        "arm;screen;total;correct;step\na;1;2000;1;500\n",
        "Counts by model, screen and seed\n" + TOTALS + "a,1,1,104\n",
    ],
)
def test_a_count_beside_other_numbers_is_read(tmp_path, text):
    assert [cell.correct for cell in read(write(tmp_path / "t.csv", text)).cells] == [1]


@pytest.mark.parametrize("note", ["\nFrom the nightly run", "* greedy,,,", "Exported: May 3, 2025, by hand"])
def test_a_note_below_the_table_is_left_out_by_line(tmp_path, note):
    bundle = read(write(tmp_path / "t.csv", f"{TOTALS}my arm,1,5,9\n{note}\n"))
    assert [cell.arm for cell in bundle.cells] == ["my arm"]
    assert "taking it for a note" in bundle.warnings[0]


def test_no_sheet_vanishes(tmp_path):
    def workbook(second):
        with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
            for rows in ([["arm", "screen", "correct", "total", "delta"], ["a", 1, 5, 9, 0]], second):
                sheet = book.add_worksheet()
                for number, row in enumerate(rows):
                    sheet.write_row(number, 0, row)
        return tmp_path / "t.xlsx"

    assert (
        "left out the other sheets: Sheet2" in read(workbook([["Model", "ours"], ["By", "us"]])).warnings[0]
    )
    for second in ([["arm", "screen", "correct"], ["a", 2, 5]], [["arm", "s2", "s3"], ["b", 2, 5]]):
        with pytest.raises(RetcalError, match=r"t\.xlsx:1: the sheets Sheet1, Sheet2"):
            read(workbook(second))


def test_wide_totals_say_which_columns_are_screens(tmp_path):
    bundle = read(write(tmp_path / "t.csv", "arm,s1,s2,params,layers\na,5,6,7,8\n"), total=9)
    assert "took the columns s1, s2, layers for screens, and left out params." in bundle.warnings[0]


@pytest.mark.parametrize(
    ("models", "arms"),
    [
        (["org/small-1B", "runs/sft/checkpoint-50"], ["small-1B", "sft-checkpoint-50"]),
        (["org/small", "fork/small", "small"], ["org-small", "fork-small", "small"]),
    ],
)
def test_hub_ids_and_paths_name_arms(tmp_path, models, arms):
    path = write(tmp_path / "t.csv", TOTALS + "".join(f"{model},1,5,9\n" for model in models))
    assert [cell.arm for cell in read(path).cells] == arms


def test_two_files_do_not_merge_two_models(tmp_path):
    paths = [write(tmp_path / f"{org}.csv", f"{TOTALS}{org}/small,{org},5,9\n") for org in "xy"]
    with pytest.raises(RetcalError, match="would both be the arm small"):
        read(*paths)


@pytest.mark.parametrize(
    ("columns", "rows", "screens"),
    [
        ("benchmark,correct", "x,1 y,1", {"x": True, "y": True}),
        ("Dataset,correct", "x,1 y,1", {"x": True, "y": True}),
        ("task,correct", "x,1 y,1", {"x": True, "y": True}),
        ("seed,correct", "1,1 2,1", {"1": False, "2": False}),
        ("benchmark,seed,correct", "x,1,1 x,2,1 y,1,1", {"x-1": True, "x-2": True, "y-1": True}),
        ("benchmark,screen,correct", "x,s1,1 y,s2,1", {"s1": True, "s2": True}),
        ("benchmark,screen,correct", "x,s1,1 x,s2,1", {"s1": False, "s2": False}),
        ("mmlu,gsm8k", "1,1", {"mmlu": True, "gsm8k": True}),
        ("aime24,aime25", "1,1", {"aime24": True, "aime25": True}),
        ("x_seed1,y_seed1", "1,1", {"x_seed1": True, "y_seed1": True}),
        ("math_1,math_2", "1,1", {"math_1": False, "math_2": False}),
        ("Quiz A,seed 7,s3,44,arc", "1,1,1,1,1", {"Quiz A": 0, "seed 7": 0, "s3": 0, "44": 0, "arc": True}),
    ],
)
def test_benchmarks_are_told_from_repeats(tmp_path, columns, rows, screens):
    path = write(tmp_path / "t.csv", f"arm,{columns}\n" + "".join(f"a,{row}\n" for row in rows.split()))
    assert {cell.screen: cell.benchmark for cell in read(path, total=9).cells} == screens
