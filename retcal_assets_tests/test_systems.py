"""Windows and macOS, as far as Linux can stand in for them."""

import subprocess
import sys

from retcal_assets_tests.engines.unruly import prompts, running

LIKE_WINDOWS = """
import os, signal, sys
import retcal_assets
del signal.SIGHUP, signal.SIGCHLD, os.fork, os.posix_spawn
sys.modules["fcntl"] = None
import retcal_assets.engines, retcal_assets.store.leases
from retcal_assets.__main__ import main
main()
"""
NO_FORK = """
import os, sys
def refuse(event, arguments):
    if event == "os.fork":
        os._exit(77)
sys.addaudithook(refuse)
"""


def test_windows_is_told_in_one_line_to_use_wsl():
    done = subprocess.run([sys.executable, "-c", LIKE_WINDOWS, "--version"], capture_output=True, text=True)
    assert (done.returncode, len(done.stderr.splitlines()), "WSL" in done.stderr) == (2, 1, True), done.stderr


def test_neither_a_command_nor_an_engine_comes_from_a_bare_fork(retcal, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(NO_FORK)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    monkeypatch.syspath_prepend(tmp_path)
    assert subprocess.run([sys.executable, "-c", "import os; os.fork()"]).returncode == 77
    process = retcal.start("--version")
    assert (process.communicate()[1], process.returncode) == ("", 0)
    with running(tmp_path) as engine:
        assert engine.generate(prompts("a"), lambda _: None)[0].text == "A"
