"""Did weights change that no task reaches, such as an audio encoder, or a vision tower that saw no picture?"""

from collections.abc import Iterator

from retcal_assets.checks.evidence import Evidence
from retcal_assets.checks.result import CheckResult
from retcal_assets.models.parts import CONNECTOR, VISION_TOWER
from retcal_assets.names import listing
from retcal_assets.stats.skills import FEWEST_HELD
from retcal_assets.stats.verdict import Cause

NAME = "unexercised"


def check(evidence: Evidence) -> Iterator[CheckResult]:
    parts = {difference.unexercised for difference in evidence.differences or () if difference.unexercised}
    if evidence.pictures_read >= FEWEST_HELD:
        parts -= {VISION_TOWER, CONNECTOR}
    if not parts:
        return
    reason = (
        f"A part changed that no task exercises: {listing(sorted(parts))}. So what it makes of images, video or "
        "sound is unknown."
    )
    yield CheckResult(name=NAME, kind="weights", verdict="undecided", reason=reason, cause=Cause.UNEXERCISED)
