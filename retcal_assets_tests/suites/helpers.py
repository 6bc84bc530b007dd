import json
from pathlib import Path

import xlsxwriter

from retcal_assets.config import SuiteConfig
from retcal_assets.suites import Layout, draw_screens, freeze_tasks, load_suite, prompt_hash, read_task_file


def suite(home=Path(), **settings):
    return load_suite(SuiteConfig(**settings), home)


def draw(source, seed=1, taken=None, corpora=()):
    return draw_screens(source, [seed], taken or {}, corpora)[0]


def read_tasks(path, instruction=None, prefill=None, **layout):
    return tuple(
        each.task for _, each in read_task_file(path, Layout(**layout), instruction, prefill).located
    )


def freeze_file(path, taken, corpora):
    return freeze_tasks(read_task_file(path).located, taken, corpora)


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
