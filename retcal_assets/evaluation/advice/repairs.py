"""The `fix` command of a check, and whether a fail is one that it can take on."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from retcal_assets.checks.probes import context, memorisation, sampling
from retcal_assets.checks.result import CheckResult
from retcal_assets.evaluation.plans.plan import Plan
from retcal_assets.evaluation.request import CheckRequest
from retcal_assets.evaluation.verdicts.record import Explanation

_REPEATED = {
    "--suite": "suites",
    "--improve": "improve",
    "--tolerance": "tolerance",
    "--advisory": "advisory",
    "--trained-on": "trained_on",
    "--never": "never",
    "--column": "columns",
    "--devices": "devices",
}
_SINGLE = ("system", "temperature", "judge", "scorer", "max_tasks", "engine")


def fix_command(request: CheckRequest, source: str, arm: str) -> str:
    """With the check's options, so that the copy is asked what the model was."""
    name = Path(source).name if source in request.candidates else arm
    words = ["retcal", "fix", request.base, source, "--out", f"./{name.removesuffix('.gguf')}-fixed"]
    for option, field in _REPEATED.items():
        for value in getattr(request, field):
            words += [option, value]
    for field in _SINGLE:
        if getattr(request, field) is not None:
            words += [f"--{field.replace('_', '-')}", str(getattr(request, field))]
    words += [f"--{flag.replace('_', '-')}" for flag in ("last_turn", "final") if getattr(request, flag)]
    return shlex.join(words)


def with_repair(
    explanation: Explanation, plan: Plan, checks: Sequence[CheckResult], converted: bool
) -> Explanation:
    failed = {check.name for check in checks if check.verdict == "fail" and check.blocks}
    if not plan.repair or not failed or memorisation.NAME in failed:
        return explanation
    in_packaging = explanation.blame == "packaging" or failed <= {sampling.NAME, context.NAME}
    if not in_packaging and (converted or not explanation.blame or "packaging" in failed):
        return explanation

    step = f"`{plan.repair}` repairs a copy, and checks it on fresh tasks."
    if not in_packaging and not plan.training and not plan.policy.improve:
        step = f"`{plan.repair} --trained-on FILE`, with its training data, repairs a copy and checks it."
    by_hand = f"Or {explanation.next[0].lower()}{explanation.next[1:]}"
    return explanation.model_copy(update={"next": f"{step} {by_hand}", "repair": plan.repair})
