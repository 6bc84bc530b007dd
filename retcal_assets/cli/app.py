"""What all commands share: the root options, the study, and the exit codes."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from retcal_assets.messages import heartbeat

if TYPE_CHECKING:
    from retcal_assets.defs.launch import Launch
    from retcal_assets.store.study import Study

ERROR = 2
INTERRUPTED = 130
VERDICT_CODES = {"pass": 0, "fail": 1, "undecided": 3}


class Finished(Exception):
    """Ends a command that has said all it has to say."""

    def __init__(self, code: int) -> None:
        self.code = code


AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Names = list[str] | None
RoleOption = Annotated[
    Literal["calibration", "gate"] | None, typer.Option(help="A gate screen stays out of the calibration.")
]


def group(help_text: str) -> typer.Typer:
    return typer.Typer(
        help=help_text,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )


app = group(
    """May I ship this checkpoint, and if not, what broke? A verdict with known error rates.

    Exit codes: 0 done or pass, 1 the gate failed, 2 an error, 3 undecided.

    Example: retcal check ./base ./tuned
    """
)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"retcal {version('retcal')}")
        raise Finished(0)


@app.callback()
def root(
    context: typer.Context,
    home: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The study folder. Default: $RETCAL_HOME, here, or ./retcal-study."),
    ] = None,
    _version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    context.obj = home
    if context.invoked_subcommand not in ("ui", "worker"):
        context.with_resource(heartbeat())


def home_of(context: typer.Context, start: bool | None = None) -> Path:
    from retcal_assets.store.study import find_home

    return find_home(context.obj, start=start)


def study_of(context: typer.Context) -> "Study":
    from retcal_assets.store.study import Study

    return Study(home_of(context))


def launch(study: "Study", job: str, **configs: Any) -> "Launch":
    from retcal_assets.defs.launch import Launch

    return Launch(study, job, **configs).run()
