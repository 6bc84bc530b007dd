"""The verdicts on record: their shape, their history, and which of them stand."""
