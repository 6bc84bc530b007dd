"""A study folder: its settings, its lake and its locks."""

import json
import logging
import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path
from string import Template

from filelock import FileLock, Timeout

from retcal_assets.config import FORMAT_VERSION, load_config
from retcal_assets.engines import Sessions
from retcal_assets.errors import RetcalError
from retcal_assets.files.atomic import write_whole
from retcal_assets.models.authentication import WatchedTree
from retcal_assets.models.composite import Tree
from retcal_assets.names import check_name
from retcal_assets.store.catalog import Catalog
from retcal_assets.store.lake import Changes, Lake
from retcal_assets.store.machine import Machine, choose_automatic
from retcal_assets.store.records import PinnedArm
from retcal_assets.store.setup import Automatic
from retcal_assets.system import require_supported_system
from retcal_assets.waiting import Wait

log = logging.getLogger(__name__)

HOME_VARIABLE = "RETCAL_HOME"
SETTINGS_FILE = "study.toml"
CHECK_HOME = "retcal-study"
REPORT_FILE = "report.html"
SCRATCH_FOLDER = ".retcal"
_NOT_FOR_GIT = (b".retcal/", b"/warehouse.duckdb*", b"/report.html", b"/models/")


def find_home(home: str | os.PathLike[str] | None = None, *, start: bool | None = None) -> Path:
    """The folder that is named, or else a study here, or else the one that `check` keeps beneath this folder.

    `start` says whether a new study would go there or here. Unset, there must be one already.
    """
    require_supported_system()
    named = home or os.environ.get(HOME_VARIABLE)
    if named:
        return Path(named).expanduser().resolve()
    beneath = Path(CHECK_HOME, SETTINGS_FILE).exists() if start is None else start
    if beneath and not Path(SETTINGS_FILE).exists():
        return Path(CHECK_HOME).resolve()
    return Path.cwd()


class Study:
    def __init__(self, home: Path, machine: Machine | None = None) -> None:
        if not (home / SETTINGS_FILE).is_file():
            raise RetcalError(
                f"{home} has no {SETTINGS_FILE}. Start a study with `retcal check` or `retcal init`, "
                "or name one with --home."
            )
        self.home = home
        self.config = load_config(home / SETTINGS_FILE)
        self.machine = machine or Machine()
        if self.machine.devices and self.config.cluster:
            raise RetcalError(
                "This study runs on a cluster, where `retcal worker --device` names the devices."
            )
        self.devices = self.machine.devices or tuple(self.config.engine.devices)
        """Those that were named. With none, each arm gets the ones that suit it."""
        self.scratch = home / SCRATCH_FOLDER
        """Dagster's history, locks, logs and a cache. No result is lost with it."""
        self.lake = Lake(home / "data" / "lake", self.scratch / "catalog.cache")
        self.warehouse = home / "warehouse.duckdb"
        self.opened_at = ""
        """The last batch when the current run began."""
        self.engines = Sessions()
        self.wait: Wait | None = None
        """Where a check reports its progress as a whole."""
        self.trained_on: Sequence[Path] = ()
        """The corpora of the check that is running, beside those of the settings."""
        self.watched: dict[Tree, WatchedTree] = {}
        """Files that were hashed while the engines have been kept."""
        self._catalog: Catalog | None = None
        self._reading = threading.Lock()
        self._chosen: dict[frozenset[str], Automatic] = {}

    def catalog(self) -> Catalog:
        """What the lake holds now."""
        with self._reading:
            reported = set(self.lake.damage)
            batches = self.lake.batches()
            for name in self.lake.damage.keys() - reported:
                log.warning("%s", self.lake.damage[name])
            if self._catalog is None or not self._catalog.catch_up(batches):
                self._catalog = Catalog(self.config, self.lake, batches, self._automatic)
            return self._catalog

    def _automatic(self, pinned: Mapping[str, PinnedArm]) -> Automatic:
        """Chosen once for these weights, since the free memory changes as soon as an engine loads."""
        weights = frozenset(arm.tree_sha256 for arm in pinned.values())
        if weights not in self._chosen:
            models = [arm.files for arm in pinned.values()]
            self._chosen[weights] = choose_automatic(self.config.engine, self.machine, models, self.home)
        return self._chosen[weights]

    def path(self, setting: str) -> Path:
        """A path from `study.toml`, where it is relative to the study."""
        return self.home / Path(setting).expanduser()

    @contextmanager
    def lock(self, name: str, waiting: str | None = None) -> Iterator[None]:
        """A lock among all processes that see this folder. It ends with its process, however that ends."""
        (self.scratch / "locks").mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.scratch / "locks" / f"{name}.lock")
        try:
            lock.acquire(timeout=2)
        except Timeout:
            if waiting:
                log.info("%s", waiting)
            self.engines.release()  # Whoever has the lock may be waiting for the device.
            lock.acquire()
        try:
            yield
        finally:
            lock.release()

    @contextmanager
    def running(self) -> Iterator[None]:
        """Within it, engines stay loaded, and files are hashed once and then watched."""
        try:
            with self.engines.kept():
                yield
        finally:
            if not self.engines.are_kept:
                self.watched.clear()

    @contextmanager
    def writing(self) -> Iterator[tuple[Catalog, Changes]]:
        """The catalog, which nobody else changes meanwhile, and a batch that is stored when the block ends."""
        with self.lock("lake", "Waiting for another command to finish writing."):
            batch = Changes()
            yield self.catalog(), batch
            self.lake.commit(batch)


def create_study(home: Path, parent: str, suite: str, machine: Machine | None = None) -> Study:
    from retcal_assets.suites import BUILT_IN

    if suite not in BUILT_IN:
        raise RetcalError(
            f"There is no built-in suite {suite!r}. Choose from {', '.join(BUILT_IN)}; a suite of your own "
            f"is set in {SETTINGS_FILE} afterwards."
        )
    engine = machine.engine if machine else None
    template = files(__package__).joinpath("template.toml").read_text(encoding="utf-8")
    settings = Template(template).substitute(
        format=FORMAT_VERSION,
        parent=json.dumps(check_name(parent, "arm"), ensure_ascii=False),
        suite=json.dumps(suite),
        engine=f"name = {json.dumps(engine)}" if engine else '# name = "auto"',
        max_new_tokens=12 if suite == "starter" else 1024,
    )
    if (home / SETTINGS_FILE).exists():
        raise RetcalError(f"{home} is a study already. Edit its {SETTINGS_FILE}, or choose another folder.")
    (home / "data").mkdir(parents=True, exist_ok=True)
    _keep_out_of_git(home / ".gitignore")
    write_whole(home / SETTINGS_FILE, settings.encode(), "the study's settings")
    return Study(home, machine)


def _keep_out_of_git(ignore: Path) -> None:
    known = ignore.read_bytes() if ignore.exists() else b""
    lacking = [line for line in _NOT_FOR_GIT if line not in known.splitlines()]
    if lacking:
        lines = [known, *lacking] if known else lacking
        write_whole(ignore, b"\n".join(lines) + b"\n", "the files that git should ignore")
