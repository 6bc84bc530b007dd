"""Streaming the rows of a Parquet file with its nested values, such as `messages`, intact."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from retcal_assets.errors import RetcalError

SUFFIXES = (".parquet", ".pq")


def read_parquet_rows(path: Path, wanted: Collection[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield where each row is, and those of its columns whose lower-case name is `wanted`."""
    import pyarrow
    import pyarrow.parquet

    try:
        # Unbuffered, pyarrow reads a whole row group at once, and that can be the whole file.
        with pyarrow.parquet.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
            columns = [name for name in file.schema_arrow.names if name.strip().lower() in wanted]
            number = 0
            for batch in file.iter_batches(batch_size=1024, columns=columns, use_threads=False):
                for row in batch.to_pylist():
                    number += 1
                    yield f"{path} row {number}", row
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise RetcalError(f"{path}: cannot be read as Parquet: {error}") from error
