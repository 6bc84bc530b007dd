"""The data dictionary, `docs/tables.md`, from the schemas. `make docs` writes it."""

from retcal_assets.store.warehouse_tables import TABLES, VIEWS

_INTRODUCTION = """# Tables

The tables and views of `warehouse.duckdb`. [Queries](queries.md) has examples. Arm and screen names are text.
The tables hold the cells made under the settings now in `study.toml`; `data/` keeps the others too.
The schema `retcal` is private. `make docs` generates this page from the schemas that validate every row."""


def dictionary() -> str:
    sections = [_INTRODUCTION]
    for table in TABLES:
        key = f" Key: {_as_code(table.key)}." if table.key else ""
        rows = []
        for column in table.columns:
            kind = f"{column.type}, or null" if column.nullable else column.type
            meaning = column.doc
            if column.choices:
                meaning += f" One of {_as_code(column.choices)}."
            rows.append(f"| `{column.name}` | {kind} | {meaning} |")
        sections += [
            f"## {table.name}",
            table.doc + key,
            "\n".join(["| Column | Type | Meaning |", "|---|---|---|", *rows]),
        ]
    for view in VIEWS:
        sections += [f"## {view.name} (view)", view.doc]
    return "\n\n".join(sections)


def _as_code(words: tuple[str, ...]) -> str:
    return ", ".join(f"`{word}`" for word in words)


if __name__ == "__main__":
    print(dictionary())
