"""Reading batches of an earlier format. They are brought forward as they are read, and never rewritten.

So a study migrates without a step that could be interrupted, and also where it is read-only.
"""

from typing import TYPE_CHECKING

from retcal_assets.store import lake_tables as tables
from retcal_assets.store.schema import Table

if TYPE_CHECKING:
    import polars as pl


def upgraded(table: Table, frame: "pl.DataFrame") -> "pl.DataFrame":
    """Every change so far adds columns."""
    import polars as pl

    if frame.width == len(table.columns):
        return frame
    # Format 1 knew one reply to a task, which was right or wrong.
    known = {(tables.GRADES, "score"): pl.col("strict_correct"), (tables.COMPLETIONS, "epoch"): pl.lit(1)}
    added = []
    for name, dtype in table.dtypes.items():
        if name not in frame.columns:
            value = known.get((table, name), pl.lit(None))
            added.append(value.cast(dtype).alias(name))
    return frame.with_columns(added).select(list(table.dtypes))
