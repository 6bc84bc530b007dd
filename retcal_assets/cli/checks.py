"""`retcal check`, and the two commands that look into its verdict."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any

import typer

from retcal_assets.cli import options
from retcal_assets.cli.app import VERDICT_CODES, AsJson, Finished, Names, home_of, study_of
from retcal_assets.cli.output import say, say_next, show_json, show_side_by_side, show_table, warn
from retcal_assets.evaluation.request import CheckRequest

if TYPE_CHECKING:
    from retcal_assets.evaluation.verdicts.record import QuotedReply

Arm = Annotated[str, typer.Argument(metavar="MODEL", help="Its name, as a check printed it.")]
Against = Annotated[str | None, typer.Option(metavar="NAME", help="Default: the base of its last check.")]
_SHOWN_PROMPT = 400


def check(
    context: typer.Context,
    base: Annotated[
        str, typer.Argument(metavar="BASE", help="The model that it was made from, as any of those below.")
    ],
    candidates: Annotated[
        list[str],
        typer.Argument(
            metavar="CANDIDATE...",
            help="Folders or Hub ids of models, adapters or logs; a training run's folder; GGUF files; servers' URLs.",
        ),
    ],
    suite: options.Suite = None,
    model: Annotated[
        Names, typer.Option(metavar="NAME", help="A server's model. Once, or for each URL.")
    ] = None,
    tolerance: options.Tolerance = None,
    improve: options.Improve = None,
    advisory: options.Advisory = None,
    trained_on: options.TrainedOn = None,
    never: options.Never = None,
    system: options.System = None,
    temperature: options.Temperature = None,
    judge: options.Judge = None,
    scorer: options.Scorer = None,
    column: options.Column = None,
    last_turn: options.LastTurn = False,
    metric: options.Metric = None,
    filter_: options.Filter = None,
    score_range: options.ScoreRange = None,
    max_tasks: options.MaxTasks = None,
    protocol: options.Protocol = None,
    band: options.Band = None,
    redraw: options.Redraw = False,
    floor: options.Floor = None,
    engine: options.Engine = None,
    devices: options.Devices = None,
    final: options.Final = False,
    as_json: AsJson = False,
    markdown: options.Markdown = False,
    junit: options.Junit = None,
    model_card: options.ModelCard = None,
) -> None:
    """May I ship this, and if not, what broke?

    It needs no set-up. Asking again resumes the check or repeats its verdict.
    Exit codes: 0 pass, 1 fail, 2 error, 3 undecided.

    Example: retcal check ./base ./tuned
    """
    from retcal_assets.cli.verdicts import show_check
    from retcal_assets.defs import checking
    from retcal_assets.evaluation.sources import plain_name
    from retcal_assets.report.markdown import check_markdown
    from retcal_assets.report.verdict_files import VerdictFiles

    files = VerdictFiles(junit, model_card)
    files.begin([plain_name(source) for source in candidates])
    options.require_one_format(as_json, markdown)
    request = CheckRequest(
        base,
        candidates,
        suites=suite or (),
        models=model or (),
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
        protocol=protocol,
        band=band,
        redraw=redraw,
        floor=floor,
        scorer=scorer,
        columns=column or (),
        last_turn=last_turn,
        metrics=metric or (),
        filters=filter_ or (),
        score_range=score_range,
        engine=engine,
        devices=devices or (),
    )
    answer = checking.check(home_of(context, start=True), request)
    for verdict in answer.results:
        warn(verdict.warnings)
    if as_json:
        show_json(answer.model_dump())
    elif markdown:
        print(check_markdown(answer), end="")
    elif answer.results:
        show_check(answer)
    files.write(answer.deciding, answer.errors)
    answer.raise_errors()
    raise Finished(VERDICT_CODES[answer.verdict])


def diff(
    context: typer.Context,
    arm: Arm,
    against: Against = None,
    drift: Annotated[
        bool, typer.Option("--drift", help="Also run both, and compare their token probabilities.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Compare two models' files, without running them.

    It covers the weights, chat template, stop tokens, tokenizer, config and generation settings.

    Example: retcal diff tuned --against base
    """
    from retcal_assets.evaluation.diff import diff_arms

    result = diff_arms(study_of(context), arm, against, drift)
    if as_json:
        show_json(result)
        return
    found = result["differences"]
    heading = f"{arm} against {result['against']}:"
    say(heading if found else f"{heading} the files hold the same model.")
    for difference in found:
        say(f"{difference['kind']} ({difference['severity']}): {difference['detail']}", "  ")
    if found and all(difference["kind"] != "weights" for difference in found):
        say("The weights are the same.", "  ")
    if drift:
        _show_drift(arm, result["against"], result["drift"])
    say_next("check", result["against"], arm, why="says whether it may ship")


