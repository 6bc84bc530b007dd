"""What retcal costs beyond its work: CPU time of whole processes, each against a yardstick from the same run.

    python benchmarks/overhead.py

It exits with 1 if a ratio misses its target. `--folder` keeps the large study, which takes minutes to build.
"""

import argparse
import compileall
import os
import random
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from scale import build, cell_file

import retcal_assets
from retcal_assets.store.study import create_study

LIBRARIES = [sys.executable, "-c", "import dagster, duckdb, polars, pandera.polars"]
REPEATS = 7


def cpu_seconds(command: Sequence[object]) -> float:
    """User and system time, with that of its children."""
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) not in (0, 1, 3):
        raise SystemExit(f"{command[:6]} failed")
    return usage.ru_utime + usage.ru_stime


def retcal(home: Path, *arguments: object) -> float:
    return cpu_seconds([sys.executable, "-m", "retcal_assets", "--home", home, *arguments])


def small_import(folder: Path) -> tuple[float, float]:
    """Two arms' totals on four screens, as the first command in a new study."""
    table = folder / "totals.csv"
    rows = [f"{arm},{n},{60 + n * len(arm) % 7},104" for arm in ("parent", "tuned") for n in range(4)]
    table.write_text("\n".join(["arm,screen,correct,total", *rows]))
    pairs = [
        (
            retcal(create_study(folder / f"small{n}", "parent", "core13").home, "import", table),
            cpu_seconds(LIBRARIES),
        )
        for n in range(REPEATS)
    ]
    return tuple(map(statistics.median, zip(*pairs, strict=True)))


def gate(folder: Path, count: int) -> float:
    """Arms that differ in their flips and in their loss, graded per task on three stored screens."""
    rng, home = random.Random(0), create_study(folder / f"gate{count}", "parent", "core13").home
    parent = {(screen, task): rng.random() < 0.65 for screen in range(3) for task in range(104)}
    rows = ["arm,screen,task_id,skill,correct"]
    arms = [f"arm{number}" for number in range(count)]
    for arm in ["parent", *arms]:
        gain = 0 if arm == "parent" else rng.uniform(0.05, 0.3)
        loss = gain * rng.uniform(0.4, 1)
        for (screen, task), right in parent.items():
            flipped = rng.random() < (loss if right else gain)
            rows.append(f"{arm},{screen},s{screen}t{task},skill{task % 13},{int(right ^ flipped)}")
    (table := folder / "grades.csv").write_text("\n".join(rows))
    retcal(home, "import", table)
    return retcal(home, "gate", *arms, *(f"--screen={screen}" for screen in range(3)))


def add_cell(folder: Path, cells: int) -> float:
    if not (home := folder / str(cells)).exists():
        build(home, cells)
    retcal(home, "regrade")
    seconds = []
    for _ in range(REPEATS):
        seconds.append(retcal(home, "import", cell_file(home, "added")))
        retcal(home, "arm", "remove", "added")
    return statistics.median(seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path)
    kept, missed = parser.parse_args().folder, False
    # As in an installed package.
    compileall.compile_dir(Path(retcal_assets.__file__).parent, quiet=1)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for name, target, measure in (
            ("A small import, against loading the libraries", 1.8, lambda: small_import(folder)),
            ("Gating 500 arms, against 50", 10, lambda: (gate(folder, 500), gate(folder, 50))),
            (
                "Adding a cell at 20,000, against at 20",
                1.5,
                lambda: (add_cell(kept or folder, 20_000), add_cell(kept or folder, 20)),
            ),
        ):
            cost, yardstick = measure()
            missed |= cost > target * yardstick
            print(
                f"{name}: {cost:.2f} s / {yardstick:.2f} s = {cost / yardstick:.2f} (target {target})",
                flush=True,
            )
    sys.exit(missed)


if __name__ == "__main__":
    main()
