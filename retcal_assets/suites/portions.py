"""Small screens of a suite, for a rule that looks every few dozen tasks."""

import re
from collections.abc import Mapping
from dataclasses import replace

from retcal_assets.suites.suite import Suite

SAMPLING = "sampling"
"""The probe on whose screens each model decodes under its own generation settings."""
_USUAL_SKILLS = 8
_CYCLE = 4
"""A skill's places take its levels in turn, so a multiple of this many has them in the suite's proportions."""


def tasks_a_skill(skills: int) -> int:
    """Three dozen tasks in all or, with many skills, four of each."""
    return _CYCLE * max(1, round(_USUAL_SKILLS / skills))


def follow_up_size(skills: int) -> int:
    return min(tasks_a_skill(skills), 2 * _CYCLE)


def small_screens(suite: Suite) -> Suite:
    """A pool keeps its screens, whose quotas follow its own proportions."""
    each = tasks_a_skill(len(suite.quotas))
    if suite.is_pool or each * len(suite.quotas) >= suite.size:
        return suite
    return _portion(suite, dict.fromkeys(suite.quotas, each), f"each={each}")


def one_skill(suite: Suite, skill: str, size: int) -> Suite:
    return _portion(suite, {skill: size}, f"only={skill}")


def is_portion(identity: str | None) -> bool:
    return bool(re.search(r" (each|only)=", identity or ""))


def is_follow_up(identity: str | None) -> bool:
    return " only=" in (identity or "")


def for_probe(identity: str | None, probe: str) -> str:
    return f"{whole(identity)} probe={probe}".strip()


def probe_of(identity: str | None) -> str | None:
    found = re.search(r"\bprobe=(\w+)$", identity or "")
    return found[1] if found else None


def whole(identity: str | None) -> str:
    """That of the suite which small screens are of."""
    return re.sub(r" each=\d+$", "", identity or "")


def _portion(suite: Suite, quotas: Mapping[str, int], label: str) -> Suite:
    return replace(suite, identity=f"{suite.identity} {label}", quotas=quotas)
