"""A model's replies to a repair's own prompts, which no verdict counts."""

from collections.abc import Sequence
from dataclasses import replace

from retcal_assets.evaluation.running.cells import fill, raise_failures
from retcal_assets.evaluation.running.grades import grade_cells
from retcal_assets.evaluation.tasks.screens import derived_seed, store_probe
from retcal_assets.repair.training_data import Example
from retcal_assets.scoring import UNSCORED
from retcal_assets.store.study import Study
from retcal_assets.suites import screen_hash
from retcal_assets.tasks import Prompt, Task


def answered(
    study: Study, arm: str, prompts: Sequence[Prompt], *, purpose: str, tokens: int, temperature: float = 0
) -> list[Example]:
    """As a screen, so that the next repair finds the replies."""
    tasks = []
    for number, prompt in enumerate(prompts):
        asked = replace(prompt, task_id=f"{number:04}", max_new_tokens=tokens, temperature=temperature)
        tasks.append(Task(asked, purpose, "", scorer=UNSCORED))
    screen = str(derived_seed([purpose, screen_hash(tasks)]))
    store_probe(study, screen, purpose, tasks)
    raise_failures(fill(study, {arm: [screen]}))
    grade_cells(study)
    rows = study.catalog().first_replies(study.catalog().grid[arm][screen]).to_dicts()
    return [
        Example(prompt, row["completion"].removeprefix(prompt.prefill), ends=not row["cap_contact"])
        for prompt, row in zip(prompts, rows, strict=True)
    ]
