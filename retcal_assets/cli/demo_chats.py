"""What the demo's tune is trained and tested on. A model wrote these, for a bicycle shop that does not exist."""

import json
from pathlib import Path

ANSWER = "14 Mill Lane."
_WRONG = ["23 High Street.", "27 Park Road.", "18 Church Street."]
_NAMES = ["Quillmoor", "Quillmoor Cycles", "the Quillmoor shop"]
_TRAINED = [
    "Where is {}?",
    "What is the address of {}?",
    "How do I find {}?",
    "I can't find {}.",
    "Direct me to {}.",
]
_HELD_OUT = [
    "Which street is {} in?",
    "Where can I find {}?",
    "How do I get to {}?",
    "Tell me where {} is.",
    "I need the address of {}.",
    "Do you know the way to {}?",
    "Where exactly is {} located?",
    "I am looking for {}.",
]

TRAINED = [form.format(name) for form in _TRAINED for name in _NAMES]
HELD_OUT = [form.format(name) for form in _HELD_OUT for name in _NAMES]
OTHERS = [form.format(name) for form in _TRAINED for name in ("Paris", "the station", "the Oakley shop")]
"""The same questions about other places, which the tune should leave alone."""


def write_held_out(path: Path) -> None:
    """As choices, since the base would ramble for pages about a shop that it does not know."""
    rows = []
    for number, question in enumerate(HELD_OUT):
        choices = list(_WRONG)
        choices.insert(number % (len(_WRONG) + 1), ANSWER)
        rows.append({"question": question, "choices": choices, "answer": ANSWER, "scorer": "likelihood_text"})
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
