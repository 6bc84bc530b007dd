"""Which scorer a screen has. It is kept apart from the tasks, so that changing it runs no model."""

from pathlib import Path

from retcal_assets.errors import RetcalError
from retcal_assets.scoring import LIKELIHOODS, SCORERS, answer_fault, is_own
from retcal_assets.store import lake_tables as tables
from retcal_assets.store.catalog import Catalog
from retcal_assets.store.lake import Changes
from retcal_assets.tasks import Task
from retcal_assets.user_code import located, source_hash


def checked_scorer(name: str | None, home: Path) -> str | None:
    """A scorer as the command line or `study.toml` names it."""
    if name is None or name in SCORERS:
        return name
    if not is_own(name):
        raise RetcalError(
            f"There is no scorer {name!r}. Choose from {', '.join(SCORERS)}, or give module:function."
        )
    if source_hash(name := located(name, home), home) is None:
        raise RetcalError(
            f"The scorer {name}: there is no such module in {home}, here, or in the environment."
        )
    return name


def set_scorer(
    catalog: Catalog,
    changes: Changes,
    screen: str,
    scorer: str | None,
    home: Path,
    tasks: list[Task] | None = None,
) -> None:
    """The grades that another scorer gave lapse. `tasks` are checked against the new one."""
    for task in (task for task in tasks or () if not task.scorer):
        if (scorer in LIKELIHOODS) != bool(task.prompt.continuations):
            raise RetcalError(
                f"Screen {screen} cannot change between written replies and likelihoods, which need other runs of "
                "the model. Add its file again, under another --name."
            )
        if fault := answer_fault(scorer, task.expected):
            raise RetcalError(
                f"Screen {screen}, task {task.task_id}: the answer {task.expected[:60]!r} {fault}."
            )
    known = catalog.scorers.get(screen, {})
    version = source_hash(scorer, home) if scorer and is_own(scorer) else None
    if scorer != known.get("scorer") or version not in (None, known.get("version")):
        changes.add(
            tables.SCREEN_CHANGES,
            [{"screen": screen, "scorer": scorer, "version": version, "removed": False}],
        )


def follow_edits(catalog: Catalog, changes: Changes, home: Path) -> None:
    """Two arms must not be graded by two versions of the user's code."""
    for screen, row in catalog.scorers.items():
        set_scorer(catalog, changes, screen, row["scorer"], home)
