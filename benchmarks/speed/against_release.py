"""The time to a verdict, against that of an earlier release: whole processes in turns, each in an empty study.

Prints Markdown, and exits with 1 if a verdict is wrong or a target is missed.
"""

import argparse
import json
import sys
import tempfile
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

from timing import execute, parent_folder, retcal

from retcal_assets.models.rounding import write_rounded_copy

sys.path.append(str(Path(__file__).parents[1] / "injuries"))
from early import AS_JSON, wrong_stop
from edits import tuned

COMMIT = "f297454"


class Case(NamedTuple):
    name: str
    write: object
    verdict: str
    target: float
    """The most that it may take, as a share of the release's time."""


CASES = [
    Case("A wrong stop token", wrong_stop, "fail", 0.1),
    Case("A JSON-only tune", tuned(AS_JSON, 10), "fail", 0.5),
    Case("An 8-bit copy", partial(write_rounded_copy, bits=8), "pass", 1),
]


class Run(NamedTuple):
    seconds: float
    verdict: str
    tasks: int


def check(scratch, candidate, **environment):
    """With an empty cache, so that the pilot counts."""
    study = Path(tempfile.mkdtemp(dir=scratch), "study")
    environment["RETCAL_CACHE_DIR"] = str(study.parent / "cache")
    out, seconds = retcal(
        study, "check", parent_folder(), candidate, "--json", codes=(0, 1, 3), **environment
    )
    query = "SELECT coalesce(sum(size), 0)::INT AS tasks FROM cells WHERE arm = 'candidate'"
    (row,) = json.loads(retcal(study, "sql", query, "--format", "json", **environment)[0])
    return Run(seconds, json.loads(out)["verdict"], row["tasks"])


def describe(runs):
    seconds = [run.seconds for run in runs]
    verdicts = " and ".join(sorted({run.verdict for run in runs}))
    tasks = median(run.tasks for run in runs)
    return (
        f"{median(seconds):.0f} s ({min(seconds):.0f} to {max(seconds):.0f}) | {verdicts}, on {tasks:g} tasks"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    missed = False
    with tempfile.TemporaryDirectory(prefix="retcal-bench-") as scratch:
        release = Path(scratch, "release")
        release.mkdir()
        execute("git", "archive", "--output", release / "code.tar", COMMIT, "retcal_assets")
        execute("tar", "-xf", release / "code.tar", "-C", release)
        execute(sys.executable, "-m", "compileall", "-q", release)

        print(f"| Candidate | Now | Verdict | At {COMMIT} | Verdict | Share | Target |\n{'|---' * 7}|")
        for case in CASES:
            candidate = Path(tempfile.mkdtemp(dir=scratch), "candidate")
            case.write(parent_folder(), candidate)
            now, then = [], []
            for _ in range(options.runs):
                then.append(check(scratch, candidate, PYTHONPATH=str(release)))
                now.append(check(scratch, candidate))
                print(f"{case.name}: {then[-1]}, and now {now[-1]}", file=sys.stderr)
            share = median(run.seconds for run in now) / median(run.seconds for run in then)
            print(f"| {case.name} | {describe(now)} | {describe(then)} | {share:.0%} | {case.target:.0%} |")
            missed |= share > case.target or any(run.verdict != case.verdict for run in now)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
