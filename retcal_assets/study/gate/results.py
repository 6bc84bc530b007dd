"""The record of a finished attempt: each control's comparison, the checks, and the explanation."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, fields, replace
from math import prod
from statistics import fmean

from retcal_assets.arms.packaging import UNSEEN
from retcal_assets.errors import RetcalError
from retcal_assets.names import listing
from retcal_assets.stats.compare import Comparison
from retcal_assets.stats.intervals import Interval
from retcal_assets.stats.judgement import Judgement, worst
from retcal_assets.stats.noise import noise_from_pairs
from retcal_assets.stats.planning import ErrorRates, error_rates, tolerance_rates
from retcal_assets.store.catalog import Catalog
from retcal_assets.store.schema import Row
from retcal_assets.study.comparison import describe, empty_counts
from retcal_assets.study.gate import checks
from retcal_assets.study.gate.attempts import Attempt, Party
from retcal_assets.study.gate.cases import Case
from retcal_assets.study.gate.explanation import explain
from retcal_assets.study.gate.verdicts import decide
from retcal_assets.study.pairing import Pairing

_UNRUN = "It could not be run."


def settle(catalog: Catalog, attempt: Attempt, uses: Mapping[str, int]) -> Row:
    """The result to record. `uses` counts the gates that each screen has served."""
    against, cases, warnings, authenticated = {}, dict[str, list[Case]](), list[str](), True
    engines: dict[str, str] = {}
    for control in attempt.controls:
        outcomes = {}
        for part in attempt.parts():
            pairing, judgement = decide(catalog, part, control.name)
            if judgement.more and not any(map(attempt.broken, attempt.differences)):
                raise RetcalError(
                    f"The gate of {attempt.arm.name} still lacks cells. Ask again to resume it."
                )
            outcomes[part.part] = outcome = (
                _unrun(part) if judgement.more else _outcome(part, pairing, judgement)
            )
            cases.setdefault(control.name, []).append(_case(part, pairing, judgement, outcome))
            warnings += _warnings(attempt, control, pairing)
            authenticated &= pairing.authenticated
            engines |= pairing.engines
        outcome = _together(outcomes, attempt.policy.advisory) if attempt.benchmarks else outcome
        if attempt.broken(control.name):
            reason = f"{checks.packaging_check(attempt.differences[control.name]).reason} {outcome['reason']}"
            outcome |= {"verdict": "fail", "reason": reason, "tasks_needed": None}
        against[control.name] = outcome
    if lost := catalog.lake.accepted_losses():
        warnings.append(f"The study lost batch {listing(lost)}, so its record of attempts may be incomplete.")
    used = {name for result in against.values() for name in result["screens"]}
    verdict = worst(result["verdict"] for result in against.values())
    deciding = min(
        (name for name in against if against[name]["verdict"] == verdict),
        key=lambda name: against[name]["pooled_delta"] or 0,
    )
    found = {name: [check for case in own for check in case.checks] for name, own in cases.items()}
    for name, differences in attempt.differences.items():
        found[name].append(checks.packaging_check(differences))
    uses = {name: uses[name] for name in attempt.screens if attempt.retrospective}
    return {
        "verdict": verdict,
        "screens": [name for name in attempt.screens if name in used or attempt.retrospective],
        "authenticated": authenticated and not any(UNSEEN in each for each in attempt.differences.values()),
        "engines": engines,
        "against": against,
        "checks": [{**vars(check), "against": name} for name in found for check in found[name]],
        "differences": [
            {**each._asdict(), "against": name}
            for name, found in attempt.differences.items()
            for each in found
        ],
        "explanation": {**explain(cases[deciding], verdict, uses), "against": deciding},
        "fit": attempt.fit,
        "uses": uses,
        "warnings": list(dict.fromkeys(warnings)),
    }


def voided(result: Row, cause: str) -> Row:
    """A pass as it stands once its screens are known not to count."""
    reason = f"This pass is void: {cause}. Gate on screens that the arm has not seen, as --redraw draws them."
    void = {"verdict": "undecided", "reason": reason}
    against = {name: outcome | void for name, outcome in result["against"].items()}
    unexplained = {"checks": checks.total_checks(against), "explanation": None}
    return result | {"verdict": "undecided", "void": cause, "against": against, **unexplained}


def _together(outcomes: Mapping[str, Row], advisory: Collection[str]) -> Row:
    """That of the benchmark which decides, with each one's beside it and the error rates of them all."""
    binding = {name: outcome for name, outcome in outcomes.items() if name not in advisory}
    verdict = worst(outcome["verdict"] for outcome in binding.values())
    name = min(
        (name for name, outcome in binding.items() if outcome["verdict"] == verdict),
        key=lambda name: binding[name]["pooled_delta"] / binding[name]["screen_size"],
    )
    rates = [outcome["error_rates"] for outcome in binding.values()]
    # Any benchmark can stop a harmless arm, while a loss on one passes only if that one errs.
    joint = (
        None
        if None in rates
        else binding[name]["error_rates"]
        | {
            "false_fail": min(1.0, sum(rate["false_fail"] for rate in rates)),
            "undecided_no_loss": 1 - prod(1 - rate["undecided_no_loss"] for rate in rates),
            "missed_loss": max(rate["missed_loss"] for rate in rates),
        }
    )
    reason = f"{name}: {binding[name]['reason']}"
    return binding[name] | {"reason": reason, "error_rates": joint, "benchmark": name, "benchmarks": outcomes}


