"""Putting screens into a study, and reading their tasks back."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from itertools import count, islice
from pathlib import Path

from retcal_assets import suites
from retcal_assets.errors import RetcalError
from retcal_assets.evaluation.tasks.scorers import checked_scorer, set_scorer
from retcal_assets.hashing import canonical_json, digest
from retcal_assets.store import lake_tables as tables
from retcal_assets.store.catalog import Catalog
from retcal_assets.store.lake import Changes
from retcal_assets.store.records import StoredScreen
from retcal_assets.store.schema import Row
from retcal_assets.store.study import Study
from retcal_assets.suites.portions import for_probe
from retcal_assets.suites.suite import Candidate
from retcal_assets.tasks import Message, Prompt, Task

UNKNOWN_SKILL = "all"
MAX_SEED = 2**63 - 1
_FIRST_DERIVED_SEED = 10**9


def derived_seed(question: object) -> int:
    """A seed that follows from what is asked, so that asking in a new study folder does not roll the dice again."""
    return _FIRST_DERIVED_SEED + int(digest(question), 16) % _FIRST_DERIVED_SEED


def reserved_names(catalog: Catalog) -> set[str]:
    """Screens that gates have laid claim to, drawn yet or not."""
    names = set()
    for row in catalog.rows(tables.ATTEMPTS):
        plan = json.loads(row["plan"])
        if not plan["retrospective"]:
            names.update(plan["screens"])
        for part in plan.get("benchmarks", {}).values():
            if not part.get("retrospective", True):
                names.update(part["screens"])
    return names


def _is_derived(screen: StoredScreen) -> bool:
    return screen.origin in ("pilot", "gate", "probe")


def next_seeds(catalog: Catalog, how_many: int) -> list[int]:
    """The free ones after the highest so far. The derived seeds of gates and pilots do not count."""
    reserved = reserved_names(catalog)
    highest = 0
    for screen in catalog.screens.values():
        if screen.seed is not None and screen.screen not in reserved and not _is_derived(screen):
            highest = max(highest, screen.seed)
    taken = reserved | catalog.screens.keys()
    free = (seed for seed in count(highest + 1) if str(seed) not in taken)
    return list(islice(free, how_many))


def draw(study: Study, suite: suites.Suite, seeds: Sequence[int] | int, role: str, origin: str) -> list[str]:
    """Draw those of these screens that the study lacks, or that many at the next unused seeds. Name them all."""
    with study.writing() as (catalog, batch):
        seeds = next_seeds(catalog, seeds) if isinstance(seeds, int) else seeds
        _add_drawn(study, catalog, batch, dict.fromkeys(seeds, suite), role, origin)
    return [str(seed) for seed in seeds]


def draw_each(study: Study, sources: Mapping[int, suites.Suite], role: str, origin: str) -> None:
    """The same, where each seed has a suite of its own."""
    with study.writing() as (catalog, batch):
        _add_drawn(study, catalog, batch, sources, role, origin)


def _add_drawn(
    study: Study,
    catalog: Catalog,
    batch: Changes,
    sources: Mapping[int, suites.Suite],
    role: str,
    origin: str,
) -> None:
    if max(sources) > MAX_SEED:
        raise RetcalError(f"A seed is at most {MAX_SEED}.")
    if role != "gate":
        _refuse_reserved(catalog, list(sources))
    for seed, suite in sources.items():
        known = catalog.screens.get(str(seed))
        if known and (known.seed, known.suite, known.role) != (seed, suite.identity, role):
            raise RetcalError(
                f"The study already has a screen {seed} ({known.role}, {known.suite or known.origin}). "
                "Choose another seed."
            )
    new = {seed: suite for seed, suite in sources.items() if str(seed) not in catalog.screens}
    if new:
        drawn = suites.draw_each(new, taken_prompts(catalog), corpora(study))
        for (seed, suite), screen in zip(new.items(), drawn, strict=True):
            add_screen(batch, str(seed), screen, role, origin, suite.identity, seed)
    for seed, suite in sources.items():
        set_scorer(catalog, batch, str(seed), checked_scorer(suite.scorer, study.home), study.home)


def _refuse_reserved(catalog: Catalog, seeds: Sequence[int]) -> None:
    claimed = reserved_names(catalog) & {str(seed) for seed in seeds}
    if claimed:
        raise RetcalError(f"Screen {min(claimed)} belongs to a gate. Choose another seed.")


def check_role(known: StoredScreen | None, role: str | None, where: str) -> None:
    if known and role and known.role != role:
        raise RetcalError(
            f"{where}: screen {known.screen} is a {known.role} screen, and a role cannot change."
        )


def add_screen(
    changes: Changes,
    name: str,
    tasks: suites.Screen | Sequence[Row] | int,
    role: str,
    origin: str,
    suite: str | None = None,
    seed: int | None = None,
) -> StoredScreen:
    """Add a screen from its frozen tasks, their rows in the `tasks` table, or its size if no more is known."""
    frozen = None
    if isinstance(tasks, suites.Screen):
        frozen = tasks
        tasks = [_task_row(task) for task in frozen.tasks]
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


def store_probe(study: Study, name: str, probe: str, tasks: Sequence[Task]) -> None:
    """Its tasks may be those of other screens, or of a corpus."""
    with study.writing() as (catalog, batch):
        if name not in catalog.screens:
            frozen = suites.freeze_tasks([(name, Candidate.of(task)) for task in tasks], taken={}, corpora=())
            add_screen(batch, name, frozen, "probe", "probe", for_probe(None, probe))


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
    tasks = [_task_from(row) for row in task_rows(catalog, screen)]
    if suites.screen_hash(tasks) != screen.screen_sha256:
        raise RetcalError(f"The tasks of screen {name} in batch {screen.batch} do not match its hash.")
    return tasks


def scored_tasks(catalog: Catalog, name: str) -> list[Task]:
    """The same, each with the scorer that is in force for it."""
    scorer = catalog.scorers.get(name, {}).get("scorer")
    return [replace(task, scorer=task.scorer or scorer) for task in frozen_tasks(catalog, name)]


def choose_scorer(study: Study, names: Sequence[str], scorer: str) -> None:
    with study.writing() as (catalog, batch):
        for name in dict.fromkeys(names):
            checked = checked_scorer(scorer, study.home)
            set_scorer(catalog, batch, name, checked, study.home, frozen_tasks(catalog, name))


def remove_screen(study: Study, name: str) -> None:
    """Take a screen out of the results. Its files, and the verdicts that rest on it, stay in the lake."""
    with study.writing() as (catalog, batch):
        (screen,) = catalog.require_screens([name])
        if name in reserved_names(catalog) or _is_derived(screen):
            raise RetcalError(
                f"Screen {name} was drawn for a gate, whose record needs it. --redraw draws others."
            )
        batch.add(tables.SCREEN_CHANGES, [{"screen": name, "removed": True}])


def verify_screens(catalog: Catalog, names: Iterable[str]) -> dict[str, str]:
    """What is wrong with these frozen screens: a hash that does not match, or a prompt that two share."""
    problems = {}
    owners: dict[str, str] = {}
    for name in names:
        try:
            tasks = frozen_tasks(catalog, name)  # It raises if they are damaged.
            if catalog.screens[name].fixed or catalog.screens[name].role == "probe":
                continue  # These are never pooled with another screen, so they may share its prompts.
            for task in tasks:
                owner = owners.setdefault(suites.prompt_hash(task.prompt), name)
                if owner != name:
                    problem = f"Screens {name} and {owner} share task {task.task_id}."
                    problems[name] = problem
                    problems[owner] = problem
        except RetcalError as error:
            problems[name] = str(error)
    return problems


def _task_from(row: Row) -> Task:
    messages = tuple(Message.from_dict(message) for message in json.loads(row["messages"]))
    prompt = Prompt(
        row["task_id"],
        messages,
        row["tools"],
        row["max_new_tokens"],
        row["continuations"],
        row["temperature"],
    )
    return Task(
        prompt,
        skill=row["skill"],
        expected=row["expected"],
        vocabulary=row["vocabulary"],
        level=row["level"],
        scorer=row["scorer"],
        aliases=row["aliases"],
        choices=row["choices"],
        rubric=row["rubric"],
    )


def _task_row(task: Task) -> Row:
    return {
        **vars(task),
        **vars(task.prompt),
        "prompt": task.prompt.question,
        "messages": json.dumps(task.prompt.chat(), ensure_ascii=False),
        "prompt_sha256": suites.prompt_hash(task.prompt),
    }


def taken_prompts(catalog: Catalog) -> dict[str, str]:
    """The hash of each frozen prompt, and its screen."""
    taken: dict[str, str] = {}
    frozen = set()
    for name, screen in catalog.screens.items():
        # A probe without a seed repeats prompts of other screens, or of the training data.
        if screen.frozen and not (screen.role == "probe" and screen.seed is None):
            frozen.add((screen.batch, name))
    for batch in sorted({batch for batch, _ in frozen}):
        rows = catalog.lake.read(tables.TASKS, batch).select("prompt_sha256", "screen").drop_nulls()
        for prompt_hash, screen in rows.iter_rows():
            if (batch, screen) in frozen:
                taken[prompt_hash] = screen
    return taken


def corpora(study: Study) -> list[Path]:
    return [*(study.path(corpus) for corpus in study.config.suite.corpora), *study.trained_on]
