"""The Dagster UI in a browser, used as a person would."""

import os
import re
from contextlib import contextmanager
from pathlib import Path

from retcal_assets_tests.driver import free_port, listens, wait_for


class Tab:
    def __init__(self, page, port, pictures):
        self.page, self.port, self._pictures = page, port, pictures

    def open(self, path):
        self.page.goto(f"http://127.0.0.1:{self.port}/{path}")

    def shows(self, *texts, picture=None):
        for text in texts:
            self.page.get_by_text(text).first.wait_for()
        if picture:
            self.page.screenshot(path=self._pictures / f"{picture}.png")

    def click(self, button):
        self.page.get_by_role("button", name=button).first.click()

    def launch(self, job, *answers):
        """Open the job's Launchpad, put each answer in place of a `<...>` of its scaffold, and launch it."""
        self.open(f"locations/retcal/jobs/{job}")
        self.page.evaluate("localStorage.clear()")  # Or it would show what was filled in last time.
        self.page.locator(f"a[href$='/{job}/playground']").click()
        self.page.get_by_role("button", name="Launch Run").wait_for()
        editor = self.page.locator(".CodeMirror").first
        editor.wait_for()
        if answers:
            self.shows(re.compile("<a |<the "), picture=job)
            filled = scaffold = editor.evaluate("editor => editor.CodeMirror.getValue()")
            for blank, answer in zip(re.findall("<.*?>", scaffold, re.DOTALL), answers, strict=True):
                filled = filled.replace(blank, answer)
            editor.evaluate("(editor, text) => editor.CodeMirror.setValue(text)", filled)
        self.click("Launch Run")
        if job == "fill_grid":
            self.click("Confirm")  # That no partition is chosen.
        self.page.wait_for_url("**/runs/*")

    def ends(self, status, picture=None):
        ended = self.page.get_by_text(re.compile("^(Success|Failure|Canceled)$")).first
        assert ended.inner_text() == status
        self.shows(picture=picture)


@contextmanager
def browsing(retcal, browser, folder):
    """The study's UI, its process, and a tab. Screenshots go to $RETCAL_SCREENSHOTS."""
    port = free_port()
    with (
        retcal.serving("ui", "--port", port, log=folder / "ui.log") as server,
        browser.new_page(viewport={"width": 1700, "height": 1000}, reduced_motion="reduce") as page,
    ):
        page.route(re.compile(r"^https?://(?!127\.0\.0\.1)"), lambda route: route.abort())
        page.set_default_timeout(90_000)
        wait_for(lambda: listens(port))
        yield server, Tab(page, port, Path(os.environ.get("RETCAL_SCREENSHOTS", folder)))
