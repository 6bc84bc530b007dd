"""Skills from plugins. What they give is checked, so that a fault is named before a model is blamed for it."""

from collections.abc import Collection
from dataclasses import dataclass

from retcal_assets import registry
from retcal_assets.errors import RetcalError
from retcal_assets.scoring import LIKELIHOODS, answer_fault, scorer_names
from retcal_assets.suites.everyday.slot import MAX_LEVEL, Request, Slot
from retcal_assets.suites.rng import Rng
from retcal_assets.tasks import Message


@dataclass(frozen=True)
class InstalledSkill:
    plugin: registry.Plugin
    LEVELS: int

    def make(self, slot: Slot) -> Request:
        with self.plugin.blamed(f"failed at level {slot.level}"):
            request: Request = self.plugin.loaded.make(slot)
            _check_request(request)
        return request


def installed_skills(built_in: Collection[str]) -> dict[str, InstalledSkill]:
    # A policy calls the score over all skills `total`.
    plugins = registry.plugins("skills", {*built_in, "total"})
    return {name: _loaded(plugin) for name, plugin in plugins.items()}


def check_repeatable(skill: InstalledSkill) -> None:
    """Asking again must give the same tasks, or it would be a new roll of the dice."""
    for level in range(1, skill.LEVELS + 1):
        first = skill.make(Slot(Rng("trial"), level, Rng("common"), ""))
        second = skill.make(Slot(Rng("trial"), level, Rng("common"), ""))
        if first != second:
            raise RetcalError(
                f"{skill.plugin} gave different tasks for one seed. Take all randomness from `slot.rng`."
            )


def _loaded(plugin: registry.Plugin) -> InstalledSkill:
    levels = getattr(plugin.loaded, "LEVELS", None)
    has_make = callable(getattr(plugin.loaded, "make", None))
    if not has_make or not isinstance(levels, int) or not 1 <= levels <= MAX_LEVEL:
        raise RetcalError(f"{plugin} must have a function make(slot), and LEVELS from 1 to {MAX_LEVEL}.")
    return InstalledSkill(plugin, levels)


def _check_request(request: object) -> None:
    if not isinstance(request, Request):
        raise RetcalError(f"make(slot) returned {type(request).__name__}, and not a Request.")
    if not isinstance(request.question, str) or not request.question.strip():
        raise RetcalError("its request has no question.")
    if not all(isinstance(turn, Message) for turn in request.earlier):
        raise RetcalError("each of the earlier turns must be a Message.")
    # A skill's tasks are answered in writing, and have no options to rank.
    scorers = [name for name in scorer_names() if name not in LIKELIHOODS]
    if request.scorer not in scorers:
        raise RetcalError(f"there is no scorer {request.scorer!r}. Choose from {', '.join(scorers)}.")
    fault = answer_fault(request.scorer, request.expected_text)
    if fault:
        raise RetcalError(f"the answer {request.expected_text[:60]!r} {fault}.")
