"""A completion that says the same thing over and over, in any language."""

import re
from collections import Counter

from retcal_assets.scoring.health.written import Written

FAULT, SYMPTOM = "It loops", "repeated themselves"
ADVICE = "try an earlier checkpoint, a lower learning rate or a finer quantization"

_REPEATS, _SHORTEST_RUN, _PROBE, _PROBES = 4, 40, 12, 8
_COUNTER = re.compile(r"^\W{0,4}(?:\w{1,10} )?\d+[.):]", re.MULTILINE)
_RULER = re.compile(r"(?<![-=_*|:+\u2500])[-=_*|:+\u2500 ]{6,160}(?![-=_*|:+\u2500])")
_SENTENCE = re.compile(r"[^.!?\n\u3002]{16,}")


def flags(written: Written) -> bool:
    text = _RULER.sub(" ", _COUNTER.sub("", written.text))
    return _has_run(" ".join(text.split())) or _has_refrain(text)


def _has_run(text: str) -> bool:
    """One stretch that comes several times in a row, and takes up a fifth of the text."""
    for start in range(0, len(text) - _PROBE, max(1, len(text) // _PROBES)):
        probe, again = text[start : start + _PROBE], start
        for _ in range(_PROBES):  # The probe may also occur within the stretch.
            if (again := text.find(probe, again + 1)) < 0:
                break
            unit = text[start:again]
            times = max(_REPEATS, -(-max(_SHORTEST_RUN, len(text) // 5) // len(unit)))
            if (unit * times)[:-1] in text:
                return True
    return False


def _has_refrain(text: str) -> bool:
    """Sentences that each come several times, and together make up half of the text."""
    counts = Counter(sentence.strip() for sentence in _SENTENCE.findall(text))
    return 2 * sum(len(sentence) * n for sentence, n in counts.items() if n >= _REPEATS) > len(text)
