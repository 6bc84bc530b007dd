"""The Dagster UI in a browser, used as a person would."""

import os
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from retcal_assets_tests.driver import end, free_port, listens, wait_for

ENDED = re.compile("^(Success|Failure|Canceled)$")
# Without a GPU, drawing the spinners would keep a core busy.
STILL = """
const sheet = new CSSStyleSheet();
sheet.replaceSync("*, ::before, ::after { animation: none !important; transition: none !important }");
document.adoptedStyleSheets = [sheet];
"""


class Tab:
    def __init__(self, page, port, pictures):
        self.page, self.port, self._pictures = page, port, pictures

    def open(self, path):
        """As a link would, since loading the whole application again takes seconds."""
        if self.page.url == "about:blank":
            self.page.goto(f"http://127.0.0.1:{self.port}/{path}")
            return
        self.page.evaluate("path => history.pushState({}, '', path)", f"/{path}")
        self.page.evaluate("dispatchEvent(new PopStateEvent('popstate', {state: {}}))")

    def look_away(self):
        """To a page that does nothing. That of a run under way is drawn again and again."""
        self.open("locations/retcal/resources")

    def shows(self, *texts, picture=None):
        for text in texts:
            self.page.get_by_text(text).first.wait_for()
        if picture and self._pictures:
            self.page.screenshot(path=Path(self._pictures, f"{picture}.png"))

    def button(self, name):
        return self.page.get_by_role("button", name=name).first

    def click(self, name):
        self.button(name).click()

    def open_launchpad(self, job):
        """Return the config that it opens with."""
        self.open(f"locations/retcal/jobs/{job}")
        self.page.locator(f"a[href$='/{job}/playground']").first.click()
        self.button("Launch Run").wait_for()
        return self._editor().evaluate("editor => editor.CodeMirror.getValue()")

    def type_config(self, text):
        self._editor().evaluate("(editor, text) => editor.CodeMirror.setValue(text)", text)

    def launch(self, confirm=False):
        self.click("Launch Run")
        if confirm:
            self.click("Confirm")
        self.page.wait_for_url("**/runs/*")

    def ends(self, status, picture=None):
        assert self.page.get_by_text(ENDED).first.inner_text() == status
        self.shows(picture=picture)

    def _editor(self):
        return self.page.locator(".CodeMirror").first


@contextmanager
def browsing(browser, folder, log):
    """The process of `retcal ui` in this folder, and a tab. Screenshots go to $RETCAL_SCREENSHOTS."""
    port = free_port()
    command = [sys.executable, "-m", "retcal_assets", "ui", "--port", str(port)]
    with log.open("w") as output:
        server = subprocess.Popen(command, cwd=folder, stdout=output, stderr=output)
    try:
        with browser.new_page(viewport={"width": 1700, "height": 1000}, reduced_motion="reduce") as page:
            page.route(re.compile(r"^https?://(?!127\.0\.0\.1)"), lambda route: route.abort())
            page.add_init_script(STILL)
            page.set_default_timeout(60_000)
            wait_for(lambda: listens(port) or server.poll() is not None)
            assert server.poll() is None, log.read_text()
            tab = Tab(page, port, os.environ.get("RETCAL_SCREENSHOTS"))
            try:
                yield server, tab
            except Exception:
                if not page.is_closed():
                    tab.shows(picture="failure")
                raise
    finally:
        end(server)
