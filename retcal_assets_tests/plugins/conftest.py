"""Packages are put on a temporary path with real entry-point metadata, as an installer would leave them."""

import importlib
import shutil
import sys
import textwrap
import tomllib

import pytest

from retcal_assets import registry
from retcal_assets_tests.conftest import ROOT


class Site:
    def __init__(self, folder):
        self.folder = folder

    def install(self, name, entry_points, source=None, version="1.0"):
        """`entry_points` holds each target by its name, by group. `source` becomes the module `name`."""
        self.uninstall(name)
        info = self.folder / f"{name}-{version}.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
        lines = []
        for group, targets in entry_points.items():
            lines.append(f"[{group}]")
            lines += [f"{key} = {target}" for key, target in targets.items()]
        (info / "entry_points.txt").write_text("\n".join(lines))
        if source is not None:
            (self.folder / f"{name}.py").write_text(textwrap.dedent(source))
        self.forget()

    def install_example(self):
        example = ROOT / "examples/plugin"
        project = tomllib.loads((example / "pyproject.toml").read_text())["project"]
        shutil.copytree(example / "retcal_helpdesk", self.folder / "retcal_helpdesk")
        self.install("retcal_helpdesk", project["entry-points"], version=project["version"])

    def uninstall(self, name):
        for info in self.folder.glob(f"{name}-*.dist-info"):
            shutil.rmtree(info)
        self.forget()

    def forget(self):
        """What follows sees the packages as a new process would."""
        own = {path.stem for path in self.folder.iterdir()}
        for module in list(sys.modules):
            if module.partition(".")[0] in own:
                del sys.modules[module]
        importlib.invalidate_caches()
        registry.refresh()


@pytest.fixture
def site(tmp_path, monkeypatch):
    site = Site(tmp_path / "site")
    site.folder.mkdir()
    monkeypatch.syspath_prepend(site.folder)
    # A file in its place keeps out bytecode, which would hide an edit that keeps the source's size and second.
    (site.folder / "__pycache__").touch()
    yield site
    site.forget()
