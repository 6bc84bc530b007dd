"""The peak memory of a whole check of granite-4.0-350m, in an empty study: the resident size of all its processes.

Prints Markdown, and exits with 1 if the target is missed.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil

from retcal_assets.models.pinning import locate
from retcal_assets.models.rounding import write_rounded_copy

sys.path.append(str(Path(__file__).parent / "injuries"))
from early import AS_JSON
from edits import tuned

MODEL = "ibm-granite/granite-4.0-350m"
TARGET_GB = 4
CANDIDATES = {"adapter": tuned(AS_JSON, 10), "8-bit": partial(write_rounded_copy, bits=8)}


def resident_bytes(parent):
    total = 0
    with suppress(psutil.NoSuchProcess):
        for process in (parent, *parent.children(recursive=True)):
            total += process.memory_info().rss
    return total


def check(scratch, candidate):
    """Its exit code, seconds and peak in GB."""
    command = [sys.executable, "-m", "retcal_assets", "--home", scratch / "study", "check", MODEL, candidate]
    environment = os.environ | {"RETCAL_CACHE_DIR": str(scratch / "cache")}
    started, peak = time.perf_counter(), 0
    process = psutil.Popen(command, env=environment, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        peak = max(peak, resident_bytes(process))
        time.sleep(0.05)
    return process.returncode, time.perf_counter() - started, peak / 1e9


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=CANDIDATES)
    only = parser.parse_args().only
    print("| Candidate | Exit code | Seconds | Peak |\n|---|---|---|---|")
    missed = False
    for name in [only] if only else CANDIDATES:
        with tempfile.TemporaryDirectory(prefix="retcal-bench-") as folder:
            scratch = Path(folder)
            CANDIDATES[name](locate(MODEL).folder, scratch / name)
            code, seconds, peak = check(scratch, scratch / name)
        print(f"| {name} | {code} | {seconds:.0f} | {peak:.2f} GB |", flush=True)
        missed |= code == 2 or peak >= TARGET_GB
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
