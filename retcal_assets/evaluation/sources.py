"""From the sources that `check` is given to a study with an arm for each."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from retcal_assets.errors import RetcalError, blamed_on
from retcal_assets.evaluation.checkpoints import Saved, find_checkpoints, is_run, saved_at, with_tokenizer
from retcal_assets.evaluation.running.arms import add_arm, assign_engine
from retcal_assets.importers.dispatch import may_hold_results
from retcal_assets.models import Composite, Tree, hub, pin
from retcal_assets.models.gguf_files import is_gguf, model_name
from retcal_assets.models.layout import ADAPTER_CONFIG, read_object
from retcal_assets.models.pinning import is_folder_source, locate, recorded
from retcal_assets.models.server import find_server, is_url, refuse_secrets
from retcal_assets.names import MAX_NAME_LENGTH, name_from
from retcal_assets.store.catalog import Catalog
from retcal_assets.store.machine import Machine
from retcal_assets.store.study import SETTINGS_FILE, Study, create_study
from retcal_assets.suites import BUILT_IN

log = logging.getLogger(__name__)

_WEIGHTS = (".safetensors", ".gguf", ".bin")
_MODEL_FILES = (ADAPTER_CONFIG, "tokenizer_config.json", "tokenizer.json")


def are_logs(sources: Sequence[str]) -> bool:
    logs = [source for source in sources if _holds_results(Path(source).expanduser())]
    others = [source for source in sources if source not in logs]
    if logs and others:
        other = others[0]
        cause = "holds no results" if Path(other).expanduser().exists() else "is no folder here"
        raise RetcalError(f"{logs[0]} holds results, and {other} {cause}. Name only logs, or only models.")
    return bool(logs)


def _holds_results(path: Path) -> bool:
    if not path.exists():
        return False
    found = list(islice(path.rglob("*"), 100_000)) if path.is_dir() else [path]
    is_model = any(file.suffix in _WEIGHTS or file.name in _MODEL_FILES for file in found)
    return not is_model and any(map(may_hold_results, found))


def with_models(sources: Sequence[str], models: Sequence[str]) -> list[str]:
    """Each URL with its model after a `#`. One model serves for all of them."""
    for source in sources:
        refuse_secrets(source)
    urls = [index for index, source in enumerate(sources) if is_url(source) and "#" not in source]
    if models and (not urls or len(models) not in (1, len(urls))):
        raise RetcalError(f"Give --model once, or once for each URL. There are {len(urls)} without a model.")
    chosen = dict(zip(urls, cycle(models), strict=False))
    return [f"{source}#{quote(chosen[n])}" if n in chosen else source for n, source in enumerate(sources)]


def study_for(
    home: Path,
    sources: Sequence[str],
    suite: str,
    task_files: Sequence[str] = (),
    machine: Machine | None = None,
) -> Study:
    """The study at `home`, which is started if there is none, once the sources are known to be there."""
    for name in task_files:
        if not Path(name).expanduser().is_file():
            raise RetcalError(f"--suite {name} is no file, and none of the built-in {', '.join(BUILT_IN)}.")
    if (home / SETTINGS_FILE).exists():
        return Study(home, machine)
    for source in [] if are_logs(sources) else sources:
        with blamed_on(plain_name(source)):
            if is_url(source):
                find_server(source)
            elif is_folder_source(source) and not is_run(source):
                locate(source)
    log.info("Starting a study in %s, which keeps the results.", home)
    return create_study(home, source_name(sources[0]), suite, machine)


def add_sources(study: Study, sources: Sequence[str], checkpoints: bool = False) -> list[str]:
    """Pin each under a name of its own, unless it is the name of an arm. The first is the parent.

    With `checkpoints`, the others are a training run's folder, or some of the checkpoints in one.
    """
    names: list[str] = []
    hashed: list[Tree] = []
    given: list[tuple[str, Saved | None]] = [(source, None) for source in sources[:1]]
    for source in sources[1:]:
        if checkpoints and is_run(source):
            given += [(str(saved.folder), saved) for saved in find_checkpoints(source)]
        else:
            given.append((source, saved_at(Path(source).expanduser().resolve()) if checkpoints else None))
    for source, saved in given:
        if source in study.catalog().pinned and not Path(source).expanduser().exists():
            names.append(source)
            continue
        log.info("Reading the files of %s.", source)
        with blamed_on(plain_name(source)):
            composite = _pin(study, source, saved, names[0] if names else None, hashed)
        hashed.append(composite.base or composite.weights)
        names.append(add_source(study, source, composite, saved, names))
    assign_engine(study, names)
    return names


def _pin(study: Study, source: str, saved: Saved | None, parent: str | None, hashed: list[Tree]) -> Composite:
    base = _base_for(study, source, parent) if parent and is_folder_source(source) else None
    if saved and parent:
        source = str(with_tokenizer(saved.folder, _folder_of(study, parent), study.home))
    # The parent's Hub id alone would mean the latest revision, and not the one that it is pinned to.
    revision = _revision_of(study, parent) if parent and base else None
    return pin(source, home=study.home, base=base, base_revision=revision, hashed=hashed)


def _revision_of(study: Study, name: str) -> str | None:
    files = study.catalog().pinned[name].files
    return (files.base or files.weights).revision


def add_source(
    study: Study, source: str, composite: Composite, saved: Saved | None, taken: Sequence[str] = ()
) -> str:
    if saved:
        composite = replace(composite, run=recorded(saved.run, study.home), step=saved.step)
    name = free_name(study.catalog(), source_name(source), composite.tree_sha256, taken)
    add_arm(study, name, composite, for_gate=True)
    return name


def _folder_of(study: Study, name: str) -> Path | None:
    files = study.catalog().pinned[name].files
    tree = files.base or files.weights
    if files.gguf or files.server:
        return None
    return hub.cached(tree) if tree.revision else study.home / tree.source


def source_name(source: str) -> str:
    """The last part of a path or Hub id. The Hub's cache names a folder after its commit, which says nothing."""
    if is_url(source):
        return name_from(f"{model_name(Path(find_server(source).model))}@{urlsplit(source).netloc}")
    path = Path(source).expanduser().absolute()
    if is_gguf(path):
        return name_from(model_name(path))
    path = path.resolve() if path.name == ".." else path
    cached = re.search(r"/models--(?:[^/]+?--)?([^/]+)/snapshots/\w+$", path.as_posix())
    if cached:
        return name_from(cached[1])
    return name_from(path.stem if path.is_file() else path.name)


