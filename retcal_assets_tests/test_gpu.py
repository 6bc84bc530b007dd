"""A whole check of a small random model in bfloat16: on CUDA under `make test-gpu`, and otherwise on the CPU."""

import json
import random
import string
from contextlib import contextmanager
from importlib.util import find_spec

import psutil
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from retcal_assets.engines import devices, sessions
from retcal_assets.engines.memory import MIB, memory_of
from retcal_assets_tests.driver import wait_for
from retcal_assets_tests.models import END, edit_tensors, write_adapter, write_model

SETTINGS = """parent = "base"
[engine]
dtype = "bfloat16"
max_new_tokens = 4
max_model_len = 256
"""
TASKS = 120
# A lead in logits that rounding to bfloat16 does not overturn.
CLEAR_LEAD = 0.5
# A CUDA context alone takes more than this, and a desktop's use of the card varies by less.
SLACK = 64 * MIB


def write_digit_model(folder, seed):
    """Random, except that it replies with one digit and stops. One dimension says that a digit was just read."""
    write_model(folder, seed, head_dim=64, initializer_range=0.1)
    digits = AutoTokenizer.from_pretrained(folder).convert_tokens_to_ids(list(string.digits))

    def edit(tensors):
        for name in tensors:
            if name.endswith(("o_proj.weight", "down_proj.weight")):
                tensors[name][0] = 0
        embeddings = tensors["model.embed_tokens.weight"]
        embeddings[:, 0] = 0
        embeddings[digits, 0] = 100
        head = torch.zeros_like(tensors["lm_head.weight"])
        head[digits] = tensors["lm_head.weight"][digits]
        head[END, 0] = 10
        return tensors | {"lm_head.weight": head}

    edit_tensors(folder / "model.safetensors", edit)
    return folder


def write_tasks(path, base):
    """The answers are the base's own, from plain transformers in float32 on the CPU."""
    tokenizer = AutoTokenizer.from_pretrained(base)
    model = AutoModelForCausalLM.from_pretrained(base)
    rng = random.Random(0)
    questions = {"".join(rng.choices(string.ascii_letters, k=rng.randint(4, 24))) for _ in range(4 * TASKS)}
    rows = []
    for question in sorted(questions):
        messages = [{"role": "user", "content": question}]
        prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")
        with torch.no_grad():
            scores, tokens = model(**prompt).logits[0, -1].topk(2)
        if scores[0] - scores[1] > CLEAR_LEAD:
            rows.append(json.dumps({"messages": messages, "answer": tokenizer.decode(tokens[0])}))
    assert len(rows) >= TASKS
    path.write_text("\n".join(rows[:TASKS]))
    return path


@pytest.fixture
def started(monkeypatch):
    """For each engine that a command starts: its processes, and what was free on its device while it ran."""
    engines = []
    start_engine = sessions.start_engine

    @contextmanager
    def watched(spec, device, **options):
        with start_engine(spec, device, **options) as engine:
            engines.append((engine.processes(), memory_of(device.name).free))
            yield engine

    monkeypatch.setattr(sessions, "start_engine", watched)
    return engines


def skip_unless_it_can_run(engine, device):
    if devices.is_cuda(device):
        if device not in devices.visible_devices():
            pytest.skip("nvidia-smi shows no GPU")
        if devices.lacks_bfloat16(device):
            pytest.skip(f"{device} has no bfloat16")
    if not find_spec(engine):
        pytest.skip(f"{engine} is not installed")


@pytest.mark.parametrize(
    ("engine", "device"),
    [
        pytest.param("transformers", "cuda:0", marks=pytest.mark.gpu),
        pytest.param("vllm", "cuda:0", marks=pytest.mark.gpu),
        ("transformers", "cpu"),
        pytest.param("vllm", "cpu", marks=pytest.mark.vllm),
    ],
)
def test_a_check_swaps_adapters_and_frees_its_memory(
    engine, device, retcal, started, tmp_path, monkeypatch, request
):
    skip_unless_it_can_run(engine, device)
    if engine == "transformers":
        request.getfixturevalue("cold_engines")  # One whole check takes no short cut.
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    base = write_digit_model(tmp_path / "base", seed=0)
    tasks = write_tasks(tmp_path / "digits.jsonl", base)
    # Adapters run in the order of their names, so whatever the first leaves behind would fail the second.
    harmful = write_adapter(tmp_path / "harmful", base, target_modules=["v_proj"], lora_alpha=200)
    harmless = write_adapter(tmp_path / "harmless", base, seed=1, target_modules=["q_proj"], lora_alpha=0.01)
    other = write_digit_model(tmp_path / "other", seed=1)
    retcal("init")
    retcal.configure(SETTINGS)
    free_before = memory_of(device).free

    options = ["--suite", tasks, "--tolerance", 5, "--engine", engine, "--devices", device, "--json"]
    results = retcal("check", base, harmful, harmless, other, *options, code=1).json["results"]

    verdicts = {result["arm"]: result["verdict"] for result in results}
    assert verdicts == {"harmful": "fail", "harmless": "pass", "other": "fail"}
    correct = dict(retcal.sql("SELECT arm, sum(correct::int) FROM grades GROUP BY arm"))
    assert min(correct["base"], correct["harmless"]) >= 0.95 * TASKS
    ran_with = "SELECT DISTINCT conditions->>'engine', provenance->>'dtype', provenance->>'device' FROM cells"
    assert retcal.sql(ran_with) == [(engine, "bfloat16", device)]
    # transformers runs all four in one process. vLLM starts once more, to take adapters.
    assert len(started) == (2 if engine == "vllm" else 1)
    for processes, free_while_loaded in started:
        assert psutil.wait_procs(processes, timeout=0)[1] == []
        assert device == "cpu" or free_while_loaded < free_before - SLACK
    if device != "cpu":
        wait_for(lambda: memory_of(device).free > free_before - SLACK, seconds=30)
