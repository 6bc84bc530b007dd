"""Streaming the rows of a Parquet file: as lines of text, or as records with nested values intact."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

from retcal_assets.files.limits import check_extent
from retcal_assets.files.rows import cell_text, column_name
from retcal_assets.files.text import check_file, reading, shown

PARQUET = b"PAR1"


def is_parquet(path: Path) -> bool:
    return check_file(path, None).startswith(PARQUET) or path.suffix.lower() == ".parquet"


def read_parquet_lines(path: Path) -> Iterator[list[str]]:
    """The columns' names, then each row."""
    with _opened(path) as file:
        check_extent(shown(path), file.metadata.num_rows, len(file.schema_arrow))
        yield [name.strip() for name in file.schema_arrow.names]
        for batch in _batches(file):
            for values in zip(*(column.to_pylist() for column in batch.columns), strict=True):
                yield [cell_text(value).strip() for value in values]


def read_parquet_rows(
    path: Path, wanted: Collection[str], *, others: bool = False
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield where each row is, and those of its columns that are `wanted`, or else `others` too."""
    name = shown(path)
    with _opened(path) as file:
        columns = []
        for column in file.schema_arrow:
            # Python cannot hold every timestamp, and nobody needs those that were not asked for.
            is_timestamp = "[ns" in str(column.type) and "string" not in str(column.type)
            if column_name(column.name) in wanted or (others and not is_timestamp):
                columns.append(column.name)
        rows = chain.from_iterable(batch.to_pylist() for batch in _batches(file, columns))
        for number, row in enumerate(rows, 1):
            yield f"{name}: row {number}", row


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    import pyarrow.parquet

    with reading(path, "Parquet"), path.open("rb") as source:
        # Unbuffered, pyarrow reads a whole row group at once, and that can be the whole file.
        yield pyarrow.parquet.ParquetFile(source, buffer_size=1 << 20, pre_buffer=False)


def _batches(file: Any, columns: list[str] | None = None) -> Iterator[Any]:
    for batch in file.iter_batches(batch_size=1024, columns=columns, use_threads=False):
        exact = [_exact(column) for column in batch.columns]
        yield batch.from_arrays(exact, batch.schema.names) if exact else batch


def _exact(column: Any) -> Any:
    """Widened directly, a 32-bit 0.1 would become 0.10000000149."""
    return column.cast("string").cast("double") if column.type == "float" else column
