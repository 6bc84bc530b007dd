"""What the UI shows of an asset. Users' text goes into plain values and tables, or is escaped for Markdown."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypedDict

import dagster as dg

from retcal_assets.defs import private_dagster
from retcal_assets.hashing import digest
from retcal_assets.store.schema import Row, Table

# mypy wants the type parameter, and Dagster recognises the annotation only without it.
if TYPE_CHECKING:
    Result = dg.MaterializeResult[None]
else:
    Result = dg.MaterializeResult
Events = Iterator[dg.AssetMaterialization | dg.AssetCheckResult | Result]

PARENTS: Mapping[str, list[str]] = {
    "authenticated_composites": [],
    "frozen_screens": [],
    "imported_results": [],
    "historical_readings": ["imported_results"],
    "completions": ["frozen_screens", "authenticated_composites"],
    "grades": ["completions", "imported_results"],
    "pooled_readout": ["grades", "imported_results"],
    "stability_flags": ["pooled_readout", "historical_readings"],
    "gate_verdicts": ["frozen_screens", "authenticated_composites", "grades", "pooled_readout"],
    "repairs": ["gate_verdicts"],
    "report": ["pooled_readout", "stability_flags", "gate_verdicts"],
}
"""The lineage."""

_MOST_ROWS = 50
_MOST_CHARACTERS = 2000
_MOST_REPEATS = 20


@dataclass(frozen=True)
class Finding:
    """The outcome of an asset check. It passes if there are no problems."""

    asset: str
    check: str
    problems: Collection[str]
    severity: dg.AssetCheckSeverity = dg.AssetCheckSeverity.WARN
    failing: Collection[str] = ()
    """What to look at again next time."""

    @property
    def metadata(self) -> dict[str, str]:
        texts = {"problems": "\n".join(list(self.problems)[:_MOST_ROWS]), "failing": "\n".join(self.failing)}
        return {key: text for key, text in texts.items() if text}

    def as_result(self) -> dg.AssetCheckResult:
        return dg.AssetCheckResult(
            check_name=self.check, passed=not self.problems, severity=self.severity, metadata=self.metadata
        )

    def as_event(self) -> dg.AssetCheckEvaluation:
        return dg.AssetCheckEvaluation(
            dg.AssetKey(self.asset),
            self.check,
            passed=not self.problems,
            severity=self.severity,
            metadata=self.metadata,
        )


@dataclass(frozen=True)
class Summary:
    """An asset as it now stands. Its own op returns it, and an op that changed it on the way logs it."""

    asset: str
    version: object
    """What the asset's content follows from."""
    metadata: Row
    findings: Sequence[Finding] = ()

    def as_result(self, tags: Mapping[str, str] | None = None) -> Result:
        return dg.MaterializeResult(
            asset_key=self.asset,
            metadata=self.metadata,
            check_results=[finding.as_result() for finding in self.findings],
            data_version=dg.DataVersion(digest(self.version)),
            tags=tags,
        )

    def log(self, context: dg.OpExecutionContext) -> None:
        tags = private_dagster.input_tags(context.instance, PARENTS[self.asset])
        tags |= private_dagster.version_tags(digest(self.version), code_version=context.run.run_id)
        context.log_event(dg.AssetMaterialization(self.asset, metadata=self.metadata, tags=tags))
        for finding in self.findings:
            private_dagster.log_evaluation(context, finding.as_event())


class Stored(TypedDict):
    group_name: str
    kinds: set[str]
    metadata: Row


def stored_as(table: Table, group: str) -> Stored:
    """The arguments of an asset whose rows end up in this table."""
    columns = [dg.TableColumn(column.name, column.type, description=column.doc) for column in table.columns]
    metadata = {
        "dagster/column_schema": dg.TableSchema(columns),
        "dagster/table_name": table.name,
        "rows": table.doc,
    }
    return {"group_name": group, "kinds": {"parquet", "duckdb"}, "metadata": metadata}


def check_specs(asset: str, *blocking: str, **descriptions: str) -> list[dg.AssetCheckSpec]:
    return [
        dg.AssetCheckSpec(name, asset=asset, description=description, blocking=name in blocking)
        for name, description in descriptions.items()
    ]


def preview(rows: Sequence[Row], columns: Sequence[str]) -> dg.TableMetadataValue:
    """The last rows."""
    records = []
    for row in rows[-_MOST_ROWS:]:
        records.append(dg.TableRecord({name: _table_value(row.get(name)) for name in columns}))
    return dg.MetadataValue.table(records, dg.TableSchema([dg.TableColumn(name) for name in columns]))


def _table_value(value: object) -> str | int | float | None:
    if isinstance(value, float):
        return round(value, 2)
    if value is None or isinstance(value, str | int):
        return value
    return str(value)[:_MOST_CHARACTERS]


def last_reported(instance: dg.DagsterInstance, asset: str, check: str, key: str) -> str | None:
    """A value from the last evaluation of a check. None if there has been none."""
    evaluation = private_dagster.last_evaluation(instance, asset, check)
    if not evaluation:
        return None
    return str(evaluation.metadata[key].value) if key in evaluation.metadata else ""


def last_materialized(instance: dg.DagsterInstance, asset: str) -> int:
    """The storage id of the asset's latest event, which orders it among all others. 0 if it has none."""
    records = instance.fetch_materializations(dg.AssetKey(asset), limit=1).records
    return records[0].storage_id if records else 0


def last_changed(instance: dg.DagsterInstance, asset: str) -> int:
    """As `last_materialized`, but passing over recent events that only repeated the data version before them."""
    changed_at, latest_version = 0, None
    for record in instance.fetch_materializations(dg.AssetKey(asset), limit=_MOST_REPEATS).records:
        tags = record.asset_materialization.tags if record.asset_materialization else None
        version = (tags or {}).get("dagster/data_version")
        if changed_at and version != latest_version:
            break
        changed_at, latest_version = record.storage_id, version
    return changed_at
