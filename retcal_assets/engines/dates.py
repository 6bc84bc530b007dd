"""Some templates write today's date into the prompt. Arms that run on different days must see the same."""

import json
import re
from datetime import date, timedelta

_FIXED_DATE = date(2025, 1, 1)
_TODAY = re.compile(r"""strftime_now\(\s*(["'])(?P<format>.*?)\1\s*\)""")
# Those of gpt-oss and Mistral, Llama 3.2, SmolLM3 and Granite 3.
_FORMATS = ("%Y-%m-%d", "%d %b %Y", "%d %B %Y", "%B %d, %Y")
_DAY = timedelta(days=1)


def with_fixed_date(source: str) -> str:
    """A template that writes the same on every day."""
    return _TODAY.sub(lambda call: json.dumps(_FIXED_DATE.strftime(call["format"])), source)


def as_on_fixed_date(text: str, today: date) -> str:
    """What a server, which goes by its own clock, would have written on the fixed date. `today` is in UTC."""
    for form in _FORMATS:
        # The server may be in any time zone.
        written = [day for day in (today + _DAY, today, today - _DAY) if day.strftime(form) in text]
        if not written:
            continue
        # Mistral names yesterday too.
        for back in (timedelta(0), _DAY):
            text = text.replace((written[0] - back).strftime(form), (_FIXED_DATE - back).strftime(form))
    return text
