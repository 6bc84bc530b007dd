"""Results in tables: totals, per-task grades and earlier readings."""
