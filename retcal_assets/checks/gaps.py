"""What a gap in the evidence does to the results: what it concerns is undecided, unless that fails all the same."""

from collections.abc import Sequence
from dataclasses import replace

from retcal_assets.checks.evidence import Evidence, Gap
from retcal_assets.checks.result import CheckResult, Kind


def with_gaps(results: Sequence[CheckResult], evidence: Evidence) -> list[CheckResult]:
    changed = list(results)
    # The first gap is the most telling, so it has the last word.
    for gap in reversed(evidence.gaps):
        changed = _with_gap(changed, gap, advisory=gap.skill in evidence.advisory)
    return changed


def _with_gap(results: Sequence[CheckResult], gap: Gap, advisory: bool) -> list[CheckResult]:
    kind: Kind = "skill" if gap.skill else "total"
    name = gap.skill or "total"
    # A subject that the model's log lacks has no result yet.
    if not any(result.kind == kind and result.name == name for result in results):
        results = [*results, CheckResult(name=name, kind=kind, verdict="undecided", reason=gap.reason)]

    changed = []
    for result in results:
        in_doubt = replace(result, verdict="undecided", reason=gap.reason, cause=gap.cause)
        concerned = result.kind == kind and result.name == name
        fails_anyway = result.verdict == "fail" and not result.advisory and not gap.undoes_a_fail
        if concerned and not fails_anyway:
            changed.append(replace(in_doubt, advisory=advisory))
        # Nothing is known of what an added check rests on, so its fail stands.
        elif result.verdict == "fail" and gap.undoes_a_fail and not result.added_by:
            changed.append(in_doubt)
        else:
            changed.append(result)
    return changed
