"""Freezing the user's own tasks: a file as a screen, or as a fixed set that serves gate after gate."""

import json
import logging
import os
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from retcal_assets import suites
from retcal_assets.errors import RetcalError
from retcal_assets.evaluation.imports.matching import suffixed
from retcal_assets.evaluation.imports.prompts import asks
from retcal_assets.evaluation.tasks.scorers import checked_scorer, set_scorer
from retcal_assets.evaluation.tasks.screens import (
    add_screen,
    check_role,
    corpora,
    remove_screen,
    scored_tasks,
    taken_prompts,
    task_rows,
)
from retcal_assets.hashing import digest
from retcal_assets.models.pinning import recorded
from retcal_assets.names import check_name, listing, name_from
from retcal_assets.scoring import BY_A_MODEL, JUDGE, SIMILAR, UNSCORED
from retcal_assets.store.catalog import Catalog
from retcal_assets.store.records import BENCHMARK, StoredScreen
from retcal_assets.store.schema import Row
from retcal_assets.store.study import Study
from retcal_assets.suites.task_files import TaskFile
from retcal_assets.tasks import Task

log = logging.getLogger(__name__)

_SHOWN = 600


def layout_for(study: Study, columns: Sequence[str], scorer: str | None, last_turn: bool) -> suites.Layout:
    """What the command line says, as in `answer=Result`, over what `study.toml` does."""
    given: dict[str, list[str]] = {}
    for column in columns:
        if "=" not in column:
            raise RetcalError(f"--column takes ROLE=NAME, such as answer=Result, and not {column!r}.")
        role, _, name = column.partition("=")
        given.setdefault(role.strip().lower(), []).append(name)
    config = study.config.suite
    mapping = config.columns | {role: ",".join(names) for role, names in given.items()}
    return suites.Layout(mapping, scorer or config.scorer, last_turn or config.last_turn)


def freeze_files(
    study: Study, paths: Sequence[Path], given_name: str | None, role: str | None, layout: suites.Layout
) -> list[str]:
    """Freeze task files, one screen each, and name them. Adding a file again can change its scorer."""
    if given_name is not None and len(paths) > 1:
        raise RetcalError("--name names one screen, so it goes with one file.")
    names = [suites.name_for_file(path) if given_name is None else given_name for path in paths]
    with study.writing() as (catalog, batch):
        taken = taken_prompts(catalog)
        added: dict[str, str] = {}  # The hash of each screen so far.
        for name, path in zip(names, paths, strict=True):
            read = _read(study, path, layout)
            tasks = _tasks_of(read)
            known = catalog.screens.get(check_name(name, "screen", str(path)))
            check_role(known, role, str(path))
            stored_hash = added.get(name) or (known and known.screen_sha256)
            if stored_hash:
                if stored_hash != suites.screen_hash(tasks):
                    raise RetcalError(
                        f"{path}: screen {name} is frozen with other tasks. Choose another --name, or "
                        "`retcal screen remove` it. `retcal regrade --scorer` changes only its scorer."
                    )
            else:
                if known:
                    _check_same_tasks(catalog, known, tasks, path)
                screen = suites.freeze_tasks(read.located, taken, corpora(study))
                add_screen(batch, name, screen, known.role if known else role or "calibration", path.name)
                taken |= {suites.prompt_hash(task.prompt): name for task in tasks}
            if name not in added and (layout.scorer or not stored_hash):
                set_scorer(catalog, batch, name, checked_scorer(read.scorer, study.home), study.home, tasks)
            added[name] = suites.screen_hash(tasks)
    return names


def fix_files(study: Study, paths: Sequence[Path], layout: suites.Layout) -> list[str]:
    """Each file's screen. All are read first, so that a bad one changes nothing."""
    layout = replace(layout, free_text=True)
    files = []
    for path in paths:
        files += _by_kind(path.expanduser().absolute(), _read(study, path.expanduser(), layout))
    asked = {suites.screen_hash(_tasks_of(read.with_plain_scorers())) for _, read in files}
    names = []
    for path, read in files:
        read = read.with_plain_scorers()
        origin = recorded(Path(os.path.normpath(path)), study.home)
        name = _name_for(study.catalog(), path, origin, _tasks_of(read), asked)
        names.append(_fix(study, name, read, origin, chosen=bool(layout.scorer)))
    return names


def _by_kind(path: Path, read: TaskFile) -> list[tuple[Path, TaskFile]]:
    """A log in which only some chats have a reply is two benchmarks."""
    prompts = [one for one in read.located if one[1].task.scorer == UNSCORED]
    answered = [one for one in read.located if one[1].task.scorer != UNSCORED]
    if not prompts or not answered:
        return [(path, read)]
    return [
        (path, replace(read, located=answered)),
        (path.with_stem(f"{path.stem}-prompts"), TaskFile(prompts, None)),
    ]


def fix_pool(study: Study, pool: suites.Suite) -> str:
    read = TaskFile([(pool.name, candidate) for candidate in pool.whole], pool.scorer)
    known = study.catalog().screens.get(name_from(pool.name))
    if known and not (known.fixed and known.origin == "pool"):
        raise RetcalError(
            f"The study has another screen {known.screen}. Rename the pool, or `retcal screen remove` it."
        )
    return _fix(study, name_from(pool.name), read, "pool", chosen=True)


