"""The next step after an undecided verdict, by its cause."""

import shlex

from retcal_assets.checks.result import CheckResult
from retcal_assets.evaluation.advice.cases import Case, as_next_step
from retcal_assets.stats.verdict import Cause

_STEPS = {
    Cause.TOO_LITTLE_TO_LOSE: "Use tasks that {control} can do, or a narrower --tolerance. If it should "
    "score more, read its replies with `retcal sql`, and check the scorer.",
    Cause.SCREENS_DISAGREE: "Look for screens that differ in kind, or for an unstable engine, and gate on more "
    "screens.",
    Cause.ONLY_TOTALS: "Import each task's grade, as lm-eval's --log_samples writes them, or more screens.",
    Cause.NO_GAIN_SHOWN: "Add tasks to {name}, or train until the gain is larger.",
    Cause.SEEMS_GONE: "Add tasks of {name}, so that it can be judged. {show} --skill {quoted}` prints "
    "those that it lost.",
    Cause.SEEMS_RISEN: "Read the replies with {show} --check {quoted}`, and check on more tasks.",
    Cause.SHIFTED: "Read the replies with {show} --check {quoted}`. If the change is meant, add --advisory {quoted}.",
    Cause.JUDGE_UNREAD: "Name a judge that answers in the form that it is asked to, and check again.",
    Cause.MISREAD_FILE: "Write the answers in the file as a reply would give them, with several accepted ones as a "
    "JSON list, or choose --scorer. Then check again.",
    Cause.BASE_EMPTY: "Find out why {control} gives empty replies, as failed or filtered requests do, and have it "
    "answer again.",
    Cause.BASE_CUT: "Give {control} room to finish: raise engine.max_new_tokens in study.toml, or the limit of the "
    "server or of the tool that wrote the log. Then run both again.",
    Cause.FAILED_REQUESTS: "Run the evaluation of {arm} again, and see that its requests succeed.",
    Cause.SHARED_CACHE: "Run both evaluations again without a response cache, or with one for each model.",
    Cause.SAME_REPLIES: "See that it is {arm} that answers, and not {control} or a cache of its replies, "
    "and ask again.",
    Cause.SUBJECT_MISSING: "Evaluate {arm} on all the subjects that {control} has, and check again.",
    Cause.UNEXERCISED: "Restore those weights if they should not have changed. Otherwise check on everyday "
    "with transformers, which shows it pictures, or test them in another way and add "
    "--advisory unexercised to judge the text alone.",
    Cause.NOT_RUN: "Ask for the same check again, to resume it.",
}
_MORE_FRESH_TASKS = "Check on more tasks, as a larger suite.size gives."
_MORE_STORED_TASKS = (
    "Check on more tasks, or under a tolerance that these support, which `retcal plan` gives."
)


def next_step(case: Case, check: CheckResult) -> str:
    if check.kind in ("custom", "probe"):
        return as_next_step(check.advice or f"settle what the check {check.name} leaves open")
    if check.cause is None or check.cause is Cause.TOO_FEW_TASKS:
        return _more_tasks(case, check)
    return _STEPS[check.cause].format(
        arm=case.evidence.model,
        control=case.evidence.base,
        name=check.name,
        quoted=shlex.quote(check.name),
        show=f"`retcal show {shlex.quote(case.evidence.model)}",
    )


def _more_tasks(case: Case, check: CheckResult) -> str:
    if case.stored:
        return (
            f"Add tasks of {check.name}, so that it can be judged."
            if check.kind == "skill"
            else _MORE_STORED_TASKS
        )
    if case.rule.anytime:
        return f"Check again with --max-tasks above {case.rule.max_tasks}. It goes on from the tasks so far."
    return _MORE_FRESH_TASKS
