import os
import stat

import pytest

from retcal_assets.engines import claim_device, default_device, devices
from retcal_assets.errors import RetcalError


class BusyError(Exception):
    pass


def refuse_to_wait(message):
    raise BusyError(message)


@pytest.fixture(autouse=True)
def three_cards(tmp_path, monkeypatch):
    """A stand-in for nvidia-smi, with two recent cards and an old one."""
    tool = tmp_path / "nvidia-smi"
    tool.write_text("#!/bin/sh\necho '0, GPU-aa11, 9.0'; echo '1, GPU-bb22, 8.6'; echo '2, GPU-cc33, 7.5'\n")
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr(devices, "torch_has_cuda", lambda: True)
    devices._installed_gpus.cache_clear()
    yield tool
    devices._installed_gpus.cache_clear()


@pytest.mark.parametrize(
    ("visible", "device"), [("0,1", "cuda:0"), ("2", "cuda:0"), ("", "cpu"), ("-1,0", "cpu")]
)
def test_the_default_follows_the_visible_cards(monkeypatch, visible, device):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert default_device() == device


def test_a_machine_without_a_driver_uses_its_cpu(three_cards):
    three_cards.write_text("#!/bin/sh\necho 'no driver'; exit 9\n")
    assert default_device() == "cpu"


def test_each_claim_takes_the_first_free_device():
    both = ["cuda:0", "cuda:1"]
    with claim_device(both, refuse_to_wait) as first, claim_device(both, refuse_to_wait) as second:
        assert [first.name, second.name] == both
        with pytest.raises(BusyError, match="cuda:0 or cuda:1"), claim_device(both, refuse_to_wait):
            pass
    with claim_device(both, refuse_to_wait) as again:
        assert again.name == "cuda:0"


@pytest.mark.parametrize("visible", ["1", "GPU-bb"])
def test_a_card_has_one_lock_under_any_name(monkeypatch, visible):
    with claim_device(["cuda:0,1"], refuse_to_wait):
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
        with pytest.raises(BusyError), claim_device(["cuda:0"], refuse_to_wait):
            pass


def test_half_of_a_pair_is_never_held():
    with (
        claim_device(["cuda:1"], refuse_to_wait),
        claim_device(["cuda:0,1", "cuda:0"], refuse_to_wait) as got,
    ):
        assert got.name == "cuda:0"


def test_other_users_can_share_the_locks(tmp_path):
    previous = os.umask(0o077)
    try:
        with claim_device(["cpu"], refuse_to_wait):
            modes = [stat.S_IMODE((tmp_path / name).stat().st_mode) for name in ("locks", "locks/cpu.lock")]
    finally:
        os.umask(previous)
    assert modes == [0o1777, 0o644]


@pytest.mark.parametrize(("name", "message"), [("cuda:3", "no cuda:3"), ("cuda:0,0", "twice")])
def test_a_device_that_is_not_there_is_named(name, message):
    with pytest.raises(RetcalError, match=message), claim_device([name], refuse_to_wait):
        pass
