import shutil

import pytest

from retcal_assets_tests.models import write_adapter, write_model


@pytest.fixture(autouse=True)
def private_locks(tmp_path, monkeypatch):
    monkeypatch.setenv("RETCAL_LOCK_DIR", str(tmp_path / "locks"))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


@pytest.fixture(scope="package", autouse=True)
def one_thread():
    """Tiny models gain nothing from threads, which only wait for each other on a busy machine."""
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="package")
def base(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("base"))


@pytest.fixture
def model(base, tmp_path):
    """A copy of `base` that a test may damage."""
    return shutil.copytree(base, tmp_path / "model")


@pytest.fixture
def adapter(base, tmp_path):
    return write_adapter(tmp_path / "adapter", base)
