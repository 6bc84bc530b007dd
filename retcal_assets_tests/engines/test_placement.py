"""What `auto` chooses on machines that a stand-in for nvidia-smi describes, and what is refused."""

import os
import shutil
import tomllib
from dataclasses import replace

import pytest

from retcal_assets import RetcalError, check
from retcal_assets.config import EngineConfig
from retcal_assets.engines import Sessions, claim_device, devices, memory, placement
from retcal_assets.engines.memory import GIB, Memory, ModelSize, measure
from retcal_assets.engines.placement import Load
from retcal_assets.evaluation.sources import add_sources
from retcal_assets.models import pin
from retcal_assets.store.machine import Machine, choose_automatic, read_machine
from retcal_assets.store.study import Study
from retcal_assets_tests.models import edit_json, write_adapter
from retcal_assets_tests.scripted import make_study

# Compute capability, and total and free GiB.
H100, A10, T4, V100 = (9.0, 80, 79), (8.6, 24, 23), (7.5, 15, 14.5), (7.0, 32, 31)
BUSY = (9.0, 80, 1)


def billions(count, **more):
    return ModelSize(int(count * 1e9), **more)


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Call it with the cards. It has vLLM, and 16 GiB of main memory."""

    def install(*cards):
        facts, sizes = [], []
        for index, (capability, total, free) in enumerate(cards):
            facts.append(f"echo '{index}, GPU-{index}x, {capability}';")
            sizes.append(f"echo 'GPU-{index}x, {total * 1024} MiB, {int(free * 1024)} MiB';")
        tool = tmp_path / "nvidia-smi"
        tool.write_text(
            f"#!/bin/sh\ncase $1 in *memory*) {''.join(sizes)} :;; *) {''.join(facts)} :;; esac\n"
        )
        tool.chmod(0o755)
        devices._installed_gpus.cache_clear()

    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr(devices, "torch_has_cuda", lambda: True)
    monkeypatch.setattr(placement, "find_spec", lambda name: True)
    monkeypatch.setattr(memory, "_main_memory", lambda: Memory(16 * GIB, 15 * GIB))
    install()
    yield install
    devices._installed_gpus.cache_clear()


def choice(size, named=()):
    room = placement.expected_room(named, {})
    engine = placement.choose_engine(size, named, room)
    dtype = placement.choose_dtype(size, engine, named, room)
    return engine, dtype, placement.choose_devices(Load(size, engine, dtype), named, room)


@pytest.mark.parametrize(
    ("cards", "size", "expected"),
    [
        ([], billions(1), ("transformers", "float32", ["cpu"])),
        ([], billions(4), ("transformers", "bfloat16", ["cpu"])),
        ([H100, H100], billions(8), ("vllm", "bfloat16", ["cuda:0", "cuda:1"])),
        ([BUSY, H100], billions(8), ("vllm", "bfloat16", ["cuda:1"])),
        ([A10] * 4, billions(14), ("vllm", "bfloat16", ["cuda:0,1", "cuda:2,3"])),
        ([A10] * 3, billions(27), ("transformers", "bfloat16", ["cuda:0,1,2"])),
        ([A10], billions(11), ("transformers", "bfloat16", ["cuda:0"])),
        ([A10], billions(1, packed_bytes=15 * GIB), ("vllm", "bfloat16", ["cuda:0"])),
        ([BUSY], billions(1), ("transformers", "bfloat16", ["cpu"])),
        ([T4], billions(1), ("vllm", "float32", ["cuda:0"])),
        ([T4], billions(1, saved_in_float16=True), ("vllm", "float16", ["cuda:0"])),
        ([T4], billions(4), ("vllm", "float16", ["cuda:0"])),
        ([V100], billions(8), ("transformers", "float16", ["cuda:0"])),
        ([T4, A10], billions(4), ("vllm", "bfloat16", ["cuda:1"])),
    ],
)
def test_the_automatic_choice(machine, cards, size, expected):
    machine(*cards)
    assert choice(size) == expected


def test_named_devices_are_kept_to(machine):
    machine(H100, A10, BUSY)
    assert choice(billions(1), ["cpu"]) == ("transformers", "float32", ["cpu"])
    assert choice(billions(30), ["cuda:1"])[2] == ["cuda:1"]
    assert choice(billions(1), ["cuda:2"])[2] == ["cuda:2"]


def test_a_card_that_another_check_has_filled_is_waited_for(machine):
    machine(BUSY)
    with claim_device(["cuda:0"], print):
        assert choice(billions(8)) == ("vllm", "bfloat16", ["cuda:0"])


def test_an_idle_engine_on_too_small_a_device_gives_way(machine):
    machine(A10, A10)
    sessions, used = Sessions(), []
    with sessions.kept():
        for arm, suitable in enumerate((["cuda:0"], ["cuda:0,1"], ["cuda:1"])):
            with sessions.use(arm, suitable, pytest.fail) as session:
                used.append(session.device.name)
    assert used == ["cuda:0", "cuda:0,1", "cuda:1"]


def test_a_mac_uses_its_gpu(machine, monkeypatch):
    monkeypatch.setattr(devices, "is_apple_silicon", lambda: True)
    assert choice(billions(4)) == ("transformers", "bfloat16", ["mps"])


@pytest.mark.parametrize(
    ("cards", "load", "device", "advice"),
    [
        (
            [],
            Load(billions(7), "transformers", "float32"),
            "cpu",
            'least 26.6 GiB.*15.0 GiB.*dtype = "bfloat16"',
        ),
        ([BUSY], Load(billions(4), "vllm", "bfloat16"), "cuda:0", "end other programs.*--devices cpu"),
        ([A10, A10], Load(billions(14), "vllm", "bfloat16"), "cuda:0", "help: --devices cuda:0,1; check a"),
        ([A10], Load(billions(70), "vllm", "bfloat16"), "cuda:0", "help: check a quantized copy"),
        ([T4], Load(billions(1), "vllm", "bfloat16"), "cuda:0", "no bfloat16"),
    ],
)
def test_a_refusal_says_what_would_help(machine, cards, load, device, advice):
    machine(*cards)
    with pytest.raises(RetcalError, match=advice):
        placement.require_fit(load, device, placement.free_room([device]))


def test_a_containers_limit_counts(tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "_CONTAINER", tmp_path)
    (tmp_path / "memory.stat").write_text("anon 300\nfile 600\n")
    (tmp_path / "memory.max").write_text("1000\n")
    assert memory.memory_of("cpu") == Memory(1000, 700)
    (tmp_path / "memory.max").write_text("max\n")
    assert memory.memory_of("cpu").total > GIB


def test_a_second_copy_of_the_weights_is_not_counted(model):
    from safetensors.numpy import load_file

    count = sum(tensor.size for tensor in load_file(model / "model.safetensors").values())
    shutil.copy(model / "model.safetensors", model / "consolidated.safetensors")
    assert measure(model) == ModelSize(count)


def test_what_only_transformers_runs_takes_every_model_there(machine, base, adapter, tmp_path):
    machine(H100)
    whole, plain = pin(str(base), home=tmp_path), pin(str(adapter), home=tmp_path)
    dora = pin(str(write_adapter(tmp_path / "dora", base, use_dora=True)), home=tmp_path)
    candidates = (plain, dora, replace(whole, quantization="bitsandbytes"))
    engines = [choose_automatic(EngineConfig(), Machine(), [whole, c], tmp_path).engine for c in candidates]
    assert engines == ["vllm", "transformers", "transformers"]


def test_a_model_too_large_is_refused_before_any_engine_starts(machine, base, home, tmp_path):
    machine((9.0, 80, 0.25))
    tasks = tmp_path / "tasks.csv"
    tasks.write_text("question,answer\nOne and one?,2\n")
    with pytest.raises(RetcalError, match=r"cuda:0 has 0\.2 GiB free, so it was not loaded.*--devices cpu"):
        check(base, shutil.copytree(base, tmp_path / "tuned"), suite=tasks, devices="cuda:0", home=home)
    assert not (home / ".retcal" / "logs").exists()


def test_the_engine_of_one_check_replaces_the_studys(retcal, home, base, model):
    make_study(retcal, {}, screens=0)
    edit_json(model / "config.json", name="tuned")

    def engines(machine):
        study = Study(home, machine)
        names = add_sources(study, [str(base), str(model)])
        return {study.catalog().setup.engine_of(study.catalog().pinned[name]) for name in names}

    own = tomllib.loads((home / "study.toml").read_text())["engine"]["name"]
    assert [engines(Machine("transformers")), engines(Machine())] == [{"transformers"}, {own}]


def test_devices_as_people_write_them(machine):
    machine(A10, A10, A10)
    named = ["cuda:0,cuda:1", "CUDA:1,2", "cuda"]
    assert read_machine("auto", named) == Machine(None, ("cuda:0", "cuda:1", "cuda:1,2"))


@pytest.mark.parametrize(
    ("option", "message"),
    [
        (["--engine", "vlm"], "takes auto, transformers or vllm"),
        (["--devices", "0,1"], "not a device such as"),
        (["--devices", "cuda:3"], "no cuda:3"),
        (["--devices", "mps"], "this machine is none"),
    ],
)
def test_a_bad_choice_starts_no_study(machine, retcal, home, base, model, option, message, monkeypatch):
    machine(A10)
    monkeypatch.setattr(devices, "is_apple_silicon", lambda: False)
    assert message in retcal("check", base, model, *option, code=2).err
    assert not home.exists()
