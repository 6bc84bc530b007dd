import json

import pytest

from retcal_assets.errors import RetcalError
from retcal_assets.files import read_json_lines


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "t.jsonl").write_bytes(text.encode(encoding))
    return [(where.rpartition("/")[2], record) for where, record in read_json_lines(tmp_path / "t.jsonl")]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_lines_are_numbered_as_an_editor_shows_them(tmp_path, encoding):
    found = read(tmp_path, '{"a": "Où est le café"}\r\n \r\n{"a": 2}', encoding)
    assert found == [("t.jsonl:1", {"a": "Où est le café"}), ("t.jsonl:3", {"a": 2})]


def test_a_unicode_line_separator_stays_inside_its_text(tmp_path):
    assert read(tmp_path, '{"a": "x\u2028y"}') == [("t.jsonl:1", {"a": "x\u2028y"})]


def test_one_array_is_read_too(tmp_path):
    assert read(tmp_path, '[\n {"a": 1},\n {"a": 2}\n]')[1] == ("t.jsonl: item 2", {"a": 2})


def test_values_can_be_stored(tmp_path):
    line = json.dumps({"a": ["\ud83d", "\U0001f600"], "b": 2**63, "c": 2**63 - 1})
    ((_, record),) = read(tmp_path, line)
    assert record == {"a": ["\ufffd", "\U0001f600"], "b": str(2**63), "c": 2**63 - 1}


@pytest.mark.parametrize(
    ("line", "message"),
    [('{"a": ', "broken JSON"), ("5", "expected a JSON object"), ("[" * 200 + "]" * 200, "JSON nested")],
)
def test_the_broken_line_is_named(tmp_path, line, message):
    with pytest.raises(RetcalError, match=f"t.jsonl:2: {message}"):
        read(tmp_path, "{}\n" + line)
