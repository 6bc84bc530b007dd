"""Metadata for the UI. Users' text goes into plain values and tables, never into Markdown."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import dagster as dg

from retcal_assets.store.schema import Row, Table

# mypy wants the type parameter, and Dagster recognises the annotation only without it.
if TYPE_CHECKING:
    Result = dg.MaterializeResult[None]
else:
    Result = dg.MaterializeResult

_PREVIEW_ROWS = 50


def columns(table: Table) -> dict[str, Any]:
    schema = dg.TableSchema([dg.TableColumn(c.name, c.type, description=c.doc) for c in table.columns])
    return {"dagster/column_schema": schema, "dagster/table_name": table.name}


def preview(rows: Sequence[Row], names: Sequence[str]) -> dg.TableMetadataValue:
    def plain(value: object) -> str | int | float | bool | None:
        if isinstance(value, float):
            return round(value, 2)
        return value if value is None or isinstance(value, str | int) else str(value)

    return dg.MetadataValue.table(
        [dg.TableRecord({name: plain(row.get(name)) for name in names}) for row in rows[-_PREVIEW_ROWS:]],
        dg.TableSchema([dg.TableColumn(name) for name in names]),
    )


def check(name: str, problems: Sequence[str], *, warn: bool = False) -> dg.AssetCheckResult:
    return dg.AssetCheckResult(
        check_name=name,
        passed=not problems,
        severity=dg.AssetCheckSeverity.WARN if warn else dg.AssetCheckSeverity.ERROR,
        metadata={"problems": "\n".join(problems[:_PREVIEW_ROWS])} if problems else {},
    )
