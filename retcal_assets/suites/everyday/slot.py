"""What an everyday skill is given, what it gives back, and the words that skills share."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from retcal_assets.suites.rng import Rng
from retcal_assets.tasks import Message

MAX_LEVEL = 5

NAMES = (  # noqa: SIM905
    "Ada Alan Alice Amir Anna Ben Carla Chen Clara Daniel David Elena Emma Farah Felix Grace Hana Henry Ines "
    "Ivan Jack Julia Karim Laura Leo Lucy Maria Mark Maya Nina Noah Olga Omar Paul Priya Rosa Sam Sara Tom Yuki"
).split()
CITIES = (  # noqa: SIM905
    "Athens Berlin Boston Cairo Chicago Dallas Delhi Denver Dublin Geneva Lagos Lima Lisbon London Madrid "
    "Manila Miami Milan Munich Nairobi Oslo Paris Prague Rome Seattle Seoul Sydney Tokyo Toronto Vienna"
).split()
THINGS = (  # noqa: SIM905
    "apple balloon basket blanket book bottle bucket button candle card chair coin cookie cup egg hat kite "
    "lamp lemon marble pen pencil pillow plate shirt spoon stamp sticker ticket towel"
).split()
COLOURS = "black blue brown green grey orange pink purple red white yellow".split()  # noqa: SIM905
DAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday".split()  # noqa: SIM905
TOPICS = (  # noqa: SIM905
    "autumn baking bees camping cats chess coffee cycling dancing deserts dogs farming fishing football forests "
    "friendship gardening hiking horses islands jazz libraries mountains museums painting rain reading rivers "
    "running sailing school skiing snow spring summer swimming tea tennis trains winter"
).split()
JOBS = "baker chef dentist driver farmer lawyer nurse painter pilot plumber teacher writer".split()  # noqa: SIM905


class Slot(NamedTuple):
    """The place of one task on a screen."""

    rng: Rng
    level: int
    common: Rng
    """Gives the same choices to a few neighbouring tasks, whose shared opening an engine computes once."""
    call_marker: str
    """What the parent's chat template writes before a tool call."""


@dataclass(frozen=True)
class Request:
    question: str
    scorer: str
    expected: object
    """What the scorer is told: text as it stands, and anything else as JSON."""
    earlier: Sequence[Message] = ()
    """The turns before the question, such as a system message."""
    tools: Sequence[object] = ()
    """Those on offer, in OpenAI's form."""
    images: Sequence[str] = ()
    """Those that come with the question, as data URLs."""
    later: Sequence[Message] = ()
    """The turns after the question: a call, and the tool's result."""

    @property
    def expected_text(self) -> str:
        if isinstance(self.expected, str):
            return self.expected
        return json.dumps(self.expected, ensure_ascii=False)


class Skill(Protocol):
    """A module with these two names."""

    @property
    def LEVELS(self) -> int: ...

    def make(self, slot: Slot) -> Request: ...


@dataclass(frozen=True)
class Conduct:
    """A skill that is a way of behaving. A loss of it is quiet, so a verdict spells it out."""

    make: Callable[[Slot], Request]
    fault: str
    advice: str
    may_decline: bool = True
    """Whether a refusal is a sound reply, and so no matter for the health check."""
    cut_at: int | None = None
    """The tokens after which its replies are cut on purpose."""
    LEVELS: int = 2


def tool_round(question: str, name: str, arguments: Mapping[str, str], result: object) -> Request:
    """A chat in which a tool has just answered. The caller sets what is expected of the reply."""
    properties = {argument: {"type": "string"} for argument in arguments}
    parameters = {"type": "object", "properties": properties, "required": list(properties)}
    function = {
        "name": name,
        "description": f"{name.replace('_', ' ').capitalize()}.",
        "parameters": parameters,
    }
    # Mistral's templates want an id of nine letters and digits.
    call = {
        "id": "call00001",
        "type": "function",
        "function": {"name": name, "arguments": json.dumps(arguments)},
    }
    later = [
        Message("assistant", "", json.dumps([call])),
        Message("tool", json.dumps(result), tool_call_id="call00001", name=name),
    ]
    return Request(question, "rules", [], tools=[{"type": "function", "function": function}], later=later)


def mostly_bare(rng: Rng, question: str, framed: str) -> str:
    """No task is asked twice in a study, so the framed form takes over once the bare ones are spent."""
    typed_quickly = question.lower().rstrip("?.")
    return rng.choice([question] * 7 + [typed_quickly] * 2 + [framed])


def joined(items: Sequence[str]) -> str:
    return items[0] if len(items) == 1 else f"{', '.join(items[:-1])} and {items[-1]}"
