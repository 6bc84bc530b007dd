import csv
import io
import logging

import polars as pl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from retcal_assets.errors import RetcalError
from retcal_assets.files import SheetRow, read_table, write_csv
from retcal_assets.files.limits import MAX_LINE_LENGTH, MAX_TABLE_BYTES

EXPECT = {"arm", "task_id"}
PLAIN = "arm,task_id,note\nZürich,007,café crème\nbase,8,\n"
CELLS = [
    {"arm": "Zürich", "task_id": "007", "note": "café crème"},
    {"arm": "base", "task_id": "8"},
]


def read(tmp_path, data):
    path = tmp_path / "t.csv"
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    return read_table(path, EXPECT)


def workbook(tmp_path, *sheets):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        for rows in sheets:
            sheet = book.add_worksheet()
            for number, row in rows.items():
                sheet.write_row(number - 1, 1, row)
    return tmp_path / "t.xlsx"


@pytest.mark.parametrize(
    "data",
    [
        *(PLAIN.encode(name) for name in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be")),
        *(PLAIN.replace("\n", end) for end in ("\r\n", "\r", "\n\n", ",\n", "\n,,\n")),
        *(PLAIN.replace(",", separator) for separator in (";", "\t", "|", ", ")),
        PLAIN.replace("arm,task_id,note", " ARM ,Task ID,Note"),
        PLAIN.replace("task_id", "taskId"),
        "Model,Qwen\nSeed,42\n" + PLAIN,
        "Scores, second try\nArm,all of them\n\n" + PLAIN,
        "sep=;\n" + PLAIN.replace(",", ";"),
        PLAIN.replace("base", "arm,task_id,note\nbase"),
        '"arm";"task_id";"note"\n"Zürich";"007";"café crème"\n"base";"8";""\n',
    ],
)
def test_every_saved_form_gives_the_same_cells(tmp_path, data):
    assert [row.cells for row in read(tmp_path, data).rows] == CELLS


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Базовая модель", "cp1251"),
        ("A pen costs £5 in the shop", "cp1252"),
        ("Ποια είναι η πρωτεύουσα", "cp1253"),
        ("מהי עיר הבירה", "cp1255"),
        ("ما هي العاصمة", "cp1256"),
        ("เมืองหลวงคืออะไร", "cp874"),
        ("基本のモデルです", "cp932"),
    ],
)
def test_other_windows_encodings(tmp_path, text, encoding):
    assert read(tmp_path, f"arm,task_id\n{text},1\n".encode(encoding)).rows[0].cells["arm"] == text


@pytest.mark.parametrize(
    ("text", "page"),
    [("Które miasto leży nad rzeką", 1250), ("Jaké je hlavní město", 1250), ("café crème", 1252)],
)
def test_what_may_be_central_european_is_refused(tmp_path, text, page):
    with pytest.raises(RetcalError, match=r"may be Windows-1250 .* Save it as UTF-8"):
        read(tmp_path, f"arm,task_id,note\nZürich,007,{text}\nbase,8,\n".encode(f"cp{page}"))


def test_a_guessed_code_page_is_named_once(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("retcal_assets"), "propagate", True)
    text = "arm,task_id\nOù est la bibliothèque,1\n"
    read(tmp_path, text)
    assert not caplog.text
    read(tmp_path, text.encode("cp1252"))
    (warning,) = set(caplog.records)
    assert "is read as Windows-1252, which is a guess" in warning.getMessage()


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("text", ["São Paulo", "über", "5 µm ± 2°", "Mañana", "a\xa0b"])
def test_a_few_accents_far_down(tmp_path, text, encoding):
    data = "arm,task_id\n" + f"{'base ' * 200},1\n" * 500 + f"{text},2\n"
    assert read(tmp_path, data.encode(encoding)).rows[-1].cells["arm"] == text


def test_rows_know_their_first_line_and_headers_their_spelling(tmp_path):
    table = read(tmp_path, 'Title\n\nArm,Task ID\na,"two\r\nlines"\nb,2\n')
    assert (table.columns, table.headers) == (("arm", "task_id"), ("Arm", "Task ID"))
    assert [row.where.rpartition("/")[2] for row in table.rows] == ["t.csv:4", "t.csv:6"]
    assert table.rows[0].cells["task_id"] == "two\nlines"


def test_workbook_with_notes_a_title_and_typed_cells(tmp_path):
    data = {2: ["Scores"], 4: ["Arm", "Task ID", "ok"], 5: ["007", 88022, True]}
    (row,) = read_table(workbook(tmp_path, {1: ["Read me"]}, data), EXPECT).rows
    assert row.cells == {"arm": "007", "task_id": "88022", "ok": "true"}
    assert row.where.endswith("t.xlsx:5")


def test_two_sheets_with_a_table_are_ambiguous(tmp_path):
    data = {1: ["arm", "task_id"], 2: ["a", 1]}
    with pytest.raises(RetcalError, match="Sheet1, Sheet2"):
        read_table(workbook(tmp_path, data, data), EXPECT)


def test_a_remark_beside_the_table_and_a_far_row_are_harmless(tmp_path):
    rows = {1: ["arm", "task_id"], 2: ["a", 1, None, "check this"], 90_000: ["b", 2]}
    assert [row.text("arm") for row in read_table(workbook(tmp_path, rows), EXPECT).rows] == ["a", "b"]
    assert read(tmp_path, "arm,task_id,,\na,1,,check this\n").rows[0].cells == {"arm": "a", "task_id": "1"}


