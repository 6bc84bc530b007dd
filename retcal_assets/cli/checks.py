"""`retcal check`, and the two commands that look into its verdict."""

from collections.abc import Mapping
from typing import Annotated, Any

import typer

from retcal_assets.cli import options
from retcal_assets.cli.app import VERDICT_CODES, AsJson, Finished, Names, home_of, study_of
from retcal_assets.cli.gates import show_explanation
from retcal_assets.cli.output import say, say_next, show_json, show_side_by_side, show_table, warn
from retcal_assets.evaluation.request import CheckRequest

Arm = Annotated[str, typer.Argument(metavar="ARM", help="The arm in question.")]
Against = Annotated[
    str | None, typer.Option(metavar="NAME", help="Default: its last control, or the parent.")
]
_SHOWN_PROMPT = 400


def check(
    context: typer.Context,
    base: Annotated[str, typer.Argument(metavar="BASE", help="The parent, as any of those below.")],
    candidates: Annotated[
        list[str],
        typer.Argument(
            metavar="CANDIDATE...",
            help="Folders or Hub ids of models, adapters or logs; a training run's folder; GGUF files; servers' URLs.",
        ),
    ],
    suite: Annotated[
        Names,
        typer.Option(
            metavar="NAME|FILE", help="Default: everyday, or the study's own. Task files may be several."
        ),
    ] = None,
    model: Annotated[
        Names, typer.Option(metavar="NAME", help="A server's model. Once, or for each URL.")
    ] = None,
    tolerance: options.Tolerance = None,
    improve: options.Improve = None,
    advisory: options.Advisory = None,
    scorer: options.Scorer = None,
    column: options.Column = None,
    last_turn: options.LastTurn = False,
    metric: options.Metric = None,
    filter_: options.Filter = None,
    score_range: options.ScoreRange = None,
    protocol: options.Protocol = None,
    band: options.Band = None,
    redraw: options.Redraw = False,
    floor: options.Floor = None,
    engine: options.Engine = None,
    devices: options.Devices = None,
    final: Annotated[
        bool,
        typer.Option(
            "--final", help="Of a training run's folder, check only the model that it holds itself."
        ),
    ] = False,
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
    from retcal_assets.defs import checking
    from retcal_assets.evaluation.sources import plain_name
    from retcal_assets.report.markdown import as_markdown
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
    answer, error = checking.check(home_of(context, start=True), request)
    results = answer["results"]
    warn(warning for result in results for warning in result["warnings"])
    if as_json:
        show_json(answer)
    elif markdown:
        print(as_markdown(results, answer, answer["errors"]), end="")
    elif results:
        show_check(answer)
    files.write_check(answer)
    raise error or Finished(VERDICT_CODES[answer["verdict"]])


def show_check(answer: Mapping[str, Any]) -> None:
    from retcal_assets.evaluation import curve, ladder
    from retcal_assets.report import wording

    results, is_run = answer["results"], answer["onsets"] is not None
    for result in curve.telling(results, answer["confirmation"]) if is_run else results:
        say(f"{result['arm']}: {wording.verdict_text(result)}{wording.which_attempt(result)}")
        (against,) = result["against"].values()
        rates = wording.rate_lines(against) if result["verdict"] != "fail" else []
        show_explanation(result, [*rates, *wording.attempt_lines(result)])
        say()
    for error in answer["errors"]:
        say(f"{error['arm']}: ERROR, so it has no verdict.")
    if is_run:
        _show_run(answer)
    elif answer["ladder"]:
        show_table(ladder.HEADER, ladder.ladder_rows(answer["ladder"]))
        say(ladder.pick_line(answer["ladder"]))
    elif len(results) > 1:
        say(wording.tally(results))
    if answer["report"]:
        say(f"The report is at {answer['report']}")


def _show_run(answer: Mapping[str, Any]) -> None:
    from retcal_assets.evaluation import curve

    results = answer["results"]
    show_table(*curve.curve_table(results))
    say(curve.CURVE_NOTE)
    say()
    for line in (*curve.onset_lines(results), *curve.pick_lines(results, answer["confirmation"])):
        say(line)
    if answer["pick"] and answer["verdict"] in ("fail", "undecided"):
        say("The model in the run's own folder does not pass, and so neither does this check. Ship the pick.")


def diff(
    context: typer.Context,
    arm: Arm,
    against: Against = None,
    drift: Annotated[
        bool, typer.Option("--drift", help="Also run both, and compare their token probabilities.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Compare two arms' files, without running them.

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
    for each in found:
        say(f"{each['kind']} ({each['severity']}): {each['detail']}", "  ")
    if found and all(each["kind"] != "weights" for each in found):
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
        rows = [
            [f"{w['kl']:.3g}", *(repr(w[key]) for key in ("after", "against_top", "arm_top"))]
            for w in drift["worst"]
        ]
        show_table(["KL", "after", f"{control} prefers", f"{arm} prefers"], rows, "  ")


def show(
    context: typer.Context,
    arm: Arm,
    against: Against = None,
    skill: Annotated[str | None, typer.Option(metavar="NAME", help="Only this skill's tasks.")] = None,
    check: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="Only this health check's, or the lost tasks of total or a benchmark."
        ),
    ] = None,
    limit: Annotated[int, typer.Option(min=1, help="The most to print. The JSON has all.")] = 10,
    as_json: AsJson = False,
) -> None:
    """Print lost tasks and misbehaving replies, beside the parent's.

    Example: retcal show tuned --check refusal
    """
    from retcal_assets.evaluation.regressions import worse_replies

    result = worse_replies(study_of(context).catalog(), arm, against, skill, check)
    if as_json:
        show_json(result)
        return
    for each in result["replies"][:limit]:
        prompt = each["prompt"]
        say(f"{each['skill']}, task {each['task_id']}:")
        ending = " ".join(prompt[-_SHOWN_PROMPT:].split())
        say(f"...{ending}" if len(prompt) > _SHOWN_PROMPT else ending, "  ")
        show_side_by_side(
            [(_heading(result[side], each[side]), each[side]["reply"]) for side in ("against", "arm")], "  "
        )
        say()
    count = len(result["replies"])
    summary = f"{count} of {result['tasks']} replies of {arm} are worse than those of {result['against']}"
    if skill or check:
        summary += " in that respect"
    if count > limit:
        summary += f". These are {limit}; --limit prints more"
    say(f"{summary}.")


def _heading(arm: str, side: Mapping[str, Any]) -> str:
    mark = {0: "wrong", 1: "right"}.get(side["score"], f"scored {side['score']:.2f}")
    return f"{arm}: {', '.join([mark, *side['flags']])}"
