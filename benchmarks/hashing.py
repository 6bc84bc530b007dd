"""Hashing a checkpoint against `hashlib.file_digest`: one large file, then the same bytes in shards.

The files are read from the page cache, so this measures hashing and not the disk.
The last line of output is JSON.
"""

import argparse
import hashlib
import json
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from retcal_assets.models.manifests import hash_files

SHARDS = 4


def one_by_one(folder: Path, names: list[str]) -> list[str]:
    digests = []
    for name in names:
        with (folder / name).open("rb") as stream:
            digests.append(hashlib.file_digest(stream, "sha256").hexdigest())
    return digests


def with_retcal(folder: Path, names: list[str]) -> list[str]:
    return [file.sha256 for file in hash_files(folder, names)]


def race(megabytes: int, count: int, repeats: int) -> tuple[float, float]:
    """The best rates of hashlib and of retcal, in MiB per second, over `count` files."""
    seconds: dict[Callable[[Path, list[str]], list[str]], list[float]] = {one_by_one: [], with_retcal: []}
    with tempfile.TemporaryDirectory(prefix="retcal-bench-") as scratch:
        folder, names = Path(scratch), [f"shard-{number}" for number in range(count)]
        for name in names:
            (folder / name).write_bytes(os.urandom(1 << 20) * (megabytes // count))
        expected = one_by_one(folder, names)
        for _ in range(repeats):
            for method, timings in seconds.items():
                started = time.perf_counter()
                digests = method(folder, names)
                timings.append(time.perf_counter() - started)
                if digests != expected:
                    raise SystemExit("The digests differ.")
    total = megabytes // count * count
    return total / min(seconds[one_by_one]), total / min(seconds[with_retcal])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1024)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    result: dict[str, float | None] = {"cores": os.cpu_count()}
    for name, count in (("one_file", 1), ("shards", SHARDS)):
        theirs, ours = race(options.megabytes, count, options.repeats)
        print(f"{count} file(s): file_digest {theirs:.0f} MiB/s, retcal {ours:.0f} MiB/s")
        result[f"{name}_vs_file_digest"] = round(ours / theirs, 2)
    print(json.dumps(result))


if __name__ == "__main__":
    main()
