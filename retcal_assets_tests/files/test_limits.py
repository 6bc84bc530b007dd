import json
import subprocess
import sys

import polars as pl
import pytest

from retcal_assets.errors import RetcalError
from retcal_assets_tests.importers.helpers import read

CAPPED = """
import pathlib, resource, sys
from retcal_assets.errors import RetcalError
from retcal_assets.files import read_table

resource.setrlimit(resource.RLIMIT_DATA, (300 << 20, 300 << 20))
resource.setrlimit(resource.RLIMIT_CPU, (15, 15))
try:
    print(len(read_table(pathlib.Path(sys.argv[1]), {"arm"}).rows), "rows were read")
except RetcalError as error:
    print(error)
"""


@pytest.mark.parametrize(
    ("columns", "rows", "outcome"),
    [
        (16_000, 20_000, "t.csv:1: the table is over the limit of 2,000 columns"),
        (2, 2_000_001, "over the limit of 2,000,000 rows"),
        (2_000, 25_001, "over the limit of 50,000,000 cells"),
        (2_000, 25_000, "25000 rows were read"),
    ],
)
def test_large_csv_under_a_cap_on_memory_and_time(tmp_path, columns, rows, outcome):
    path = tmp_path / "t.csv"
    path.write_text("arm" + "".join(f",c{n}" for n in range(1, columns)) + "\n" + "base,1\n" * rows)
    child = subprocess.run([sys.executable, "-c", CAPPED, path], capture_output=True, text=True)
    assert outcome in child.stdout, child.stderr


@pytest.mark.parametrize("suffix", ["xlsx", "parquet", "jsonl"])
def test_every_format_has_the_limit_on_columns(tmp_path, suffix):
    record = {"arm": "a", "screen": "s", "correct": 1, "total": 2} | {f"c{n}": 0 for n in range(1997)}
    path = tmp_path / f"t.{suffix}"
    if suffix == "jsonl":
        path.write_text(json.dumps(record))
    else:
        getattr(pl.DataFrame([record]), "write_excel" if suffix == "xlsx" else "write_parquet")(path)
    with pytest.raises(RetcalError, match="limit of 2,000 columns"):
        read(path)