def test_a_row_of_data_is_not_the_header_for_holding_a_columns_name(tmp_path):
    table = read(tmp_path, ",arm,reply\n0,a,yes\n1,b,task id\n2,c,no\n")
    assert [row.cells["reply"] for row in table.rows] == ["yes", "task id", "no"]


def test_parquet_cells_are_text(tmp_path):
    frame = pl.DataFrame({"Arm": ["007"], "task_id": [8.0], "ok": [False], "no": [None], "all": [["é"]]})
    frame.with_columns(x=pl.lit(0.1, pl.Float32)).write_parquet(tmp_path / "t")
    (row,) = read_table(tmp_path / "t", EXPECT).rows
    assert row.cells == {"arm": "007", "task_id": "8", "ok": "false", "all": '["é"]', "x": "0.1"}


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("x,y\n1,2\n", "no header row"),
        ("arm,Arm\na,b\n", "t.csv:1: more than one column is called arm"),
        ("arm,task_id\na,1,5\n", "t.csv:2: the row has 3 cells"),
        ("arm,task_id,\na,1,500\n", "t.csv:2: the row has 3 cells"),
        ("arm,task_id\na,1\narm,task_id,note\na,2,x\n", "t.csv:1: another table starts here"),
        ("arm,s1\na,1\n\narm,s2,s3\na,2,3\n", "t.csv:1: another table starts here"),
        ("a,1\narm,task_id\na,2\n", "t.csv:1: another table starts here"),
        ("arm,1,2\na,5,6\narm,3,4\nb,7,8\n", "t.csv:3: this is a second header"),
        ('arm,task_id\na,1\nb,"2\nc,3\n', "t.csv:3: a quoted cell does not end"),
        ("arm\nab\n".encode("utf-16")[:-1], "t.csv: the text is damaged"),
        (b"\xd0\xcf\x11\xe0 old", r"\.xls"),
        (b"PAR1 cut short", "cannot read it as Parquet"),
        (b"PK\x03\x04 cut short", "cannot read it as an .xlsx"),
    ],
)
def test_faults_are_named(tmp_path, data, message):
    with pytest.raises(RetcalError, match=message):
        read(tmp_path, data)


def test_limits_and_wrong_paths(tmp_path):
    with pytest.raises(RetcalError, match="csv:2: the line is over the limit"):
        read(tmp_path, "arm\n" + "x" * (MAX_LINE_LENGTH + 1))
    with (tmp_path / "t.csv").open("wb") as file:
        file.truncate(MAX_TABLE_BYTES + 1)
    for name, message in (("t.csv", "limit of 256 MiB"), ("absent", "No such file"), ("", "a folder")):
        with pytest.raises(RetcalError, match=message):
            read_table(tmp_path / name, EXPECT)


@pytest.mark.parametrize(
    ("method", "value", "spellings"),
    [
        ("integer", 60, ["60", "60.0", "60,0", "6e1", "+60", "\uff16\uff10"]),
        ("integer", 1319, ["1,319", "1.319", "1\xa0319", "1'319", "1,319.00"]),
        ("number", -3.75, ["-3.75", "-3,75", "\u22123.75", "\u20133,75", "-3.750"]),
        ("number", 0.125, ["0,125", ".125"]),
        ("boolean", True, ["TRUE", "1", "yes", "1.0", "WAHR", "VRAI", "VERDADERO", "DOĞRU", "ИСТИНА"]),
        ("boolean", False, ["False", "0", "NO", "FALSCH", "FAUX", "FAŁSZ", "EPÄTOSI", "YANLIŞ", "ΨΕΥΔΗΣ"]),
    ],
)
def test_spellings(method, value, spellings):
    assert {getattr(SheetRow("f:1", {"x": text}), method)("x") for text in spellings} == {value}


@pytest.mark.parametrize(
    ("method", "text", "message"),
    [
        ("integer", "1,000", "could mean 1 or 1000"),
        ("integer", "0.625", "not a whole number"),
        ("integer", "9" * 20, "too large"),
        ("integer", "60\xb2", "not a number"),
        ("integer", "1_0", "not a number"),
        ("integer", "", "empty"),
        ("number", "1,234", "could mean 1.234 or 1234"),
        ("number", "nan", "not a number"),
        ("number", "1e999", "not a number"),
        ("boolean", "0.5", "not true or false"),
    ],
)
def test_doubtful_values_are_refused(method, text, message):
    with pytest.raises(RetcalError, match=f"f:1: x .*{message}"):
        getattr(SheetRow("f:1", {"x": text}), method)("x")


def test_written_csv_runs_nothing_and_keeps_numbers():
    out = io.StringIO()
    write_csv(["=a"], [["=1+1", " @x", "-1+1", "a;=1", "a\r=1", -5, -0.5, "-5", True, None]], out)
    assert list(csv.reader(io.StringIO(out.getvalue(), newline=""))) == [
        ["'=a"],
        ["'=1+1", "' @x", "'-1+1", "a;'=1", "a\r=1", "-5", "-0.5", "-5", "true", ""],
    ]


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.sampled_from([b"", b"arm,task_id\n", b"\xff\xfe", b"PAR1", b"PK\x03\x04"]), st.binary(max_size=80))
def test_any_bytes_give_storable_text_or_a_named_error(tmp_path_factory, start, rest):
    try:
        table = read(tmp_path_factory.getbasetemp(), start + rest)
    except RetcalError as error:
        assert "t.csv" in str(error)
    else:
        assert all(cell.encode().decode() == cell for row in table.rows for cell in row.cells.values())
