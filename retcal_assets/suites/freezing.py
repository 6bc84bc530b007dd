"""Freezing tasks into a screen that overlaps no other screen and no corpus, with a receipt that shows it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path

from pydantic import JsonValue

from retcal_assets.errors import RetcalError
from retcal_assets.hashing import digest
from retcal_assets.suites.corpora import Corpus, file_sha256
from retcal_assets.suites.hashes import screen_hash
from retcal_assets.suites.suite import Candidate, Suite
from retcal_assets.tasks import Task


@dataclass(frozen=True)
class Screen:
    tasks: tuple[Task, ...]
    sha256: str
    receipt: dict[str, JsonValue]


def draw_screens(
    suite: Suite, seeds: Sequence[int], taken: Mapping[str, str], corpora: Sequence[Path]
) -> list[Screen]:
    """Draw one screen per seed. `taken` maps each prompt hash in the study to the name of its screen."""
    return draw_each(dict.fromkeys(seeds, suite), taken, corpora) if seeds else []


def draw_each(
    sources: Mapping[int, Suite], taken: Mapping[str, str], corpora: Sequence[Path]
) -> list[Screen]:
    """The same, where each seed has a suite of its own."""
    indexes = [indexed(path) for path in corpora]
    owners = dict(taken)
    return [_draw(suite, seed, owners, indexes) for seed, suite in sources.items()]


def indexed(path: Path) -> Corpus:
    """A check draws at each look, and a large corpus takes minutes to index."""
    return _index(path, file_sha256(path)) if path.is_file() else Corpus(path)


@lru_cache(maxsize=8)
def _index(path: Path, _sha256: str) -> Corpus:
    return Corpus(path)


def freeze_tasks(
    located: Sequence[tuple[str, Candidate]], taken: Mapping[str, str], corpora: Sequence[Path]
) -> Screen:
    """Freeze the tasks of a file. Nothing can be drawn again, so an overlap is an error."""
    for where, candidate in located:
        owner = taken.get(candidate.prompt_hash)
        if owner:
            raise RetcalError(
                f"{where}: task {candidate.task.task_id!r} is already on screen {owner}. "
                "A study's screens share no prompt, so remove it from this file."
            )
    indexes = [indexed(corpus) for corpus in corpora]
    for where, candidate in located:
        corpus = _corpus_with(indexes, candidate)
        if corpus:
            raise RetcalError(
                f"{where}: task {candidate.task.task_id!r} is in the training corpus at "
                f"{corpus.locate(candidate.corpus_hashes)}. Remove it from this file."
            )
    return _freeze([candidate.task for _, candidate in located], _checked(taken), [], indexes)


def _draw(suite: Suite, seed: int, owners: dict[str, str], corpora: Sequence[Corpus]) -> Screen:
    """Fill every place with the first candidate that collides with nothing, and add it to `owners`."""
    checked = _checked(owners)
    tasks: list[Task] = []
    redrawn: list[JsonValue] = []
    for skill, quota in suite.quotas.items():
        for candidates in islice(suite.source(seed, skill, owners), quota):
            for candidate in candidates:
                collision = _collision(candidate, owners, corpora)
                if not collision:
                    owners[candidate.prompt_hash] = str(seed)
                    tasks.append(candidate.task)
                    break
                redrawn.append(
                    {"task_id": candidate.task.task_id, "prompt_sha256": candidate.prompt_hash, **collision}
                )
    return _freeze(tasks, checked, redrawn, corpora)


def _collision(candidate: Candidate, owners: Mapping[str, str], corpora: Sequence[Corpus]) -> dict[str, str]:
    """What has its prompt already, as the receipt records it. Empty if nothing does."""
    if candidate.prompt_hash in owners:
        return {"screen": owners[candidate.prompt_hash]}
    corpus = _corpus_with(corpora, candidate)
    return {"corpus": corpus.name} if corpus else {}


def _corpus_with(corpora: Sequence[Corpus], candidate: Candidate) -> Corpus | None:
    return next((corpus for corpus in corpora if corpus.holds(candidate.corpus_hashes)), None)


def _checked(taken: Mapping[str, str]) -> dict[str, JsonValue]:
    return {
        "screens_checked": len(set(taken.values())),
        "prompts_checked": len(taken),
        "prompts_sha256": digest(sorted(taken)),
    }


def _freeze(
    tasks: Sequence[Task], checked: dict[str, JsonValue], redrawn: list[JsonValue], corpora: Sequence[Corpus]
) -> Screen:
    receipt: dict[str, JsonValue] = {
        **checked,
        "overlaps": 0,
        "redrawn": redrawn,
        "corpora": [
            {"name": corpus.name, "sha256": corpus.sha256, "rows": corpus.rows} for corpus in corpora
        ],
    }
    return Screen(tuple(tasks), screen_hash(tasks), receipt)
