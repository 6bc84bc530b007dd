"""`retcal arm`."""

from typing import Annotated

import typer

from retcal_assets.cli.app import AsJson, Names, group, launch, study_of
from retcal_assets.cli.output import say, say_next, show_json, show_table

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
    weights = {"name": name, "source": source, "revision": revision, "base": base, "receipt": receipt}
    launch(study, "add_arm", authenticated_composites=weights | {"model": model, "engine": engine})
    if server := (arm := study.catalog().pinned[name]).files.server:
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
    show_table(
        ["arm", "cells", "digest", "source"],
        [
            [
                f"{row['arm']} (parent)" if row["parent"] else row["arm"],
                row["cells"],
                row["tree_sha256"] and row["tree_sha256"][:16],
                (row["source"] or "imported, unauthenticated")
                + (f"@{row['revision'][:8]}" if row["revision"] else "")
                + (f" as {row['model']}, unauthenticated" if row["model"] else "")
                + (f" on {row['base_source']}" if row["base_source"] else ""),
            ]
            for row in rows
        ],
    )


@app.command()
def verify(
    context: typer.Context,
    names: Annotated[Names, typer.Argument(metavar="[NAME]...", help="Default: every pinned arm.")] = None,
) -> None:
    """Hash the arms' files again, and name any that changed.

    Example: retcal arm verify tuned
    """
    from retcal_assets.errors import RetcalError
    from retcal_assets.evaluation.running.arms import require_weights, verify_arms

    study = study_of(context)
    require_weights(study.catalog(), names or [])
    names = names or list(study.catalog().pinned)
    problems = verify_arms(study, names)
    for line in (
        [f"{name}: unchanged" for name in names if name not in problems] if names else ["No arm is pinned."]
    ):
        say(line)
    if problems:
        raise RetcalError("\n".join(problems.values()))


@app.command()
def remove(context: typer.Context, name: Name) -> None:
    """Take an arm out of the study. No file is deleted, and its verdicts stay on record.

    Example: retcal arm remove tuned
    """
    launch(study_of(context), "add_arm", authenticated_composites={"name": name, "remove": True})
    say(f"Removed {name}.")
