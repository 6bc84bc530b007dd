"""Where the losses lie: net flips by skill and arm."""

from collections.abc import Mapping

from retcal_assets.evaluation.evidence.comparison import PairFigures
from retcal_assets.evaluation.verdicts.record import Outcome
from retcal_assets.names import name_order
from retcal_assets.report import plots
from retcal_assets.report.blocks import Figure, Value, drawn, table_of
from retcal_assets.report.charts import MOST_ARMS
from retcal_assets.report.evidence import Evidence
from retcal_assets.report.plots import Heat

_MOST_SKILLS = 30


def skill_figures(evidence: Evidence) -> list[Figure]:
    calibrated = {one.arm: one.figures for one in evidence.compared if one.in_readout}
    gated: dict[str, PairFigures] = {}
    bases = {control.name for gate in evidence.gates for control in gate.plan.controls}
    for gate in reversed(evidence.gates):
        if not gate.result:
            continue
        for base, outcome in gate.result.against.items():
            name = gate.result.arm if len(bases) == 1 else f"{gate.result.arm} vs {base}"
            gated[name] = _over_benchmarks(outcome)
    return [
        *_heat_map(f"On the calibration screens, against {evidence.catalog.config.parent}", calibrated),
        *_heat_map("In the latest checks", gated),
    ]


def _over_benchmarks(outcome: Outcome) -> PairFigures:
    """With the skills of them all."""
    if len(outcome.benchmarks) < 2:
        return outcome
    skills, alerts = {}, []
    for benchmark, part in outcome.benchmarks.items():
        for skill, flips in part.skills.items():
            name = f"{skill} in {benchmark}" if len(part.skills) > 1 else benchmark
            skills[name] = flips
            if skill in part.skill_alerts:
                alerts.append(name)
    return outcome.model_copy(update={"skills": skills, "skill_alerts": alerts})


def _heat_map(title: str, results: Mapping[str, PairFigures]) -> list[Figure]:
    cells = []
    for name, result in results.items():
        for skill, flips in result.skills.items():
            cells.append(
                Heat(name, skill, flips.gained - flips.lost, flips.tasks, skill in result.skill_alerts)
            )
    if not cells:
        return []
    cells.sort(key=lambda cell: (not cell.alert, cell.net))
    columns = list(dict.fromkeys(cell.column for cell in cells))[:MOST_ARMS]
    skills = list(dict.fromkeys(cell.skill for cell in cells if cell.column in columns))[:_MOST_SKILLS]
    shown = [cell for cell in cells if cell.column in columns and cell.skill in skills]
    shown.sort(key=lambda cell: (name_order(cell.column), name_order(cell.skill)))

    def row(cell: Heat) -> list[Value]:
        flips = results[cell.column].skills[cell.skill]
        return [
            cell.column,
            cell.skill,
            *(f"{count:,}" for count in (flips.tasks, flips.lost, flips.gained)),
            f"{cell.net:+}",
            f"{flips.p_value:.3f}",
            f"{flips.p_adjusted:.3f}",
        ]

    note = f"The chart shows the {len(columns)} models and {len(skills)} skills with the greatest net losses."
    return [
        Figure(
            title,
            "The tasks on which a model scored higher than its base, less those on which it scored lower. "
            "The extra tasks of a skill that was in doubt are left out. "
            + (
                "A star marks a loss in total score that is too large for chance, among so many skills."
                if cells[0].alert
                else "No skill's loss is too large for chance."
            ),
            table_of(
                ["Model", "Skill", "Tasks", "Lost", "Gained", "Net", "p", "Adjusted p"],
                map(row, cells),
                "the lowest",
            ),
            drawn(plots.heat_map, shown),
            note if len(shown) < len(cells) else "",
        )
    ]
