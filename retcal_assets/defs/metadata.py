"""Metadata for the UI. Users' text goes into plain values and tables, never into Markdown."""

from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING, TypedDict

import dagster as dg

from retcal_assets.hashing import digest
from retcal_assets.store.schema import Row, Table

# mypy wants the type parameter, and Dagster recognises the annotation only without it.
if TYPE_CHECKING:
    Result = dg.MaterializeResult[None]
else:
    Result = dg.MaterializeResult
Events = Iterator[dg.AssetMaterialization | dg.AssetCheckResult | Result]

_PREVIEW_ROWS = 50


class Stored(TypedDict):
    group_name: str
    kinds: set[str]
    metadata: Row


def stored_as(table: Table, group: str) -> Stored:
    """The arguments of an asset whose rows end up in this table."""
    schema = dg.TableSchema([dg.TableColumn(c.name, c.type, description=c.doc) for c in table.columns])
    metadata = {"dagster/column_schema": schema, "dagster/table_name": table.name, "rows": table.doc}
    return {"group_name": group, "kinds": {"parquet", "duckdb"}, "metadata": metadata}


def result(version: object, metadata: Row, *checks: dg.AssetCheckResult) -> Result:
    """`version` is what the asset's content follows from."""
    data_version = dg.DataVersion(digest(version))
    return dg.MaterializeResult(metadata=metadata, check_results=checks, data_version=data_version)


def preview(rows: Sequence[Row], names: Sequence[str]) -> dg.TableMetadataValue:
    def plain(value: object) -> str | int | float | bool | None:
        if isinstance(value, float):
            return round(value, 2)
        return value if value is None or isinstance(value, str | int) else str(value)[:2000]

    return dg.MetadataValue.table(
        [dg.TableRecord({name: plain(row.get(name)) for name in names}) for row in rows[-_PREVIEW_ROWS:]],
        dg.TableSchema([dg.TableColumn(name) for name in names]),
    )


def checks(asset: str, *blocking: str, **descriptions: str) -> list[dg.AssetCheckSpec]:
    return [
        dg.AssetCheckSpec(name, asset=asset, description=description, blocking=name in blocking)
        for name, description in descriptions.items()
    ]


def check(
    name: str, problems: Collection[str], *, warn: bool = False, failing: Collection[str] = ()
) -> dg.AssetCheckResult:
    """`failing` names the arms or screens to look at again next time."""
    metadata = {"problems": "\n".join(list(problems)[:_PREVIEW_ROWS]), "failing": "\n".join(failing)}
    return dg.AssetCheckResult(
        check_name=name,
        passed=not problems,
        severity=dg.AssetCheckSeverity.WARN if warn else dg.AssetCheckSeverity.ERROR,
        metadata={key: value for key, value in metadata.items() if value},
    )


def last_reported(instance: dg.DagsterInstance, asset: str, name: str, key: str) -> str | None:
    """A value from the last evaluation of a check. None if there has been none."""
    check_key = dg.AssetCheckKey(dg.AssetKey(asset), name)
    summary = instance.event_log_storage.get_asset_check_summary_records([check_key])[check_key]
    if not (record := summary.last_completed_check_execution_record) or not record.evaluation:
        return None
    return str(value.value) if (value := record.evaluation.metadata.get(key)) else ""
