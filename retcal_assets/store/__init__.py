"""Storage: table schemas, the Parquet lake that is the record, and the DuckDB warehouse derived from it."""
