"""One check of eight checkpoints on `starter`, against a gate for each at an earlier commit. The last line is JSON."""

import argparse
import json
import shlex
import tempfile
from pathlib import Path

from timing import execute, parent_folder, race, retcal
from training import checkpoints

VERDICTS = (0, 1, 3)

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path, help="where the run of training.py is kept")
parser.add_argument("--commit", default="b17b0f3")
parser.add_argument("--runs", type=int, default=3)
options = parser.parse_args()
saved = checkpoints(options.folder)

with tempfile.TemporaryDirectory(prefix="retcal-bench-") as scratch:
    execute(
        "sh",
        "-c",
        f"git archive {shlex.quote(options.commit)} retcal_assets | tar -xC {shlex.quote(scratch)}",
    )

    def one_check():
        study = Path(tempfile.mkdtemp(dir=scratch), "study")
        out, seconds = retcal(
            study, "check", parent_folder(), options.folder, "--suite", "starter", "--json", codes=VERDICTS
        )
        answer = json.loads(out)
        print("screens:", [len(each["screens"]) for each in answer["results"]], "pick:", answer["pick"])
        return seconds, {each["arm"]: each["verdict"] == "pass" for each in answer["results"]}

    def separate_gates():
        study, passed = Path(tempfile.mkdtemp(dir=scratch), "study"), {}
        steps = [["init", "--suite", "starter"], ["arm", "add", "parent", parent_folder()]]
        steps += [["arm", "add", each.name, each] for each in saved]
        seconds = sum(retcal(study, *step, PYTHONPATH=scratch)[1] for step in steps)
        for each in saved:
            out, taken = retcal(study, "gate", each.name, "--json", codes=VERDICTS, PYTHONPATH=scratch)
            seconds, passed[each.name] = seconds + taken, json.loads(out)["verdict"] == "pass"
        return seconds, passed

    summary = race(options.runs, check=one_check, gates=separate_gates)
print(
    json.dumps({"share_of_gates": round(summary["check_seconds"] / summary["gates_seconds"], 2), **summary})
)
