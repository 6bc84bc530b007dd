"""Peak memory and time for drawing screens against a large training corpus.

Usage: python benchmarks/corpus_memory.py [ROWS]
"""

import hashlib
import json
import multiprocessing
import resource
import sys
import tempfile
import time
from pathlib import Path

from retcal_assets.config import SuiteConfig
from retcal_assets.suites import draw_screens, load_suite

SUITE = load_suite(SuiteConfig(), Path())


def write_corpora(folder: Path, rows: int) -> None:
    """Chat rows of about 1 kB, of which the last holds a task of screen 1. Parquet gets one row group."""
    import pyarrow.json
    import pyarrow.parquet

    leaked = draw_screens(SUITE, [1], {}, [])[0].tasks[0].prompt.question
    with (folder / "corpus.jsonl").open("w") as file:
        for row in range(rows):
            noise = hashlib.shake_128(str(row).encode()).hexdigest(400)
            question = (
                leaked if row == rows - 1 else f"Question {row}: " + "what about this? " * 8 + noise[:200]
            )
            turns = [{"role": "user", "content": question}, {"role": "assistant", "content": noise[200:]}]
            file.write(json.dumps({"messages": turns}) + "\n")
    table = pyarrow.json.read_json(folder / "corpus.jsonl")
    pyarrow.parquet.write_table(table, folder / "corpus.parquet", row_group_size=rows)


def measure(path: Path) -> None:
    start = time.perf_counter()
    receipt = draw_screens(SUITE, range(1, 5), {}, [path])[0].receipt
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(
        f"{path.name}: {receipt['corpora'][0]['rows']:,} rows, {path.stat().st_size / 1e6:,.0f} MB, "
        f"{len(receipt['redrawn'])} drawn again, {time.perf_counter() - start:.0f} s "
        f"({time.process_time():.0f} s of CPU), peak {peak / 1e6:.0f} MB"
    )


def main() -> None:
    rows = int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        jobs = [(write_corpora, (folder, rows))]
        jobs += [(measure, (folder / file,)) for file in ("corpus.jsonl", "corpus.parquet")]
        # A process for each job, so that each peak is its own.
        for job, arguments in jobs:
            process = multiprocessing.get_context("spawn").Process(target=job, args=arguments)
            process.start()
            process.join()
            if process.exitcode:
                sys.exit(process.exitcode)


if __name__ == "__main__":
    main()
