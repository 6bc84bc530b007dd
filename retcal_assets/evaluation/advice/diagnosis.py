"""Why an arm failed: what broke, what is to blame, one example, and the next step."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from retcal_assets.evaluation.advice.cases import Case, as_example, named_reason, score_change
from retcal_assets.evaluation.evidence.replies import Exchange, Reply
from retcal_assets.models.packaging import UNSEEN, Difference
from retcal_assets.names import listing
from retcal_assets.scoring import health
from retcal_assets.scoring.prose import is_data, words
from retcal_assets.stats.verdict import Cause
from retcal_assets.store.schema import Row

_MEND = {
    "template": "restore the chat template that the weights were trained on",
    "tokenizer": "restore the tokenizer files that the weights were trained with",
    "stop_tokens": "set eos_token_id in generation_config.json and config.json, and eos_token in "
    "tokenizer_config.json, to the token that ends a turn",
    "config": "restore those settings in config.json",
    "generation": "correct generation_config.json",
    "weights": "save the weights again, from a checkpoint before the overflow or in a wider dtype",
}
_GENTLER = "try an earlier checkpoint, a lower learning rate, a smaller merge weight or a finer quantization"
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


def diagnose(cases: Sequence[Case]) -> Row:
    """The first case gives the cause and the example."""
    case, *others = cases
    findings = _findings(case)
    blame, sentence, culprits = _blame(case.differences)
    cause, advice = (findings[0].cause, findings[0].advice) if findings else ("total", _GENTLER)
    if case.converted:
        advice = "try a finer quantization or, if it was also trained, the model before its conversion"
    elif cause in _OF_ANY_DAMAGE and case.total.verdict == "fail":
        advice = f"{_GENTLER}; if it was trained, also {advice}"
    if blame == "both" or (culprits and not blame):
        kind = culprits[0].kind
        advice = f"if the {kind.replace('_', ' ')} should not have changed, {_MEND[kind]}; else {advice}"
    elif blame == "packaging" or (culprits and culprits[0].severity == "broken"):
        cause, advice = culprits[0].kind, _MEND[culprits[0].kind]
    return {
        "cause": cause,
        "blame": blame,
        "lines": [
            *(each.sentence for each in findings),
            *(each.sentence for other in others for each in _findings(other)),
            " ".join([sentence, *(each.detail for each in culprits)]),
        ],
        "example": _example(case, findings),
        "next": f"{advice[0].upper()}{advice[1:]}, and check again.",
    }


def _findings(case: Case) -> list[_Finding]:
    symptoms, narrow = list(_symptoms(case)), list(_narrowness(case))
    lost_a_skill = any(check.verdict == "fail" for check in case.of_kind("skill"))
    # Another first word does not explain one lost skill. JSON in place of prose may.
    if lost_a_skill and not symptoms and all(each.weight <= _WEIGHT_OF_A_WORD for each in narrow):
        return [*_losses(case, alone=True), *narrow]
    findings = sorted([*symptoms, *narrow], key=lambda finding: -finding.weight)
    return [*findings[:_MOST_FINDINGS], *_losses(case, alone=not findings)]


def _blame(differences: Sequence[Difference] | None) -> tuple[str | None, str, list[Difference]]:
    """What is to blame, a sentence that says so, and the differences that show it."""
    if differences is None:
        return None, "Its files are not here, so retcal cannot tell the weights from the packaging.", []
    broken = [each for each in differences if each.severity == "broken"][:3]
    trained = [each for each in differences if each.kind == "weights" and each.severity != "cosmetic"]
    # retcal applies no generation setting, so none of those explains a reply.
    packed = [
        each
        for each in differences
        if each.kind not in ("weights", "generation") and each.severity == "changed"
    ]
    if UNSEEN in differences:
        if broken:
            return "packaging", "The packaging is to blame.", broken
        unseen = "retcal cannot see the weights behind a server."
        return None, f"{unseen} The template differs." if packed else unseen, packed
    if broken and broken[0].kind == "weights":
        return "weights", "The weights are to blame.", broken
    if broken and trained:
        return "packaging", "The packaging is to blame, though the weights differ too.", broken
    if broken or (packed and not trained):
        return "packaging", "The weights are the same, so the packaging is to blame.", broken or packed[:3]
    if trained and all(map(_counts_layers, packed)):
        packed = []  # The config only follows the layers that have come or gone.
    if packed:
        return "both", "Both the packaging and the weights differ.", [*packed[:2], *trained[:1]]
    if trained:
        return "weights", "It is packaged alike, so the weights are to blame.", trained[:2]
    return (
        None,
        "The files hold the same model, so look at the engine, dtype or quantization that it runs in.",
        [],
    )


def _counts_layers(difference: Difference) -> bool:
    return bool(difference.settings) and all(name.endswith("_layers") for name in difference.settings)


def _symptoms(case: Case) -> Iterator[_Finding]:
    for check in case.of_kind("health"):
        if check.verdict == "fail" and not check.advisory:
            shows = partial(_misbehaves, check.name)
            fault, advice = health.CHECKS[check.name].FAULT, health.CHECKS[check.name].ADVICE
            worse = list(filter(shows, case.exchanges))
            if check.name == "thinking" and 2 * sum(each.ours.skips_thinking for each in worse) > len(worse):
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
    count = len(case.exchanges)
    if count < _FEWEST_OPENINGS:
        return
    opening, ours = Counter(_opening(each.ours) for each in case.exchanges).most_common(1)[0]
    theirs = Counter(_opening(each.theirs) for each in case.exchanges)
    # Another first word says nothing where the control has a habit of its own. JSON is no mere habit.
    habit = theirs[opening] if opening == "as JSON" else max(theirs.values())
    if not opening or ours - habit < _NARROWER_BY * count:
        return
    sentence = (
        f"It answers in one way, whatever is asked: {ours} of {count} replies open {opening}, "
        f"against {theirs[opening]} for {case.control}."
    )
    # A refusal or another language says more than the word that it starts with.
    weight = (
        (_WEIGHT_OF_JSON if opening == "as JSON" else _WEIGHT_OF_A_WORD) * (ours - theirs[opening]) / count
    )
    yield _Finding(
        "format",
        sentence,
        "mix ordinary chat replies into the training data, or train for fewer steps",
        lambda each: _opening(each.ours) == opening != _opening(each.theirs),
        weight,
    )


def _losses(case: Case, alone: bool) -> Iterator[_Finding]:
    """`alone`: nothing else explains the fail."""
    skills = case.of_kind("skill")
    lost = sorted((check for check in skills if check.verdict == "fail"), key=lambda check: check.points or 0)
    advice = f"mix examples of {listing(check.name for check in lost)} into the training data, or {_GENTLER}"
    for check in lost[:_MOST_FINDINGS] if alone else ():
        sentence = f"It lost the skill {check.label}: {score_change(check)}. {check.reason}"
        yield _Finding("skill", sentence, advice, partial(_lost_in, check.name))
    if lost and not alone:
        sentence = f"Skills that it lost: {listing(check.label for check in lost)}."
        yield _Finding("skill", sentence, advice, partial(_lost_in, lost[0].name))

    total = case.total
    if total.points is None:
        return
    sentence = f"{case.where}, {score_change(total)}." if case.rule.tolerance is None else named_reason(total)
    if total.cause is Cause.SHARE_LOST:
        sentence += f" {total.reason}"
    if total.verdict == "fail" and skills and not lost:
        fallen = sum((check.points or 0) < 0 for check in skills)
        sentence += f" The loss is spread over {fallen} of {len(skills)} skills, and none stands out."
    yield _Finding("total", sentence, _GENTLER, lambda each: each.lost)


def _lost_in(skill: str, exchange: Exchange) -> bool:
    return exchange.ours.skill == skill and exchange.lost


def _example(case: Case, findings: Sequence[_Finding]) -> Row | None:
    """One that shows the first finding, where the control did well and there is least to read."""

    def rank(exchange: Exchange) -> tuple[int, float, float, int]:
        theirs = exchange.theirs
        return (
            len(theirs.flags),
            -theirs.score,
            exchange.ours.score,
            len(theirs.written.question + theirs.text),
        )

    showing = [each for each in case.exchanges if findings and findings[0].shows(each)]
    return as_example(min(showing, key=rank)) if showing else None
