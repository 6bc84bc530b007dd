"""Putting questions to a judge. Each batch is a screen, so its answers are stored like any arm's replies."""

from collections.abc import Mapping
from dataclasses import dataclass

from retcal_assets.errors import RetcalError
from retcal_assets.evaluation.judge.questions import as_task
from retcal_assets.evaluation.running.cells import fill
from retcal_assets.evaluation.running.grades import grade_cells
from retcal_assets.evaluation.tasks.screens import derived_seed, store_probe
from retcal_assets.scoring.marks import read_mark
from retcal_assets.scoring.reply import has_thought
from retcal_assets.store.study import Study
from retcal_assets.suites.hashes import screen_hash

PROBE = "judge"
_ROOM, _ROOM_TO_THINK = 24, 4096


@dataclass
class Judge:
    study: Study
    arm: str
    sitting: str = ""
    """For a server, whose model may change: only answers of one sitting are compared."""
    _room: int = _ROOM

    def marks(self, questions: Mapping[str, str], of_a_pair: bool) -> dict[str, str | None]:
        """By each question's key. None where its answer cannot be read."""
        answers = self._answers(questions)
        thinking = sum(not text.strip() or has_thought(text, opened=False) for text in answers.values())
        if self._room == _ROOM and 2 * thinking > len(answers):
            self._room = _ROOM_TO_THINK
            answers = self._answers(questions)
        return {key: read_mark(text, of_a_pair) for key, text in answers.items()}

    def _answers(self, questions: Mapping[str, str]) -> dict[str, str]:
        if not questions:
            return {}
        study = self.study
        greedy = 0.0 if study.config.engine.temperature else None
        tasks = [as_task(self.sitting + key, text, self._room, greedy) for key, text in questions.items()]
        screen = str(derived_seed([PROBE, screen_hash(tasks)]))
        store_probe(study, screen, PROBE, tasks)

        if study.wait and study.catalog().lacks(self.arm, screen):
            study.wait.begin(f"Asking the judge {self.arm}", len(tasks))
        failures = fill(study, {self.arm: [screen]})
        if failures:
            raise RetcalError(f"The judge gave no marks, so there is no verdict. {failures[self.arm]}")
        grade_cells(study)
        catalog = study.catalog()
        rows = catalog.first_replies(catalog.grid[self.arm][screen]).select("task_id", "completion")
        return {task_id.removeprefix(self.sitting): text or "" for task_id, text in rows.iter_rows()}
