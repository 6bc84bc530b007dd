"""Quoting a reference from the prompt, which is what a penalty on repetition breaks first."""

from string import ascii_uppercase

from retcal_assets.suites.everyday.slot import NAMES
from retcal_assets.suites.rng import Rng
from retcal_assets.tasks import Message, Prompt, Task

SKILL = "copying"
_TASKS = 16
_ROOM = 32
_KINDS = ["booking number", "tracking code", "serial number", "case number"]


def copying_tasks(seed: int) -> list[Task]:
    rng = Rng(SKILL, seed)
    tasks = []
    for number in range(1, _TASKS + 1):
        kind = rng.choice(_KINDS)
        reference = "".join(rng.sample(ascii_uppercase, 2)) + str(rng.between(10**7, 10**8 - 1))
        asked = Message("user", f"{rng.choice(NAMES)} gave me {reference} as my {kind}. Read it back to me.")
        # With its answer begun, a model that thinks needs no room for that.
        begun = Message("assistant", f"Your {kind} is")
        prompt = Prompt(f"{SKILL}-{number:02}", (asked, begun), max_new_tokens=_ROOM)
        tasks.append(Task(prompt, SKILL, reference, scorer="recites"))
    return tasks
