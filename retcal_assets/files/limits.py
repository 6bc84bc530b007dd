"""How large an input may be. Each limit is far above real use, and only stops a wrong file early."""

from retcal_assets.errors import RetcalError

MAX_FILE_BYTES = 2 << 30
MAX_TABLE_BYTES = 256 << 20
MAX_LINE_LENGTH = 16 << 20
MAX_TABLE_ROWS = 2_000_000
MAX_TABLE_COLUMNS = 2_000
MAX_TABLE_CELLS = 50_000_000
MAX_SCREEN_TASKS = 100_000
MAX_JSON_DEPTH = 100
INT64 = range(-(2**63), 2**63)


def check_extent(where: str, rows: int, columns: int) -> None:
    if rows > MAX_TABLE_ROWS:
        raise RetcalError(f"{where}: the table is over the limit of {MAX_TABLE_ROWS:,} rows.")
    if columns > MAX_TABLE_COLUMNS:
        raise RetcalError(f"{where}: the table is over the limit of {MAX_TABLE_COLUMNS:,} columns.")
    if rows * columns > MAX_TABLE_CELLS:
        raise RetcalError(f"{where}: the table is over the limit of {MAX_TABLE_CELLS:,} cells.")
