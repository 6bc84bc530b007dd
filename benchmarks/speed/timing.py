"""Timing whole processes, and the studies that they work on."""

import json
import os
import shutil
import subprocess
import sys
import time
from itertools import combinations
from pathlib import Path
from statistics import median

from retcal_assets.evaluation.tasks import screens
from retcal_assets.models import hub
from retcal_assets.store.study import Study
from retcal_assets.suites import everyday

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
COMMIT = "12fd25f77366fa6b3b4b768ec3050bf629380bac"
MAX_NEW_TOKENS = 12
VLLM_OPTIONS = {"enforce_eager": True, "kv_cache_memory_bytes": 2 << 30, "max_num_seqs": 64}
VLLM_CONTEXT = 1024
ENVIRONMENT = {
    "CUDA_VISIBLE_DEVICES": "",
    "HF_HUB_OFFLINE": "1",
    "HF_DATASETS_OFFLINE": "1",
    "DO_NOT_TRACK": "1",
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "VLLM_ENABLE_V1_MULTIPROCESSING": "0",
}


def execute(*command, codes=(0,), **environment):
    """Its output, and the seconds that it took."""
    words, started = [str(word) for word in command], time.perf_counter()
    done = subprocess.run(words, env=os.environ | ENVIRONMENT | environment, capture_output=True, text=True)
    if done.returncode not in codes:
        raise SystemExit(f"{' '.join(words)} failed:\n{done.stderr[-4000:]}")
    return done.stdout, time.perf_counter() - started


def retcal(study, *arguments, **options):
    # Locks of its own, so that waiting for another study is never timed.
    command = sys.executable, "-P", "-m", "retcal_assets", "--home", study
    return execute(*command, *arguments, RETCAL_LOCK_DIR=str(study.parent / "locks"), **options)


def parent_folder():
    return hub.download(MODEL, COMMIT)


def make_study(study, arms, suite, count, size=104, engine="transformers", batch_size=None):
    """Pinned arms and frozen screens. `everyday` is at level 1 of the skills that the model's pilot keeps."""
    retcal(study, "init")
    lines = ['parent = "parent"', "[suite]", f'name = "{suite}"', f"size = {size}", "[engine]"]
    lines += [f'name = "{engine}"', 'dtype = "float32"', f"max_new_tokens = {MAX_NEW_TOKENS}"]
    if batch_size:
        lines.append(f"batch_size = {batch_size}")
    if engine == "vllm":
        lines += [f"max_model_len = {VLLM_CONTEXT}", "[engine.vllm]"]
        lines += [f"{name} = {json.dumps(value)}" for name, value in VLLM_OPTIONS.items()]
    (study / "study.toml").write_text("\n".join(lines) + "\n")
    for name, source in arms.items():
        retcal(study, "arm", "add", name, source)
    if suite != "everyday":
        retcal(study, "screen", "new", "--seed", 1, "--count", count)
        return
    fit = everyday.Fit({skill: [1] for skill in everyday.SKILLS if skill not in ("tools", "user_language")})
    opened = Study(study)
    screens.draw(opened, everyday.fitted(opened.config.suite, fit), count, "calibration", "benchmark")


def tasks_of(study):
    """By screen and id, each with its prompt through the model's template."""
    from transformers import AutoTokenizer

    catalog, tokenizer, found = Study(study).catalog(), AutoTokenizer.from_pretrained(parent_folder()), {}
    for screen in catalog.screens:
        for task in screens.scored_tasks(catalog, screen):
            prefilled = bool(task.prompt.prefill)
            options = {"add_generation_prompt": not prefilled, "continue_final_message": prefilled}
            found[screen, task.task_id] = (
                task,
                tokenizer.apply_chat_template(task.prompt.chat(), tokenize=False, **options),
            )
    return found


def run_retcal(study):
    """The seconds that `run` takes on a copy, and its grades by arm, screen and task."""
    shutil.rmtree(copy := study.with_name("copy"), ignore_errors=True)
    _, seconds = retcal(Path(shutil.copytree(study, copy)), "run")
    rows = json.loads(
        retcal(copy, "sql", "--format", "json", "SELECT arm, screen, task_id, correct FROM grades")[0]
    )
    return seconds, {(row["arm"], row["screen"], row["task_id"]): row["correct"] for row in rows}


def _most_differing(pairs):
    return max((len({key for key, _ in one.items() ^ other.items()}) for one, other in pairs), default=0)


def race(runs, **tools):
    """The tools take turns. Each returns its seconds and its grades. The summary is of the first against the second.

    A tool's unsteady grades are those that differ between two of its own runs.
    """
    seconds, grades = {name: [] for name in tools}, {name: [] for name in tools}
    for _ in range(runs):
        for name, tool in tools.items():
            taken, graded = tool()
            seconds[name].append(round(taken, 1))
            grades[name].append(graded)
            print(f"{name}: {taken:.1f} s, {sum(graded.values())} of {len(graded)} right", flush=True)
    ours, theirs = grades.values()
    summary = {f"{name}_seconds": median(each) for name, each in seconds.items()}
    summary |= {f"{name}_spread": [min(each), max(each)] for name, each in seconds.items()}
    summary |= {
        f"{name}_grades_unsteady": _most_differing(combinations(each, 2)) for name, each in grades.items()
    }
    differing = _most_differing(zip(ours, theirs, strict=True))
    return summary | {
        "runs": runs,
        "grades": len(ours[0]),
        "grades_differing": differing,
        "grades_equal": not differing,
        "cores": len(os.sched_getaffinity(0)),
    }
