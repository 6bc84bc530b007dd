"""Which suite a check draws its fresh tasks from."""

from collections.abc import Sequence

from retcal_assets.config import SuiteConfig
from retcal_assets.evaluation.running.arms import authenticate_arm, require_weights
from retcal_assets.evaluation.tasks.pilot import Pilot
from retcal_assets.models import Authenticated
from retcal_assets.store.study import Study
from retcal_assets.suites import Suite, everyday, load_suite
from retcal_assets.suites.production import Production
from retcal_assets.suites.suite import chosen_skills


def suite_for(
    study: Study,
    parent: str,
    name: str | None = None,
    weights: Authenticated | None = None,
    others: Sequence[str] = (),
    production: Production | None = None,
) -> Suite:
    """The study's suite, or the built-in one of that name. `everyday` is fitted to `parent`.

    It has pictures only if the `others` that will take it can be shown them too.
    """
    config, production = _settings(study, name), production or Production()
    if config.name != everyday.NAME or config.is_own:
        return production.suite(load_suite(config, study.home))
    catalog = study.catalog()
    require_weights(catalog, [catalog.require_parent(parent, "--against")])
    with study.running():
        return Pilot(
            study, parent, config, weights or authenticate_arm(study, parent), others, production
        ).run()


def unfitted_suite(
    study: Study, parent: str, name: str | None, others: Sequence[str], production: Production
) -> Suite | None:
    """Small screens of `everyday` at the levels where its pilot would start. None unless that is still to run."""
    config = _settings(study, name)
    if config.name != everyday.NAME or config.is_own:
        return None
    return Pilot(study, parent, config, authenticate_arm(study, parent), others, production).first_guess()


def skills_of(study: Study, name: str | None = None) -> list[str]:
    """Those that `suite_for` may come to have. No model runs for this."""
    config = _settings(study, name)
    if config.name != everyday.NAME or config.is_own:
        return list(load_suite(config, study.home).quotas)
    return list(chosen_skills(config, list(everyday.all_skills()), everyday.NAME))


def name_of(study: Study, name: str | None) -> str:
    """That of the suite which `suite_for` gives."""
    config = _settings(study, name)
    return load_suite(config, study.home).name if config.is_own else config.name


def _settings(study: Study, name: str | None) -> SuiteConfig:
    config = study.config.suite
    if name and (name != config.name or config.is_own):
        return SuiteConfig(name=name, corpora=config.corpora)
    if config.skills and config.name == everyday.NAME and not config.is_own:
        # A list of ordinary skills stays as it is, so that a calibration keeps its suite.
        conduct = everyday.with_other_sides(name for name in config.skills if name in everyday.CONDUCT)
        return config.model_copy(update={"skills": [*config.skills, *conduct]})
    return config
