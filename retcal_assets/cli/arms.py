"""`retcal arm`."""

from collections.abc import Mapping
from typing import Annotated, Any

import typer

from retcal_assets.cli.app import AsJson, Names, group, launch, study_of
from retcal_assets.cli.output import say, say_next, show_json, show_table
from retcal_assets.errors import RetcalError

app = group("Pin, list and re-authenticate weights.\n\nExample: retcal arm add tuned ./checkpoint-500")
Name = Annotated[str, typer.Argument(metavar="NAME", help="What the study calls the arm.")]


@app.command()
def add(
    context: typer.Context,
    name: Name,
    source: Annotated[
        str,
        typer.Argument(
            metavar="SOURCE", help="A model or LoRA adapter, as a folder or Hub id; a GGUF file; a URL."
        ),
    ],
    revision: Annotated[str | None, typer.Option(help="A Hub branch, tag or commit.")] = None,
    base: Annotated[
        str | None, typer.Option(metavar="SOURCE", help="An adapter's base. Default: its own word.")
    ] = None,
    receipt: Annotated[
        str | None, typer.Option(metavar="FILE", help="A manifest that the files must match.")
    ] = None,
    model: Annotated[
        str | None, typer.Option(metavar="NAME", help="A server's model. Default: its only one.")
    ] = None,
    engine: Annotated[
        str | None, typer.Option(metavar="NAME", help="transformers, vllm or a plugin. Default: the study's.")
    ] = None,
) -> None:
    """Pin an arm to the digest of its files, or add one that a server runs.

    Example: retcal arm add tuned ./adapter --base Qwen/Qwen3.5-4B
    """
    study = study_of(context)
    config = {
        "name": name,
        "source": source,
        "revision": revision,
        "base": base,
        "receipt": receipt,
        "model": model,
        "engine": engine,
    }
    launch(study, "add_arm", authenticated_composites=config)
    arm = study.catalog().pinned[name]
    server = arm.files.server
    if server:
        say(f"Added {name}: {server.model} at {server.url}, which is not authenticated.")
    else:
        say(f"Pinned {name} to {arm.tree_sha256}")
    if name == study.config.parent:
        say_next("arm", "add", "NAME", "SOURCE", why="adds a model to compare with it")
    else:
        say_next("gate", name, why="gives a verdict, and `retcal screen new --count 4` starts a calibration")


@app.command("list")
def list_(context: typer.Context, as_json: AsJson = False) -> None:
    """List the arms, pinned and imported.

    Example: retcal arm list
    """
    from retcal_assets.report.status import arm_rows

    rows = arm_rows(study_of(context).catalog())
    if as_json:
        show_json(rows)
        return
    table = []
    for row in rows:
        label = f"{row['arm']} (parent)" if row["parent"] else row["arm"]
        short_digest = row["tree_sha256"][:16] if row["tree_sha256"] else None
        table.append([label, row["cells"], short_digest, _source_of(row)])
    show_table(["arm", "cells", "digest", "source"], table)


def _source_of(row: Mapping[str, Any]) -> str:
    text: str = row["source"] or "imported, unauthenticated"
    if row["revision"]:
        text += f"@{row['revision'][:8]}"
    if row["model"]:
        text += f" as {row['model']}, unauthenticated"
    if row["base_source"]:
        text += f" on {row['base_source']}"
    return text


@app.command()
def verify(
    context: typer.Context,
    names: Annotated[Names, typer.Argument(metavar="[NAME]...", help="Default: every pinned arm.")] = None,
) -> None:
    """Hash the arms' files again, and name any that changed.

    Example: retcal arm verify tuned
    """
    from retcal_assets.evaluation.running.arms import require_weights, verify_arms

    study = study_of(context)
    require_weights(study.catalog(), names or [])
    names = names or list(study.catalog().pinned)
    problems = verify_arms(study, names)
    if not names:
        say("No arm is pinned.")
    for name in names:
        if name not in problems:
            say(f"{name}: unchanged")
    if problems:
        raise RetcalError("\n".join(problems.values()))


@app.command()
def remove(context: typer.Context, name: Name) -> None:
    """Take an arm out of the study. No file is deleted, and its verdicts stay on record.

    Example: retcal arm remove tuned
    """
    launch(study_of(context), "add_arm", authenticated_composites={"name": name, "remove": True})
    say(f"Removed {name}.")
