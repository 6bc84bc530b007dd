"""Evidence made by hand, with no study behind it."""

from collections import Counter, defaultdict

from retcal_assets.checks import Evidence, Exchange, Reply
from retcal_assets.checks.result import in_points
from retcal_assets.scoring.health import CHECKS, Written
from retcal_assets.stats.judgement import judge
from retcal_assets.stats.pairs import Differences, PairedScreen
from retcal_assets.stats.rules import Rule
from retcal_assets.stats.thresholds import default_band

RIGHT, WRONG, LEAKING = (1, "It is 4."), (0, "It is 5."), (1, "It is <pad> 4.")


def tasks(skill, count, model=RIGHT, base=RIGHT):
    return [(skill, model, base)] * count


def evidence_of(rows, *, advisory=(), skills_bind=True, differences=None, gaps=()):
    """`rows` come from `tasks`, and make one stored screen."""
    exchanges = [
        Exchange(("1", index), _reply(index, skill, *model), _reply(index, skill, *base))
        for index, (skill, model, base) in enumerate(rows)
    ]
    screen = _screen(exchanges)
    rule = Rule(
        "calibrated", default_band(len(rows)), fail_on_skill_loss=skills_bind, advisory=frozenset(advisory)
    )
    return Evidence(
        model="tuned",
        base="base",
        benchmark=None,
        exchanges=exchanges,
        differences=differences,
        tasks=len(rows),
        change=in_points(Differences.pooled(screen.skills.values())),
        judgement=judge(rule, [screen], stored=True),
        gaps=gaps,
    )


def _reply(index, skill, score, text):
    return Reply(f"t{index}", skill, score, Written(text, "What is 2 + 2?", cut=False), None, "4", False)


def _screen(exchanges):
    changes, held, misbehaved = defaultdict(list), Counter(), Counter()
    for exchange in exchanges:
        changes[exchange.base.skill].append(exchange.model.score - exchange.base.score)
        held[exchange.base.skill] += exchange.base.score
        misbehaved.update(exchange.base.flags)
    skills = {skill: Differences.of(values) for skill, values in changes.items()}
    health = {name: Differences.of([exchange.change(name) for exchange in exchanges]) for name in CHECKS}
    score = sum(exchange.model.score for exchange in exchanges)
    return PairedScreen("1", len(exchanges), score, held.total(), skills, held, health, misbehaved)
