import zipfile
from datetime import date, time

import openpyxl
import pytest
import xlsxwriter

from retcal_assets.errors import RetcalError
from retcal_assets.files import cell_text, read_table


def row_with(tmp_path, value, form="General", *result):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["id", "x"])
        sheet.write(1, 0, "a")
        sheet.write(1, 1, value, book.add_format({"num_format": form}), *result)
    return read_table(tmp_path / "t.xlsx", {"id"}).rows[0]


@pytest.mark.parametrize(
    ("value", "form", "shown"),
    [
        (time(14, 30), "h:mm", "14:30"),
        (time(9, 5, 7), "hh:mm:ss", "09:05:07"),
        (date(2025, 3, 9), r"yyyy\-mm\-dd;@", "2025-03-09"),
        (date(2025, 3, 9), "d.m.yy", "9.3.25"),
        (0.07, "0%", "7%"),
        (0.1255, "0.0%", "12.6%"),
        (42, "00000", "00042"),
        (2.5, "0.00", "2.50"),
        (-1234.5, '"$"#,##0.00', "-$1,234.50"),
        (-1234, "#,##0;[Red]-#,##0", "-1,234"),
        (4.5e-12, "General", "4.5E-12"),
        (0.00002, "General", "0.00002"),
        (2.71828182845905, "General", "2.71828182845905"),
        (0.1 + 0.7, "General", "0.8"),
        (987654321098765, "General", "987654321098765"),
        (False, "General", "FALSE"),
        ("two\r\nlines", "General", "two\r\nlines"),
    ],
)
def test_cells_as_the_sheet_shows_them(tmp_path, value, form, shown):
    assert cell_text(row_with(tmp_path, value, form).cells["x"]) == shown


@pytest.mark.parametrize(
    ("value", "form"),
    [
        (date(2025, 3, 9), 14),
        (date(2025, 3, 9), "d-mmm"),
        (time(14, 30), "h:mm AM/PM"),
        (1.5, "[h]:mm"),
        (0.75, "# ?/?"),
        (12345, "0.00E+00"),
        (2 / 3, "General"),
        (12345678901234567890, "0"),
    ],
)
def test_a_cell_whose_look_is_uncertain_is_refused_once_it_is_used(tmp_path, value, form):
    row = row_with(tmp_path, value, form)
    with pytest.raises(RetcalError, match=r"t\.xlsx:2: cannot tell how cell B2 is shown"):
        cell_text(row.cells["x"])


def test_results_keep_their_value_under_a_format(tmp_path):
    assert row_with(tmp_path, -3.75, "0").number("x") == -3.75
    assert row_with(tmp_path, 1000, "#,##0").integer("x") == 1000
    with pytest.raises(RetcalError, match="'100%' is a share"):
        row_with(tmp_path, 1, "0%").integer("x")


@pytest.mark.parametrize(
    ("result", "message"), [((), "B2 was never calculated"), (["#N/A"], "B2 holds the error")]
)
def test_a_formula_without_a_result_is_refused_once_it_is_used(tmp_path, result, message):
    row = row_with(tmp_path, "=2*3", "General", *result)
    assert row.text("id") == "a"
    for use in (lambda: row.integer("x"), lambda: cell_text(row.cells["x"])):
        with pytest.raises(RetcalError, match=f"t.xlsx:2: .*{message}"):
            use()


def test_a_formula_stored_without_any_value_is_not_an_empty_cell(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["id"])
    book.active.append(["=2*3"])
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(RetcalError, match="A2 was never calculated"):
        read_table(tmp_path / "t.xlsx", {"id"}).rows[0].text("id")


def test_calculated_formulas_are_read_even_at_zero(tmp_path):
    assert row_with(tmp_path, "=2*3", "General", 6).integer("x") == 6
    row_with(tmp_path, "=2-2")
    with zipfile.ZipFile(tmp_path / "t.xlsx") as old, zipfile.ZipFile(tmp_path / "saved.xlsx", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b' fullCalcOnLoad="1"', b""))
    assert read_table(tmp_path / "saved.xlsx", {"id"}).rows[0].integer("x") == 0
