"""What an undisturbed and a disturbed study must agree on."""

import duckdb

from retcal_assets.store.study import Study

QUERIES = (
    "FROM frozen_screens",
    "FROM completions",
    "FROM grades",
    "FROM pooled_readout",
    "FROM stability_flags",
    "SELECT * EXCLUDE (created_at) FROM gate_verdicts",
)


def outcome(home):
    with duckdb.connect(home / "warehouse.duckdb", read_only=True) as warehouse:
        return [warehouse.sql(f"{query} ORDER BY ALL").fetchall() for query in QUERIES]


def stored(home):
    """Each stored cell with its batch. A cell that was written twice is listed twice."""
    return sorted((cell.arm, cell.screen, cell.batch) for cell in Study(home).catalog().stored_cells)
