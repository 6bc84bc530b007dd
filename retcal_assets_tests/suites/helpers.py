import json
from pathlib import Path

import xlsxwriter

from retcal_assets.config import SuiteConfig
from retcal_assets.suites import draw_screens, load_suite, prompt_hash


def suite(home=Path(), **settings):
    return load_suite(SuiteConfig(**settings), home)


def draw(source, seed=1, taken=None, corpora=()):
    return draw_screens(source, [seed], taken or {}, corpora)[0]


def owned(screen, name):
    return {prompt_hash(task.prompt): name for task in screen.tasks}


def write_workbook(path, row, column, value, form):
    """One task, with one more cell in a format."""
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, [column, *row])
        sheet.write(1, 0, value, book.add_format({"num_format": form}))
        sheet.write_row(1, 1, row.values())
    return path


def write_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path
