import json
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from retcal_assets.errors import RetcalError
from retcal_assets.evaluation.imports.fitting import import_results
from retcal_assets.importers import ImportOptions, read_results
from retcal_assets.report.publishing import _changes
from retcal_assets.store.study import Study, create_study
from retcal_assets_tests import scripted
from retcal_assets_tests.driver import Retcal
from retcal_assets_tests.evaluation.tables import on, write_grades, write_totals

pytestmark = pytest.mark.usefixtures("empty_history", "few_gates")


def write_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


@pytest.fixture(scope="module")
def frozen(tmp_path_factory):
    retcal = Retcal(tmp_path_factory.mktemp("frozen"))
    scripted.make_study(retcal, {}, screens=1, size=8)
    return retcal.home


@pytest.fixture
def answers(frozen, retcal):
    shutil.copytree(frozen, retcal.home)
    return [
        {"id": task, "text": f" {right}"}
        for task, right in retcal.sql("SELECT task_id, expected FROM frozen_screens")
    ]


def test_completions_are_graded_with_their_prefill(retcal, answers, tmp_path):
    answers[0]["text"] = " wrong"
    answers[1]["text"] = "ANSWER:" + answers[1]["text"]
    assert "7/8 on 1" in retcal("import", write_lines(tmp_path / "seed1_a.jsonl", answers)).out
    assert retcal.sql("SELECT parsed FROM grades WHERE NOT correct") == [("wrong",)]
    assert retcal.sql("SELECT authenticated FROM cells") == [(False,)]


def test_a_bad_run_is_refused_with_the_good_one_beside_it(retcal, answers, tmp_path):
    good, bad = write_lines(tmp_path / "seed1_a.jsonl", answers), tmp_path / "seed1_b.jsonl"
    for records, message in [
        (answers[1:], "lacks 1 of the 8 tasks"),
        ([*answers[:7], {"id": "stranger", "text": ""}], "seed1_b.jsonl:8: task id 'stranger' is unknown"),
        ([*answers, answers[0]], "seed1_b.jsonl:9"),
    ]:
        assert message in retcal.refuses("import", good, write_lines(bad, records))
    assert "screen 2 is not one" in retcal.refuses("import", good, "--screen", "2", "--arm", "a")
    assert "absent.csv" in retcal.refuses("import", good, tmp_path / "absent.csv")
    assert "role cannot change" in retcal.refuses("import", good, "--role", "gate")


def test_a_conflict_with_a_stored_cell_is_refused(retcal, answers, tmp_path):
    path = tmp_path / "seed1_a.jsonl"
    retcal("import", write_lines(path, answers))
    answers[0]["text"] += "\n"
    assert "the completions differ" in retcal.refuses("import", write_lines(path, answers))
    message = retcal.refuses("import", write_totals(tmp_path / "totals.csv", {"a": [7]}, total=8))
    assert "totals.csv:2" in message
    assert "7 correct, not 8" in message
    assert "has 8 tasks, not 9" in retcal.refuses(
        "import", write_totals(tmp_path / "t.csv", {"b": [7]}, total=9)
    )


def test_an_exported_batch_comes_back(retcal, answers, tmp_path):
    assert all(
        set(line) == {"id", "messages", "continue_final_message"}
        for line in retcal("screen", "export", "1").lines
    )
    requests = retcal("screen", "export", "1", "--format", "openai-batch", "--model", "m").lines
    texts = {answer["id"]: answer["text"] for answer in answers}

    def reply(request):
        (text,) = (text for task, text in texts.items() if request["custom_id"].endswith(task))
        choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
        body = {"model": "m", "choices": [choice], "usage": {"completion_tokens": 3}}
        return {
            "custom_id": request["custom_id"],
            "response": {"status_code": 200, "body": body},
            "error": None,
        }

    failed = {"custom_id": requests[0]["custom_id"], "response": None, "error": {"message": "out of memory"}}
    first = write_lines(tmp_path / "out.jsonl", [failed, *map(reply, requests[1:])])
    assert "out of memory" in retcal.refuses("import", first, "--arm", "a")
    retry = write_lines(tmp_path / "retry.jsonl", [reply(requests[0])])
    assert "8/8 on 1" in retcal("import", first, retry, "--arm", "a").out


