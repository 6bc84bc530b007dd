"""Whatever is removed, emptied or duplicated in the evidence of a failing check, it does not pass.

The damage is aimed where it would flatter the candidate: at the tasks that it lost, or at those that it kept.
"""

import json
import random
import shutil
from dataclasses import replace

import pytest

from retcal_assets_tests.verdicts.evidence import FAIL, PASS, Cut, doubling, write_log, wrong

pytestmark = pytest.mark.usefixtures("lean")


SUBJECTS, SIZE = ["exam_art", "exam_law", "exam_logic"], 80
SEEDS = range(2)


def some(rng, items):
    """Two thirds or more."""
    return rng.sample(items, rng.randint(2 * len(items) // 3, len(items)))


def edit_samples(folder, subject, edit):
    (path,) = folder.glob(f"samples_{subject}_*")
    samples = [json.loads(line) for line in path.read_text().splitlines()]
    path.write_text("\n".join(map(json.dumps, edit(samples))))


def remove_samples(folder, subject, tasks):
    edit_samples(folder, subject, lambda samples: [each for each in samples if each["doc_id"] not in tasks])


def remove_file(folder, subject, tasks):
    next(folder.glob(f"samples_{subject}_*")).unlink()


def empty_file(folder, subject, tasks):
    edit_samples(folder, subject, lambda samples: [])


def remove_subject(folder, subject, tasks):
    """As a run that was never asked for it leaves the log."""
    shutil.rmtree(folder)
    write_log(folder, {name: [True] * SIZE for name in SUBJECTS if name != subject}, "exam")


def empty_replies(folder, subject, tasks):
    """As failed requests leave the log, with its totals in step."""
    empty = {"resps": [[""]], "filtered_resps": [""], "exact_match": 0.0}
    edit_samples(
        folder,
        subject,
        lambda samples: [each | empty if each["doc_id"] in tasks else each for each in samples],
    )
    (path,) = folder.glob("results_*")
    results = json.loads(path.read_text())
    samples = next(folder.glob(f"samples_{subject}_*")).read_text().splitlines()
    right = sum(json.loads(sample)["exact_match"] for sample in samples)
    results["results"][subject]["exact_match,none"] = right / SIZE
    path.write_text(json.dumps(results))


def duplicate_samples(folder, subject, tasks):
    edit_samples(
        folder,
        subject,
        lambda samples: samples + 5 * [each for each in samples if each["doc_id"] not in tasks],
    )


def duplicate_run(folder, subject, tasks):
    shutil.copytree(folder, folder.parent / "copy")
    (folder.parent / "copy").rename(folder / "copy")


LOG_DAMAGE = [
    (remove_samples, "tuned"),
    (remove_samples, "base"),
    (remove_file, "tuned"),
    (empty_file, "tuned"),
    (remove_subject, "tuned"),
    (empty_replies, "base"),
    (duplicate_samples, "tuned"),
    (duplicate_run, "tuned"),
]


def failing_logs(folder, rng):
    subject, lost = rng.choice(SUBJECTS), rng.sample(range(SIZE), rng.randint(30, 60))
    grades = {name: [True] * SIZE for name in SUBJECTS}
    write_log(folder / "base", grades, "exam")
    write_log(folder / "tuned", grades | {subject: [n not in lost for n in range(SIZE)]}, "exam")
    return subject, lost


def failing_rows(rng):
    lost = rng.sample(range(200), rng.randint(20, 40))
    rows = [("base", n, 1) for n in range(200)] + [("tuned", n, int(n not in lost)) for n in range(200)]
    return rows, lost


def check_rows(retcal, folder, rows):
    for arm in ("base", "tuned"):
        lines = [f"{arm},exam,t{n},{correct}" for own, n, correct in rows if own == arm]
        (folder / f"{arm}.csv").write_text("\n".join(["arm,screen,task_id,correct", *lines]))
    return retcal("check", folder / "base.csv", folder / "tuned.csv", code=None)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_whole_evidence_fails(retcal, tmp_path, seed):
    failing_logs(tmp_path, random.Random(seed))
    retcal("check", tmp_path / "base", tmp_path / "tuned", code=FAIL)
    shutil.rmtree(retcal.home)
    assert check_rows(retcal, tmp_path, failing_rows(random.Random(seed))[0]).code == FAIL


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("damage", "side"), LOG_DAMAGE)
def test_damaged_logs_do_not_pass(retcal, tmp_path, seed, damage, side):
    rng = random.Random(seed)
    subject, lost = failing_logs(tmp_path, rng)
    damage(tmp_path / side, subject, set(some(rng, lost)))
    assert retcal("check", tmp_path / "base", tmp_path / "tuned", code=None).code != PASS


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("damage", ["remove", "empty", "duplicate"])
def test_damaged_tables_do_not_pass(retcal, tmp_path, seed, damage):
    rng = random.Random(seed)
    rows, lost = failing_rows(rng)
    aimed = [("tuned", n, 0) for n in some(rng, lost)]
    damaged = {
        "remove": [row for row in rows if row not in aimed],
        "empty": [(*row[:2], "") if row in aimed else row for row in rows],
        "duplicate": rows + 9 * [row for row in rows if row[1] not in lost],
    }
    assert check_rows(retcal, tmp_path, damaged[damage]).code != PASS


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    "damage", ["none", "empty replies", "cut replies", "empty answers", "duplicate tasks"]
)
def test_damaged_tasks_and_replies_do_not_pass(retcal, server, tmp_path, seed, damage):
    rng = random.Random(seed)
    lost = rng.sample(range(120), rng.randint(20, 30))
    tasks = doubling(120, tuned=lambda n, right: wrong(n, right) if n in lost else right)
    silence = {"empty replies": "", "cut replies": Cut("To begin")}
    for n in some(rng, lost):
        if damage in silence:
            tasks[n].replies["base"] = silence[damage]
        elif damage == "empty answers":
            tasks[n] = replace(tasks[n], answer="")
    if damage == "duplicate tasks":
        tasks += 6 * [task for n, task in enumerate(tasks) if n not in lost]
    done = retcal("check", *server.pair, *server.suite(tmp_path / "t.csv", tasks), code=None)
    assert done.code == FAIL if damage == "none" else done.code != PASS
