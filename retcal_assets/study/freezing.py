"""Putting screens into a study, and reading their tasks back."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from itertools import count, islice
from pathlib import Path

from retcal_assets import screens
from retcal_assets.errors import RetcalError
from retcal_assets.hashing import canonical_json, digest
from retcal_assets.names import check_name, listing
from retcal_assets.store import lake_tables as tables
from retcal_assets.store.lake import Changes
from retcal_assets.store.schema import Row
from retcal_assets.study.catalog import Catalog
from retcal_assets.study.folder import Study
from retcal_assets.study.records import StoredScreen
from retcal_assets.tasks import Message, Prompt, Task

UNKNOWN_SKILL = "all"
MAX_SEED = 2**63 - 1


def load_suite(study: Study) -> screens.Suite:
    return screens.load_suite(study.config.suite, study.home)


def reserved_names(catalog: Catalog) -> set[str]:
    """Screens that gates have laid claim to, drawn yet or not."""
    plans = (json.loads(row["plan"]) for row in catalog.rows(tables.ATTEMPTS))
    return {name for plan in plans if not plan["retrospective"] for name in plan["screens"]}


def next_seeds(catalog: Catalog, how_many: int) -> list[int]:
    reserved = reserved_names(catalog)
    drawn = (s.seed for s in catalog.screens.values() if s.seed is not None and s.screen not in reserved)
    candidates = count(max(drawn, default=0) + 1)
    return list(
        islice((n for n in candidates if str(n) not in reserved and str(n) not in catalog.screens), how_many)
    )


def plan_draw(study: Study, suite: screens.Suite, seeds: Sequence[int], role: str, origin: str) -> Changes:
    """Draw the screens that the study lacks. Asking for one that it has changes nothing."""
    catalog, changes = study.catalog(), Changes()
    if max(seeds) > MAX_SEED:
        raise RetcalError(f"A seed is at most {MAX_SEED}.")
    if role != "gate" and (claimed := reserved_names(catalog) & {str(seed) for seed in seeds}):
        raise RetcalError(f"Screen {min(claimed)} belongs to a gate. Choose another seed.")
    for seed in seeds:
        known = catalog.screens.get(str(seed))
        if known and (known.seed, known.suite, known.role) != (seed, suite.identity, role):
            raise RetcalError(
                f"The study already has a screen {seed} ({known.role}, {known.suite or known.origin}). "
                "Choose another seed."
            )
    if new := [seed for seed in seeds if str(seed) not in catalog.screens]:
        for seed, screen in zip(
            new, screens.draw_screens(suite, new, taken_prompts(catalog), _corpora(study)), strict=True
        ):
            _add_frozen(changes, str(seed), screen, role, origin, suite.identity, seed)
    return changes


def plan_files(study: Study, files: Sequence[tuple[str, Path]], role: str | None) -> Changes:
    """Freeze task files under the given names."""
    catalog, changes = study.catalog(), Changes()
    taken, added = taken_prompts(catalog), dict[str, str | None]()
    framing = study.config.suite.model_dump(include={"instruction", "prefill"})
    for name, path in files:
        tasks = screens.read_tasks(path, **framing)
        known = catalog.screens.get(check_name(name, "screen", str(path)))
        check_role(known, role, str(path))
        if stored_hash := added.get(name) or (known and known.screen_sha256):
            if stored_hash == screens.screen_hash(tasks):
                continue
            raise RetcalError(f"{path}: screen {name} is frozen with other tasks. Choose another --name.")
        if known:
            _check_same_tasks(catalog, known, tasks, path)
        screen = screens.freeze_file(path, taken, _corpora(study), **framing)
        _add_frozen(changes, name, screen, known.role if known else role or "calibration", path.name)
        taken |= {screens.prompt_hash(task.prompt): name for task in tasks}
        added[name] = screen.sha256
    return changes


def check_role(known: StoredScreen | None, role: str | None, where: str) -> None:
    if known and role and known.role != role:
        raise RetcalError(
            f"{where}: screen {known.screen} is a {known.role} screen, and a role cannot change."
        )


def add_screen(
    changes: Changes,
    name: str,
    tasks: Sequence[Row] | int,
    role: str,
    origin: str,
    suite: str | None = None,
    seed: int | None = None,
    frozen: screens.Screen | None = None,
) -> StoredScreen:
    """Add a screen from its rows in the `tasks` table, or from its size if no more is known."""
    rows = [] if isinstance(tasks, int) else tasks
    by_id = sorted(rows, key=lambda row: row["task_id"])
    screen = StoredScreen(
        screen=name,
        role=role,
        suite=suite,
        seed=seed,
        size=tasks if isinstance(tasks, int) else len(tasks),
        screen_sha256=frozen.sha256 if frozen else None,
        ids_sha256=ids_hash([row["task_id"] for row in rows]) if rows else None,
        skills=[row["skill"] for row in by_id] or None,
        receipt=canonical_json(frozen.receipt) if frozen else None,
        origin=origin,
    )
    changes.add(tables.SCREENS, [asdict(screen)])
    changes.add(tables.TASKS, [{**row, "screen": name} for row in rows])
    return screen


def ids_hash(task_ids: Sequence[str]) -> str:
    return digest(sorted(task_ids))


def task_rows(catalog: Catalog, screen: StoredScreen) -> list[Row]:
    return catalog.lake.read(tables.TASKS, screen.batch).filter(screen=screen.screen).to_dicts()


def frozen_tasks(catalog: Catalog, name: str) -> list[Task]:
    """A frozen screen's tasks, checked against the hash that it was frozen with."""
    (screen,) = catalog.require_screens([name])
    if not screen.frozen:
        raise RetcalError(
            f"Screen {name} was imported without its tasks. Freeze them with `retcal screen add`."
        )
    tasks = [
        Task(
            Prompt(row["task_id"], tuple(Message(**message) for message in json.loads(row["messages"]))),
            row["skill"],
            row["expected"],
            row["vocabulary"],
            row["level"],
        )
        for row in task_rows(catalog, screen)
    ]
    if screens.screen_hash(tasks) != screen.screen_sha256:
        raise RetcalError(f"The tasks of screen {name} in batch {screen.batch} do not match its hash.")
    return tasks


