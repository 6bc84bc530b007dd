import pytest

from retcal_assets.errors import RetcalError
from retcal_assets_tests.importers.helpers import grades, read, score, write


def sample(number, value="C", **fields):
    return {"id": number, "input": f"Question {number}", "scores": {"match": {"value": value}}, **fields}


def stopped(reason):
    return {"choices": [{"message": {"content": ""}, "stop_reason": reason}]}


def graded_by(model):
    return [
        {"event": "model", "model": "vllm/org/base", "cache": "read"},
        {"event": "span_begin", "type": "scorer", "name": "match"},
        {"event": "model", "model": model},
    ]


@pytest.fixture
def log(tmp_path):
    def make(*samples, **fields):
        spec = {"task": "pack/quiz", "model": "vllm/org/base"}
        document = {"status": "success", "eval": spec, "samples": list(samples), **fields}
        return write(tmp_path / "log.json", document)

    return make


def test_every_spelling_of_right_and_wrong(log):
    values = ["C", True, 1, 1.0, "I", "N", False, 0]
    (cell,) = read(log(*(sample(n, value) for n, value in enumerate(values)))).cells
    assert (cell.arm, cell.screen, cell.size, score(cell)) == ("base", "quiz", 8, 4)


def test_partial_credit_and_epochs_are_averaged_within_a_sample(log):
    samples = [sample(1, "P"), sample(1, "C", epoch=2), sample(2), sample(2, "I", epoch=2)]
    (cell,) = read(log(*samples)).cells
    assert (cell.size, sorted(grades(cell).values())) == (2, [0.5, 0.75])


def test_neither_sample_ids_nor_message_ids_identify_a_task(log):
    first = read(log(sample(1, input=[{"id": "r1", "role": "user", "content": "Hi"}]))).cells[0]
    assert grades(read(log(sample(2, input="Hi"))).cells[0]) == grades(first)
    assert grades(read(log(sample(1, input="Hi", target="x"))).cells[0]) != grades(first)


def test_the_parts_of_a_score_are_choices(log):
    path = log(sample(1, {"loose": "C", "tight": "I"}))
    assert [score(read(path, metrics=(f"match.{part}",)).cells[0]) for part in ("loose", "tight")] == [1, 0]


def test_reasoning_becomes_a_thinking_block(log):
    content = [{"type": "reasoning", "reasoning": "Hm."}, {"type": "text", "text": "5"}]
    output = {"choices": [{"message": {"content": content}, "stop_reason": "max_tokens"}]}
    (task,) = read(log(sample(1, output=output))).cells[0].tasks
    assert (task.completion, task.cap_contact) == ("<think>\nHm.\n</think>\n5", True)


def test_the_grader_is_a_condition_and_may_be_an_arm_if_it_is_named(log):
    (cell,) = read(log(sample(1, events=graded_by("vllm/judge")))).cells
    assert (cell.conditions["graders"], cell.provenance["cached"]) == ("vllm/judge", True)
    spec = {"task": "quiz", "model": "vllm/org/base", "model_roles": {"grader": {"model": "vllm/org/base"}}}
    assert score(read(log(sample(1, events=graded_by("vllm/org/base")), eval=spec)).cells[0]) == 1


def test_a_reply_that_never_came_is_empty(log):
    (cell,) = read(log(sample(1, "I", output={"choices": []}))).cells
    assert (cell.tasks[0].completion, cell.provenance["api"]) == ("", True)


def test_sampling_is_the_default_and_warns(log):
    assert "--temperature 0" in read(log(sample(1))).warnings[0]
    assert read(log(sample(1), plan={"config": {"temperature": 0}})).warnings == []


@pytest.mark.parametrize(
    ("samples", "fields", "message"),
    [
        ([sample(1, "maybe")], {}, "sample 1, epoch 1: match is maybe, which is no score"),
        ([sample(1), sample(2, scores={})], {}, "sample 2, epoch 1: match is missing"),
        ([sample(1), sample(1)], {}, "repeated"),
        ([sample(1), sample(2, "I", error={"message": "timeout"})], {}, "not graded as wrong: 2"),
        ([sample(1, "I", limit={"type": "time", "limit": 9})], {}, r"as wrong: 1 \(time limit"),
        ([sample(1, "I", output=stopped("content_filter"))], {}, r"as wrong: 1 \(content_filter"),
        ([sample(1, "I", output=stopped("model_length"))], {}, r"as wrong: 1 \(model_length"),
        ([sample(1, scores={"model_graded_qa": {"value": "C"}})], {}, "grades itself"),
        ([sample(1, events=graded_by("vllm/org/base"))], {}, "grades itself"),
        ([sample(1)], {"plan": {"steps": [{"solver": "mc", "params": {"shuffle": True}}]}}, "without a seed"),
        ([sample(1)], {"status": "cancelled"}, "unfinished"),
        ([sample(1)], {"results": {"total_samples": 2}}, "1 of 2 samples"),
        ([sample(1, scores=None)], {}, "no scores"),
        ([], {}, "no samples"),
    ],
)
def test_refusals(log, samples, fields, message):
    with pytest.raises(RetcalError, match=message):
        read(log(*samples, **fields))
