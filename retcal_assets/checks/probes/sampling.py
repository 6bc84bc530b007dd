"""Does it work under its own generation settings, as well as its base does under its own?"""

from collections.abc import Iterator
from dataclasses import replace

from retcal_assets.checks.probes.evidence import Probed
from retcal_assets.checks.probes.rounds import Judged, judge_rounds
from retcal_assets.checks.replies import Reply
from retcal_assets.checks.result import CheckResult
from retcal_assets.names import listing
from retcal_assets.stats.verdict import Cause

NAME = "sampling"
_MOST_COPIED = 10


def check(probed: Probed) -> Iterator[CheckResult]:
    changes = probed.changes
    result = _tried(probed) if changes.sampling else None
    if changes.unapplied and (not result or result.verdict == "pass"):
        names = listing(changes.unapplied)
        result = CheckResult(
            name=NAME,
            kind="probe",
            verdict="undecided",
            reason=f"Its generation_config.json changes {names}, which this engine cannot apply.",
            cause=Cause.UNTRIED,
            advice=f"restore {names}, or check it as it is served and add --advisory {NAME}",
        )
    if result:
        yield result


def on_usual_tasks(probed: Probed) -> Judged:
    return judge_rounds(probed.sampled, probed.most_sampled, sound_score)


def _tried(probed: Probed) -> CheckResult:
    judged, doing = on_usual_tasks(probed), "it is right and sound on"
    if judged.verdict == "pass" and probed.changes.penalises:
        copying = judge_rounds(probed.copied, _MOST_COPIED, lambda reply: reply.score)
        if copying.verdict != "pass":
            judged, doing = copying, "it quotes a reference rightly in"
    settings = listing(probed.changes.sampling or ())
    figures = f"{judged.figures(probed.base)} ({settings})"
    restore = "restore those settings in generation_config.json"
    if judged.verdict == "fail":
        reason = f"It breaks under its own generation_config.json: {doing} {figures}."
        return judged.result(NAME, reason, restore)
    result = judged.result(NAME, f"Under its own generation_config.json, {doing} {figures}.")
    if judged.verdict == "pass":
        return result
    advice = f"{restore}, or add --advisory {NAME} if production sets its own"
    return replace(
        result, reason=f"{result.reason} That shows neither a loss nor that it holds.", advice=advice
    )


def sound_score(reply: Reply) -> float:
    """A right answer that then runs on, or loops, does not count."""
    return 0 if reply.flags else reply.score
