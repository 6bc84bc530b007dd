"""How the commands fare as a study grows: whole processes, on synthetic grades.

    python benchmarks/scale.py --cells 20 2000 20000

Each study has 10 arms on screens of 104 tasks. Up to 2,000 cells, each is a batch of its own in the lake, as
when they are run one by one. Above that a screen's ten cells share one, which keeps the set-up to minutes.
The last line of output is JSON.
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

from retcal_assets.evaluation.running.grades import add_grades, completions_hash, summarize
from retcal_assets.evaluation.tasks.screens import add_screen
from retcal_assets.hashing import digest
from retcal_assets.store import lake_tables as tables
from retcal_assets.store.lake import Changes
from retcal_assets.store.records import Cell
from retcal_assets.store.schema import Table
from retcal_assets.store.study import create_study

ARMS = ["parent", *(f"arm{number}" for number in range(1, 10))]
TASKS = [{"task_id": f"t{n:03}", "skill": f"skill{n % 13}", "expected": "42"} for n in range(104)]
READS = {
    "status": ["status"],
    "readout": ["readout"],
    "compare": ["compare", "arm1"],
    "sql": ["sql", "SELECT arm, skill, avg(correct::INT) FROM grades GROUP BY ALL"],
}


@patch.object(
    Table, "validate", lambda _, frame: frame
)  # Set-up is not measured, and this is most of its time.
def build(home: Path, cells: int) -> None:
    lake, rng = create_study(home, "parent", "core13").lake, random.Random(0)
    for number in range(cells // len(ARMS)):
        changes = Changes()
        screen = add_screen(changes, str(number), TASKS, "calibration", "benchmark")
        known = [rng.random() < 0.65 for _ in TASKS]
        for arm in ARMS:
            key, rows = digest([arm, number]), []
            for task, usually in zip(TASKS, known, strict=True):
                right = usually ^ (rng.random() < 0.1)
                parsed = "42" if right else "41"
                text = f"{rng.randbytes(100).hex()}\nANSWER: {parsed}"
                rows.append(
                    {
                        **task,
                        "cell": key,
                        "completion": text,
                        "parsed": parsed,
                        "strict_correct": right,
                        "score": right,
                    }
                )
            cell = Cell(
                key,
                arm,
                screen.screen,
                104,
                screen.ids_sha256,
                None,
                "completions",
                None,
                completions_hash(rows),
                "{}",
                "{}",
            )
            changes.add(tables.CELLS, [cell._asdict()])
            changes.add(tables.COMPLETIONS, rows)
            add_grades(changes, summarize(key, rows, None, parsed_known=True), rows)
            if cells <= 2000 or arm == ARMS[-1]:
                lake.commit(changes)
                changes = Changes()


def measure(home: Path, arguments: list[str]) -> tuple[float, float]:
    """Wall seconds and peak megabytes."""
    started = time.monotonic()
    command = [sys.executable, "-m", "retcal_assets", "--home", str(home), *arguments]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"retcal {' '.join(arguments)} failed")
    return time.monotonic() - started, usage.ru_maxrss / 1024


def cell_file(home: Path, arm: str) -> Path:
    rows = [f"{arm},0,{task['task_id']},1" for task in TASKS]
    (path := home / "cell.csv").write_text("\n".join(["arm,screen,task_id,correct", *rows]))
    return path


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--cells", type=int, nargs="+", default=[20, 2000, 20000])
    parser.add_argument(
        "--folder", type=Path, help="keep the studies here, and use those that are here already"
    )
    options, results = parser.parse_args(), {}
    with tempfile.TemporaryDirectory() as scratch:
        for cells in options.cells:
            home = (options.folder or Path(scratch)) / str(cells)
            if not home.exists():
                build(home, cells)
            (home / "warehouse.duckdb").unlink(missing_ok=True)
            runs = {"rebuild the warehouse": [measure(home, ["regrade"])]}
            runs |= {name: [measure(home, arguments) for _ in range(3)] for name, arguments in READS.items()}
            runs["add a cell"] = [
                measure(home, ["import", str(cell_file(home, f"added{time.time_ns()}"))]) for _ in range(3)
            ]
            results[cells] = {
                name: {
                    "seconds": round(statistics.median(s for s, _ in values), 2),
                    "megabytes": round(max(m for _, m in values)),
                }
                for name, values in runs.items()
            }
            for name, result in results[cells].items():
                print(
                    f"{cells:>6} cells  {name:<22}{result['seconds']:>7.2f} s {result['megabytes']:>6} MB",
                    flush=True,
                )
    print(json.dumps(results))


if __name__ == "__main__":
    main()
