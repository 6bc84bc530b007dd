"""Where one log of a benchmark has fewer tasks than the other: a plain limit, or subjects that are missing."""

import json
from collections import Counter
from collections.abc import Iterator

from retcal_assets.checks.evidence import Gap
from retcal_assets.evaluation.evidence.pairing import Pairing
from retcal_assets.evaluation.verdicts.record import LeftOut
from retcal_assets.names import listing
from retcal_assets.stats.verdict import Cause
from retcal_assets.store.records import Cell, StoredScreen


def task_name(cell: Cell) -> str:
    """The benchmark that a cell is of. Its runs under several limits are screens of several names."""
    return str(json.loads(cell.provenance).get("task", cell.screen))


def missing_subjects(pairing: Pairing) -> Iterator[Gap]:
    for shared, whole in _longer_runs(pairing, pairing.control):
        kept, asked = Counter(shared.skills), Counter(whole.skills)
        # A limit takes as many tasks, or the same share, from each subject. It leaves none whole beside a stub.
        some_are_whole = any(kept[subject] == asked[subject] for subject in asked)
        limit = max(kept.values())
        for subject, tasks in asked.items():
            if not kept[subject] or (some_are_whole and kept[subject] < min(tasks, limit)):
                reason = f"The results of {pairing.arm} have {kept[subject]} of its {tasks:,} tasks."
                yield Gap(Cause.SUBJECT_MISSING, reason, subject)


def tasks_left_out(pairing: Pairing) -> Iterator[LeftOut]:
    for longer, shorter in ((pairing.control, pairing.arm), (pairing.arm, pairing.control)):
        for shared, whole in _longer_runs(pairing, longer):
            name = task_name(pairing.catalog.grid[longer][whole.screen])
            reason = (
                f"{whole.size - shared.size:,} of {whole.size:,} tasks were left out, since the results of "
                f"{shorter} lack them"
            )
            subjects = sorted(set(whole.skills or ()) - set(shared.skills or ()))
            if subjects:
                reason += f", among them all of {listing(subjects)}"
            yield LeftOut(name=f"the rest of {name}", reason=reason)


def _longer_runs(pairing: Pairing, arm: str) -> Iterator[tuple[StoredScreen, StoredScreen]]:
    """Each paired screen of which this arm has a longer run, with the longest."""
    catalog = pairing.catalog
    imported = [screen for screen, _, _ in pairing.cells if screen.skills and not screen.frozen]
    if not imported:
        return
    longest: dict[str, StoredScreen] = {}
    for name, cell in sorted(catalog.grid[arm].items(), key=lambda item: item[1].size):
        longest[task_name(cell)] = catalog.screens[name]
    for shared in imported:
        whole = longest[task_name(catalog.grid[arm][shared.screen])]
        if whole.size > shared.size and whole.skills:
            yield shared, whole
