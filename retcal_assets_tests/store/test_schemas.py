import pytest
from pandera.errors import SchemaError

from retcal_assets.store import lake_tables
from retcal_assets.store.lake import Changes, Lake
from retcal_assets.store.records import Cell, Grading

GRADE = {"cell": "a" * 64, "task_id": "t", "strict_correct": True, "score": 1.0}


@pytest.mark.parametrize(
    "rows",
    [[GRADE, GRADE], [GRADE | {"strict_correct": None}], [GRADE | {"n_tokens": -1}], [GRADE | {"cell": "x"}]],
)
def test_rows_that_break_their_schema_store_nothing(tmp_path, rows):
    lake, changes = Lake(tmp_path / "lake", tmp_path / "cache"), Changes()
    changes.add(lake_tables.READINGS, [{"arm": "a", "screen": "1", "delta": 1.0}])
    changes.add(lake_tables.GRADES, rows)
    with pytest.raises(SchemaError):
        lake.commit(changes)
    assert lake.batches() == {}


def test_the_cache_never_hides_damage_or_supplies_it(tmp_path):
    root, cache = tmp_path / "lake", tmp_path / "cache"
    for number in range(20):
        changes = Changes()
        changes.add(lake_tables.READINGS, [{"arm": "a", "screen": str(number), "delta": 1.0}])
        Lake(root, cache).commit(changes)
    batches = Lake(root, cache).batches()
    assert cache.exists()
    assert Lake(root, cache).batches() == batches

    cache.write_bytes(cache.read_bytes().replace(b"1.0", b"9.0"))
    assert Lake(root, cache).batches() == batches

    victim = root / next(iter(batches)) / "readings.parquet"
    victim.write_bytes(victim.read_bytes()[::-1])
    lake = Lake(root, cache)
    assert len(lake.batches()) == 19
    assert [str(victim) in message for message in lake.damage.values()] == [True]


@pytest.mark.parametrize(("record", "table"), [(Cell, lake_tables.CELLS), (Grading, lake_tables.GRADINGS)])
def test_records_start_with_their_tables_columns_in_order(record, table):
    assert list(record._fields[: len(table.columns)]) == list(table.dtypes)
