"""Skills as text to continue, for a model that has no chat template: worked examples, and then the question."""

from collections.abc import Callable
from dataclasses import replace

from retcal_assets.suites.everyday.slot import Request, Slot
from retcal_assets.suites.rng import Rng

SKILLS = ("facts", "word_problems", "code_output", "long_context")
"""Those that have such a form."""
TOKENS = 20
_EXAMPLES = 3


def as_text(skill: str, make: Callable[[Slot], Request], slot: Slot) -> Request:
    """A level's examples are the same in every task, so that an engine computes them once."""
    request = make(slot)
    blocks = []
    # One long text is enough to read.
    for number in range(0 if skill == "long_context" else _EXAMPLES):
        rng = Rng("examples", skill, slot.level, number)
        example = make(slot._replace(rng=rng, common=rng))
        blocks.append(f"Question: {example.question}\nAnswer: {_answer(example)}")
    lead = "Answer: It is in locker" if skill == "long_context" else "Answer:"
    return replace(request, question="\n\n".join([*blocks, f"Question: {request.question}\n{lead}"]))


def _answer(example: Request) -> str:
    if isinstance(example.expected, dict):
        return str(example.expected["value"])
    assert isinstance(example.expected, list)
    _, spellings = example.expected[0]
    return str(spellings[0])