def _show_drift(arm: str, control: str, drift: Mapping[str, Any]) -> None:
    say(f"Drift, over {drift['tokens']:,} tokens of {drift['replies']} replies of {control}. It never gates.")
    say(
        f"KL divergence: mean {drift['kl']:.3g} nats, median {drift['kl_median']:.3g}, "
        f"99th percentile {drift['kl_p99']:.3g}.",
        "  ",
    )
    say(f"The likeliest token is the same at {drift['top_token_agreement']:.1%} of them.", "  ")
    if drift["split_differently"]:
        say(
            f"{drift['split_differently']} more replies are left out, since the tokenizers split them differently.",
            "  ",
        )
    if drift["worst"]:
        rows = []
        for token in drift["worst"]:
            texts = [token["after"], token["against_top"], token["arm_top"]]
            rows.append([f"{token['kl']:.3g}", *map(repr, texts)])
        show_table(["KL", "after", f"{control} prefers", f"{arm} prefers"], rows, "  ")


def show(
    context: typer.Context,
    arm: Arm,
    against: Against = None,
    skill: Annotated[str | None, typer.Option(metavar="NAME", help="Only this skill's tasks.")] = None,
    check: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Only this health check's or probe's, or the lost tasks of total or a benchmark.",
        ),
    ] = None,
    limit: Annotated[int, typer.Option(min=1, help="The most to print. The JSON has all.")] = 10,
    as_json: AsJson = False,
) -> None:
    """Print lost tasks and misbehaving replies, beside the base's.

    Example: retcal show tuned --check refusal
    """
    from retcal_assets.evaluation.regressions import worse_replies

    worse = worse_replies(study_of(context).catalog(), arm, against, skill, check)
    if as_json:
        show_json(worse.model_dump())
        return
    for example in worse.replies[:limit]:
        say(f"{example.skill}, task {example.task_id}:")
        for role, text in example.earlier:
            say(f"[{role}] {text[:_SHOWN_PROMPT]}", "  ")
        ending = " ".join(example.prompt[-_SHOWN_PROMPT:].split())
        say(f"...{ending}" if len(example.prompt) > _SHOWN_PROMPT else ending, "  ")
        show_side_by_side([_column(worse.against, example.against), _column(worse.arm, example.arm)], "  ")
        say()
    if worse.only_examples:
        say(f"That is all that the check {check} gave as an example. The verdict has its figures.")
        return
    count = len(worse.replies)
    how = (
        "are worse than"
        if all(one.arm.is_scored for one in worse.replies)
        else "are worse than, or differ from,"
    )
    summary = f"{count} of {worse.tasks} replies of {arm} {how} those of {worse.against}"
    if skill or check:
        summary += " in that respect"
    if count > limit:
        summary += f". These are {limit}; --limit prints more"
    say(f"{summary}.")


def _column(arm: str, quoted: "QuotedReply") -> tuple[str, str]:
    """A heading, and the reply."""
    marks: dict[float, str] = {0: "wrong", 1: "right"}
    mark = marks.get(quoted.score, f"scored {quoted.score:.2f}") if quoted.is_scored else "not scored"
    return f"{arm}: {', '.join([mark, *quoted.flags])}", quoted.reply
