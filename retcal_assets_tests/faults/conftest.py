import shutil

import pytest

from retcal_assets_tests.driver import Retcal
from retcal_assets_tests.scripted import make_study


@pytest.fixture(scope="session")
def unrun(tmp_path_factory):
    """Two arms and two screens, with nothing run yet."""
    retcal = Retcal(tmp_path_factory.mktemp("unrun") / "study")
    make_study(retcal, {"parent": {}, "tuned": {"noise": 0.3}}, size=24)
    return retcal.home


@pytest.fixture(scope="session")
def finished(unrun, tmp_path_factory):
    """The same study after an undisturbed run."""
    retcal = Retcal(shutil.copytree(unrun, tmp_path_factory.mktemp("finished") / "study"))
    retcal("run")
    return retcal