def plain_name(source: str) -> str:
    """For a source that may be out of reach. It asks no server, and repeats no password or query of a URL."""
    if not is_url(source):
        return source_name(source)
    address, _, model = source.partition("#")
    host = re.split(r"[/?]", address.partition("://")[2])[0].rpartition("@")[2]
    return name_from(f"{model_name(Path(unquote(model) or 'model'))}@{host}")


def free_name(catalog: Catalog, name: str, tree_sha256: str, taken: Sequence[str] = ()) -> str:
    """That name, unless other weights or imported results have it already."""
    pinned = catalog.pinned.get(name)
    if name not in taken and (name not in catalog.grid or (pinned and pinned.tree_sha256 == tree_sha256)):
        return name
    return f"{name[: MAX_NAME_LENGTH - 9]}-{tree_sha256[:8]}"


def _base_for(study: Study, source: str, parent: str) -> str | None:
    """An adapter runs on the parent, unless it names a folder that is here."""
    found = locate(source)
    if not found.has_adapter or found.has_model:
        return None
    named = read_object(found.folder / ADAPTER_CONFIG).get("base_model_name_or_path") or ""
    if named and Path(named).expanduser().is_dir():
        return None
    composite = study.catalog().pinned[parent].files
    if composite.gguf or composite.server:
        return None
    model = composite.base or composite.weights
    base = model.source if model.revision else str(study.home / model.source)
    if named and source_name(named) != source_name(base):
        log.warning("The adapter %s names %s as its base, and is run on %s.", source, named, base)
    return base
