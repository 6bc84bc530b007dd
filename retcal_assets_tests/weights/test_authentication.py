import os
import shutil
import time

import pytest

from retcal_assets.errors import RetcalError
from retcal_assets.models import authenticate, authentication, pin
from retcal_assets_tests.models import write_stand_in


@pytest.fixture
def model(tmp_path):
    folder = write_stand_in(tmp_path / "model", "aaaa")
    time.sleep(0.02)  # Past the kernel's clock tick, so that a later write has a later time.
    return folder


def rewrite_keeping_times(folder, content):
    before = {path: path.stat() for path in folder.iterdir()}
    write_stand_in(folder, content)
    for path, stat in before.items():
        os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))


def test_every_difference_is_named_before_a_load_and_after(model, tmp_path):
    composite = pin(str(model), home=tmp_path)
    authenticated = authenticate(composite, tmp_path)
    rewrite_keeping_times(model, "aaab")
    (model / "config.json").rename(model / "chat_template.jinja")
    named = "changed: model.safetensors; missing: config.json; added: chat_template.jinja"
    with pytest.raises(RetcalError, match=named):
        authenticate(composite, tmp_path)
    with pytest.raises(RetcalError, match=named):
        authenticated.check_unchanged()
    shutil.rmtree(model)
    for check in (authenticated.check_unchanged, lambda: authenticate(composite, tmp_path)):
        with pytest.raises(RetcalError, match=str(model)):
            check()


def test_a_change_that_was_undone_is_caught(model, tmp_path):
    composite = pin(str(model), home=tmp_path)
    authenticated = authenticate(composite, tmp_path)
    rewrite_keeping_times(model, "aaab")
    rewrite_keeping_times(model, "aaaa")
    for _ in range(2):
        with pytest.raises(RetcalError, match=r"written to or replaced:.*model.safetensors"):
            authenticated.check_unchanged()
    authenticate(composite, tmp_path).check_unchanged()


def test_a_link_that_pointed_elsewhere_for_a_while_is_caught(model, tmp_path):
    link = model / "model.safetensors"
    blob = link.rename(tmp_path / "blob")
    link.symlink_to(blob)
    authenticated = authenticate(pin(str(model), home=tmp_path), tmp_path)
    time.sleep(0.02)
    link.unlink()
    link.symlink_to(blob)
    with pytest.raises(RetcalError, match="written to or replaced"):
        authenticated.check_unchanged()


def test_settled_files_are_read_again_only_when_in_doubt(model, tmp_path, monkeypatch):
    authenticated = authenticate(pin(str(model), home=tmp_path), tmp_path)
    read, hash_files = [], authentication.hash_files
    monkeypatch.setattr(authentication, "_CLOCK_TICK_NS", 0)
    monkeypatch.setattr(
        authentication, "hash_files", lambda f, names: read.extend(names) or hash_files(f, names)
    )
    (model / "optimizer.pt").touch()
    authenticated.check_unchanged()
    assert read == []
    (model / "config.json").chmod(0o400)
    authenticated.check_unchanged()
    assert read == ["config.json"]
