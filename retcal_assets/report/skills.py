"""Where the losses lie: net flips by skill and arm."""

from collections.abc import Mapping

from retcal_assets.evaluation.evidence.comparison import PairFigures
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
    for gate in reversed(evidence.gates):
        if gate.result:
            gated |= {
                f"{gate.result.arm} vs {name}": outcome for name, outcome in gate.result.against.items()
            }
    return [
        *_heat_map(f"On the calibration screens, against {evidence.catalog.config.parent}", calibrated),
        *_heat_map("In the latest gates", gated),
    ]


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

    note = f"The chart shows the {len(columns)} arms and {len(skills)} skills with the greatest net losses."
    return [
        Figure(
            title,
            "The tasks on which an arm scored higher minus those on which it scored lower, over all its screens. "
            + (
                "A star marks a loss in total score that is significant after Holm's correction."
                if cells[0].alert
                else "No skill's loss is significant after Holm's correction."
            ),
            table_of(
                ["Arm", "Skill", "Tasks", "Lost", "Gained", "Net", "p", "Holm p"],
                map(row, cells),
                "the lowest",
            ),
            drawn(plots.heat_map, shown),
            note if len(shown) < len(cells) else "",
        )
    ]
