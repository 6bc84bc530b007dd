"""A completion that says the same thing over and over, in any language."""

import math
import re
from collections import Counter

from retcal_assets.scoring.calls import find_calls
from retcal_assets.scoring.health.written import Written

FAULT = "It loops"
SYMPTOM = "repeated themselves"
ADVICE = "try an earlier checkpoint, a lower learning rate or a finer quantization"

_REPEATS = 4
_SHORTEST_RUN = 40
_PROBE_LENGTH = 12
_PROBES = 8
_COUNTER = re.compile(r"^\W{0,4}(?:\w{1,10} )?\d+[.):]", re.MULTILINE)
_RULER = re.compile(r"(?<![-=_*|:+\u2500])[-=_*|:+\u2500 ]{6,160}(?![-=_*|:+\u2500])")
_SENTENCE = re.compile(r"[^.!?\n\u3002]{16,}")


def flags(written: Written) -> bool:
    # Parallel calls share most of their markup, so each call and the text around it are judged apart.
    pieces = []
    made: Counter[str] = Counter()
    position = 0
    for call in find_calls(written.text):
        pieces.append(written.text[position : call.start])
        pieces.append(str(call.arguments or written.text[call.start : call.end]))
        made[f"{call.name} {call.arguments}"] += 1
        position = call.end
    pieces.append(written.text[position:])
    return max(made.values(), default=0) >= _REPEATS or any(map(_loops, pieces))


def _loops(text: str) -> bool:
    text = _RULER.sub(" ", _COUNTER.sub("", text))
    return _has_run(" ".join(text.split())) or _has_refrain(text)


def _has_run(text: str) -> bool:
    """One stretch that comes several times in a row, and takes up a fifth of the text."""
    shortest = max(_SHORTEST_RUN, len(text) // 5)
    for start in range(0, len(text) - _PROBE_LENGTH, max(1, len(text) // _PROBES)):
        # Where a short piece comes again, what lies between may be the stretch that repeats.
        probe = text[start : start + _PROBE_LENGTH]
        again = start
        for _ in range(_PROBES):  # The probe may also occur within the stretch.
            again = text.find(probe, again + 1)
            if again < 0:
                break
            unit = text[start:again]
            times = max(_REPEATS, math.ceil(shortest / len(unit)))
            if (unit * times)[:-1] in text:
                return True
    return False


def _has_refrain(text: str) -> bool:
    """Sentences that each come several times, and together make up half of the text."""
    counts = Counter(sentence.strip() for sentence in _SENTENCE.findall(text))
    repeated = sum(len(sentence) * times for sentence, times in counts.items() if times >= _REPEATS)
    return 2 * repeated > len(text)
