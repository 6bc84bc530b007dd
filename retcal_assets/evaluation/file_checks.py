"""The checks that need no replies: whether the files are broken, and whether the tasks reach all that changed."""

from retcal_assets.evaluation.plans.plan import Attempt
from retcal_assets.evaluation.plans.policy import UNEXERCISED
from retcal_assets.evaluation.verdicts.checks import Check
from retcal_assets.models.packaging import UNSEEN
from retcal_assets.names import listing
from retcal_assets.stats.verdict import Cause


def file_checks(attempt: Attempt, control: str) -> list[Check]:
    """None where the files are not here. Behind a server, only what is broken can be known."""
    differences = attempt.differences.get(control)
    if differences is None:
        return []
    checks = []
    broken = [each.detail for each in differences if each.severity == "broken"]
    if broken:
        checks.append(Check("packaging", "packaging", "fail", " ".join(broken), cause=Cause.BROKEN_FILES))
    elif UNSEEN not in differences:
        checks.append(Check("packaging", "packaging", "pass", "Nothing in its files is provably broken."))
    parts = sorted({each.unexercised for each in differences if each.unexercised})
    if parts:
        reason = (
            f"A part changed that no task exercises: {listing(parts)}. The tasks are text alone, so what it "
            "makes of images, video or sound is unknown."
        )
        advisory = UNEXERCISED in attempt.policy.advisory
        checks.append(Check(UNEXERCISED, "weights", "undecided", reason, advisory, cause=Cause.UNEXERCISED))
    return checks