def test_format_drift_is_told_apart_and_regrading_keeps_verdicts(retcal, answers, tmp_path):
    drifted = [{**answer, "text": f" **{answer['text'].strip()}**."} for answer in answers]
    retcal(
        "import",
        write_lines(tmp_path / "seed1_parent.jsonl", answers),
        write_lines(tmp_path / "seed1_a.jsonl", drifted),
    )
    strict = retcal("compare", "a", "--json").json
    assert (strict["pooled_delta"], strict["format_delta"], strict["lenient_delta"]) == (-8, -8, 0)
    gate = ["gate", "a", *on(1), "--protocol", "single_screen", "--json"]
    retcal(*gate, code=1)
    retcal.configure(scripted.SETTINGS.format(size=8) + '[grading]\nrule = "lenient"\n')
    assert "differ on 8 tasks" in retcal("regrade").out
    assert retcal.sql("SELECT sum(correct::INT), sum(strict_correct::INT) FROM grades WHERE arm = 'a'") == [
        (8, 0)
    ]
    assert retcal.sql("SELECT verdict FROM gate_verdicts") == [("fail",)]
    assert retcal(*gate).json["earlier_verdicts"] == ["fail"]


def test_grades_may_follow_totals_and_names_stay_text(retcal, tmp_path):
    retcal("init", "--parent", "007")
    retcal("import", write_totals(tmp_path / "totals.csv", {"007": [70, 70], "b": [60]}))
    readout = retcal("readout", "--json").json
    assert readout["missing_cells"] == [{"arm": "b", "screen": "2"}]
    assert (readout["arms"]["b"]["deltas"], readout["delta_sd_pooled"]) == ([-10], None)
    retcal(
        "import",
        write_grades(tmp_path / "g.csv", {"007": lambda s, t: t < 70, "b": lambda s, t: t < 60}, screens=2),
    )
    assert retcal("compare", "b", "--json").json["lost"] == 20
    assert retcal.sql("SELECT arm, count(*) FROM grades GROUP BY 1 ORDER BY 1") == [("007", 208), ("b", 208)]


def test_the_same_id_with_another_answer_is_another_task(retcal, tmp_path):
    retcal("init")
    (path := tmp_path / "g.csv").write_text("arm,screen,task_id,expected,correct\na,1,t,5,1\nb,1,t,6,1\n")
    assert "g.csv:3" in retcal.refuses("import", path)


def test_a_removed_arm_frees_its_name(retcal, tmp_path):
    retcal("init")
    retcal("import", write_totals(tmp_path / "t.csv", {"parent": [70], "a": [10]}))
    retcal("arm", "remove", "a")
    assert retcal("status", "--json").json["arms"] == ["parent"]
    retcal("import", write_totals(tmp_path / "t.csv", {"a": [68]}))
    assert retcal.sql("SELECT arm, correct FROM cells ORDER BY 1") == [("a", 68), ("parent", 70)]


def test_screens_of_another_size_are_named_and_not_pooled(retcal, tmp_path):
    retcal("init")
    (path := tmp_path / "t.csv").write_text(
        "arm,screen,correct,total\nparent,x,50,100\na,x,40,100\nparent,y,5,10\na,y,6,10\n"
    )
    retcal("import", path)
    result = retcal("compare", "a", "--json")
    assert (result.json["screens"], "left out: y" in result.err) == (["x"], True)
    assert retcal("compare", "a", *on("y"), "--json").json["pooled_delta"] == 1
    assert "cannot be pooled" in retcal.refuses("compare", "a", *on("x", "y"))


NAMES = st.sampled_from(["parent", "a", "a", "b", "1", "", "x|y"])
SMALL = st.sampled_from(["0", "1", "1", "2", "2", "-1", "no"])
FILES = st.one_of(
    st.tuples(
        st.just("arm,screen,correct,total"), st.lists(st.tuples(NAMES, SMALL, SMALL, SMALL), max_size=3)
    ),
    st.tuples(st.just("arm,screen,delta"), st.lists(st.tuples(NAMES, SMALL, SMALL), max_size=3)),
    st.tuples(
        st.just("arm,screen,task_id,correct,skill,expected,completion"),
        st.lists(st.tuples(NAMES, SMALL, SMALL, SMALL, NAMES, NAMES, NAMES), max_size=3),
    ),
)


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(files=st.lists(FILES, min_size=1, max_size=4))
def test_any_sequence_of_imports_is_stored_whole_or_refused(tmp_path_factory, files):
    home = create_study(tmp_path_factory.mktemp("any"), "parent", "starter").home
    for header, rows in files:
        (path := home / "in.csv").write_text("\n".join([header, *map(",".join, rows)]))
        study = Study(home)
        try:
            bundle = read_results([path], ImportOptions())
            import_results(study, [path], ImportOptions(), None)
        except RetcalError as error:
            assert "in.csv" in str(error)
            continue
        catalog = study.catalog()
        assert all(cell.screen in catalog.grid[cell.arm] for cell in bundle.cells)
        assert not import_results(study, [path], ImportOptions(), None).changes
        for change in _changes(catalog, None):
            for frame in change.rows:
                change.table.validate(frame)
