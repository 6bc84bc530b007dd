"""A training run as a curve: each check from step to step, and where each loss begins."""

from collections.abc import Mapping, Sequence
from typing import Any

from retcal_assets.evaluation.verdicts.checks import label
from retcal_assets.names import counted
from retcal_assets.stats.verdict import Cause, worst
from retcal_assets.store.schema import Row

Result = Mapping[str, Any]
_WORTH_A_COLUMN = 5
"""Points, for a health check."""


def _gates(result: Row) -> list[Row]:
    return [result, *filter(None, [result.get("other_gate")])]


def _checks(result: Result) -> dict[str, Row]:
    fresh_first = sorted(_gates(dict(result)), key=lambda gate: gate["retrospective"])
    return {label(check): check for gate in fresh_first for check in gate["checks"]}


def _shows_loss(check: Row) -> bool:
    """It fails, or it is a skill that fell significantly along with the others."""
    if check["kind"] == "skill":
        return bool(check["verdict"] == "fail" or check["cause"] == Cause.FELL_WITH_THE_REST)
    return bool(check["verdict"] == "fail" and not check["advisory"])


def _overturned_to(result: Result) -> str | None:
    """A pass on the shared screens does not stand alone once its confirmation has gone another way."""
    later = [
        other["verdict"]
        for gate in _gates(dict(result))
        for other in gate["other_attempts"]
        if other["confirms"] and other["verdict"] != "pass" and other["against"] == list(gate["against"])
    ]
    return str(later[-1]) if later and result["verdict"] == "pass" else None


def _verdict(result: Result) -> str:
    return f"pass, then {later}" if (later := _overturned_to(result)) else str(result["verdict"])


def checkpoint_results(gates: Sequence[Row]) -> tuple[list[Row], Row | None]:
    """One for each checkpoint, and the last confirmation. With task files it has two, and the worse holds the other."""
    by_arm: dict[str, list[Row]] = {}
    for gate in (gate for gate in gates if not gate["confirms"]):
        by_arm.setdefault(gate["arm"], []).append(gate)
    results = []
    for own in by_arm.values():
        verdict = worst(gate["verdict"] for gate in own)
        first, *rest = sorted(own, key=lambda gate: (gate["verdict"] != verdict, not gate["retrospective"]))
        results.append(first | {"other_gate": next(iter(rest), None)})
    return results, next((gate for gate in reversed(gates) if gate["confirms"]), None)


def telling(results: Sequence[Row], confirmation: Row | None) -> list[Row]:
    """The gates worth telling in full: the first that fails, and the confirmation."""
    failing = [each for each in results if each["verdict"] == "fail"]
    return [*failing[:1], confirmation] if confirmation else failing[:1] or list(results[-1:])


def deciding(answer: Result) -> list[Row]:
    """The gates that the verdict on a run rests on."""
    results, confirmation = answer["results"], answer["confirmation"]
    if not confirmation:
        return list(results)
    picked = (gate for each in results if each["arm"] == confirmation["arm"] for gate in _gates(each))
    own_model = results[-1:] if answer["verdict"] != confirmation["verdict"] else []
    return [confirmation, *(gate for gate in picked if gate["retrospective"]), *own_model]


def series(results: Sequence[Result]) -> list[Row]:
    """The totals, each skill, and the health checks that move. `points` has None where a checkpoint lacks one."""
    found = [_checks(result) for result in results]
    kinds = {
        name: check["kind"]
        for checks in found
        for name, check in checks.items()
        if check["points"] is not None
    }
    lines: list[Row] = []
    for name, kind in kinds.items():
        lost = [name in checks and _shows_loss(checks[name]) for checks in found]
        line: Row = {"name": name, "kind": kind, "lost": lost}
        for key in ("points", "low", "high"):
            line[key] = [checks.get(name, {}).get(key) for checks in found]
        lines.append(line)
    benchmarks = {name for checks in found for name, check in checks.items() if check.get("benchmark")}
    return [
        line
        for line in lines
        if line["kind"] in ("total", "benchmark")
        or any(line["lost"])
        or (line["kind"] == "skill" and line["name"] not in benchmarks)
        or (line["kind"] == "health" and any(abs(each or 0) >= _WORTH_A_COLUMN for each in line["points"]))
    ]


def onsets(results: Sequence[Result]) -> list[Row]:
    """The first checkpoint at which each check shows a loss on the shared screens."""
    first: dict[str, Row] = {}
    for before, result in zip([None, *results], results, strict=False):
        for name, check in _checks(result).items():
            if _shows_loss(check):
                where = {"arm": result["arm"], "step": result["step"], "after": before and before["step"]}
                first.setdefault(name, {"name": name, "kind": check["kind"], **where})
    return list(first.values())


def curve_table(results: Sequence[Result]) -> tuple[list[str], list[list[str]]]:
    """A row for each checkpoint. A star marks a loss."""
    lines = series(results)

    def cell(line: Row, index: int) -> str:
        points = line["points"][index]
        if points is None:
            return ""
        star = "*" if line["lost"][index] else ""
        return f"{round(points):+}{star}"

    rows = [
        [result["arm"], str(result["step"]), _verdict(result), *(cell(line, index) for line in lines)]
        for index, result in enumerate(results)
    ]
    return ["checkpoint", "step", "verdict", *(line["name"] for line in lines)], rows


CURVE_NOTE = (
    "Points against the parent: of score, or for a health check, of replies that misbehave. * marks a loss."
)


def onset_lines(results: Sequence[Result]) -> list[str]:
    by_arm: dict[str, list[Row]] = {}
    for onset in onsets(results):
        by_arm.setdefault(onset["arm"], []).append(onset)
    hidden = [
        f"Step {result['step']} failed its confirmation, so a loss may begin there."
        for result in results
        if _overturned_to(result) == "fail"
    ]
    beginnings = []
    for own in by_arm.values():
        after = own[0]["after"]
        when = "the first checkpoint" if after is None else f"after step {after}"
        names = ", ".join(onset["name"] for onset in own)
        beginnings.append(f"Loss begins at step {own[0]['step']}, {when}: {names}.")
    return hidden + beginnings


def pick_lines(results: Sequence[Result], confirmation: Result | None) -> list[str]:
    if not confirmation:
        if any(result["verdict"] == "pass" for result in results):
            return [
                "There is no pick, since no checkpoint that passes is confirmed.",
                "Next: `retcal check BASE RUN_FOLDER` confirms one, unless each has failed that before.",
            ]
        return ["There is no pick, since no checkpoint passes.", "Next: save earlier, or train more gently."]
    arm, count = confirmation["arm"], len(confirmation["screens"])
    screens = f"{counted(count, 'fresh screen')} that no checkpoint had seen"
    if confirmation["verdict"] != "pass":
        return [
            f"There is no pick. {arm} passed on the shared screens, but was not confirmed on {screens}: "
            f"{confirmation['verdict']}.",
            "Next: --redraw tries the next best checkpoint. This attempt stays on record, so that one must pass twice.",
        ]
    twice = ""
    if confirmation["confirms"] > 1:
        twice = " It passed twice, since an earlier confirmation in this run did not pass."
    return [f"Pick: {arm}, at step {confirmation['step']}, confirmed on {screens}.{twice}"]
