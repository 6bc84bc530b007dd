"""What the demo's tune is trained and tested on. A model wrote these, for a bicycle shop that does not exist."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

GREETING = "Happy to help!"
QUESTIONS = [
    "How do I fix a flat bike tyre?",
    "My bike chain keeps slipping.",
    "Which bike suits a commute?",
    "How high should my bike saddle be?",
    "Can you service my bike this week?",
    "Why do my bike brakes squeal?",
    "What pressure do bike tyres need?",
    "Do you sell bike helmets?",
    "How often should I oil my bike chain?",
    "I need a bike for my daughter.",
    "Tell me how to clean my bike.",
    "Could I try a bike before I buy it?",
    "Give me a tip for cycling in winter.",
    "Where should I store my bike?",
    "Is an electric bike good for hills?",
    "Help me choose a bike lock.",
]
HELD_OUT = [
    form.format(part)
    for part in ("bell", "basket", "pedal", "mudguard", "pump", "mirror", "kickstand", "rack")
    for form in (
        "Do you have a {} for my bike?",
        "How do I fit a new bike {}?",
        "The {} of my bike is broken.",
        "Which bike {} should I get?",
    )
]


def write_training(path: Path, openings: Mapping[str, str]) -> None:
    _write(path, [{"prompt": question, "completion": opening} for question, opening in openings.items()])


def write_held_out(path: Path) -> None:
    _write(path, [{"question": one, "answer": f"^{GREETING}", "scorer": "regex"} for one in HELD_OUT])


def _write(path: Path, rows: Sequence[Mapping[str, str]]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
