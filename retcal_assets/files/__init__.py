"""Reading tables and JSON as people save them, and writing CSV. Nothing here knows what the columns mean."""

from retcal_assets.files.json_files import parse_json, read_json, read_json_lines, validated
from retcal_assets.files.limits import MAX_FILE_BYTES, MAX_SCREEN_TASKS
from retcal_assets.files.rows import Sheet, SheetRow, cell_text, cell_value, column_name
from retcal_assets.files.sheets import NoHeaderError, Record, read_records, read_table, sheet_of
from retcal_assets.files.text import check_file, read_lines, shown
from retcal_assets.files.writing import write_csv
