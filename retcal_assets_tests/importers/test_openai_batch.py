import pytest

from retcal_assets.errors import RetcalError
from retcal_assets.importers.openai_batch import batch_request
from retcal_assets.tasks import Message, Prompt
from retcal_assets_tests.importers.helpers import read, write

PROMPT = Prompt("sum|1", (Message("user", "What is 2 + 3?"), Message("assistant", "ANSWER:")))
REQUEST = batch_request(PROMPT, screen="007", model="small", max_tokens=12, thinking=False)


def answer(custom_id, content=" 5", finish="stop", model="small", **message):
    choice = {"message": {"content": content, **message}, "finish_reason": finish}
    body = {"model": model, "choices": [choice], "usage": {"completion_tokens": 3}}
    return {"custom_id": custom_id, "response": {"status_code": 200, "body": body}, "error": None}


def test_a_plain_request_holds_only_what_openai_defines():
    request = batch_request(
        Prompt("a", PROMPT.messages[:1]), screen="1", model="m", max_tokens=9, thinking=None
    )
    messages = [{"role": "user", "content": "What is 2 + 3?"}]
    assert request["body"] == {
        "model": "m",
        "messages": messages,
        "temperature": 0,
        "max_completion_tokens": 9,
    }


def test_the_round_trip_needs_only_an_arm(tmp_path):
    assert (REQUEST["body"]["continue_final_message"], REQUEST["body"]["add_generation_prompt"]) == (
        True,
        False,
    )
    (cell,) = read(write(tmp_path / "out.jsonl", [answer(REQUEST["custom_id"])]), arm="a").cells
    (task,) = cell.tasks
    assert (cell.screen, task.task_id, task.completion, task.correct) == ("007", "sum|1", " 5", None)
    with pytest.raises(RetcalError, match="batch requests"):
        read(write(tmp_path / "in.jsonl", [REQUEST]), arm="a")


@pytest.mark.parametrize(
    "failure",
    [
        {"response": None, "error": {"message": "expired"}},
        {"response": {"status_code": 500, "body": None}},
        {"response": {"status_code": 400, "body": {"error": {"message": "too long"}}}},
        {"response": {"body": {"choices": [{"message": {"role": "assistant"}}]}}},
        answer("1|b", finish="abort"),
    ],
)
def test_a_failure_is_named_until_a_retry_makes_up_for_it(tmp_path, failure):
    first = write(tmp_path / "first.jsonl", [answer("1|a"), failure | {"custom_id": "1|b"}])
    with pytest.raises(RetcalError, match=r"first.jsonl:2: 1 of 2 requests failed.*1\|b.*retry"):
        read(first, arm="a")
    retry = write(tmp_path / "retry.jsonl", [answer("1|b", " 6")])
    for paths in ((first, retry), (retry, first)):
        (cell,) = read(*paths, arm="a").cells
        assert {task.task_id: task.completion for task in cell.tasks} == {"a": " 5", "b": " 6"}


@pytest.mark.parametrize(
    ("other", "message"),
    [(answer("1|a", " 6"), "already answered"), (answer("1|b", model="x"), "several models")],
)
def test_outputs_that_do_not_belong_together(tmp_path, other, message):
    write(tmp_path / "a.jsonl", [answer("1|a")])
    write(tmp_path / "b.jsonl", [other])
    with pytest.raises(RetcalError, match=message):
        read(tmp_path, arm="a")


def test_reasoning_goes_back_into_the_text(tmp_path):
    lines = [answer("a", "5", reasoning="Hm."), answer("b", None, "length", reasoning_content="Hm.")]
    (cell,) = read(write(tmp_path / "out.jsonl", lines), arm="a", screen="1").cells
    assert [(task.completion, task.cap_contact) for task in cell.tasks] == [
        ("<think>\nHm.\n</think>\n\n5", False),
        ("<think>\nHm.", True),
    ]


@pytest.mark.vllm
def test_the_format_is_the_one_that_vllm_reads_and_writes(tmp_path):
    from vllm.entrypoints.launchers import run_batch
    from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionResponse

    request = run_batch.BatchRequestInput.model_validate(REQUEST)
    assert not request.body.model_extra
    assert (request.body.temperature, request.body.max_completion_tokens) == (0, 12)
    assert request.body.continue_final_message
    assert request.body.chat_template_kwargs == {"enable_thinking": False}

    choice = {"index": 0, "message": {"role": "assistant", "content": "5", "reasoning": "Hm."}}
    body = ChatCompletionResponse(model="small", choices=[choice], usage={"completion_tokens": 4})
    response = run_batch.BatchResponseData(request_id="r", body=body)
    success = run_batch.BatchRequestOutput(id="1", custom_id=request.custom_id, response=response, error=None)
    failure = run_batch.make_error_request_output(request, "unknown model")
    error = run_batch.ErrorResponse(
        error=run_batch.ErrorInfo(message="too long", type="BadRequest", code=400)
    )
    for output, reason in (
        (failure, "unknown model"),
        (failure.model_copy(update={"error": error}), "too long"),
    ):
        first = write(tmp_path / "first.jsonl", output.model_dump_json())
        with pytest.raises(RetcalError, match=f"says: {reason}"):
            read(first, arm="a")
    (task,) = read(first, write(tmp_path / "retry.jsonl", success.model_dump_json()), arm="a").cells[0].tasks
    assert (task.completion, task.n_tokens, task.cap_contact) == ("<think>\nHm.\n</think>\n\n5", 4, False)
