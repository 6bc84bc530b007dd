"""How far an arm's next-token probabilities are from its control's, on the control's own replies."""

import logging
from dataclasses import replace
from statistics import fmean, median

from retcal_assets.engines.protocol import Reading
from retcal_assets.errors import RetcalError
from retcal_assets.evaluation.running.generation import loaded
from retcal_assets.evaluation.tasks.screens import frozen_tasks
from retcal_assets.stats.drift import divergence
from retcal_assets.store.catalog import Catalog
from retcal_assets.store.schema import Row
from retcal_assets.store.study import Study
from retcal_assets.suites import everyday
from retcal_assets.tasks import Prompt

log = logging.getLogger(__name__)

_PROMPTS, _TOKENS, _WORST, _CONTEXT = 24, 48, 8, 12
_SKILLS = ("instructions", "json", "facts", "word_problems", "code_output", "harmless_requests")


def measure_drift(study: Study, arm: str, control: str) -> Row:
    catalog = study.catalog()
    if served := [name for name in (arm, control) if catalog.pinned[name].files.server]:
        raise RetcalError(
            f"Drift needs the probabilities of given tokens, which the server of {served[0]} does not give."
        )
    prompts = _prompts(catalog, control)
    with loaded(study, control) as (engine, _, _):
        engine.check(prompts)
        written = engine.generate(prompts, lambda _: None)
        replies = [(prompt, reply.text) for prompt, reply in zip(prompts, written, strict=True) if reply.text]
        theirs = engine.read(replies)
    with loaded(study, arm) as (engine, _, _):
        engine.check(prompts)
        ours = engine.read(replies)
    alike = [each for each in zip(replies, ours, theirs, strict=True) if each[1].tokens == each[2].tokens]
    if not (places := [place for (prompt, _), *both in alike for place in _places(prompt, *both)]):
        raise RetcalError(
            f"{arm} and {control} share no reply token for token, so there is no drift to measure."
        )
    values = sorted(place["kl"] for place in places)
    return {
        "replies": len(alike),
        "split_differently": len(replies) - len(alike),
        "tokens": len(places),
        "kl": fmean(values),
        "kl_median": median(values),
        "kl_p99": values[len(values) * 99 // 100],
        "top_token_agreement": fmean(place["agrees"] for place in places),
        "probability_covered": fmean(place["covered"] for place in places),
        "worst": [
            place for place in sorted(places, key=lambda place: -place["kl"])[:_WORST] if place["kl"] > 0
        ],
    }


def _prompts(catalog: Catalog, control: str) -> list[Prompt]:
    """Spread over the last screen that the control answered, or else plain everyday requests."""
    answered = [name for name in catalog.grid[control] if catalog.screens[name].frozen]
    found = [
        t.prompt for name in answered[-1:] for t in frozen_tasks(catalog, name) if not t.prompt.continuations
    ]
    found = found or [
        everyday.task(everyday.Fit({}), skill, 1, 0, place).prompt
        for skill in _SKILLS
        for place in range(_PROMPTS // len(_SKILLS))
    ]
    most = min(_TOKENS, catalog.config.engine.max_new_tokens)
    chosen = found[:: max(1, len(found) // _PROMPTS)][:_PROMPTS]
    return [
        replace(p, task_id=str(n), max_new_tokens=min(p.max_new_tokens or most, _TOKENS))
        for n, p in enumerate(chosen)
    ]


def _places(prompt: Prompt, ours: Reading, theirs: Reading) -> list[Row]:
    places = []
    for index, token in enumerate(theirs.tokens):
        kl, covered = divergence(*((each.top[index], each.logprobs[index]) for each in (theirs, ours)))
        new, old = (int(each.top[index][0]) for each in (ours, theirs))
        places.append(
            {
                "kl": kl,
                "covered": covered,
                "agrees": new == old,
                "prompt": prompt.question[-200:],
                "after": "".join(theirs.texts[each] for each in theirs.tokens[:index][-_CONTEXT:]),
                "token": theirs.texts[token],
                "arm_top": ours.texts[new],
                "against_top": theirs.texts[old],
            }
        )
    return places
