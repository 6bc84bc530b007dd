"""A suite whose tasks come from the user's own Python function, named as `module:function`."""

import hashlib
import random
import sys
from collections.abc import Mapping
from contextlib import redirect_stdout
from dataclasses import replace
from itertools import product
from pathlib import Path
from types import ModuleType

from retcal_assets.config import SuiteConfig
from retcal_assets.errors import RetcalError
from retcal_assets.suites.columns import Layout
from retcal_assets.suites.rng import Rng
from retcal_assets.suites.suite import Candidate, Suite, generated, identity
from retcal_assets.suites.task_rows import parse_task
from retcal_assets.suites.unread import Unread
from retcal_assets.user_code import function_in, load_module

_SETTING = "study.toml: suite.generator"


def load_generator(target: str, config: SuiteConfig, home: Path) -> Suite:
    module_name, _, function_name = target.rpartition(":")
    module = load_module(target, home, _SETTING)
    function = function_in(module, target, _SETTING)
    skills = getattr(module, "SKILLS", None) or config.skills or [function_name]
    is_listed = isinstance(skills, list | tuple | dict)
    if not is_listed or not all(isinstance(skill, str) and skill for skill in skills):
        raise RetcalError(f"{module_name}: SKILLS must be a list of names.")
    unread = Unread()

    def make(seed: int, skill: str, place: int, attempt: int) -> Candidate:
        where = f"{target} (seed {seed}, skill {skill!r})"
        rng = random.Random(Rng(seed, skill, place, attempt).below(2**256))
        try:
            with redirect_stdout(sys.stderr):
                record = function(rng, skill)
        except (Exception, SystemExit) as error:
            raise RetcalError(f"{where}: function(rng, skill) raised {error!r}.") from error
        if not isinstance(record, Mapping):
            raise RetcalError(
                f"{where}: returned {type(record).__name__}, not a dict of question and answer."
            )
        task = parse_task(record, where, unread, Layout(scorer=config.scorer))
        unread.warn(target)
        return Candidate.of(task)

    base = f"{target}@{_version(module)}"
    suite = generated(target, base, config, list(dict.fromkeys(skills)), make)
    for skill, place in product(suite.quotas, range(3)):
        if make(0, skill, place, 0) != make(0, skill, place, 0):
            raise RetcalError(
                f"{target} gave different tasks for one seed. Take all randomness from its `rng` argument."
            )
    # Skills that only the settings name are no default, so they are part of the identity.
    own_skills = list(getattr(module, "SKILLS", [function_name]))
    return replace(suite, identity=identity(base, config, suite.quotas, own_skills))


def _version(module: ModuleType) -> str:
    """The module's VERSION, else a hash of its source, so that edited generators are never pooled."""
    if hasattr(module, "VERSION"):
        return str(module.VERSION)
    source = Path(module.__file__).read_bytes() if module.__file__ else b""
    return hashlib.sha256(source.replace(b"\r\n", b"\n")).hexdigest()[:12]
