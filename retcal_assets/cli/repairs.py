"""`retcal fix`."""

from typing import Annotated

import typer

from retcal_assets.cli import options
from retcal_assets.cli.app import VERDICT_CODES, AsJson, Finished, home_of
from retcal_assets.cli.output import show_json
from retcal_assets.errors import RetcalError
from retcal_assets.evaluation.request import FixRequest


def fix(
    context: typer.Context,
    base: Annotated[str, typer.Argument(metavar="BASE", help="The model that it was made from.")],
    candidate: Annotated[
        str,
        typer.Argument(
            metavar="CANDIDATE", help="The folder or Hub id of a model or an adapter, or a GGUF file."
        ),
    ],
    out: Annotated[str, typer.Option(metavar="DIR", help="A new folder for the repaired copy.")],
    suite: options.Suite = None,
    improve: options.Improve = None,
    trained_on: options.TrainedOn = None,
    replay: Annotated[
        str | None,
        typer.Option(
            metavar="FILE", help="Prompts on which a heal holds it to the base. Default: the base's own."
        ),
    ] = None,
    tolerance: options.Tolerance = None,
    advisory: options.Advisory = None,
    never: options.Never = None,
    system: options.System = None,
    temperature: options.Temperature = None,
    judge: options.Judge = None,
    scorer: options.Scorer = None,
    column: options.Column = None,
    last_turn: options.LastTurn = False,
    max_tasks: options.MaxTasks = None,
    engine: options.Engine = None,
    devices: options.Devices = None,
    final: options.Final = False,
    as_json: AsJson = False,
    markdown: options.Markdown = False,
    junit: options.Junit = None,
    model_card: options.ModelCard = None,
) -> None:
    """Write a repaired copy, and check it on fresh tasks.

    It mends the packaging, steps back towards the base, or heals. A repair of weights needs --improve or
    --trained-on, to measure what it must keep. Asking again goes on after an interruption.

    Exit codes: 0 a confirmed pass, 1 no repair, 2 error, 3 undecided.

    Example: retcal fix ./base ./tuned --out ./fixed --trained-on train.jsonl
    """
    from retcal_assets.cli.verdicts import show_repair
    from retcal_assets.defs import fixing
    from retcal_assets.evaluation.sources import plain_name
    from retcal_assets.report.markdown import repair_markdown
    from retcal_assets.report.verdict_files import VerdictFiles

    files = VerdictFiles(junit, model_card)
    files.begin([plain_name(candidate)])
    options.require_one_format(as_json, markdown)
    request = FixRequest(
        base,
        [candidate],
        out=out,
        replay=replay,
        suites=suite or (),
        final=final,
        tolerance=tolerance or (),
        improve=improve or (),
        advisory=advisory or (),
        trained_on=trained_on or (),
        never=never or (),
        system=system,
        temperature=temperature,
        judge=judge,
        max_tasks=max_tasks,
        scorer=scorer,
        columns=column or (),
        last_turn=last_turn,
        engine=engine,
        devices=devices or (),
    )
    repair = fixing.fix(home_of(context, start=True), request)

    if as_json:
        show_json(repair.model_dump())
    elif markdown:
        print(repair_markdown(repair), end="")
    elif not repair.errors:
        show_repair(repair)
    files.write_repair(repair)
    if repair.errors:
        raise RetcalError(repair.errors[0].message)
    raise Finished(VERDICT_CODES[repair.verdict])
