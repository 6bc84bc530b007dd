"""Reading batches of an earlier format. They are brought forward as they are read, and never rewritten.

So a study migrates without a step that could be interrupted, and also where it is read-only.
"""

from typing import TYPE_CHECKING

from retcal_assets.store import lake_tables as tables
from retcal_assets.store.schema import Table

if TYPE_CHECKING:
    import polars as pl


def upgraded(table: Table, frame: "pl.DataFrame", version: int) -> "pl.DataFrame":
    import polars as pl

    if version < 2:
        # Format 1 knew only right and wrong, by the strict and lenient rules.
        added = {
            tables.TASKS: [
                pl.lit(None, tables.TASKS.dtypes[name]).alias(name)
                for name in ("scorer", "tools", "max_new_tokens")
            ],
            tables.GRADINGS: [pl.lit(None, pl.List(pl.Float64)).alias("scores")],
            tables.GRADES: [pl.col("strict_correct").cast(pl.Float64).alias("score")],
        }
        frame = frame.with_columns(added.get(table, []))
    return frame
