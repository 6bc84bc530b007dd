"""Turning the `[suite]` settings into a suite."""

from pathlib import Path

from retcal_assets.config import SuiteConfig
from retcal_assets.errors import RetcalError
from retcal_assets.suites import core13, starter
from retcal_assets.suites.generator import load_generator
from retcal_assets.suites.gym import load_gym
from retcal_assets.suites.pool import load_pool
from retcal_assets.suites.suite import Suite, chosen_skills, even_quotas, generated, identity

BUILT_IN: tuple[str, ...] = ("core13", "starter")


def load_suite(config: SuiteConfig, home: Path) -> Suite:
    """Paths and generator modules are looked for in the study folder `home`."""
    if config.pool is not None:
        return load_pool(home / Path(config.pool).expanduser(), config)
    if config.generator is not None:
        return load_generator(config.generator, config, home)
    if config.gym is not None:
        return load_gym(config.gym, config)
    if config.name not in BUILT_IN:
        raise RetcalError(
            f"There is no built-in suite {config.name!r}. Choose {' or '.join(BUILT_IN)}, "
            "or set pool, generator or gym under [suite] in study.toml."
        )
    module = starter if config.name == "starter" else core13
    skills = list(module.SKILLS)
    quotas = even_quotas(config, chosen_skills(config, skills, config.name))
    name = identity(f"{config.name}@{module.VERSION}", config, quotas, skills)
    return Suite(config.name, name, quotas, generated(config, quotas, module.make))
