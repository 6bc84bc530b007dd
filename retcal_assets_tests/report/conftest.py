import pytest

from retcal_assets.report.page import write_report
from retcal_assets.study.folder import Study


@pytest.fixture
def open_report(browser, tmp_path):
    """Write a study's report and open it. A request, a console message or a dialog fails the test."""
    context, events = browser.new_context(offline=True), []

    def opened(home, width=1280):
        path = tmp_path / "shown.html"
        write_report(Study(home), path)
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 900})
        page.on("request", lambda request: request.url == path.as_uri() or events.append(request.url))
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda happened: events.append(str(happened)))
        page.goto(path.as_uri())
        return page

    yield opened
    context.close()
    assert events == []
