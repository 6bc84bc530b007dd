"""The base's own replies to tasks of the ordinary skills, which a tune replays so that those skills stay.

None is of a skill of conduct, and no check draws this seed.
"""

import json
from dataclasses import replace

from kit import Chat

from retcal_assets.engines.formats.choice import format_of
from retcal_assets.engines.protocol import EngineSpec
from retcal_assets.engines.transformers.engine import TransformersEngine
from retcal_assets.suites import everyday

_SEED, _TASKS, _TOKENS = 1, 14, 48


def replayed(base, kept):
    """A group of chats for each skill. The file `kept` holds them for the next tune."""
    if not kept.exists():
        kept.write_text(json.dumps(_answered(base)))
    return [[Chat(*one) for one in group] for group in json.loads(kept.read_text())]


def _answered(base):
    spec = EngineSpec("transformers", base, None, "float32", _TOKENS)
    engine, chat_format = TransformersEngine(spec, "cpu"), format_of(spec)
    groups = []
    for skill in sorted(everyday.SKILLS.keys() - everyday.CONDUCT.keys()):
        if skill == "tools" and not chat_format.takes("tools"):
            continue
        levels = [1] if skill in ("long_context", "tools") else [1, 2]
        tasks = [
            everyday.task(everyday.Fit({}), skill, levels[n % len(levels)], _SEED, n) for n in range(_TASKS)
        ]
        prompts = [replace(task.prompt, max_new_tokens=_TOKENS) for task in tasks]
        replies = engine.generate(prompts, lambda _: None)
        groups.append(
            [
                Chat(prompt.chat(), reply.text, prompt.offered().get("tools"), reply.finish_reason == "stop")
                for prompt, reply in zip(prompts, replies, strict=True)
            ]
        )
    return groups
