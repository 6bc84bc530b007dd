"""Running the checks: the built-in ones, and those that installed packages add."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

from retcal_assets.checks import health, length, packaging, probes, shifts, skills, total, unexercised
from retcal_assets.checks.evidence import Evidence
from retcal_assets.checks.gaps import with_gaps
from retcal_assets.checks.probes import context, memorisation, never, sampling
from retcal_assets.checks.probes.evidence import Probed
from retcal_assets.checks.result import CheckResult
from retcal_assets.errors import RetcalError
from retcal_assets.registry import Plugin, plugins
from retcal_assets.scoring.health import CHECKS, LENGTH
from retcal_assets.stats.verdict import Cause

Check = Callable[[Evidence], Iterable[CheckResult]]

ON_SCORES: tuple[Check, ...] = (total.check, skills.check)
"""They run for each benchmark. The total comes first."""
ON_REPLIES: tuple[Check, ...] = (health.check, length.check, shifts.check)
"""They run for each benchmark that has replies to read."""
ON_FILES: tuple[Check, ...] = (packaging.check, unexercised.check)
"""They run once."""
BUILT_IN_NAMES = ("total", "packaging", unexercised.NAME, LENGTH, *CHECKS, *shifts.NAMES, *probes.NAMES)


def added_checks() -> Mapping[str, Plugin]:
    return plugins("checks", BUILT_IN_NAMES)


def advisory_names() -> set[str]:
    """The checks that a policy may have only report. The total and broken files always decide."""
    return {*BUILT_IN_NAMES, *added_checks()} - {"total", "packaging"}


def check_tasks(evidence: Evidence) -> list[CheckResult]:
    results: list[CheckResult] = []
    for check in (*ON_SCORES, *ON_REPLIES) if evidence.exchanges else ON_SCORES:
        results += check(evidence)
    for plugin in added_checks().values():
        results += _run_added(plugin, evidence)
    results = [_under_policy(result, evidence) for result in results]
    return [replace(result, against=evidence.base) for result in with_gaps(results, evidence)]


def check_files(evidence: Evidence) -> list[CheckResult]:
    results: list[CheckResult] = []
    for check in ON_FILES:
        results += check(evidence)
    return [replace(_under_policy(result, evidence), against=evidence.base) for result in results]


def check_probes(
    probed: Probed, evidence: Evidence, patterns: Sequence[str], replies: Sequence[str], unread: int
) -> list[CheckResult]:
    """`replies` are all that the model wrote, for the `patterns` of `--never`."""
    results = [*memorisation.check(probed), *never.check(patterns, replies, unread), *sampling.check(probed)]
    if probed.files_compared:
        results += context.check(probed)
    return [replace(_under_policy(result, evidence), against=evidence.base) for result in results]


def _under_policy(result: CheckResult, evidence: Evidence) -> CheckResult:
    if result.name in evidence.advisory and result.kind not in ("total", "packaging"):
        return replace(result, advisory=True)
    return result


def _run_added(plugin: Plugin, evidence: Evidence) -> list[CheckResult]:
    """A check that breaks is an error. One that has nothing to judge is named as left out, and never as held."""
    if not evidence.exchanges:
        return [_left_out(plugin.name, "There are no replies to read.")]
    check = plugin.loaded
    with plugin.blamed("failed"):
        yielded = list(check(evidence))
    results = []
    for result in yielded:
        if not isinstance(result, CheckResult):
            raise RetcalError(f"{plugin} must yield retcal_assets.checks.CheckResult, and not {result!r}.")
        name = result.name if result.name == plugin.name else f"{plugin.name}.{result.name}"
        advisory = result.advisory or plugin.name in evidence.advisory
        results.append(replace(result, name=name, kind="custom", advisory=advisory, cause=None))
    return results or [_left_out(plugin.name, "It does not apply to these tasks.")]


def _left_out(name: str, reason: str) -> CheckResult:
    return CheckResult(
        name=name, verdict="undecided", reason=reason, advisory=True, cause=Cause.NOT_APPLICABLE
    )
