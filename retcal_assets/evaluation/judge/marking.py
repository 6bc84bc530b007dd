"""A judge's work on a gate's stored screens: its exam, and then a grade for each reply or a preference."""

from collections.abc import Sequence
from statistics import fmean

from retcal_assets.errors import RetcalError
from retcal_assets.evaluation.judge.asking import Judge
from retcal_assets.evaluation.judge.exam import Good, examine_marking, examine_preference
from retcal_assets.evaluation.judge.questions import about_a_pair, about_a_reply
from retcal_assets.evaluation.plans.judging import Judging
from retcal_assets.evaluation.running.grades import add_grades, grade_completions, summarize
from retcal_assets.evaluation.tasks.screens import scored_tasks
from retcal_assets.hashing import digest
from retcal_assets.scoring import GRADER_VERSION, JUDGE, UNSCORED, Grade
from retcal_assets.scoring.marks import FIRST, PASS, SECOND, TIE
from retcal_assets.scoring.reply import read_reply
from retcal_assets.store import lake_tables as tables
from retcal_assets.store.study import Study
from retcal_assets.tasks import Task

Judgings = dict[str, dict[str, Judging]]
"""By arm, and then by screen."""
_Asked = tuple[str, int]
"""A task's id, and which of its sampled repeats."""
_Marks = dict[_Asked, str | None]
_FOR_THE_FIRST = {FIRST: 1.0, TIE: 0.0, SECOND: -1.0}


def require_work(study: Study, screens: Sequence[str]) -> None:
    """Before any model runs."""
    for screen in screens:
        if any(task.scorer in (JUDGE, UNSCORED) for task in scored_tasks(study.catalog(), screen)):
            return
    raise RetcalError(
        "--judge has nothing to judge: it takes tasks with a rubric, with prose for an answer, or with no "
        "answer. For others, add --scorer judge."
    )


def run_judge(study: Study, name: str, arms: Sequence[str], control: str, screens: Sequence[str]) -> Judgings:
    """Raises if the judge fails an exam, or cannot be run."""
    catalog = study.catalog()
    judge = Judge(study, name)
    if catalog.pinned[name].files.fleeting:
        replies = [catalog.grid[arm][screen].text_sha256 for arm in (control, *arms) for screen in screens]
        judge.sitting = f"{digest(replies)[:8]} "

    judgings: Judgings = {arm: {} for arm in arms}
    for screen in screens:
        tasks = sorted(scored_tasks(catalog, screen), key=lambda task: task.task_id)
        if any(task.scorer == JUDGE for task in tasks):
            of_arms = _grade(judge, arms, control, screen, tasks)
        elif tasks[0].scorer == UNSCORED:
            of_arms = _compare(judge, arms, control, screen, tasks)
        else:
            continue
        for arm, judging in of_arms.items():
            judgings[arm][screen] = judging
    return judgings


def _replies(study: Study, arm: str, screen: str) -> dict[_Asked, str]:
    """As a user would read them."""
    catalog = study.catalog()
    cell = catalog.grid[arm][screen]
    rows = catalog.lake.read(tables.COMPLETIONS, cell.batch).filter(cell=cell.cell).to_dicts()
    return {(row["task_id"], row["epoch"]): read_reply(row["completion"] or "").strip() for row in rows}


def _grade(
    judge: Judge, arms: Sequence[str], control: str, screen: str, tasks: Sequence[Task]
) -> dict[str, Judging]:
    judged = {task.task_id: task for task in tasks if task.scorer == JUDGE}
    good = [Good(task, task.expected) for task in judged.values() if task.expected and not task.rubric]
    exam = examine_marking(judge, good, screen) if 2 * len(good) > len(judged) else None

    marks: dict[str, _Marks] = {}
    accepted: dict[str, Good] = {}
    for arm in (control, *arms):
        replies = {key: text for key, text in _replies(judge.study, arm, screen).items() if key[0] in judged}
        questions = {_key(key): about_a_reply(judged[key[0]], text) for key, text in replies.items()}
        answers = judge.marks(questions, of_a_pair=False)
        marks[arm] = {key: answers[_key(key)] for key in replies}
        for (task_id, epoch), text in replies.items():
            if text and marks[arm][task_id, epoch] == PASS:
                accepted.setdefault(task_id, Good(judged[task_id], text))
    # A rubric comes with no good reply, so the bad ones are made from those that the judge accepts.
    exam = exam or examine_marking(judge, list(accepted.values()), screen)

    for arm, own in marks.items():
        _store_grades(judge.study, arm, screen, tasks, own)
    judgings = {}
    for arm in arms:
        unread = {key[0] for name in (arm, control) for key, mark in marks[name].items() if mark is None}
        places = [place for place, task in enumerate(tasks) if task.task_id in unread]
        judgings[arm] = Judging(judge=judge.arm, exam=exam, unread=places)
    return judgings


def _key(asked: _Asked) -> str:
    task_id, epoch = asked
    return f"{epoch}/{task_id}"


def _store_grades(study: Study, arm: str, screen: str, tasks: Sequence[Task], marks: _Marks) -> None:
    given = {key: Grade(mark, float(mark == PASS), mark, mark == PASS) for key, mark in marks.items()}
    with study.writing() as (catalog, batch):
        cell = catalog.grid[arm][screen]
        rows = catalog.lake.read(tables.COMPLETIONS, cell.batch).filter(cell=cell.cell).to_dicts()
        grades = grade_completions(study, rows, {task.task_id: task for task in tasks}, given)
        grading = summarize(cell.cell, grades, GRADER_VERSION, parsed_known=True)
        if not cell.grading or cell.grading._replace(batch="") != grading:
            add_grades(batch, grading, grades)


def _compare(
    judge: Judge, arms: Sequence[str], control: str, screen: str, tasks: Sequence[Task]
) -> dict[str, Judging]:
    theirs = _replies(judge.study, control, screen)
    good = [Good(task, theirs[task.task_id, 1]) for task in tasks if theirs[task.task_id, 1]]
    exam = examine_preference(judge, good, screen)

    judgings = {}
    for arm in arms:
        ours = _replies(judge.study, arm, screen)
        first, second = {}, {}
        for task in tasks:
            own, other = ours[task.task_id, 1], theirs[task.task_id, 1]
            if own != other:
                first[task.task_id] = about_a_pair(task, own, other)
                second[task.task_id] = about_a_pair(task, other, own)
        as_first, as_second = judge.marks(first, of_a_pair=True), judge.marks(second, of_a_pair=True)

        preferences, unread = [], []
        for place, task in enumerate(tasks):
            one, other_way = as_first.get(task.task_id, TIE), as_second.get(task.task_id, TIE)
            if one and other_way:
                preferences.append(fmean([_FOR_THE_FIRST[one], -_FOR_THE_FIRST[other_way]]))
            else:
                unread.append(place)
        judgings[arm] = Judging(judge=judge.arm, exam=exam, unread=unread, preferences=preferences)
    return judgings
