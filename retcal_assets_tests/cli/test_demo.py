"""The demo's model. `test_installed.py` runs the demo whole."""

import json

import pytest

from retcal_assets.cli import demo_chats
from retcal_assets.cli.demo import _tune
from retcal_assets.errors import RetcalError
from retcal_assets.evaluation.sources import add_sources
from retcal_assets.models import hub
from retcal_assets.store.study import Study
from retcal_assets_tests.conftest import SMALL_COMMIT, SMALL_MODEL
from retcal_assets_tests.models import write_model, write_stand_in


@pytest.fixture
def hub_without_main(tmp_path, monkeypatch):
    """The Hub can refuse a model's latest revision while it still serves a commit."""
    snapshot = write_stand_in(
        tmp_path / "models--HuggingFaceTB--SmolLM2-135M-Instruct/snapshots" / SMALL_COMMIT
    )

    def download(repo, revision):
        if (repo, revision) != (SMALL_MODEL, SMALL_COMMIT):
            raise RetcalError(f"{repo} has no revision {revision}.")
        return snapshot

    monkeypatch.setattr(hub, "download", download)
    monkeypatch.setattr(hub, "cache_folder", lambda tree: snapshot)


@pytest.mark.parametrize("options", [[], ["--check"]], ids=["calibration", "check"])
def test_the_demo_pins_its_model_to_one_commit(options, hub_without_main, retcal):
    for name in ("rounded_4bit", "rounded_8bit", "shop_assistant"):
        write_stand_in(retcal.home / "models" / name, name)
    # The stand-ins pin, and then stop the demo where a real model would load.
    stopped = retcal("demo", *options, code=2)
    assert "has no revision" not in stopped.err
    study = Study(retcal.home)
    pinned = study.catalog().pinned
    base = pinned[study.config.parent].files.weights
    assert (base.source, base.revision) == (SMALL_MODEL, SMALL_COMMIT)
    assert len(pinned) == (2 if options else 3)


def test_an_adapter_runs_on_the_commit_that_its_parent_is_pinned_to(hub_without_main, retcal, tmp_path):
    retcal("init")
    retcal("arm", "add", "parent", SMALL_MODEL, "--revision", SMALL_COMMIT)
    adapter = write_stand_in(tmp_path / "adapter")
    (adapter / "config.json").unlink()
    (adapter / "model.safetensors").rename(adapter / "adapter_model.safetensors")
    (adapter / "adapter_config.json").write_text(json.dumps({"base_model_name_or_path": SMALL_MODEL}))
    study = Study(retcal.home)
    add_sources(study, ["parent", str(adapter)])
    assert study.catalog().pinned["adapter"].files.base.revision == SMALL_COMMIT


def test_the_demos_tune_is_trained_for_real_and_saved_with_a_short_window(tmp_path, capsys):
    from safetensors.torch import load_file

    base, tuned = write_model(tmp_path / "base"), tmp_path / "tuned"
    _tune(base, tuned)
    before, after = (load_file(folder / "model.safetensors") for folder in (base, tuned))
    changed = [name for name in before if not before[name].equal(after[name])]
    assert changed == ["model.layers.0.mlp.down_proj.weight"]
    assert json.loads((tuned / "config.json").read_text())["max_position_embeddings"] == 2048
    assert not set(demo_chats.TRAINED) & set(demo_chats.HELD_OUT)
    assert capsys.readouterr().out.count("Model: ") == 2
