"""The gate: its attempts, their course, and the verdicts on record."""
