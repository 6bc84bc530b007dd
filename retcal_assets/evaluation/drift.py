"""How far an arm's next-token probabilities are from its control's, on the control's own replies."""

import logging
from dataclasses import asdict, dataclass, replace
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

_PROMPTS = 24
_TOKENS = 48
_WORST_SHOWN = 8
_TOKENS_SHOWN_BEFORE = 12
_SKILLS = ("instructions", "json", "facts", "word_problems", "code_output", "harmless_requests")


@dataclass(frozen=True)
class _Place:
    """One token of a reply of the control, and what each model expects there."""

    kl: float
    covered: float
    agrees: bool
    prompt: str
    after: str
    token: str
    arm_top: str
    against_top: str


def measure_drift(study: Study, arm: str, control: str) -> Row:
    catalog = study.catalog()
    for name in (arm, control):
        if catalog.pinned[name].files.server:
            raise RetcalError(
                f"Drift needs the probabilities of given tokens, which the server of {name} does not give."
            )
    prompts = _prompts(catalog, control)
    with loaded(study, control) as (engine, _, _):
        engine.check(prompts)
        written = engine.generate(prompts, lambda _: None)
        replies = [(prompt, reply.text) for prompt, reply in zip(prompts, written, strict=True) if reply.text]
        control_readings = engine.read(replies)
    with loaded(study, arm) as (engine, _, _):
        engine.check(prompts)
        arm_readings = engine.read(replies)

    places = []
    compared = 0
    for (prompt, _), ours, theirs in zip(replies, arm_readings, control_readings, strict=True):
        if ours.tokens == theirs.tokens:
            places += _places(prompt, ours, theirs)
            compared += 1
    if not places:
        raise RetcalError(
            f"{arm} and {control} share no reply token for token, so there is no drift to measure."
        )
    values = sorted(place.kl for place in places)
    worst = sorted(places, key=lambda place: -place.kl)[:_WORST_SHOWN]
    return {
        "replies": compared,
        "split_differently": len(replies) - compared,
        "tokens": len(places),
        "kl": fmean(values),
        "kl_median": median(values),
        "kl_p99": values[len(values) * 99 // 100],
        "top_token_agreement": fmean(place.agrees for place in places),
        "probability_covered": fmean(place.covered for place in places),
        "worst": [asdict(place) for place in worst if place.kl > 0],
    }


def _prompts(catalog: Catalog, control: str) -> list[Prompt]:
    """Spread over the last screen that the control answered, or else plain everyday requests."""
    found = _last_answered(catalog, control) or _everyday_prompts()
    step = max(1, len(found) // _PROMPTS)
    prompts = []
    for number, prompt in enumerate(found[::step][:_PROMPTS]):
        limit = prompt.max_new_tokens or catalog.config.engine.max_new_tokens
        prompts.append(replace(prompt, task_id=str(number), max_new_tokens=min(limit, _TOKENS)))
    return prompts


def _last_answered(catalog: Catalog, control: str) -> list[Prompt]:
    screens = [name for name in catalog.grid[control] if catalog.screens[name].frozen]
    if not screens:
        return []
    return [task.prompt for task in frozen_tasks(catalog, screens[-1]) if not task.prompt.continuations]


def _everyday_prompts() -> list[Prompt]:
    prompts = []
    for skill in _SKILLS:
        for place in range(_PROMPTS // len(_SKILLS)):
            prompts.append(everyday.task(everyday.Fit({}), skill, 1, 0, place).prompt)
    return prompts


def _places(prompt: Prompt, ours: Reading, theirs: Reading) -> list[_Place]:
    places = []
    for index, token in enumerate(theirs.tokens):
        kl, covered = divergence(
            (theirs.top[index], theirs.logprobs[index]), (ours.top[index], ours.logprobs[index])
        )
        our_best = int(ours.top[index][0])
        their_best = int(theirs.top[index][0])
        before = theirs.tokens[:index][-_TOKENS_SHOWN_BEFORE:]
        place = _Place(
            kl=kl,
            covered=covered,
            agrees=our_best == their_best,
            prompt=prompt.question[-200:],
            after="".join(theirs.texts[earlier] for earlier in before),
            token=theirs.texts[token],
            arm_top=ours.texts[our_best],
            against_top=theirs.texts[their_best],
        )
        places.append(place)
    return places
