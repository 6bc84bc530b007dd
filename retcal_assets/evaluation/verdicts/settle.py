"""The record of a finished attempt: each control's comparison, the checks, and the explanation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from retcal_assets.errors import RetcalError
from retcal_assets.evaluation.advice.cases import Case
from retcal_assets.evaluation.advice.explanation import explain
from retcal_assets.evaluation.decide import Decision, decide
from retcal_assets.evaluation.evidence.method import scorer_of, suite_name
from retcal_assets.evaluation.evidence.pairing import Pairing
from retcal_assets.evaluation.evidence.shortfalls import tasks_left_out
from retcal_assets.evaluation.file_checks import file_checks
from retcal_assets.evaluation.plans.plan import Attempt, Party
from retcal_assets.evaluation.reply_checks import reply_checks, under_policy
from retcal_assets.evaluation.verdicts.checks import Check, total_checks, total_figures
from retcal_assets.evaluation.verdicts.outcomes import outcome_of, together
from retcal_assets.models.packaging import UNSEEN
from retcal_assets.names import listing
from retcal_assets.stats.verdict import worst
from retcal_assets.store.catalog import Catalog
from retcal_assets.store.schema import Row


@dataclass(frozen=True)
class _Against:
    """An attempt against one control."""

    control: Party
    outcome: Row
    cases: Sequence[Case]
    files: Sequence[Check]
    pairings: Sequence[Pairing]
    scorers: Mapping[str, str]
    sampling: Sequence[str]

    @property
    def checks(self) -> list[Check]:
        return [*(check for case in self.cases for check in case.checks), *self.files]


def settle(catalog: Catalog, attempt: Attempt, uses: Mapping[str, int]) -> Row:
    """The result to record. `uses` counts the gates that each screen has served."""
    controls = [_against(catalog, attempt, control) for control in attempt.controls]
    verdict = worst(each.outcome["verdict"] for each in controls)
    deciding = min(
        (each for each in controls if each.outcome["verdict"] == verdict),
        key=lambda each: each.outcome["pooled_delta"] or 0,
    )
    uses = {name: uses[name] for name in attempt.screens if attempt.retrospective}
    explanation = explain(deciding.cases, deciding.files, verdict, uses)

    checks, differences, left_out, used = list[Row](), list[Row](), list[Row](), set[str]()
    engines: dict[str, str] = {}
    authenticated = not any(UNSEEN in each for each in attempt.differences.values())
    for each in controls:
        against = {"against": each.control.name}
        checks += [vars(check) | against for check in each.checks]
        differences += [one._asdict() | against for one in attempt.differences.get(each.control.name, ())]
        used.update(each.outcome["screens"])
        for case, pairing in zip(each.cases, each.pairings, strict=True):
            left_out += map(vars, case.tasks_left_out)
            engines |= pairing.engines
            authenticated &= pairing.authenticated
    return {
        "verdict": verdict,
        "screens": [name for name in attempt.screens if name in used or attempt.retrospective],
        "authenticated": authenticated,
        "engines": engines,
        "against": {each.control.name: each.outcome for each in controls},
        "checks": checks,
        "differences": differences,
        "explanation": explanation | {"against": deciding.control.name},
        "fit": attempt.fit,
        "left_out": left_out,
        "scorers": deciding.scorers,
        "sampling": "; ".join(dict.fromkeys(deciding.sampling)) or None,
        "uses": uses,
        "warnings": _warnings(catalog, attempt, controls),
    }


def voided(result: Row, cause: str) -> Row:
    """A pass as it stands once its screens are known not to count."""
    reason = f"This pass is void: {cause}. Gate on screens that the arm has not seen, as --redraw draws them."
    void = {"verdict": "undecided", "reason": reason}
    against = {name: outcome | void for name, outcome in result["against"].items()}
    unexplained = {"checks": total_checks(against), "explanation": None}
    return result | {"verdict": "undecided", "void": cause, "against": against, **unexplained}


def _against(catalog: Catalog, attempt: Attempt, control: Party) -> _Against:
    outcomes, scorers = dict[str, Row](), dict[str, str]()
    cases, pairings = list[Case](), list[Pairing]()
    for part in attempt.parts():
        decision = decide(catalog, part, control.name)
        if decision.judgement.more and not attempt.doomed:
            raise RetcalError(f"The gate of {attempt.arm.name} still lacks cells. Ask again to resume it.")
        outcomes[part.part] = outcome_of(part, decision)
        cases.append(_case(part, decision, outcomes[part.part]))
        pairings.append(decision.pairing)
        if decision.pairing.cells:
            scorers[suite_name(part)] = scorer_of(decision.pairing, attempt.grading)
    outcome = together(outcomes, attempt.policy.advisory) if attempt.benchmarks else outcomes[attempt.part]
    files = file_checks(attempt, control.name)
    sampling = [each["sampling"] for each in outcomes.values() if each["sampling"]]
    return _Against(control, _with_files(outcome, files), cases, files, pairings, scorers, sampling)


def _with_files(outcome: Row, files: Sequence[Check]) -> Row:
    for check in files:
        outranks = worst([check.verdict, outcome["verdict"]]) == check.verdict
        if check.verdict != "pass" and not check.advisory and outranks:
            reason = f"{check.reason} {outcome['reason']}"
            outcome = outcome | {"verdict": check.verdict, "reason": reason, "tasks_needed": None}
    return outcome


def _case(part: Attempt, decision: Decision, outcome: Row) -> Case:
    pairing, judgement = decision.pairing, decision.judgement
    tasks = sum(screen.size for screen in pairing.screens(part.grading))
    figures = total_figures(outcome, tasks / judgement.used if tasks else part.size)
    checks = reply_checks(decision, figures, part.broken(pairing.control))
    benchmark = None
    if part.benchmarks:
        benchmark = part.part
    elif part.lone_screen and pairing.cells[0][0].seed is None:
        benchmark = part.screens[0]
    return Case(
        arm=pairing.arm,
        control=pairing.control,
        rule=judgement.rule,
        stored=part.retrospective,
        checks=under_policy(checks, benchmark, part.policy.advisory),
        gaps=decision.binding_gaps,
        differences=part.differences.get(pairing.control),
        exchanges=[] if judgement.more else pairing.exchanges,
        tasks=tasks,
        skills_left_out=(part.fit or {}).get("left_out", {}),
        tasks_left_out=list(tasks_left_out(pairing)),
        engine_notice=pairing.engine_notice,
        converted=_is_converted(pairing.catalog, pairing.arm),
    )


def _is_converted(catalog: Catalog, arm: str) -> bool:
    pinned = catalog.pinned.get(arm)
    return bool(
        pinned and (pinned.files.gguf or pinned.files.quantization or catalog.setup.precision(arm)[1])
    )


def _warnings(catalog: Catalog, attempt: Attempt, controls: Sequence[_Against]) -> list[str]:
    warnings = []
    for each in controls:
        for pairing in each.pairings:
            warnings += _of_pairing(attempt, each.control, pairing)
    lost = catalog.lake.accepted_losses()
    if lost:
        warnings.append(f"The study lost batch {listing(lost)}, so its record of attempts may be incomplete.")
    return list(dict.fromkeys(warnings))


def _of_pairing(attempt: Attempt, control: Party, pairing: Pairing) -> list[str]:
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
