"""Engines from plugins. Only an engine's own process imports one."""

from collections.abc import Mapping

from retcal_assets import registry
from retcal_assets.engines.protocol import BUILT_IN_ENGINES, Engine
from retcal_assets.errors import RetcalError


def installed_engines() -> Mapping[str, registry.Plugin]:
    return registry.plugins("engines", ("auto", *BUILT_IN_ENGINES))


def engine_class_of(plugin: registry.Plugin) -> type[Engine]:
    found: type[Engine] = plugin.loaded
    methods = ("versions", "check", "generate")
    if not callable(found) or not all(hasattr(found, method) for method in methods):
        raise RetcalError(f"{plugin} must be a class with the methods {', '.join(methods)}.")
    return found
