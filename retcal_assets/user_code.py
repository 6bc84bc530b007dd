"""Loading a function of the user's, named as `module:function` on the command line or in `study.toml`."""

import hashlib
import importlib
import importlib.util
import sys
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from pathlib import Path
from types import ModuleType
from typing import Any

from retcal_assets.errors import RetcalError
from retcal_assets.hashing import digest


def load_function(target: str, home: Path, role: str) -> Callable[..., Any]:
    """`role` starts an error message."""
    return function_in(load_module(target, home, role), target, role)


def function_in(module: ModuleType, target: str, role: str) -> Callable[..., Any]:
    module_name, _, name = target.rpartition(":")
    if not callable(function := getattr(module, name, None)):
        raise RetcalError(f"{role}: {module_name} has no function {name!r}.")
    return function  # type: ignore[no-any-return]


def load_module(target: str, home: Path, role: str) -> ModuleType:
    """From the study folder, else from the environment."""
    name, _, function = target.rpartition(":")
    if not name or not function:
        raise RetcalError(f"{role} must look like 'module:function', not {target!r}.")
    path = _own_file(name, home)
    sys.path.insert(0, str(home))
    try:
        with redirect_stdout(sys.stderr):
            # A study's own file bypasses the module cache, where another study's may have the same name.
            spec = importlib.util.spec_from_file_location(f"retcal_own_{digest(str(path))[:12]}", path)
            if spec is None or not path.is_file():
                return importlib.import_module(name)
            module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
            exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), module.__dict__)
            return module
    except (Exception, SystemExit) as error:
        raise RetcalError(
            f"{role}: cannot import {name!r} from {home} or the environment: {error!r}."
        ) from error
    finally:
        sys.path.remove(str(home))


def located(target: str, home: Path) -> str:
    """A module that lies in the working directory, named so that it is found from anywhere."""
    name, _, function = target.rpartition(":")
    here = _own_file(name, Path.cwd())
    return f"{here}:{function}" if name and not _own_file(name, home).is_file() and here.is_file() else target


def source_hash(target: str, home: Path) -> str | None:
    """Of the module's file, without running it. None if it is not found."""
    name = target.rpartition(":")[0]
    with suppress(OSError, ImportError, ValueError, AttributeError, TypeError):
        path = _own_file(name, home)
        path = path if path.is_file() else Path(importlib.util.find_spec(name).origin)  # type: ignore[union-attr,arg-type]
        return hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest()[:12]
    return None


def _own_file(name: str, home: Path) -> Path:
    return home / (name if name.endswith(".py") else name.replace(".", "/") + ".py")
