"""How a table is described. One description yields the pandera checks, the DDL and the data dictionary."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

from retcal_assets.store.private_pandera import import_without_hypothesis

if TYPE_CHECKING:
    import pandera.polars as pa
    import polars as pl

TIME_FORMAT = "%Y-%m-%dT%H:%M:%S"

Row = dict[str, Any]
SqlType = Literal["VARCHAR", "BIGINT", "DOUBLE", "BOOLEAN", "TIMESTAMP", "VARCHAR[]", "BIGINT[]", "DOUBLE[]"]


@dataclass(frozen=True)
class Column:
    name: str
    type: SqlType
    doc: str
    nullable: bool = False
    choices: tuple[str, ...] = ()
    minimum: float | None = None
    maximum: float | None = None
    pattern: str | None = None


@dataclass(frozen=True, eq=False)
class Table:
    name: str
    doc: str
    key: tuple[str, ...]
    columns: tuple[Column, ...]

    def pick(self, names: str) -> list[Column]:
        """These of its columns, for a table that is derived from it."""
        by_name = {column.name: column for column in self.columns}
        return [by_name[name] for name in names.split()]

    @cached_property
    def dtypes(self) -> "dict[str, pl.DataType]":
        import polars as pl

        types: dict[SqlType, pl.DataType] = {
            "VARCHAR": pl.String(),
            "BIGINT": pl.Int64(),
            "DOUBLE": pl.Float64(),
            "BOOLEAN": pl.Boolean(),
            "TIMESTAMP": pl.Datetime("us"),
            "VARCHAR[]": pl.List(pl.String),
            "BIGINT[]": pl.List(pl.Int64),
            "DOUBLE[]": pl.List(pl.Float64),
        }
        return {column.name: types[column.type] for column in self.columns}

    @cached_property
    def schema(self) -> "pa.DataFrameSchema":
        # Commands that only read need no pandera.
        import_without_hypothesis()
        import pandera.polars as pa

        columns = {}
        for column in self.columns:
            checks = []
            if column.choices:
                checks.append(pa.Check.isin(column.choices))
            if column.minimum is not None:
                checks.append(pa.Check.ge(column.minimum))
            if column.maximum is not None:
                checks.append(pa.Check.le(column.maximum))
            if column.pattern:
                checks.append(pa.Check.str_matches(f"^{column.pattern}$"))
            columns[column.name] = pa.Column(self.dtypes[column.name], checks, nullable=column.nullable)
        return pa.DataFrameSchema(columns, name=self.name, strict=True, unique=list(self.key) or None)

    def frame(self, rows: Sequence[Mapping[str, Any]]) -> "pl.DataFrame":
        """Rows as a frame of this table's columns. A column that a row lacks is null."""
        import polars as pl

        def series(column: Column) -> pl.Series:
            values = [row.get(column.name) for row in rows]
            if column.type == "BIGINT[]":
                values = [_if_integers(value) for value in values]
            if column.type == "DOUBLE[]":
                values = [_as_floats(value) for value in values]
            if column.type == "TIMESTAMP":
                return pl.Series(column.name, values, pl.String).str.to_datetime(TIME_FORMAT, time_unit="us")
            return pl.Series(column.name, values, self.dtypes[column.name])

        return pl.DataFrame([series(column) for column in self.columns])

    def validate(self, frame: "pl.DataFrame") -> "pl.DataFrame":
        """Check an eager frame: pandera looks at no values in a lazy one."""
        return self.schema.validate(frame.select(list(self.dtypes)))

    def ddl(self) -> str:
        columns = ", ".join(f'"{column.name}" {column.type}' for column in self.columns)
        return f'CREATE OR REPLACE TABLE "{self.name}" ({columns})'


def _if_integers(numbers: Sequence[float] | None) -> Sequence[float] | None:
    """Null for a list with a fraction in it, as partial credit gives."""
    if numbers and all(isinstance(value, int) for value in numbers):
        return numbers
    return None


def _as_floats(numbers: Sequence[float] | None) -> list[float] | None:
    return None if numbers is None else [float(value) for value in numbers]


def text(name: str, doc: str, *, nullable: bool = False, choices: tuple[str, ...] = ()) -> Column:
    return Column(name, "VARCHAR", doc, nullable, choices)


def sha256(name: str, doc: str, *, nullable: bool = False) -> Column:
    return Column(name, "VARCHAR", doc, nullable, pattern="[0-9a-f]{64}")


def count(name: str, doc: str, *, nullable: bool = False) -> Column:
    return Column(name, "BIGINT", doc, nullable, minimum=0)


def number(name: str, doc: str, *, nullable: bool = True, minimum: float | None = None) -> Column:
    return Column(name, "DOUBLE", doc, nullable, minimum=minimum)


def flag(name: str, doc: str, *, nullable: bool = False) -> Column:
    return Column(name, "BOOLEAN", doc, nullable)
