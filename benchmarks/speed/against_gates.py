"""One check of eight checkpoints on `starter`, against a gate for each at the first release. The last line is JSON."""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from timing import execute, parent_folder, race, retcal
from training import checkpoints

COMMIT, VERDICTS = "b17b0f3", (0, 1, 3)
ITS_OWN_LIBRARIES = ["altair==6.4.0", "narwhals==2.31.0", "vl-convert-python==1.9.0.post1"]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path, help="where the run of training.py is kept")
parser.add_argument("--runs", type=int, default=3)
options = parser.parse_args()
saved = checkpoints(options.folder)

with tempfile.TemporaryDirectory(prefix="retcal-bench-") as scratch:
    execute("git", "archive", "--output", archive := Path(scratch, "old.tar"), COMMIT, "retcal_assets")
    execute("tar", "-xf", archive, "-C", scratch)
    execute(sys.executable, "-m", "pip", "install", "--no-deps", "--target", scratch, *ITS_OWN_LIBRARIES)
    execute(sys.executable, "-m", "compileall", "-q", Path(scratch, "retcal_assets"))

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
