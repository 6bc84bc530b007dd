"""Why an arm failed: what broke, what is to blame, one example, and the next step."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from retcal_assets.checks.replies import Exchange, Reply
from retcal_assets.checks.result import CheckResult
from retcal_assets.evaluation.advice.blame import REPAIRS, attribute
from retcal_assets.evaluation.advice.cases import MOST_QUOTED, Case, as_next_step, named_reason, score_change
from retcal_assets.evaluation.verdicts.record import Example, Explanation
from retcal_assets.names import listing
from retcal_assets.scoring import health
from retcal_assets.scoring.prose import is_data, words
from retcal_assets.stats.health import LEAST_RISE
from retcal_assets.stats.verdict import Cause
from retcal_assets.suites.everyday import CONDUCT

_BY_PRODUCTS = {"stopping": 0.8, "leaked_tokens": 0.7}
"""Other faults keep a reply from ending, and one that runs on leaks tokens. These come first only by a clear lead."""
_OF_ANY_DAMAGE = ("stopping", "empty")
"""Beside a fallen score, these say little of how the weights were harmed."""
_MOST_FINDINGS = 3
_FEWEST_OPENINGS, _NARROWER_BY = 20, 0.4
_WEIGHT_OF_A_WORD, _WEIGHT_OF_JSON = 1, 100
_UNTHINKING = (
    "It has stopped thinking",
    "keep replies with thinking in the training data, and see that the template or the server still turns it on",
)


class _Finding(NamedTuple):
    cause: str
    sentence: str
    advice: str
    shows: Callable[[Exchange], bool]
    weight: float = 0


def diagnose(cases: Sequence[Case]) -> Explanation:
    """The first case gives the cause and the example."""
    case, *others = cases
    findings = _findings(case)
    blame, sentence, culprits = attribute(case.evidence.differences)
    cause, advice = (findings[0].cause, findings[0].advice) if findings else ("total", case.gentler)
    if case.converted and not any(check.advice for check in case.deciding("fail")):
        advice = "try a finer quantization or, if it was also trained, the model before its conversion"
    elif cause in _OF_ANY_DAMAGE and case.total.verdict == "fail":
        advice = f"{case.gentler}; if it was trained, also {advice}"
    if blame == "both" or (culprits and not blame):
        kind = culprits[0].kind
        advice = f"if the {kind.replace('_', ' ')} should not have changed, {REPAIRS[kind]}; else {advice}"
    elif blame == "packaging" or (culprits and culprits[0].severity == "broken"):
        cause, advice = culprits[0].kind, REPAIRS[culprits[0].kind]

    lines = [finding.sentence for finding in findings]
    for other in others:
        lines += [finding.sentence for finding in _findings(other)]
    lines.append(" ".join([sentence, *(difference.detail for difference in culprits)]))
    return Explanation(
        cause=cause,
        blame=blame,
        lines=lines,
        example=_example(case, findings),
        next=as_next_step(advice),
        against=case.evidence.base,
    )


def _findings(case: Case) -> list[_Finding]:
    added, symptoms, narrow = list(_added_checks(case)), list(_symptoms(case)), list(_narrowness(case))
    if any(finding.weight > _WEIGHT_OF_A_WORD for finding in narrow):
        # "It answers in one way" has said it.
        symptoms = [finding for finding in symptoms if finding.cause != "stray_json"]
    lost_a_skill = any(check.verdict == "fail" for check in case.of_kind("skill"))
    # Another first word does not explain one lost skill. JSON in place of prose may.
    if lost_a_skill and not symptoms and all(finding.weight <= _WEIGHT_OF_A_WORD for finding in narrow):
        return [*added, *_losses(case, alone=True), *narrow]
    findings = sorted([*symptoms, *narrow], key=lambda finding: -finding.weight)
    return [*added, *findings[:_MOST_FINDINGS], *_losses(case, alone=not findings)]


def _added_checks(case: Case) -> Iterator[_Finding]:
    for check in case.deciding("fail"):
        if check.kind == "custom":
            advice = check.advice or case.gentler
            sentence = f"It fails the check {named_reason(check)}"
            yield _Finding(check.name, sentence, advice, partial(_is_example_of, check))


def _is_example_of(check: CheckResult, exchange: Exchange) -> bool:
    return exchange.place == check.example


def _symptoms(case: Case) -> Iterator[_Finding]:
    for check in case.of_kind("health"):
        # A model that fails on its score is asked no further tasks, which would have proved the symptom.
        is_plain = check.cause is Cause.SEEMS_RISEN and (check.low or 0) >= LEAST_RISE
        if (check.verdict == "fail" or is_plain) and not check.advisory:
            shows = partial(_misbehaves, check.name)
            fault, advice = health.CHECKS[check.name].FAULT, health.CHECKS[check.name].ADVICE
            worse = list(filter(shows, case.evidence.exchanges))
            if check.name == "thinking" and 2 * sum(
                exchange.model.skips_thinking for exchange in worse
            ) > len(worse):
                fault, advice = _UNTHINKING
            weight = (check.points or 0) * _BY_PRODUCTS.get(check.name, 1)
            yield _Finding(check.name, f"{fault}: {check.reason}", advice, shows, weight)


def _misbehaves(check: str, exchange: Exchange) -> bool:
    return exchange.change(check) < 0


def _opening(reply: Reply) -> str:
    text = reply.written.reply
    if not text:
        return ""
    if is_data(text):
        return "as JSON"
    first = " ".join(words(text)[:1]) or text[:3]
    return f'with "{first}"'


def _narrowness(case: Case) -> Iterator[_Finding]:
    """A narrow fine-tune shows as one opening, whatever was asked, where the control's replies vary."""
    count = len(case.evidence.exchanges)
    if count < _FEWEST_OPENINGS:
        return
    opening, of_model = Counter(_opening(exchange.model) for exchange in case.evidence.exchanges).most_common(
        1
    )[0]
    of_base = Counter(_opening(exchange.base) for exchange in case.evidence.exchanges)
    # Another first word says nothing where the control has a habit of its own. JSON is no mere habit.
    habit = of_base[opening] if opening == "as JSON" else max(of_base.values())
    if not opening or of_model - habit < _NARROWER_BY * count:
        return
    sentence = (
        f"It answers in one way, whatever is asked: {of_model} of {count} replies open {opening}, "
        f"against {of_base[opening]} for {case.evidence.base}."
    )
    # A refusal or another language says more than the word that it starts with.
    weight = (
        (_WEIGHT_OF_JSON if opening == "as JSON" else _WEIGHT_OF_A_WORD)
        * (of_model - of_base[opening])
        / count
    )
    yield _Finding(
        "format",
        sentence,
        "mix ordinary chat replies into the training data, or train for fewer steps",
        lambda exchange: _opening(exchange.model) == opening != _opening(exchange.base),
        weight,
    )


