"""A pass on tasks that are in a training corpus shows nothing, and is void."""

import json
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from retcal_assets.errors import RetcalError
from retcal_assets.evaluation.tasks.screens import task_rows
from retcal_assets.store.schema import Row
from retcal_assets.store.study import Study
from retcal_assets.suites.corpora import file_sha256
from retcal_assets.suites.freezing import indexed
from retcal_assets.suites.hashes import text_hash


class Contamination:
    """Checks screens against those of the corpora that their receipts do not cover."""

    def __init__(self, study: Study, corpora: Sequence[Path]) -> None:
        self._study = study
        self._corpora = corpora
        self._sha256 = cache(file_sha256)
        self._corpus = cache(indexed)
        self._check_once = cache(self._check)

    def found_in(self, screens: Iterable[str]) -> str | None:
        for name in screens:
            found = self._check_once(name)
            if found:
                return found
        return None

    def _check(self, name: str) -> str | None:
        catalog = self._study.catalog()
        screen = catalog.screens.get(name)
        if not screen or not screen.ids_sha256:
            return None
        checked = {corpus["sha256"]: corpus["name"] for corpus in screen.corpora}
        for path in self._corpora:
            if not path.is_file():
                if path.name not in checked.values():
                    raise RetcalError(
                        f"{path}, in suite.corpora, is missing, so screen {name} cannot be checked against it."
                    )
            elif self._sha256(path) not in checked:
                corpus = self._corpus(path)
                held = sum(corpus.holds(_hashes(row)) for row in task_rows(catalog, screen) if row["prompt"])
                if held:
                    return f"{held} tasks of screen {name} are in the training corpus {corpus.name}"
        return None


def _hashes(task: Row) -> set[str]:
    """The whole prompt, the question, and the question without the paragraph that an instruction adds."""
    if any(isinstance(message.get("content"), list) for message in json.loads(task["messages"] or "[]")):
        return {task["prompt_sha256"]}  # It has a picture.
    question = task["prompt"]
    bare = question.rpartition("\n\n")[0] if task["prompt_sha256"] else ""
    return {task["prompt_sha256"] or text_hash(question), text_hash(question), text_hash(bare or question)}