def _tasks_of(read: TaskFile) -> list[Task]:
    return [candidate.task for _, candidate in read.located]


def _name_for(
    catalog: Catalog, path: Path, origin: str, tasks: Sequence[Task], asked: Collection[str]
) -> str:
    """The name of this file's earlier version, or else a free one. `asked` has the hashes that must stay."""
    name = suites.name_for_file(path)
    choices = [name, name_from(f"{path.parent.name}-{name}"), suffixed(name, digest(origin)[:8])]
    for choice in choices:
        known = catalog.screens.get(choice)
        if known and known.screen_sha256 not in asked and _is_earlier_version(catalog, known, origin, tasks):
            return choice
    for choice in choices:
        if choice not in catalog.screens:
            return choice
    return suffixed(name, suites.screen_hash(tasks)[:8])


def _is_earlier_version(catalog: Catalog, known: StoredScreen, origin: str, tasks: Sequence[Task]) -> bool:
    """It came from this path, or from a file of this name that asked mostly the same, as a moved one did."""
    if not known.fixed or Path(known.origin).name != Path(origin).name:
        return False
    if known.origin == origin:
        return True
    prompts = {suites.prompt_hash(task.prompt) for task in tasks}
    shared = sum(suites.prompt_hash(task.prompt) in prompts for task in scored_tasks(catalog, known.screen))
    return 2 * shared >= known.size


def _fix(study: Study, name: str, read: TaskFile, origin: str, chosen: bool) -> str:
    """The screen that holds these tasks, in place of any of that name.

    `chosen`: their scorer is the user's choice, and replaces an earlier one.
    """
    tasks = _tasks_of(read)
    sha256 = suites.screen_hash(tasks)
    same = [stored for stored in study.catalog().screens.values() if stored.screen_sha256 == sha256]
    screen = None if same else suites.freeze_tasks(read.located, {}, corpora(study))
    if same:
        name = same[0].screen
    elif name in study.catalog().screens:
        log.warning(
            "%s has changed, so every model must answer it again.",
            Path(origin).name,
        )
        for stored in study.catalog().screens.values():
            if stored.benchmark == name:
                remove_screen(study, stored.screen)
    with study.writing() as (catalog, batch):
        if screen:
            add_screen(batch, name, screen, "gate", origin, BENCHMARK + name)
        # Whether prose goes to a judge is up to each check.
        earlier = catalog.scorers.get(name, {}).get("scorer")
        if (
            screen
            or chosen
            or earlier == JUDGE
            or (read.scorer in BY_A_MODEL and earlier in ("exact", SIMILAR))
        ):
            set_scorer(catalog, batch, name, checked_scorer(read.scorer, study.home), study.home, tasks)
    return name


def preview(catalog: Catalog, name: str) -> list[str]:
    """A heading, and the screen's first task line by line."""
    first, *rest = scored_tasks(catalog, name)
    lines = [f"Screen {name} has {1 + len(rest):,} tasks. The model will see task {first.task_id} as:"]
    for message in first.prompt.messages:
        content = f"{message.content}\n{message.tool_calls}" if message.tool_calls else message.content
        cut = content if len(content) <= 2 * _SHOWN else f"{content[:_SHOWN]} [...] {content[-_SHOWN:]}"
        lines.append(f"[{message.role}]")
        lines += ["  (a picture)"] * len(message.images)
        lines += [f"  {line}" for line in cut.splitlines()]
    tools = first.prompt.offered().get("tools")
    if tools:
        lines.append(f"Tools: {listing(tool['function']['name'] for tool in tools)}")
    answers = [first.expected, *json.loads(first.aliases or "[]")]
    scorers = Counter(task.scorer or catalog.config.grading.rule for task in (first, *rest))
    names = list(scorers)
    if len(scorers) > 1:
        names = [f"{name} ({count:,} tasks)" for name, count in scorers.items()]
    return [*lines, f"Answer: {listing(answer[:_SHOWN] for answer in answers)}", f"Scorer: {listing(names)}"]


def _read(study: Study, path: Path, layout: suites.Layout) -> TaskFile:
    return suites.read_task_file(path, layout, study.config.suite.instruction, study.config.suite.prefill)


def _is_same_task(imported: Row, task: Task | None) -> bool:
    """As far as the imported results told of it."""
    if task is None or imported["expected"] not in (None, task.expected):
        return False
    return not imported["prompt"] or asks(imported["prompt"], task.prompt.question)


def _check_same_tasks(catalog: Catalog, known: StoredScreen, tasks: Sequence[Task], path: Path) -> None:
    by_id = {task.task_id: task for task in tasks}
    rows = task_rows(catalog, known)
    differing = [row["task_id"] for row in rows if not _is_same_task(row, by_id.get(row["task_id"]))]
    if differing or len(tasks) != known.size:
        cause = f"these differ: {listing(differing)}" if differing else f"{known.size}, not {len(tasks)}"
        raise RetcalError(
            f"{path}: the study has results for a screen {known.screen} of other tasks ({cause})."
        )
