"""A failed probe in plain words. Each result has its own sentence and advice."""

import shlex
from collections.abc import Sequence
from itertools import chain

from retcal_assets.checks.probes import context, sampling
from retcal_assets.checks.probes.evidence import Probed
from retcal_assets.checks.result import CheckResult
from retcal_assets.evaluation.advice.blame import attribute
from retcal_assets.evaluation.advice.cases import MOST_QUOTED, Case, as_next_step, score_change
from retcal_assets.evaluation.verdicts.record import Example, Explanation

_OF_SETTINGS = (sampling.NAME, context.NAME)


def with_probes(
    rest: Explanation | None, failed: Sequence[CheckResult], probed: Probed, case: Case
) -> Explanation:
    """They come first. `rest` explains all else that failed."""
    first = failed[0]
    lines = [check.reason for check in failed]
    unquoted = [check.name for check in failed if check.name not in _OF_SETTINGS]
    show = f"`retcal show {shlex.quote(case.evidence.model)} --check"
    steps = [f"{show} {name}` prints those replies." for name in unquoted]
    advice = "; ".join(check.advice for check in failed if check.advice)
    if rest:
        steps = [f"{advice[0].upper()}{advice[1:]}.", rest.next, *steps]
        return rest.model_copy(update={"lines": [*lines, *rest.lines], "next": " ".join(steps)})

    if case.total.points is not None:
        lines.append(f"On the usual tasks, {score_change(case.total)}.")
    exchanges = chain(*probed.sampled, *probed.copied, *probed.long_texts)
    quoted = next((exchange for exchange in exchanges if exchange.place == first.example), None)
    return Explanation(
        cause=first.name,
        blame="packaging" if first.name in _OF_SETTINGS else attribute(case.evidence.differences).blame,
        lines=lines,
        example=Example.of(quoted, MOST_QUOTED) if quoted else None,
        next=" ".join([as_next_step(advice), *steps]),
        against=case.evidence.base,
    )
