"""A suite that draws from the user's file of tasks, by skill and without replacement."""

import heapq
from collections.abc import Container, Iterator, Mapping
from itertools import repeat
from pathlib import Path

from retcal_assets.config import SuiteConfig
from retcal_assets.errors import RetcalError
from retcal_assets.hashing import digest
from retcal_assets.names import counted, listing
from retcal_assets.suites.columns import Layout
from retcal_assets.suites.rng import Rng
from retcal_assets.suites.suite import DEFAULT_SIZE, Candidate, Suite, check_size, chosen_skills, identity
from retcal_assets.suites.task_files import read_task_file

CALIBRATION_SCREENS = 4
GATE_SCREENS = 8
WANTED_SCREENS = CALIBRATION_SCREENS + GATE_SCREENS


def load_pool(path: Path, config: SuiteConfig) -> Suite:
    layout = Layout(config.columns, config.scorer, config.last_turn)
    read = read_task_file(path, layout, config.instruction, config.prefill, pool=True)
    by_skill: dict[str, list[Candidate]] = {}
    candidates = [candidate for _, candidate in read.located]
    # Sorted, so that a seed gives the same screen however the file is ordered.
    for candidate in sorted(candidates, key=lambda candidate: candidate.prompt_hash):
        by_skill.setdefault(candidate.task.skill, []).append(candidate)
    counts = {skill: len(by_skill[skill]) for skill in chosen_skills(config, sorted(by_skill), path.name)}
    size = _size(path, counts, config.size)
    quotas = _quotas(counts, size)

    def unused(skill: str, taken: Container[str]) -> list[Candidate]:
        return [candidate for candidate in by_skill[skill] if candidate.prompt_hash not in taken]

    def offer(seed: int, skill: str, taken: Container[str]) -> Iterator[Candidate]:
        left = unused(skill, taken)
        yield from Rng("pool", seed, skill).deal(left)
        cause = f"{len(left)} of its {counts[skill]} tasks are on no screen yet"
        if len(left) >= quotas[skill]:
            cause += ", but too many of those are in the training corpora"
        raise RetcalError(
            f"The pool {path.name} has run out: screen {seed} needs {quotas[skill]} of skill {skill!r}, and {cause}. "
            "A gate goes on with the whole pool as a fixed set. For more fresh screens, start a new study with "
            "more tasks or a smaller suite.size."
        )

    def source(seed: int, skill: str, taken: Container[str]) -> Iterator[Iterator[Candidate]]:
        # Every place takes from the one stream, so none gets a task that another has.
        return repeat(offer(seed, skill, taken))

    def screens_left(taken: Container[str]) -> int:
        return _screens({skill: len(unused(skill, taken)) for skill in by_skill}, quotas)

    tasks = [candidate.task for candidate in candidates]
    content = digest(sorted((task.skill, task.prompt.hashed_messages(), task.expected) for task in tasks))
    return Suite(
        name=path.stem,
        identity=identity(f"pool@{content[:12]}", config, quotas, list(by_skill)),
        quotas=quotas,
        source=source,
        notes=_notes(counts, quotas, has_corpora=bool(config.corpora)),
        screens_left=screens_left,
        scorer=read.scorer,
        whole=[candidate for candidate in candidates if candidate.task.skill in counts],
    )


def _notes(counts: Mapping[str, int], quotas: Mapping[str, int], has_corpora: bool) -> tuple[str, ...]:
    available = _screens(counts, quotas)
    for_gates = max(0, available - CALIBRATION_SCREENS)
    caveat = ", less any lost to the corpora" if has_corpora else ""
    notes = [
        f"The pool's {sum(counts.values()):,} tasks yield {counted(available, 'screen')} of "
        f"{sum(quotas.values()):,}, which leaves {for_gates:,} for gates after "
        f"{CALIBRATION_SCREENS} for calibration{caveat}."
    ]
    left_out = [skill for skill in counts if skill not in quotas]
    if left_out:
        notes.append(f"These skills have too few tasks for a place on every screen: {listing(left_out)}.")
    return tuple(notes)


def _size(path: Path, counts: Mapping[str, int], size: int | None) -> int:
    total = sum(counts.values())
    if size is None:
        size = min(DEFAULT_SIZE, sum(count // WANTED_SCREENS for count in counts.values()))
        if not size:
            raise RetcalError(
                f"{path}: no skill has the {WANTED_SCREENS} tasks needed for {CALIBRATION_SCREENS} "
                f"calibration and {GATE_SCREENS} gate screens. "
                "Add tasks, merge skills, or set suite.size in study.toml."
            )
    check_size(size)
    if size > total:
        raise RetcalError(f"study.toml: suite.size is {size:,}, but {path.name} offers only {total:,} tasks.")
    return size


def _quotas(counts: Mapping[str, int], size: int) -> dict[str, int]:
    """Quotas near the pool's proportions, with a place for each skill that does not cut the pool short."""
    screens = min(WANTED_SCREENS, _screens(counts, _apportion(counts, size, {})))
    largest_first = sorted(counts, key=lambda skill: -counts[skill])
    lasting = [skill for skill in largest_first if counts[skill] >= screens]
    return _apportion(counts, size, dict.fromkeys(lasting[:size], 1))


def _apportion(counts: Mapping[str, int], size: int, reserved: Mapping[str, int]) -> dict[str, int]:
    """D'Hondt's method: each further place goes to the skill that would then last the most screens."""
    quotas = {skill: reserved.get(skill, 0) for skill in counts}
    heap = [(-counts[skill] / (quota + 1), skill) for skill, quota in quotas.items()]
    heapq.heapify(heap)
    for _ in range(size - sum(reserved.values())):
        _, skill = heap[0]
        quotas[skill] += 1
        heapq.heapreplace(heap, (-counts[skill] / (quotas[skill] + 1), skill))
    return {skill: quota for skill, quota in quotas.items() if quota}


def _screens(counts: Mapping[str, int], quotas: Mapping[str, int]) -> int:
    return min(counts[skill] // quota for skill, quota in quotas.items())