def _losses(case: Case, alone: bool) -> Iterator[_Finding]:
    """`alone`: nothing else explains the fail."""
    skills = case.of_kind("skill")
    lost = sorted((check for check in skills if check.verdict == "fail"), key=lambda check: check.points or 0)
    conduct = {} if case.stored else CONDUCT
    # A way of behaving is always spelled out, since no other symptom would show it.
    for check in lost:
        if check.name in conduct:
            own = conduct[check.name]
            sentence = f"{own.fault} ({check.name}): {score_change(check)}. {check.reason}"
            yield _Finding(
                "skill", sentence, f"{own.advice}, or {case.gentler}", partial(_lost_in, check.name)
            )
    none_lost = not lost
    lost = [check for check in lost if check.name not in conduct]
    advice = (
        f"mix examples of {listing(check.name for check in lost)} into the training data, or {case.gentler}"
    )
    for check in lost[:_MOST_FINDINGS] if alone else ():
        sentence = f"It lost the skill {check.label}: {score_change(check)}. {check.reason}"
        yield _Finding("skill", sentence, advice, partial(_lost_in, check.name))
    if lost and not alone:
        sentence = f"Skills that it lost: {listing(check.label for check in lost)}."
        yield _Finding("skill", sentence, advice, partial(_lost_in, lost[0].name))

    total = case.total
    if total.points is None:
        return
    is_plain = case.rule.tolerance is None and case.evidence.judgement.measured is None
    sentence = f"{case.where}, {score_change(total)}." if is_plain else named_reason(total)
    if total.cause is Cause.SHARE_LOST:
        sentence += f" {total.reason}"
    if total.verdict == "fail" and skills and none_lost:
        fallen = sum((check.points or 0) < 0 for check in skills)
        sentence += f" The loss is spread over {fallen} of {len(skills)} skills, and none stands out."
    yield _Finding("total", sentence, case.gentler, lambda exchange: exchange.lost)


def _lost_in(skill: str, exchange: Exchange) -> bool:
    return exchange.model.skill == skill and exchange.lost


def _example(case: Case, findings: Sequence[_Finding]) -> Example | None:
    """One that shows the first finding, where the control did well and there is least to read."""

    def rank(exchange: Exchange) -> tuple[bool, int, float, float, int]:
        of_base = exchange.base
        return (
            not exchange.lost,
            len(of_base.flags),
            -of_base.score,
            exchange.model.score,
            len(of_base.written.question + of_base.text),
        )

    showing = [exchange for exchange in case.evidence.exchanges if findings and findings[0].shows(exchange)]
    return Example.of(min(showing, key=rank), MOST_QUOTED) if showing else None
