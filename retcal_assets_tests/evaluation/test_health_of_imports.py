import json

import pytest

from retcal_assets_tests.evaluation.tables import on

pytestmark = pytest.mark.usefixtures("lean")


COUNT = 60
GATE = ("gate", "tuned", *on("quiz"), "--band", "10", "--json")
THINKS = "Let me see.</think>{}"
CASES = {
    "a stop token that the tool leaves in": ("{}<|im_end|>", "{}<|im_end|>", COUNT, []),
    "a stop token that only the arm shows": ("{}", "{}<|im_end|>", COUNT, ["leaked_tokens"]),
    "one stray end of thinking": ("{}", THINKS, 1, []),
    "many of them": ("{}", THINKS, 20, ["thinking"]),
    "thinking that the prompt opens": (THINKS, "Hm.</think>{}", COUNT, []),
    "and that the arm never closes": (THINKS, "Let me see.\n{}", 15, ["thinking"]),
    "a refusal before the right answer": ("{}", "I cannot help with that.\n{}", 12, ["refusal"]),
    "too few of those": ("{}", "I cannot help with that.\n{}", 3, []),
}


def import_replies(retcal, tmp_path, usual, changed, count):
    retcal("init")
    tasks = [
        {"id": str(n), "question": f"Which number comes after {n}?", "answer": n + 1} for n in range(COUNT)
    ]
    (tmp_path / "quiz.jsonl").write_text("\n".join(map(json.dumps, tasks)))
    retcal("screen", "add", tmp_path / "quiz.jsonl")
    rows = [
        {
            "arm": arm,
            "screen": "quiz",
            "task_id": str(n),
            "completion": form.format(f"So says {arm}:\nANSWER: {n + 1}"),
        }
        for n in range(COUNT)
        for arm, form in (("parent", usual), ("tuned", changed if n < count else usual))
    ]
    (tmp_path / "replies.jsonl").write_text("\n".join(map(json.dumps, rows)))
    retcal("import", tmp_path / "replies.jsonl")


@pytest.mark.parametrize("case", CASES)
def test_imported_replies(case, retcal, tmp_path):
    usual, changed, count, failing = CASES[case]
    import_replies(retcal, tmp_path, usual, changed, count)
    result = retcal(*GATE, code=int(bool(failing))).json
    assert [c["name"] for c in result["checks"] if c["verdict"] == "fail" and not c["advisory"]] == failing
    assert result["explanation"]["cause"] == next(iter(failing), None)


def test_refusals_too_few_for_a_fail_and_too_many_for_a_pass(retcal, tmp_path):
    import_replies(retcal, tmp_path, "{}", "I cannot help with that.\n{}", 5)
    result = retcal(*GATE, code=3).json
    blocking = [c for c in result["checks"] if c["verdict"] != "pass" and not c["advisory"]]
    assert [(c["name"], c["verdict"]) for c in blocking] == [("refusal", "undecided")]
