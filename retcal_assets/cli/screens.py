"""`retcal screen`."""

from typing import Annotated, Literal

import typer

from retcal_assets.cli import options
from retcal_assets.cli.app import AsJson, RoleOption, group, launch, study_of
from retcal_assets.cli.output import say, say_next, show_json, show_table
from retcal_assets.errors import RetcalError
from retcal_assets.messages import printable
from retcal_assets.names import listing

_MOST_PREVIEWS = 3

app = group("Draw, freeze, list, export and remove screens.\n\nExample: retcal screen new --count 4")


@app.command()
def new(
    context: typer.Context,
    seed: Annotated[
        int | None, typer.Option(min=0, help="The first seed. Default: the next unused one.")
    ] = None,
    count: Annotated[int, typer.Option(min=1, max=10_000, help="How many screens.")] = 1,
    role: RoleOption = None,
) -> None:
    """Draw screens from the study's suite. Each is named by its seed.

    Example: retcal screen new --seed 1 --count 4
    """
    study = study_of(context)
    run = launch(study, "draw_screens", frozen_screens={"count": count, "seed": seed, "role": role})
    names = run.reported("names")
    screen = study.catalog().screens[names[0]]
    say(f"Frozen, with {screen.size} tasks of {screen.suite} each: screen {listing(names)}.")
    only_these = ["--screen", names[0]] if role == "gate" else []
    say_next("run", *only_these, why="runs the arms")


@app.command()
def add(
    context: typer.Context,
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help="Tasks with their answers.")],
    name: Annotated[
        str | None, typer.Option(help="Default: the number after 'seed' in the file's name, else its stem.")
    ] = None,
    role: RoleOption = None,
    scorer: options.Scorer = None,
    column: options.Column = None,
    last_turn: options.LastTurn = False,
) -> None:
    """Freeze existing task files, one screen each, and show a task of each as the model will see it.

    Example: retcal screen add quiz.jsonl --name quiz
    """
    from retcal_assets.evaluation.tasks.task_sets import preview

    study = study_of(context)
    layout = {"scorer": scorer, "columns": column or [], "last_turn": last_turn}
    run = launch(study, "draw_screens", frozen_screens={"files": files, "name": name, "role": role, **layout})
    names = run.reported("names")
    say(f"Frozen: screen {listing(names)}.")
    for screen in list(dict.fromkeys(names))[:_MOST_PREVIEWS]:
        heading, *lines = preview(study.catalog(), screen)
        say(heading)
        for line in lines:
            print(f"  {printable(line)}".rstrip())
    say_next("gate", "ARM", "--screen", names[0], why="runs an arm and its parent on it, and gives a verdict")


@app.command()
def remove(
    context: typer.Context,
    name: Annotated[str, typer.Argument(metavar="NAME", help="A screen or benchmark.")],
) -> None:
    """Take a screen out of the results. No file is deleted, and its verdicts stay on record.

    Example: retcal screen remove quiz
    """
    study = study_of(context)
    launch(study, "draw_screens", frozen_screens={"name": name, "remove": True})
    launch(study, "refresh", pooled_readout={"chart": False})
    say(f"Removed screen {name}. Adding or importing it again brings it back.")


@app.command("list")
def list_(context: typer.Context, as_json: AsJson = False) -> None:
    """List the screens. The JSON has their overlap receipts.

    Example: retcal screen list --json
    """
    from retcal_assets.report.status import screen_rows

    rows = screen_rows(study_of(context).catalog())
    if as_json:
        show_json(rows)
        return
    table = []
    for row in rows:
        short_hash = (row["screen_sha256"] or "imported")[:16]
        table.append([row["screen"], row["role"], row["size"], row["suite"], short_hash, row["uses"]])
    show_table(["screen", "role", "tasks", "suite", "hash", "gates"], table)


@app.command()
def export(
    context: typer.Context,
    name: Annotated[str, typer.Argument(metavar="NAME", help="A frozen screen.")],
    format_: Annotated[
        Literal["messages", "openai-batch"], typer.Option("--format", help="What each line holds.")
    ] = "messages",
    model: Annotated[str | None, typer.Option(help="The model that batch requests name.")] = None,
) -> None:
    """Print a screen's prompts as JSON Lines, without answers.

    Example: retcal screen export 1 --format openai-batch --model ./tuned > requests.jsonl
    """
    from retcal_assets.evaluation.tasks.screens import frozen_tasks
    from retcal_assets.importers.openai_batch import batch_request

    if (format_ == "openai-batch") != (model is not None):
        raise RetcalError("--format openai-batch and --model go together.")
    study = study_of(context)
    engine = study.config.engine
    for task in frozen_tasks(study.catalog(), name):
        prompt = task.prompt
        if model is None:
            prefill = {"continue_final_message": True} if prompt.prefill else {}
            show_json({"id": prompt.task_id, "messages": prompt.chat(), **prompt.offered(), **prefill})
            continue
        if prompt.continuations:
            raise RetcalError(f"Screen {name} is scored by likelihood, which a chat request cannot give.")
        show_json(
            batch_request(
                prompt, screen=name, model=model, max_tokens=engine.max_new_tokens, thinking=engine.thinking
            )
        )