def _outcome(attempt: Attempt, pairing: Pairing, judgement: Judgement) -> Row:
    screens = pairing.screens(attempt.grading)
    if judgement.interval_method == "student_t":
        # The verdict rests on the spread between screens, so its rates must too.
        screens = [replace(screen, skills=None) for screen in screens]
    rule, health, band = judgement.rule, bool(pairing.exchanges), float(attempt.rule.band)
    rates: ErrorRates | None
    if rule.tolerance is not None and judgement.low is not None and judgement.high is not None:
        size, interval = fmean(screen.size for screen in screens), Interval(judgement.low, judgement.high, "")
        rates = tolerance_rates(rule, interval, size, len(screens), attempt.retrospective, health)
        band = rates.loss
    else:
        noise, stored = noise_from_pairs([screens]), len(screens) if attempt.retrospective else None
        rates = error_rates(rule, noise, stored, health) if noise else None
    return {
        **describe(pairing, attempt.grading),
        "empty_replies": empty_counts(pairing),
        # A rule that may stop early needs a wider interval than a plain comparison.
        **{key: getattr(judgement, key) for key in ("low", "high", "interval_method")},
        **{key: getattr(judgement, key) for key in ("verdict", "reason", "tasks_needed")},
        "within_noise": None if judgement.low is None else judgement.low <= 0 <= (judgement.high or 0),
        "error_rates": rates and asdict(rates),
        "band": band,
        "tolerance": rule.tolerance,
    }


def _unrun(attempt: Attempt) -> Row:
    """The keys of an outcome, for an arm that gave no reply."""
    unknown = [field.name for field in fields(Comparison)]
    unknown += ["unparsed", "cap_contacts", "empty_replies", "strict_delta", "lenient_delta", "format_delta"]
    return {
        **dict.fromkeys([*unknown, "exact_test", "tasks_needed", "error_rates"]),
        **{key: [] for key in ("screens", "deltas", "skill_alerts", "arm_correct", "against_correct")},
        "skills": {},
        "unavailable": {"pooled_delta": _UNRUN},
        "screen_size": attempt.size,
        "grading": attempt.grading,
        "verdict": "undecided",
        "reason": _UNRUN,
    }


def _case(attempt: Attempt, pairing: Pairing, judgement: Judgement, outcome: Row) -> Case:
    control, ran = pairing.control, not judgement.more
    differences, exchanges = attempt.differences.get(control), pairing.exchanges if ran else []
    verdict, reason = judgement.total if ran else (judgement.verdict, _UNRUN)
    tasks = sum(screen.size for screen in pairing.screens(attempt.grading))
    figures = (outcome[key] for key in ("pooled_delta", "low", "high"))
    blameless = verdict == "fail" or bool(judgement.risen) or attempt.broken(control)
    found = [
        checks.total_check(verdict, reason, tasks / judgement.used if tasks else attempt.size, *figures),
        *checks.skill_checks(judgement, blameless),
        *checks.health_checks(judgement, exchanges, control),
    ]
    found = checks.in_doubt(found, judgement.reason) if judgement.doubted else found
    # A lone log or task file is a benchmark too, though the rule for a total judges it.
    lone = len(attempt.screens) == 1 and attempt.retrospective and pairing.cells[0][0].seed is None
    benchmark = attempt.part if attempt.benchmarks else attempt.screens[0] if lone else None
    found = checks.under_policy(found, benchmark, attempt.policy.advisory)
    left_out = (attempt.fit or {}).get("left_out", {})
    return Case(
        pairing.arm,
        control,
        found,
        differences,
        exchanges,
        tasks,
        left_out,
        judgement.rule.tolerance,
        pairing.engine_notice,
        _is_converted(pairing.catalog, pairing.arm),
    )


def _is_converted(catalog: Catalog, arm: str) -> bool:
    pinned = catalog.pinned.get(arm)
    return bool(
        pinned and (pinned.files.gguf or pinned.files.quantization or catalog.setup.precision(arm)[1])
    )


def _warnings(attempt: Attempt, control: Party, pairing: Pairing) -> Sequence[str]:
    warnings = [each for each in pairing.warnings() if each != pairing.engine_notice]
    if pairing.may_repeat_unseen:
        warnings.append(
            "The screens have the same task ids and no prompts, and are taken to hold different tasks. If "
            "they repeat the same ones, this verdict counts each too often: import a prompt column too."
        )
    if pairing.authenticated and control.marks == attempt.arm.marks:
        warnings.append(
            f"{attempt.arm.name} has the same weights, dtype and quantization as {control.name}, so the two "
            "share their cells and cannot differ."
        )
    return warnings
