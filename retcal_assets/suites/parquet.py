"""Streaming the rows of a Parquet file with its nested values, such as `messages`, intact."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from retcal_assets import files
from retcal_assets.errors import RetcalError


def is_parquet(path: Path) -> bool:
    return files.check_file(path, None).startswith(b"PAR1") or path.suffix.lower() == ".parquet"


def read_parquet_rows(
    path: Path, wanted: Collection[str], *, others: bool = False
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield where each row is, and those of its columns that are `wanted`, or else `others` too."""
    import pyarrow
    import pyarrow.parquet

    name = files.shown(path)
    try:
        # Unbuffered, pyarrow reads a whole row group at once, and that can be the whole file.
        with pyarrow.parquet.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
            # Python cannot hold every timestamp, and nobody needs those that were not asked for.
            columns = [
                column.name
                for column in file.schema_arrow
                if files.column_name(column.name) in wanted or (others and "[ns" not in str(column.type))
            ]
            number = 0
            for batch in file.iter_batches(batch_size=1024, columns=columns, use_threads=False):
                # Widened directly, a 32-bit 0.1 would become 0.10000000149.
                exact = [c.cast("string").cast("double") if c.type == "float" else c for c in batch.columns]
                for row in (pyarrow.record_batch(exact, batch.schema.names) if exact else batch).to_pylist():
                    number += 1
                    yield f"{name}: row {number}", row
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise RetcalError(f"{name}: cannot be read as Parquet: {error}") from error
