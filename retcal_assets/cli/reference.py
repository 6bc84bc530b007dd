"""The manual's page of commands, made from their help. `make docs` writes it."""

from collections.abc import Iterator
from typing import Any

from typer.main import get_command

from retcal_assets.cli.app import app


def reference() -> str:
    return "\n".join(
        [
            "# Commands",
            "",
            "`make docs` writes this page from `retcal --help`.",
            *_sections("retcal", get_command(app)),
        ]
    )


def _sections(name: str, command: Any) -> Iterator[str]:
    paragraphs = [" ".join(paragraph.split()) for paragraph in (command.help or "").split("\n\n")]
    yield from [
        "",
        f"## {name}",
        "",
        " ".join(text for text in paragraphs if not text.startswith("Example:")),
    ]
    if command.params:
        yield from ["", "| Argument | Meaning |", "|---|---|", *map(_row, command.params)]
    for own_name, own in getattr(command, "commands", {}).items():
        yield from _sections(f"{name} {own_name}", own)


def _row(parameter: Any) -> str:
    options = [option for option in parameter.opts if option.startswith("-")]
    written = " ".join([*options[:1], parameter.metavar or ""]).strip() or parameter.name.upper()
    cells = [f"`{written}`", parameter.help or ""]
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


if __name__ == "__main__":
    print(reference())
