import hashlib
import json
import shutil
from dataclasses import asdict

import pytest

from retcal_assets.errors import RetcalError
from retcal_assets.models import Composite, File, authenticate, hub, is_complete, pin, signature, tree_digest
from retcal_assets.models.manifests import read_receipt
from retcal_assets_tests.conftest import SMALL_COMMIT, SMALL_MODEL
from retcal_assets_tests.models import edit_json, write_stand_in


@pytest.fixture
def model(tmp_path):
    return write_stand_in(tmp_path / "model")


@pytest.fixture
def adapter(tmp_path, model):
    folder = write_stand_in(tmp_path / "adapter", "update")
    (folder / "model.safetensors").rename(folder / "adapter_model.safetensors")
    (folder / "config.json").rename(folder / "adapter_config.json")
    edit_json(folder / "adapter_config.json", peft_type="LORA", base_model_name_or_path=str(model))
    return folder


def write_index(folder, *shards):
    weight_map = {f"w{number}": shard for number, shard in enumerate(shards)}
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": weight_map}))


def write_receipt(path, files):
    stated = tree_digest(File(**file) for file in files)
    path.write_text(json.dumps({"output_files": files, "output_tree_sha256": stated}))
    return path


def test_digest_is_the_hash_of_sorted_compact_ascii_json():
    files = [File("é", 2, "bb"), File("a/b", 1, "aa")]
    text = rb'[{"name":"a/b","sha256":"aa","size":1},{"name":"\u00e9","sha256":"bb","size":2}]'
    assert tree_digest(files) == hashlib.sha256(text).hexdigest()


def test_published_manifests_give_their_digests(reference):
    receipts = list((reference / "receipts").glob("*.json"))
    assert len(receipts) == 5
    for path in receipts:
        assert tree_digest(read_receipt(path)) == json.loads(path.read_text())["output_tree_sha256"]


def test_which_files_are_pinned(model, tmp_path):
    kept = ["additional_chat_templates/tools.jinja", "shards/a.safetensors", "tokenizer.json"]
    left_out = [".gitattributes", "README.md", "optimizer.safetensors", "scheduler.json", "scaler.json"]
    left_out += ["rng_state_0.npy", "trainer_state.json", "onnx/config.json", "shards/b.safetensors"]
    left_out += [f"w.{kind}" for kind in ("bin", "pt", "pth", "ckpt", "gguf", "onnx", "h5", "msgpack")]
    for name in kept + left_out:
        (model / name).parent.mkdir(exist_ok=True)
        (model / name).write_text(name)
    write_index(model, "shards/a.safetensors")
    (tmp_path / "blob").write_bytes(b"x" * 1_000_000)
    (model / "linked.txt").symlink_to(tmp_path / "blob")
    files = {file.name: file for file in pin(str(model), home=tmp_path).weights.files}
    assert set(files) == {
        *kept,
        "config.json",
        "model.safetensors",
        "model.safetensors.index.json",
        "linked.txt",
    }
    assert files["linked.txt"].size == 1_000_000
    assert files["linked.txt"].sha256 == hashlib.sha256(b"x" * 1_000_000).hexdigest()


def test_a_study_moves_with_the_folders_inside_it(model, tmp_path, monkeypatch):
    write_stand_in(tmp_path / "study" / "models" / "a")
    monkeypatch.chdir(tmp_path)
    inside, outside = (pin(source, home=tmp_path / "study") for source in ("study/models/a", "model"))
    assert (inside.weights.source, outside.weights.source) == ("models/a", str(model))
    assert inside.tree_sha256 == outside.tree_sha256
    moved = (tmp_path / "study").rename(tmp_path / "moved")
    assert authenticate(inside, moved).model == moved / "models" / "a"
    assert authenticate(outside, moved).model == model


def test_an_adapter_is_identified_with_its_base(adapter, model, tmp_path):
    composite = pin(str(adapter), home=tmp_path)
    joined = f"{pin(str(model), home=tmp_path).tree_sha256}:{composite.weights.sha256}"
    assert composite.tree_sha256 == hashlib.sha256(joined.encode()).hexdigest()
    assert Composite.from_json(composite.to_json()) == composite
    authenticated = authenticate(composite, tmp_path)
    assert (authenticated.model, authenticated.adapter) == (model, adapter)
    other = write_stand_in(tmp_path / "other", "other")
    assert pin(str(adapter), home=tmp_path, base=str(other)).tree_sha256 != composite.tree_sha256


def test_a_download_tells_the_hub_nothing_of_this_machine(tmp_path, monkeypatch):
    from huggingface_hub.utils import build_hf_headers

    sent = []
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY", False)
    monkeypatch.setattr(
        "huggingface_hub.snapshot_download", lambda *_, **__: sent.append(build_hf_headers()) or tmp_path
    )
    hub.download("org/model", None)
    assert [part.partition("/")[0] for part in sent[0]["user-agent"].split("; ")] == [
        "unknown",
        "hf_hub",
        "python",
    ]


