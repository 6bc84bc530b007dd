"""The record of a finished attempt: each control's comparison, the checks, and the explanation."""

from collections.abc import Sequence
from dataclasses import asdict, fields, replace

from retcal_assets.errors import RetcalError
from retcal_assets.names import listing
from retcal_assets.stats.compare import Comparison
from retcal_assets.stats.judgement import Judgement, worst
from retcal_assets.stats.noise import noise_from_pairs
from retcal_assets.stats.planning import error_rates
from retcal_assets.store.catalog import Catalog
from retcal_assets.store.schema import Row
from retcal_assets.study.comparison import describe, empty_counts
from retcal_assets.study.gate import checks
from retcal_assets.study.gate.attempts import Attempt, Party
from retcal_assets.study.gate.explanation import Case, explain
from retcal_assets.study.gate.verdicts import decide
from retcal_assets.study.pairing import Pairing

_UNRUN = "It could not be run."


def settle(catalog: Catalog, attempt: Attempt) -> Row:
    """The result to record."""
    against, cases, warnings, authenticated = {}, {}, list[str](), True
    for control in attempt.controls:
        pairing, judgement = decide(catalog, attempt, control.name)
        if judgement.more and not any(map(attempt.broken, attempt.differences)):
            raise RetcalError(f"The gate of {attempt.arm.name} still lacks cells. Ask again to resume it.")
        outcome = _unrun(attempt) if judgement.more else _outcome(attempt, pairing, judgement)
        cases[control.name] = case = _case(attempt, pairing, judgement, outcome)
        if attempt.broken(control.name):
            outcome |= {
                "verdict": "fail",
                "reason": f"{case.checks[-1].reason} {outcome['reason']}",
                "tasks_needed": None,
            }
        against[control.name] = outcome
        warnings += _warnings(attempt, control, pairing)
        authenticated &= pairing.authenticated
    if lost := catalog.lake.accepted_losses():
        warnings.append(f"The study lost batch {listing(lost)}, so its record of attempts may be incomplete.")
    used = {name for result in against.values() for name in result["screens"]}
    verdict = worst(result["verdict"] for result in against.values())
    deciding = min(
        (name for name in against if against[name]["verdict"] == verdict),
        key=lambda name: against[name]["pooled_delta"] or 0,
    )
    return {
        "verdict": verdict,
        "screens": [name for name in attempt.screens if name in used or attempt.retrospective],
        "authenticated": authenticated,
        "against": against,
        "checks": [{**vars(check), "against": name} for name, case in cases.items() for check in case.checks],
        "differences": [
            {**each._asdict(), "against": name}
            for name, found in attempt.differences.items()
            for each in found
        ],
        "explanation": {**explain(cases[deciding], verdict), "against": deciding},
        "fit": attempt.fit,
        "warnings": list(dict.fromkeys(warnings)),
    }


def voided(result: Row, cause: str) -> Row:
    """A pass as it stands once its screens are known not to count."""
    reason = f"This pass is void: {cause}. Gate on screens that the arm has not seen, as --redraw draws them."
    void = {"verdict": "undecided", "reason": reason}
    against = {name: outcome | void for name, outcome in result["against"].items()}
    unexplained = {"checks": checks.total_checks(against), "explanation": None}
    return result | {"verdict": "undecided", "void": cause, "against": against, **unexplained}


def _outcome(attempt: Attempt, pairing: Pairing, judgement: Judgement) -> Row:
    screens = pairing.screens(attempt.grading)
    if judgement.interval_method == "student_t":
        # The verdict rests on the spread between screens, so its rates must too.
        screens = [replace(screen, skills=None) for screen in screens]
    noise, stored = noise_from_pairs([screens]), len(screens) if attempt.retrospective else None
    return {
        **describe(pairing, attempt.grading),
        "empty_replies": empty_counts(pairing),
        # A rule that may stop early needs a wider interval than a plain comparison.
        **{key: getattr(judgement, key) for key in ("low", "high", "interval_method")},
        **{key: getattr(judgement, key) for key in ("verdict", "reason", "tasks_needed")},
        "within_noise": None if judgement.low is None else judgement.low <= 0 <= (judgement.high or 0),
        "error_rates": noise and asdict(error_rates(judgement.rule, noise, stored, bool(pairing.exchanges))),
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
        *([] if differences is None else [checks.packaging_check(differences)]),
    ]
    found = checks.in_doubt(found, judgement.reason) if judgement.doubted else found
    return Case(
        pairing.arm, control, found, differences, exchanges, tasks, (attempt.fit or {}).get("left_out", {})
    )


def _warnings(attempt: Attempt, control: Party, pairing: Pairing) -> Sequence[str]:
    warnings = pairing.warnings()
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
