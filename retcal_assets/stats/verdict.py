"""The three verdicts, and the causes for which a check does not pass."""

from collections.abc import Iterable
from enum import StrEnum
from typing import Literal

from retcal_assets.errors import RetcalError

Status = Literal["pass", "fail", "undecided"]
_SEVERITY: tuple[Status, ...] = ("pass", "undecided", "fail")


class Cause(StrEnum):
    """Stored with each check, and so part of the study's format."""

    # The total.
    LOSS = "loss"
    SHARE_LOST = "share_lost"
    TOO_FEW_TASKS = "too_few_tasks"
    TOO_LITTLE_TO_LOSE = "too_little_to_lose"
    SCREENS_DISAGREE = "screens_disagree"
    ONLY_TOTALS = "only_totals"
    NO_GAIN_SHOWN = "no_gain_shown"
    NOT_SCORED = "not_scored"
    # A skill.
    SKILL_LOST = "skill_lost"
    FELL_WITH_THE_REST = "fell_with_the_rest"
    SEEMS_GONE = "seems_gone"
    MAY_HAVE_FALLEN = "may_have_fallen"
    TOO_SMALL = "too_small"
    BASE_SCORES_NOTHING = "base_scores_nothing"
    # A health check.
    RISEN = "risen"
    SEEMS_RISEN = "seems_risen"
    MAY_HAVE_RISEN = "may_have_risen"
    SHIFTED = "shifted"
    # The evidence.
    MISREAD_FILE = "misread_file"
    BASE_EMPTY = "base_empty"
    BASE_CUT = "base_cut"
    FAILED_REQUESTS = "failed_requests"
    SHARED_CACHE = "shared_cache"
    SAME_REPLIES = "same_replies"
    SUBJECT_MISSING = "subject_missing"
    JUDGE_UNREAD = "judge_unread"
    NOT_RUN = "not_run"
    # The files.
    BROKEN_FILES = "broken_files"
    UNEXERCISED = "unexercised"
    # A probe.
    RECITED = "recited"
    MATCHED = "matched"
    WINDOW_SHRUNK = "window_shrunk"
    UNTRIED = "untried"
    # A probe, or a check that a package adds.
    NOT_APPLICABLE = "not_applicable"


def worst(verdicts: Iterable[Status]) -> Status:
    """Fail outranks undecided, which outranks pass."""
    given = list(verdicts)
    if not given:
        raise RetcalError("A gate needs at least one arm and one control.")
    return max(given, key=_SEVERITY.index)
