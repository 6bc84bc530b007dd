"""Loading a function of the user's, named as `module:function` on the command line or in `study.toml`."""

import hashlib
import importlib
import importlib.util
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from types import ModuleType
from typing import Any

from retcal_assets.errors import RetcalError
from retcal_assets.hashing import digest


def is_import_path(name: str) -> bool:
    """As opposed to the name of something that is built in or installed."""
    return ":" in name


def load_function(target: str, home: Path, role: str) -> Callable[..., Any]:
    """`role` starts an error message."""
    return function_in(load_module(target, home, role), target, role)


def function_in(module: ModuleType, target: str, role: str) -> Callable[..., Any]:
    module_name, _, name = target.rpartition(":")
    function: Callable[..., Any] | None = getattr(module, name, None)
    if not callable(function):
        raise RetcalError(f"{role}: {module_name} has no function {name!r}.")
    return function


def load_module(target: str, home: Path, role: str) -> ModuleType:
    """From the study folder, else from the environment."""
    name, _, function = target.rpartition(":")
    if not name or not function:
        raise RetcalError(f"{role} must look like 'module:function', not {target!r}.")
    sys.path.insert(0, str(home))
    try:
        with redirect_stdout(sys.stderr):
            return _import(name, _file_in(home, name))
    except (Exception, SystemExit) as error:
        raise RetcalError(
            f"{role}: cannot import {name!r} from {home} or the environment: {error!r}."
        ) from error
    finally:
        sys.path.remove(str(home))


def _import(name: str, path: Path) -> ModuleType:
    # A study's own file bypasses the module cache, where another study's may have the same name.
    spec = importlib.util.spec_from_file_location(f"retcal_own_{digest(str(path))[:12]}", path)
    if spec is None or not path.is_file():
        return importlib.import_module(name)
    module = importlib.util.module_from_spec(spec)
    sys.modules[spec.name] = module
    # Compiled here, since cached bytecode would miss an edit that keeps the file's size and second.
    code = compile(path.read_bytes(), path, "exec", dont_inherit=True)
    exec(code, module.__dict__)
    return module


def located(target: str, home: Path) -> str:
    """A module that lies in the working directory, named so that it is found from anywhere."""
    name, _, function = target.rpartition(":")
    here = _file_in(Path.cwd(), name)
    if name and here.is_file() and not _file_in(home, name).is_file():
        return f"{here}:{function}"
    return target


def source_hash(target: str, home: Path) -> str | None:
    """Of the module's file, without running it. None if it is not found."""
    name = target.rpartition(":")[0]
    try:
        path = _file_in(home, name)
        if not path.is_file():
            spec = importlib.util.find_spec(name)
            if spec is None or spec.origin is None:
                return None
            path = Path(spec.origin)
        source = path.read_bytes()
    except (OSError, ImportError, ValueError, AttributeError, TypeError):
        return None
    return hashlib.sha256(source.replace(b"\r\n", b"\n")).hexdigest()[:12]


def _file_in(folder: Path, module: str) -> Path:
    if module.endswith(".py"):
        return folder / module
    return folder / f"{module.replace('.', '/')}.py"
