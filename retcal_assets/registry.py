"""Plugins: what other packages add to retcal through the entry points `retcal.<group>`.

A plugin that is at fault is always an error. Skipping a check or a skill in silence could pass a broken model.
"""

import hashlib
import re
import sys
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.metadata import EntryPoint, entry_points
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from retcal_assets.errors import RetcalError

GROUPS = ("checks", "scorers", "skills", "importers", "engines")
# A name goes into task ids, options such as `--tolerance NAME=2`, and the names of arms.
_NAME = re.compile(r"[a-z][a-z0-9_-]*")


@dataclass(frozen=True)
class Plugin:
    group: str
    entry_point: EntryPoint

    @property
    def name(self) -> str:
        return self.entry_point.name

    @property
    def package(self) -> str:
        """The name and version of the distribution, as in `my-checks 1.2`."""
        distribution = self.entry_point.dist
        assert distribution is not None  # `entry_points` always sets it.
        return f"{distribution.name} {distribution.version}"

    def __str__(self) -> str:
        return f"The {self.group.removesuffix('s')} {self.name!r} of the package {self.package}"

    @cached_property
    def loaded(self) -> Any:
        with self.blamed("cannot be loaded"):
            return self.entry_point.load()

    @contextmanager
    def blamed(self, failure: str) -> Iterator[None]:
        """Run the plugin's code. An error in it names the package, and what it prints stays out of `--json`."""
        try:
            with redirect_stdout(sys.stderr):
                yield
        except RetcalError as error:
            raise RetcalError(f"{self} {failure}: {error}") from error
        except (Exception, SystemExit) as error:
            raise RetcalError(f"{self} {failure}: {repr(error)[:300]}. Mend or uninstall it.") from error

    def fingerprint(self) -> str:
        """Changes with the package's version and, since an editable install keeps that, with its Python files."""
        found = hashlib.sha256(f"{self.package} {self.entry_point.value}".encode())
        with self.blamed("cannot be loaded"):
            for path in _source_files(self.entry_point.module):
                found.update(path.read_bytes().replace(b"\r\n", b"\n"))
        return found.hexdigest()[:12]


def _source_files(module: str) -> list[Path]:
    """Of the top-level package that holds the module. Nothing is imported."""
    top_level = module.partition(".")[0]
    spec = find_spec(top_level)
    if spec is None:
        raise ModuleNotFoundError(f"No module named {top_level!r}")
    if spec.submodule_search_locations is None:
        return [Path(spec.origin)] if spec.origin else []
    paths = []
    for folder in spec.submodule_search_locations:
        paths += sorted(Path(folder).rglob("*.py"))
    return paths


class _Loaded(Mapping[str, Any]):
    """Imports a plugin when its value is first asked for. Listing the names imports nothing."""

    def __init__(self, plugins: Mapping[str, Plugin]) -> None:
        self._plugins = plugins

    def __getitem__(self, name: str) -> Any:
        return self._plugins[name].loaded

    def __contains__(self, name: object) -> bool:
        return name in self._plugins

    def __iter__(self) -> Iterator[str]:
        return iter(self._plugins)

    def __len__(self) -> int:
        return len(self._plugins)


def installed(group: str, built_in: Collection[str] = ()) -> Mapping[str, Any]:
    """What each plugin of a group, such as "checks", points to, by name. None may have a name in `built_in`."""
    return _Loaded(plugins(group, built_in))


def plugins(group: str, built_in: Collection[str] = ()) -> Mapping[str, Plugin]:
    """As `installed`, for a caller that needs to know where a plugin comes from."""
    found = _discover(group)
    for plugin in found.values():
        if plugin.name in built_in:
            raise RetcalError(f"{plugin} has a name that retcal already uses. Rename or uninstall it.")
    return found


def refresh() -> None:
    """Look for plugins again, after `sys.path` has changed."""
    _discover.cache_clear()


@cache
def _discover(group: str) -> dict[str, Plugin]:
    if group not in GROUPS:
        raise ValueError(f"{group!r} is none of {GROUPS}.")
    found: dict[str, Plugin] = {}
    for entry_point in sorted(entry_points(group=f"retcal.{group}"), key=lambda point: point.name):
        plugin = Plugin(group, entry_point)
        if not _NAME.fullmatch(plugin.name):
            raise RetcalError(f"{plugin} needs a name of lower-case letters, digits, _ and -.")
        if plugin.name in found:
            other = found[plugin.name].package
            raise RetcalError(f"{plugin} has the same name as one of {other}. Uninstall one of the two.")
        found[plugin.name] = plugin
    return found
