"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from retcal_assets.cli.app import Names
from retcal_assets.errors import RetcalError

Suite = Annotated[
    Names,
    typer.Option(
        metavar="NAME|FILE",
        help="Built-in suites and files of tasks, prompts or text, in one verdict. Default: everyday.",
    ),
]
TrainedOn = Annotated[
    Names,
    typer.Option(metavar="FILE", help="Training data, to keep out of the tasks and probe for recitation."),
]
Never = Annotated[Names, typer.Option(metavar="REGEX", help="Fail if any reply matches. May be repeated.")]
System = Annotated[
    str | None, typer.Option(metavar="TEXT|@FILE", help="Production's system prompt, for both models.")
]
Temperature = Annotated[
    float | None, typer.Option(metavar="T", help="Production's temperature, for both models.")
]
Judge = Annotated[
    str | None,
    typer.Option(
        metavar="SOURCE", help="A model or URL that grades your tasks, once it has passed an exam on them."
    ),
]
Final = Annotated[
    bool,
    typer.Option("--final", help="Of a training run's folder, take only the model that it holds itself."),
]
Band = Annotated[
    float | None,
    typer.Option(
        help="Tasks per screen that an arm may lose, under the protocols with a band. Default: 5 in 104."
    ),
]
Protocol = Annotated[
    str | None, typer.Option(help="anytime, calibrated, sequential, single_screen or pooled_kN.")
]
MaxTasks = Annotated[
    int | None, typer.Option(metavar="N", help="Be undecided after so many fresh tasks. Default: 2000.")
]
Redraw = Annotated[
    bool, typer.Option("--redraw", help="Make a new attempt. The earlier ones stay on record.")
]
Markdown = Annotated[bool, typer.Option("--markdown", help="Print Markdown, for a pull request.")]

Junit = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Also write JUnit XML, a case for each check.")
]
ModelCard = Annotated[Path | None, typer.Option(metavar="FILE", help="Also write a block for a model card.")]
Floor = Annotated[
    str | None,
    typer.Option(metavar="WAY", help="Also run the parent against itself: order, transformers or vllm."),
]
Engine = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="What runs the folders: auto, transformers, vllm or a plugin."),
]
Devices = Annotated[
    Names,
    typer.Option(
        metavar="DEVICE", help="cpu, mps, cuda:0, or cuda:0,1 for two cards as one. May be repeated."
    ),
]

Tolerance = Annotated[
    Names,
    typer.Option(metavar="[NAME=]POINTS", help="Pass only if a larger loss is ruled out. May be repeated."),
]
Improve = Annotated[Names, typer.Option(metavar="NAME", help="This benchmark must gain. May be repeated.")]
Advisory = Annotated[
    Names,
    typer.Option(metavar="NAME", help="Only report this benchmark, skill or check. May be repeated."),
]

Scorer = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="similar, exact, regex, number, math, choice, json, tool_call or module:function, among others.",
    ),
]
Column = Annotated[
    Names,
    typer.Option(metavar="ROLE=NAME", help="What a column holds, as in answer=Result. May be repeated."),
]
LastTurn = Annotated[bool, typer.Option("--last-turn", help="A chat's last message is the expected answer.")]

Metric = Annotated[Names, typer.Option(metavar="NAME", help="A log's metric or scorer. May be repeated.")]
Filter = Annotated[
    Names, typer.Option("--filter", metavar="NAME", help="An lm-eval filter. May be repeated.")
]
ScoreRange = Annotated[
    str | None,
    typer.Option("--range", metavar="WORST:BEST", help="Of scores that are not from 0 to 1, as in 1:10."),
]


def require_one_format(as_json: bool, markdown: bool) -> None:
    if as_json and markdown:
        raise RetcalError("Choose one of --json and --markdown.")
