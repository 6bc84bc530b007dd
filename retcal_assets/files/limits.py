"""How large an input may be. Each limit is far above real use, and only stops a wrong file early."""

MAX_FILE_BYTES = 2 << 30
MAX_TABLE_BYTES = 256 << 20
MAX_LINE_LENGTH = 16 << 20
MAX_TABLE_ROWS = 2_000_000
MAX_SHEET_CELLS = 50_000_000
MAX_SCREEN_TASKS = 100_000
MAX_JSON_DEPTH = 100
INT64 = range(-(2**63), 2**63)
