"""Turning the `[suite]` settings into a suite."""

from importlib import import_module
from pathlib import Path

from retcal_assets import registry
from retcal_assets.config import SuiteConfig
from retcal_assets.errors import RetcalError
from retcal_assets.suites.suite import Suite, generated

BUILT_IN: tuple[str, ...] = ("everyday", "core13", "starter")


def built_in_skills() -> set[str]:
    """Those of the built-in suites, with the ones that plugins add to `everyday`."""
    skills = set(registry.installed("skills"))
    for name in BUILT_IN:
        skills.update(import_module(f"retcal_assets.suites.{name}").SKILLS)
    return skills


def load_suite(config: SuiteConfig, home: Path) -> Suite:
    """Paths and generator modules are looked for in the study folder `home`. `everyday` needs a pilot instead."""
    if config.pool is not None:
        from retcal_assets.suites.pool import load_pool

        return load_pool(home / Path(config.pool).expanduser(), config)
    if config.generator is not None:
        from retcal_assets.suites.generator import load_generator

        return load_generator(config.generator, config, home)
    if config.gym is not None:
        from retcal_assets.suites.gym import load_gym

        return load_gym(config.gym, config)
    if config.name not in BUILT_IN:
        raise RetcalError(
            f"There is no built-in suite {config.name!r}. Choose from {', '.join(BUILT_IN)}, "
            "or set pool, generator or gym under [suite] in study.toml."
        )
    module = import_module(f"retcal_assets.suites.{config.name}")
    return generated(config.name, f"{config.name}@{module.VERSION}", config, list(module.SKILLS), module.make)
