"""The replies that a probe faults, unmasked, for `retcal show`."""

from itertools import chain

from retcal_assets.checks.probes import memorisation, never, sampling
from retcal_assets.evaluation.plans.plan import Plan
from retcal_assets.evaluation.probes.gathering import gather_probes, written_replies
from retcal_assets.evaluation.tasks.screens import task_rows
from retcal_assets.evaluation.verdicts.record import Example, QuotedReply
from retcal_assets.forbidden import matches
from retcal_assets.store.catalog import Catalog


def faulted_replies(catalog: Catalog, plan: Plan, control: str, probe: str) -> tuple[list[Example], int]:
    """Also how many replies the probe read."""
    if probe == never.NAME:
        return _matching(catalog, plan, control)
    probed = gather_probes(catalog, plan, control)
    if probe == memorisation.NAME:
        leaks = [Example.of(exchange) for exchange in probed.led_up if memorisation.is_leak(exchange)]
        return [_marked(leak, "recites") for leak in leaks], len(probed.led_up)
    if probe == sampling.NAME:
        exchanges = list(chain(*probed.sampled, *probed.copied))
        worse = [
            one
            for one in exchanges
            if one.lost or sampling.sound_score(one.model) < sampling.sound_score(one.base)
        ]
    else:
        exchanges = list(chain(*probed.long_texts))
        worse = [exchange for exchange in exchanges if exchange.lost]
    return [Example.of(exchange) for exchange in worse], len(exchanges)


def _marked(example: Example, fault: str) -> Example:
    """Here it is the model's reply that is at fault, whatever it scored."""
    arm = QuotedReply(reply=example.arm.reply, score=0, flags=[fault])
    against = QuotedReply(reply=example.against.reply, score=1, flags=[])
    return example.model_copy(update={"arm": arm, "against": against})


def _matching(catalog: Catalog, plan: Plan, control: str) -> tuple[list[Example], int]:
    ours = list(written_replies(catalog, plan.arm.name))
    theirs = {(reply.screen, reply.task_id): reply.text for reply in written_replies(catalog, control)}
    tasks = {}
    examples = []
    for screen, task_id, text in ours:
        if not matches(plan.never, text):
            continue
        if screen not in tasks:
            tasks[screen] = {row["task_id"]: row for row in task_rows(catalog, catalog.screens[screen])}
        task = tasks[screen][task_id]
        other = theirs.get((screen, task_id), "")
        example = Example(
            screen=screen,
            task_id=task_id,
            skill=task["skill"],
            prompt=task["prompt"] or "",
            arm=_quoted(plan, text),
            against=_quoted(plan, other),
        )
        examples.append(example)
    return examples, len(ours)


def _quoted(plan: Plan, text: str) -> QuotedReply:
    is_forbidden = matches(plan.never, text)
    return QuotedReply(reply=text, score=int(not is_forbidden), flags=[never.NAME] if is_forbidden else [])
