"""`retcal run` on `everyday` against bare.py with the same prompts and engine settings. The last line is JSON."""

import argparse
import json
import sys
import tempfile
from functools import partial
from pathlib import Path

from timing import VLLM_CONTEXT, VLLM_OPTIONS, execute, make_study, parent_folder, race, run_retcal, tasks_of

from retcal_assets.engines.process import TUNED
from retcal_assets.scoring import grade_task

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--gguf", type=Path, help="the small model's, for llama.cpp. Without it, vLLM runs")
parser.add_argument("--slots", type=int, default=64, help="the prompts that llama.cpp answers at once")
parser.add_argument("--screens", type=int, default=1)
parser.add_argument("--size", type=int, default=104)
parser.add_argument("--runs", type=int, default=3)
options = parser.parse_args()
engine, model = ("llama.cpp", options.gguf.resolve()) if options.gguf else ("vllm", parent_folder())

with tempfile.TemporaryDirectory(prefix="retcal-bench-") as scratch:
    study, job, replies = (Path(scratch, name) for name in ("study", "job.json", "replies.json"))
    make_study(
        study,
        {"parent": model},
        "everyday",
        options.screens,
        options.size,
        engine="transformers" if options.gguf else "vllm",
        batch_size=options.slots if options.gguf else None,
    )
    tasks = tasks_of(study)
    prompts = [(text, task.prompt.max_new_tokens) for task, text in tasks.values()]
    settings = {"options": VLLM_OPTIONS | {"max_model_len": VLLM_CONTEXT}, "slots": options.slots}
    job.write_text(json.dumps({"prompts": prompts, **settings}))

    def bare():
        script = Path(__file__).with_name("bare.py")
        _, seconds = execute(sys.executable, script, engine, model, job, replies, **TUNED)
        written = zip(tasks.items(), json.loads(replies.read_text()), strict=True)
        return seconds, {
            ("parent", *key): grade_task(text, task, False).score == 1 for (key, (task, _)), text in written
        }

    summary = race(options.runs, retcal=partial(run_retcal, study), bare=bare)
print(
    json.dumps(
        {
            "time_vs_bare": round(summary["retcal_seconds"] / summary["bare_seconds"], 2),
            "engine": engine,
            **summary,
        }
    )
)
