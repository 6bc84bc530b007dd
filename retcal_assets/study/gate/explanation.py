"""A verdict in plain words: what it shows, what it covers, and what it leaves open."""

import shlex
from collections.abc import Iterator, Mapping, Sequence

from retcal_assets.arms.packaging import UNSEEN
from retcal_assets.names import listing
from retcal_assets.store.schema import Row
from retcal_assets.study.gate.cases import Case, named_reason, score_change
from retcal_assets.study.gate.diagnosis import diagnose


def explain(cases: Sequence[Case], verdict: str, uses: Mapping[str, int]) -> Row:
    """`cause` is a health check, a kind of difference, `format`, `skill` or `total`."""
    cases = sorted(cases, key=lambda case: case.total.points or 0)
    if verdict == "fail":
        told = diagnose([case for case in cases if case.deciding("fail")] or cases[:1])
        return told | {"lines": [*told["lines"], *_staleness(uses), *_origins(cases[0])]}
    undecided = [named_reason(check) for case in cases for check in case.deciding("undecided")]
    more = f"`retcal show {shlex.quote(cases[0].arm)}` prints any tasks that it lost."
    cure = "Gate on more tasks, as a larger suite.size gives."
    if uses:
        cure = "Gate on more tasks, or under a tolerance that these support, which `retcal plan` gives."
    return {
        "cause": None,
        "blame": None,
        "lines": [
            *_real_losses(cases),
            *(undecided or _pass(cases)),
            *(
                f"Advisory, {named_reason(c)}"
                for case in cases
                for c in case.checks
                if c.advisory and c.verdict != "pass"
            ),
            *_coverage(cases),
            *_staleness(uses),
            *_caveats(cases[0]),
            *_origins(cases[0]),
        ],
        "example": None,
        "next": f"{cure} {more}" if undecided else more,
    }


def _real_losses(cases: Sequence[Case]) -> Iterator[str]:
    for case in cases:
        if case.tolerance is None and case.total in case.deciding("pass") and (case.total.high or 0) < 0:
            yield (
                f"A real loss: {case.where[0].lower()}{case.where[1:]}, {score_change(case.total)}. It passes because "
                "that is inside the band. --tolerance sets a limit of your own."
            )


def _staleness(uses: Mapping[str, int]) -> Iterator[str]:
    if most := max(uses.values(), default=0):
        which = listing((name for name in uses if uses[name] == most), 4)
        yield (
            f"The tasks are not fresh: this is gate {most} on {which}. A model that was tuned or picked on them "
            "does better than it would on new ones."
        )


def _pass(cases: Sequence[Case]) -> Iterator[str]:
    for case in cases:
        if (total := case.total).advisory:
            continue
        if case.tolerance is not None:
            yield named_reason(total)
        elif total.low is None:
            yield f"{case.where}, {score_change(total)}. One screen's totals rule out no larger loss."
        else:
            limit = f"a loss of more than {-total.low:.1f} points" if total.low < 0 else "any loss"
            found = (
                f"{case.where}, {score_change(total)}. That"
                if (total.high or 0) >= 0
                else f"{case.where}, the interval"
            )
            yield f"{found} rules out {limit}."


def _coverage(cases: Sequence[Case]) -> Iterator[str]:
    first, skills = cases[0], [check for case in cases for check in case.of_kind("skill")]
    parts = [check.name for check in skills] if len(cases) == 1 else sorted(case.total.name for case in cases)
    covered = [f"{sum(case.tasks for case in cases):,} tasks" + f" in {listing(parts, 13)}" * bool(parts)]
    if replies := sum(bool(case.exchanges) for case in cases):
        covered.append("the health of each reply" + f" in {replies} of them" * (replies < len(cases)))
    covered += ["the packaging"] * (first.differences is not None and UNSEEN not in first.differences)
    widest = max((-(check.low or 0) for check in skills), default=0)
    yield f"Covered: {'; '.join(covered)}." + f" A single skill may have lost up to {widest:.0f} points." * (
        widest > 0
    )
    if first.left_out:
        yield f"Not covered: {'; '.join(f'{skill} ({cause})' for skill, cause in first.left_out.items())}."


def _caveats(case: Case) -> Iterator[str]:
    """Changes that a server may act on although the replies here cannot show them, and what the model is told."""
    for each in case.differences or ():
        if each.kind in ("stop_tokens", "generation", "template") and each.severity != "cosmetic":
            yield f"Note: {each.detail}"


def _origins(case: Case) -> Iterator[str]:
    yield from filter(None, [case.engine_notice])
    if UNSEEN in (case.differences or ()):
        yield "A served model is not authenticated: this verdict is on whatever answered at its URL."
