"""Which scorer a screen has. It is kept apart from the tasks, so that changing it runs no model."""

from pathlib import Path

from retcal_assets.errors import RetcalError
from retcal_assets.hashing import digest
from retcal_assets.scoring import LIKELIHOODS, answer_fault, installed_scorers, is_custom, scorer_names
from retcal_assets.store import lake_tables as tables
from retcal_assets.store.catalog import Catalog
from retcal_assets.store.lake import Changes
from retcal_assets.tasks import Task
from retcal_assets.user_code import is_import_path, located, source_hash


def checked_scorer(name: str | None, home: Path) -> str | None:
    """A scorer as the command line or `study.toml` names it."""
    known = scorer_names()
    if name is None or name in known:
        return name
    if not is_import_path(name):
        raise RetcalError(
            f"There is no scorer {name!r}. Choose from {', '.join(known)}, or give module:function."
        )
    name = located(name, home)
    if source_hash(name, home) is None:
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
    for task in tasks or ():
        if task.scorer:  # Its own scorer stays.
            continue
        if (scorer in LIKELIHOODS) != bool(task.prompt.continuations):
            raise RetcalError(
                f"Screen {screen} cannot change between written replies and likelihoods, which need other runs of "
                "the model. Add its file again, under another --name."
            )
        fault = answer_fault(scorer, task.expected)
        if fault:
            raise RetcalError(
                f"Screen {screen}, task {task.task_id}: the answer {task.expected[:60]!r} {fault}."
            )
    known = catalog.scorers.get(screen, {})
    version = _code_version(catalog, screen, scorer, home)
    if scorer != known.get("scorer") or version not in (None, known.get("version")):
        changes.add(
            tables.SCREEN_CHANGES,
            [{"screen": screen, "scorer": scorer, "version": version, "removed": False}],
        )


def follow_edits(catalog: Catalog, changes: Changes, home: Path) -> None:
    """Two arms must not be graded by two versions of a plugin, or of the user's code."""
    for screen in screens_to_follow(catalog):
        set_scorer(catalog, changes, screen, catalog.scorers.get(screen, {}).get("scorer"), home)


def screens_to_follow(catalog: Catalog) -> list[str]:
    """Those that code from outside retcal may grade. Any task can name a plugin as its scorer."""
    if installed_scorers():
        return [name for name, screen in catalog.screens.items() if screen.frozen]
    return list(catalog.scorers)


def _code_version(catalog: Catalog, screen: str, scorer: str | None, home: Path) -> str | None:
    """Of all outside code that grades the screen. None if there is none, or some is gone: its grades then stand."""
    plugins = installed_scorers()
    names = {scorer, *_named_by_tasks(catalog, screen)} if plugins else {scorer}
    versions = []
    for name in sorted(filter(None, names)):
        if name in plugins:
            versions.append(plugins[name].fingerprint())
        elif is_custom(name):
            version = source_hash(name, home)
            if version is None:
                return None
            versions.append(version)
    if not versions:
        return None
    return versions[0] if len(versions) == 1 else digest(versions)[:12]


def _named_by_tasks(catalog: Catalog, screen: str) -> list[str | None]:
    """Nothing for a screen that is only now being added. `follow_edits` comes to it before it is graded."""
    stored = catalog.screens.get(screen)
    if stored is None or not stored.frozen:
        return []
    tasks = catalog.lake.read(tables.TASKS, stored.batch).filter(screen=screen)
    return tasks["scorer"].unique().to_list()
