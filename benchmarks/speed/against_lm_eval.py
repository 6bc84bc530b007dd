"""One grid with retcal and with lm-eval, whole process against whole process. By default it is the demo's.

Both tools get the same prompts, dtype and token limits, on the CPU. lm-eval is given every advantage that its options
allow: one process per arm, all screens at once, prompts already through the chat template, and the best of
--batch-sizes. The last line of output is JSON. The exit code is 1 if any grade differs.
"""

import argparse
import json
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

from timing import MAX_NEW_TOKENS, execute, make_study, parent_folder, race, run_retcal, tasks_of

from retcal_assets.models.rounding import write_rounded_copy
from retcal_assets.scoring import grade_task

ROUNDED = {"rounded8": 8, "rounded4": 4}


def make_arms(scratch, options):
    if options.adapters:
        from training import checkpoints

        return {folder.name: folder for folder in checkpoints(options.adapters)}
    arms = {"parent": parent_folder()}
    for name, bits in list(ROUNDED.items())[: options.arms - 1]:
        write_rounded_copy(arms["parent"], arms.setdefault(name, scratch / name), bits)
    return arms


def write_tasks(tasks, folder):
    """One for each token limit."""
    by_limit = {}
    for (screen, name), (task, text) in tasks.items():
        row = json.dumps({"screen": screen, "id": name, "text": text, "answer": ""})
        by_limit.setdefault(task.prompt.max_new_tokens or MAX_NEW_TOKENS, []).append(row)
    folder.mkdir()
    for limit, rows in by_limit.items():
        (folder / f"{limit}.jsonl").write_text("\n".join(rows) + "\n")
        settings = {
            "task": f"screens{limit}",
            "dataset_path": "json",
            "dataset_kwargs": {"data_files": {"test": str(folder / f"{limit}.jsonl")}},
            "test_split": "test",
            "output_type": "generate_until",
            "doc_to_text": "text",
            "doc_to_target": "answer",
            "generation_kwargs": {"until": ["<|im_end|>"], "do_sample": False, "max_gen_toks": limit},
            "metric_list": [{"metric": "exact_match", "aggregation": "mean", "higher_is_better": True}],
        }
        (folder / f"{limit}.yaml").write_text(json.dumps(settings))


def run_lm_eval(python, folder, tasks, arms, batch_size):
    seconds, grades = 0, {}
    for arm, source in arms.items():
        shutil.rmtree(output := folder / "out", ignore_errors=True)
        model = f"{parent_folder()},peft={source}" if (source / "adapter_config.json").exists() else source
        arguments = ["--model", "hf", "--model_args", f"pretrained={model},dtype=float32", "--device", "cpu"]
        arguments += ["--tasks", *folder.glob("*.yaml"), "--batch_size", batch_size, "--output_path", output]
        command = python, "-m", "lm_eval", "run", *arguments, "--log_samples"
        seconds += execute(*command, HF_DATASETS_CACHE=str(folder / "cache"))[1]
        for log in output.rglob("samples_*.jsonl"):
            for sample in map(json.loads, log.read_bytes().splitlines()):
                task, _ = tasks[key := (sample["doc"]["screen"], sample["doc"]["id"])]
                grades[arm, *key] = (
                    grade_task(task.prompt.prefill + sample["resps"][0][0], task, False).score == 1
                )
    return seconds, grades


def parse_options():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--suite", choices=["starter", "core13", "everyday"], default="starter")
    parser.add_argument(
        "--arms", type=int, choices=[1, 2, 3], default=3, help="the model and its rounded copies"
    )
    parser.add_argument(
        "--adapters", type=Path, metavar="FOLDER", help="or the eight of training.py, kept there"
    )
    parser.add_argument("--screens", type=int, default=4)
    parser.add_argument("--size", type=int, default=104)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument(
        "--batch-sizes", nargs="+", default=["8"], metavar="N", help="each is tried on one arm"
    )
    parser.add_argument("--lm-eval-python", type=Path, default=Path(".venv-lm-eval/bin/python"))
    options = parser.parse_args()
    if not options.lm_eval_python.exists():
        parser.error(f"{options.lm_eval_python} does not exist. Run scripts/setup-lm-eval.sh first.")
    return options


def main():
    options = parse_options()
    with tempfile.TemporaryDirectory(prefix="retcal-bench-") as scratch:
        study, folder, arms = (
            Path(scratch, "study"),
            Path(scratch, "lm-eval"),
            make_arms(Path(scratch), options),
        )
        make_study(study, arms, options.suite, options.screens, options.size)
        write_tasks(tasks := tasks_of(study), folder)
        # Setting up has put retcal's libraries in the page cache, so lm-eval's go there too.
        execute(options.lm_eval_python, "-c", "import lm_eval.evaluator, lm_eval.models.huggingface")
        peer, (best, *others) = (
            partial(run_lm_eval, options.lm_eval_python, folder, tasks),
            options.batch_sizes,
        )
        if others:
            tried = {size: peer(dict(list(arms.items())[:1]), size)[0] for size in options.batch_sizes}
            print("lm-eval's seconds on one arm, by batch size:", tried, flush=True)
            best = min(tried, key=tried.get)
        summary = race(options.runs, retcal=partial(run_retcal, study), lm_eval=partial(peer, arms, best))
    speedup = round(summary["lm_eval_seconds"] / summary["retcal_seconds"], 2)
    grid = {"suite": options.suite, "arms": len(arms), "screens": options.screens, "size": options.size}
    print(json.dumps({"speedup_vs_lm_eval": speedup, **summary, "lm_eval_batch_size": best, **grid}))
    return not summary["grades_equal"]


if __name__ == "__main__":
    sys.exit(main())
