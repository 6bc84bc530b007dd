"""The floor: the flips of a control against itself, when it is run in another order or by another engine."""

from collections.abc import Sequence
from dataclasses import replace

from retcal_assets.errors import RetcalError
from retcal_assets.evaluation.running.arms import add_arm, renew_visits, require_weights
from retcal_assets.evaluation.running.cells import fill, raise_failures
from retcal_assets.evaluation.running.grades import grade_cells
from retcal_assets.names import MAX_NAME_LENGTH
from retcal_assets.store.catalog import Catalog
from retcal_assets.store.study import Study

ORDER = "order"
_WAYS = (ORDER, "transformers", "vllm")


def require_floor(catalog: Catalog, controls: Sequence[str], way: str) -> None:
    if way not in _WAYS:
        raise RetcalError(f"--floor takes {', '.join(_WAYS[:-1])} or {_WAYS[-1]}, and not {way!r}.")
    require_weights(catalog, controls)
    if way == ORDER:
        return
    for name in controls:
        arm = catalog.pinned[name]
        if arm.files.server or arm.files.gguf or catalog.setup.engine_of(arm) == way:
            raise RetcalError(f"{way} is no other engine that can run {arm.arm}. Try --floor {ORDER}.")


def run_floor(study: Study, control: str, screens: Sequence[str], way: str) -> None:
    """The second run is an arm of its own, pinned to the same files."""
    files = study.catalog().pinned[control].files
    twin = replace(files, floor=way, engine=files.engine if way == ORDER else way)
    label = "reordered" if way == ORDER else way
    name = f"{control[: MAX_NAME_LENGTH - 20]} ({label})"
    add_arm(study, name, twin, for_gate=True)
    renew_visits(study, [name])
    frozen = [screen for screen in screens if study.catalog().screens[screen].frozen]
    raise_failures(fill(study, {name: frozen}))
    grade_cells(study)