def verify_screens(catalog: Catalog, names: Sequence[str]) -> list[str]:
    """What is wrong with these frozen screens: a hash that does not match, or a prompt that two share."""
    problems, owners = [], dict[str, str]()
    for name in names:
        try:
            for task in frozen_tasks(catalog, name):
                if (owner := owners.setdefault(screens.prompt_hash(task.prompt), name)) != name:
                    problems.append(f"Task {task.task_id} of screen {name} is also on screen {owner}.")
        except RetcalError as error:
            problems.append(str(error))
    return problems


def _add_frozen(
    changes: Changes,
    name: str,
    screen: screens.Screen,
    role: str,
    origin: str,
    suite: str | None = None,
    seed: int | None = None,
) -> None:
    rows = [
        {
            "task_id": task.task_id,
            "skill": task.skill,
            "prompt": task.prompt.question,
            "expected": task.expected,
            "messages": json.dumps(task.prompt.chat(), ensure_ascii=False),
            "prompt_sha256": screens.prompt_hash(task.prompt),
            "vocabulary": task.vocabulary,
            "level": task.level,
        }
        for task in screen.tasks
    ]
    add_screen(changes, name, rows, role, origin, suite, seed, screen)


def _check_same_tasks(catalog: Catalog, known: StoredScreen, tasks: Sequence[Task], path: Path) -> None:
    answers = {task.task_id: task.expected for task in tasks}
    differing = [
        row["task_id"]
        for row in task_rows(catalog, known)
        if row["task_id"] not in answers or row["expected"] not in (None, answers[row["task_id"]])
    ]
    if differing or len(tasks) != known.size:
        cause = f"these differ: {listing(differing)}" if differing else f"{known.size}, not {len(tasks)}"
        raise RetcalError(
            f"{path}: the study has results for a screen {known.screen} of other tasks ({cause})."
        )


def taken_prompts(catalog: Catalog) -> dict[str, str]:
    taken: dict[str, str] = {}
    for batch in sorted({screen.batch for screen in catalog.screens.values() if screen.frozen}):
        rows = catalog.lake.read(tables.TASKS, batch).select("prompt_sha256", "screen").drop_nulls()
        taken.update(rows.iter_rows())
    return taken


def _corpora(study: Study) -> list[Path]:
    return [study.path(corpus) for corpus in study.config.suite.corpora]
