"""Small studies to report on, and reading what a page shows."""

import json

from retcal_assets.calibration.readout import read_calibration
from retcal_assets.evaluation.plans.gate_request import checked_request
from retcal_assets.evaluation.plans.planning import Diffs, open_plans
from retcal_assets.store import lake_tables
from retcal_assets.store.study import Study


def import_rows(retcal, header, rows, *options):
    path = retcal.home.parent / "rows.csv"
    path.write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]) + "\n")
    retcal("import", path, *options)


def import_totals(retcal, correct, *options):
    """`correct` gives each arm's counts, of 104, on screens 1, 2 and so on."""
    rows = [(arm, n, count, 104) for arm, counts in correct.items() for n, count in enumerate(counts, 1)]
    import_rows(retcal, "arm,screen,correct,total", rows, *options)


def begin_gate(home, arm, screens, protocol=None):
    """Record an attempt and no verdict, as a gate that was interrupted does."""
    with Study(home).writing() as (catalog, batch):
        request = checked_request(catalog, read_calibration, arms=[arm], screens=screens, protocol=protocol)
        (begun,), _ = open_plans(catalog, request, [], {arm: Diffs({}, {})})
        batch.add(lake_tables.ATTEMPTS, [{"attempt_id": begun.attempt_id, "plan": begun.model_dump_json()}])


def write_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def sections(page):
    return page.locator("h2").all_text_contents()


def table(page, title):
    """The rows of the figure with that title, each by column name."""
    figure = page.locator("figure", has=page.get_by_role("heading", name=title, exact=True))
    header, *rows = figure.locator("tr").evaluate_all(
        "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
    )
    return [dict(zip(header, row, strict=True)) for row in rows]


def assert_fits(page):
    """No sideways scroll and no squeezed column on a desk, a tablet or a phone, with everything unfolded."""
    page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
    for width in (1280, 720, 390):
        page.set_viewport_size({"width": width, "height": 900})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.locator(".chart:visible").count() * 2 == page.locator(".chart").count()
        for limit in page.locator(".limit-text:not(:empty):visible").all()[:1]:
            assert limit.bounding_box()["width"] > 110