def test_a_hub_id_is_pinned_to_its_commit_and_then_needs_no_network(small_model, tmp_path, monkeypatch):
    composite = pin(SMALL_MODEL, home=tmp_path, revision=SMALL_COMMIT)
    assert (composite.weights.source, composite.weights.revision) == (SMALL_MODEL, small_model.name)
    assert composite.tree_sha256 == pin(str(small_model), home=tmp_path).tree_sha256
    monkeypatch.setattr("huggingface_hub.snapshot_download", None)
    assert authenticate(composite, tmp_path).model.samefile(small_model)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (shutil.rmtree, "no such folder"),
        (
            lambda m: (m / "model.safetensors").rename(m / "pytorch_model.bin"),
            "no safetensors.*pytorch_model",
        ),
        (lambda m: write_stand_in(m / "checkpoint-5") and (m / "model.safetensors").unlink(), "checkpoint-5"),
        (lambda m: write_index(m, "model.safetensors", "b.safetensors"), "lacks shards.*b.safetensors"),
        (lambda m: write_index(m, "../b.safetensors"), "outside"),
        (lambda m: write_index(m, "b.bin"), "not safetensors"),
        (lambda m: (m / "model.safetensors.index.json").write_text("{\n,"), "index.json:2: broken JSON"),
        (lambda m: (m / "adapter_model.safetensors").touch(), "both a whole model and an adapter"),
    ],
)
def test_unusable_folders_are_refused(model, tmp_path, damage, message):
    damage(model)
    with pytest.raises(RetcalError, match=message):
        pin(str(model), home=tmp_path)


def test_options_that_do_not_fit_the_source_are_refused(model, adapter, tmp_path):
    for source, options, message in [
        ("", {}, "empty"),
        (model / "config.json", {}, "is a file"),
        (model, {"revision": "main"}, "only a Hub id"),
        (model, {"base": str(model)}, "takes no base"),
        (adapter, {"base": str(adapter)}, "itself an adapter"),
    ]:
        with pytest.raises(RetcalError, match=message):
            pin(str(source), home=tmp_path, **options)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"base_model_name_or_path": None}, "names no base"),
        ({"base_model_name_or_path": "/trained/some/where"}, "--base.*no such folder"),
        ({"peft_type": "PREFIX_TUNING"}, "only LoRA"),
    ],
)
def test_unusable_adapters_are_refused(adapter, tmp_path, change, message):
    edit_json(adapter / "adapter_config.json", **change)
    with pytest.raises(RetcalError, match=message):
        pin(str(adapter), home=tmp_path)


def test_receipts(model, tmp_path):
    composite = pin(str(model), home=tmp_path)
    (model / "README.md").touch()
    files = [asdict(file) for file in composite.weights.files]
    files.append({"name": "README.md", "size": 0, "sha256": hashlib.sha256().hexdigest()})
    receipt = write_receipt(tmp_path / "receipt.json", files)
    assert pin(str(model), home=tmp_path, receipt=receipt) == composite
    write_stand_in(model, "retrained")
    with pytest.raises(RetcalError, match=r"does not match.*\(changed: model.safetensors\)"):
        pin(str(model), home=tmp_path, receipt=receipt)
    for listed, message in [
        (files[1:], "receipt states"),
        ([{}], "output_files.0.name is missing"),
        (files * 2, "twice"),
        (0, "output_files is wrong"),
    ]:
        edit_json(receipt, output_files=listed)
        with pytest.raises(RetcalError, match=message):
            pin(str(model), home=tmp_path, receipt=receipt)


def test_a_checkpoint_is_complete_only_once_written(model, adapter, tmp_path):
    assert is_complete(model) and is_complete(adapter)
    assert not is_complete(tmp_path / "absent")
    for path in [*model.iterdir(), *adapter.iterdir()]:
        whole = path.read_bytes()
        for length in range(len(whole)):
            path.write_bytes(whole[:length])
            assert not is_complete(path.parent)
        path.unlink()
        assert not is_complete(path.parent)
        path.write_bytes(whole)
    shards = [f"model-0000{number}-of-00002.safetensors" for number in (1, 2)]
    (model / "model.safetensors").rename(model / shards[0])
    assert not is_complete(model)
    write_index(model, *shards)
    assert not is_complete(model)
    shutil.copy(model / shards[0], model / shards[1])
    assert is_complete(model)


def test_the_signature_follows_only_pinned_files(model):
    before = signature(model)
    (model / "optimizer.pt").touch()
    assert signature(model) == before
    (model / "tokenizer.json").touch()
    assert signature(model) != before
