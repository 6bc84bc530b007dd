"""The report: one HTML file that needs nothing else, and may ask for nothing else."""

import base64
import hashlib
import os
from datetime import UTC, datetime
from functools import partial
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from retcal_assets.errors import RetcalError
from retcal_assets.evaluation.verdicts.recording import current_history
from retcal_assets.files.atomic import write_whole
from retcal_assets.messages import printable
from retcal_assets.names import counted
from retcal_assets.report.calibration import delta_figures, rate_figures
from retcal_assets.report.choices import curve_figures, ladder_figures
from retcal_assets.report.evidence import gather
from retcal_assets.report.findings import find
from retcal_assets.report.flips import MOST_LOST_SKILLS, find_flips
from retcal_assets.report.gates import show_gates
from retcal_assets.report.glossary import Glossary
from retcal_assets.report.provenance import provenance_figures
from retcal_assets.report.skills import skill_figures
from retcal_assets.report.trades import shown_repairs
from retcal_assets.sharing import Redactor
from retcal_assets.store.study import SETTINGS_FILE, Study


def write_report(study: Study, path: Path) -> None:
    """Replace `path` whole or not at all. Nothing else is written."""
    _refuse_own_files(study, Path(os.path.realpath(path)))
    write_whole(path, _render(study).encode(errors="backslashreplace"), "the report")


def _refuse_own_files(study: Study, target: Path) -> None:
    own = [study.home / SETTINGS_FILE, study.home / "data", study.scratch, study.warehouse]
    own.append(study.warehouse.with_name(f"{study.warehouse.name}.wal"))
    # Some file systems ignore case.
    folded = Path(str(target).casefold())
    if any(folded.is_relative_to(os.path.realpath(path).casefold()) for path in own):
        raise RetcalError(f"{target} is part of the study's own files. Write the report somewhere else.")


def _render(study: Study) -> str:
    catalog = study.catalog()
    evidence = gather(catalog, current_history(study))
    script = _package_file("page.js")
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=partial(_shown, evidence.redactor),
    )
    return environment.get_template("page.html.jinja").render(
        name=study.home.name,
        extent=counted(len(catalog.arms), "model"),
        written=datetime.now(UTC).strftime("%Y-%m-%d %H:%M UTC"),
        version=version("retcal"),
        style=Markup(_package_file("page.css")),
        script=Markup(script),
        script_sha256=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        findings=find(evidence),
        gates=show_gates(evidence),
        repairs=shown_repairs(evidence),
        deltas=delta_figures(evidence),
        skills=skill_figures(evidence),
        rates=rate_figures(evidence),
        flips=find_flips(evidence),
        provenance=provenance_figures(catalog),
        curves=curve_figures(evidence),
        ladders=ladder_figures(evidence),
        glossary=Glossary(),
        most_lost_skills=MOST_LOST_SKILLS,
        totals_only=bool(evidence.compared) and not any(one.figures.skills for one in evidence.compared),
    )


def _shown(redactor: Redactor, value: object) -> object:
    """Every value on the page passes through here. Markup is the page's own, such as a chart."""
    if type(value) is not str:
        return value
    return printable(redactor.names(value).replace("\r\n", "\n"), "\n\t")


def _package_file(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")
