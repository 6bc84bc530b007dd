"""What the results rest on: weights, screens with their receipts, settings, and the raw scores."""

import json
from collections import defaultdict
from pathlib import PureWindowsPath

from retcal_assets.names import counted, listing
from retcal_assets.report.blocks import Figure, Styled, Value, points, table_of
from retcal_assets.report.charts import MOST_SCREENS
from retcal_assets.report.status import arm_rows
from retcal_assets.sharing import Redactor, without_folders
from retcal_assets.store.catalog import Catalog
from retcal_assets.store.records import StoredScreen
from retcal_assets.store.schema import Row
from retcal_assets.suites import everyday
from retcal_assets.suites.production import temperature_of

_MOST_SETTING = 160


def provenance_figures(catalog: Catalog) -> list[Figure]:
    figures = [_arms(catalog), _screens(catalog), _settings(catalog), _scores(catalog)]
    return [figure for figure in figures if figure.table.rows]


def _arms(catalog: Catalog) -> Figure:
    def row(arm: Row) -> list[Value]:
        source = "imported results"
        if arm["source"]:
            source = f"{arm['source']} at {arm['revision']}" if arm["revision"] else _folder(arm["source"])
        if arm["model"]:
            source = f"{arm['model']}, on a server"
        if arm["base_source"]:
            source += f", an adapter on {_folder(arm['base_source'])}"
        imported = sum(not cell.ran_here for cell in catalog.grid[arm["arm"]].values())
        state = "authenticated" if arm["authenticated"] else "unauthenticated"
        cells = f"{arm['cells']:,}"
        if 0 < imported < arm["cells"]:
            cells += f" ({imported:,} imported)"
        return [
            f"{arm['arm']} (the parent)" if arm["parent"] else arm["arm"],
            Styled(state, f"badge {state}"),
            cells,
            source,
            Styled(arm["tree_sha256"], "digest") if arm["tree_sha256"] else "none",
        ]

    arms = sorted(arm_rows(catalog), key=lambda arm: not arm["parent"])
    return Figure(
        "Arms",
        "An arm is authenticated when retcal ran all of its cells itself, on files that matched the digest.",
        table_of(["Arm", "Weights", "Cells", "Source", "Tree digest (SHA-256)"], map(row, arms), "the first"),
    )


def _folder(source: str) -> str:
    # A Windows path splits at either kind of separator.
    return PureWindowsPath(source).name or source


def _screens(catalog: Catalog) -> Figure:
    def row(screen: StoredScreen) -> list[Value]:
        return [
            screen.screen,
            screen.role,
            without_folders(screen.suite or "unknown"),
            f"{screen.size:,}",
            _receipt(json.loads(screen.receipt)) if screen.receipt else "none: imported",
            Styled(screen.screen_sha256, "digest") if screen.screen_sha256 else "not frozen here",
        ]

    header = ["Screen", "Role", "Suite", "Tasks", "Overlap receipt", "Screen hash (SHA-256)"]
    return Figure(
        "Screens",
        "A receipt records what a screen's prompts were checked against when it was frozen.",
        table_of(header, map(row, reversed(catalog.screens.values())), "the last"),
    )


def _receipt(receipt: Row) -> str:
    corpora = [
        f"{_folder(corpus['name'])} ({counted(corpus['rows'], 'row')}, {corpus['sha256'][:12]})"
        for corpus in receipt["corpora"]
    ]
    return (
        f"{counted(receipt['overlaps'], 'overlap')} with {counted(receipt['prompts_checked'], 'prompt')} on "
        f"{counted(receipt['screens_checked'], 'screen')}; {len(receipt['redrawn']):,} redrawn; "
        + (f"training data checked: {listing(corpora)}" if corpora else "no training data checked")
    )


def _settings(catalog: Catalog) -> Figure:
    groups: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for arm, cell in catalog.cells():
        conditions = json.loads(cell.conditions)
        # These tasks bring their own token limit.
        screen = catalog.screens[cell.screen]
        if screen.role == "probe" or (screen.suite or "").startswith(f"{everyday.NAME}@"):
            conditions["max_new_tokens"] = "each task's own"
        temperature = temperature_of(screen.suite)
        if temperature is not None:
            conditions["sampling"] = {"temperature": temperature}
        groups[json.dumps(conditions), cell.provenance].append(arm)
    rows = []
    for (conditions, provenance), arms in groups.items():
        settings, made_with = _listed(json.loads(conditions)), _listed(json.loads(provenance))
        rows.append([listing(dict.fromkeys(arms)), f"{len(arms):,}", settings, made_with])
    return Figure(
        "Engine settings",
        f"Cells are compared only if their known settings agree. Grading is {catalog.config.grading.rule}.",
        table_of(["Arms", "Cells", "Settings", "Made with"], rows, "the first"),
    )


def _listed(settings: Row) -> str:
    parts = []
    for key, value in settings.items():
        if value not in (None, {}, []):
            text = Redactor().sentence(
                value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            )
            if len(text) > _MOST_SETTING:
                text = f"{text[:_MOST_SETTING]}…"
            parts.append(f"{key}: {text}")
    return "; ".join(parts) or "unknown"


def _scores(catalog: Catalog) -> Figure:
    answered = {cell.screen for _, cell in catalog.cells()}
    screens = [name for name in catalog.screens if name in answered][-MOST_SCREENS:]

    def score(arm: str, screen: str) -> str:
        cell = catalog.grid[arm].get(screen)
        correct = cell and cell.correct(catalog.config.grading.rule)
        return "" if correct is None else f"{points(correct)}/{catalog.screens[screen].size}"

    def row(arm: str) -> list[Value]:
        return [arm, *(score(arm, screen) for screen in screens)]

    rows = [row(arm) for arm in catalog.arms] if screens else []
    note = ""
    if len(screens) < len(answered):
        note = f"These are the last {len(screens)} of {len(answered):,} screens."
    return Figure(
        "Correct counts",
        "A partial score counts as that share of a task. "
        "A blank is a cell that is missing or ungraded. It never counts as zero.",
        table_of(["Arm", *screens], rows, "the first"),
        note=note,
    )
