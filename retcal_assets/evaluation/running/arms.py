"""Giving names to weights, and checking that the weights are still the same."""

import logging
import uuid
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace

from retcal_assets.engines.devices import is_cuda
from retcal_assets.errors import RetcalError
from retcal_assets.evaluation.running.changed_weights import noting_changes
from retcal_assets.models import Authenticated, Composite, authenticate
from retcal_assets.models.server import require_distinct
from retcal_assets.names import listing
from retcal_assets.store import lake_tables as tables
from retcal_assets.store.catalog import Catalog
from retcal_assets.store.machine import ENGINES, all_suit_vllm, is_folder
from retcal_assets.store.records import PinnedArm
from retcal_assets.store.study import Study

log = logging.getLogger(__name__)


def add_arm(study: Study, name: str, composite: Composite, for_gate: bool) -> None:
    """Pin an arm. Pinning the same weights again only records where they are now."""
    with study.writing() as (catalog, batch):
        known = catalog.pinned.get(name)
        tree = composite.tree_sha256
        if known and known.tree_sha256 != tree and composite.server:
            raise RetcalError(
                f"Arm {name!r} is another model. Choose another name, or `retcal arm remove` it first."
            )
        if known and known.tree_sha256 != tree:
            raise RetcalError(
                f"Arm {name!r} is pinned to other weights ({known.tree_sha256[:12]}; these are "
                f"{tree[:12]}). Choose another name, or `retcal arm remove` it first."
            )
        _warn_of_twins(catalog, name, composite)
        if known and known.files.run and not composite.run:
            composite = replace(composite, run=known.files.run, step=known.files.step)
        if known and not known.for_gate:  # An arm of the calibration stays one.
            for_gate = False
        if not known or (known.composite, known.for_gate) != (composite.to_json(), for_gate):
            batch.add(tables.ARMS, [asdict(PinnedArm(name, tree, composite.to_json(), for_gate))])


def _warn_of_twins(catalog: Catalog, name: str, composite: Composite) -> None:
    if composite.run or composite.floor or composite.engine or composite.server:
        return  # These may well share their digest with another arm.
    tree = composite.tree_sha256
    twins = []
    for other in catalog.pinned.values():
        if other.tree_sha256 == tree and other.arm != name and not other.files.floor:
            twins.append(other.arm)
    if twins:
        log.warning("%s has the same digest as %s: they are identical weights.", name, listing(twins))


def assign_engine(study: Study, names: Iterable[str]) -> None:
    """Pin these arms to the engine that the command asks for, or to transformers if vLLM cannot run them all."""
    catalog = study.catalog()
    machine = study.machine
    arms = [catalog.pinned[name] for name in names if is_folder(catalog.pinned[name].files)]
    if not arms:
        return
    engine = machine.engine
    if not engine and _needs_transformers(study, [arm.files for arm in arms]):
        engine = "transformers"
    if not engine:
        return
    for arm in arms:
        own_engine = None if engine == catalog.setup.engine else engine
        load_in = None if arm.files.quantization else machine.load_in
        add_arm(study, arm.arm, replace(arm.files, engine=own_engine, load_in=load_in), arm.for_gate)


def _needs_transformers(study: Study, models: Sequence[Composite]) -> bool:
    engine = study.catalog().setup.engine
    if study.machine.load_in:
        return engine in ENGINES
    if engine != "vllm" or study.config.engine.name != "auto":
        return False
    on_cards = all(map(is_cuda, study.devices))
    return not (on_cards and all_suit_vllm(models, study.home))


def renew_visits(study: Study, names: Iterable[str]) -> None:
    """Set aside the cells of those arms whose server may have been given other weights since."""
    pinned = study.catalog().pinned
    for name in dict.fromkeys(names):
        arm = pinned.get(name)
        if not arm or not arm.files.fleeting:
            continue
        authenticate_arm(study, name)  # A server that is down costs no cells.
        add_arm(study, name, replace(arm.files, visit=uuid.uuid4().hex), arm.for_gate)


def require_distinct_servers(catalog: Catalog, names: Iterable[str]) -> None:
    """Raise if two of these arms are the same model on the same server."""
    servers = {name: catalog.pinned[name].files.server for name in names if name in catalog.pinned}
    require_distinct({name: server for name, server in servers.items() if server})


def remove_arm(study: Study, name: str) -> None:
    """Take a name out of use. Its files and verdicts stay in the lake."""
    with study.writing() as (catalog, batch):
        if not any(arm == name for arm, _ in catalog.readings):
            catalog.require_arms([name])
        batch.add(tables.ARMS, [{"arm": name}])


def warn_of_stray_settings(catalog: Catalog) -> None:
    """A misspelt name under [arms] would leave the real arm at the study's precision."""
    unknown = [name for name in catalog.config.arms if name not in catalog.grid]
    if unknown:
        log.warning("study.toml has settings for arms that the study lacks: %s.", listing(unknown))


def require_weights(catalog: Catalog, names: Iterable[str]) -> None:
    for name in names:
        catalog.require_arms([name])
        if name not in catalog.pinned:
            raise RetcalError(
                f"Arm {name!r} was imported and has no weights here. Pin them with `retcal arm add`."
            )


def authenticate_arm(study: Study, name: str) -> Authenticated:
    arm = study.catalog().pinned[name]
    watched = study.watched if study.engines.are_kept else None
    try:
        with noting_changes(study, arm):
            return authenticate(arm.files, study.home, watched)
    except RetcalError as error:
        raise RetcalError(f"{name}: {error}") from error


def verify_arms(study: Study, names: Iterable[str]) -> dict[str, str]:
    """Hash each arm's files again, and say what is wrong with those that changed."""
    problems = {}
    for name in names:
        try:
            authenticate_arm(study, name)
        except RetcalError as error:
            problems[name] = str(error)
    return problems
