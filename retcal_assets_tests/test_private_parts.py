"""Each `private_*.py` module, against the installed library. vLLM's is in `engines/test_vllm.py`."""

import subprocess
import sys
from datetime import timedelta

import gguf
import numpy as np
import pytest
import torch

from retcal_assets.engines import private_torch, private_transformers
from retcal_assets.engines.tiny_model import GGUF_NAME, write_tiny_model
from retcal_assets.models.private_gguf import QuickReader


def python(program):
    return subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_packed_weight_gives_the_plain_product(dtype):
    if not private_torch.can_pack_weights(dtype):
        pytest.skip(f"This CPU has no oneDNN for {dtype}.")
    weight = torch.arange(12, dtype=dtype).reshape(4, 3)
    bias = torch.arange(4, dtype=dtype)
    rows = torch.arange(6, dtype=dtype).reshape(1, 2, 3)
    packed = private_torch.pack_weight(weight)
    assert private_torch.packed_linear(rows, packed, bias).equal(rows @ weight.T + bias)
    assert packed.to_dense().equal(weight)


def test_a_write_to_a_tensor_is_counted():
    tensor = torch.ones(2)
    before = private_torch.times_written(tensor)
    tensor.detach().mul_(2)
    assert private_torch.times_written(tensor) == before + 1


def test_a_process_groups_timeout_is_read(monkeypatch):
    cpu = torch.device("cpu")
    assert private_torch.group_timeout_seconds(cpu) is None
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    store = torch.distributed.HashStore()
    torch.distributed.init_process_group(
        "gloo", store=store, rank=0, world_size=1, timeout=timedelta(seconds=100)
    )
    try:
        assert private_torch.group_timeout_seconds(cpu) == 100
    finally:
        torch.distributed.destroy_process_group()


def test_the_classes_that_write_text_are_known_by_name():
    names = private_transformers.generating_class_names()
    assert {"LlamaForCausalLM", "Gemma3ForConditionalGeneration", "LlavaForConditionalGeneration"} <= names
    assert "LlamaModel" not in names


def test_a_chat_is_rendered_without_a_tokenizer():
    source = "{{ bos_token }}{{ messages[0].content }}{% if add_generation_prompt %}>{% endif %}"
    chat = [{"role": "user", "content": "Hi"}]
    assert private_transformers.render_chat(source, chat, bos_token="<", add_generation_prompt=True) == "<Hi>"


def test_the_quick_gguf_reader_is_used_and_reads_what_the_packages_own_does(tmp_path):
    write_tiny_model(tmp_path)
    quick, own = QuickReader(tmp_path / GGUF_NAME), gguf.GGUFReader(tmp_path / GGUF_NAME)
    for name, field in own.fields.items():
        assert quick.fields[name].contents() == field.contents()
    assert [tensor.data.tobytes() for tensor in quick.tensors] == [
        tensor.data.tobytes() for tensor in own.tensors
    ]
    assert not isinstance(quick.fields["tokenizer.ggml.tokens"].parts[-1], np.memmap)


def test_validating_a_table_leaves_hypothesis_unloaded_and_importable():
    program = """
import sys
from importlib.util import find_spec
import polars as pl
from retcal_assets.store.private_pandera import import_without_hypothesis
import_without_hypothesis()
import pandera.polars as pa
pa.DataFrameSchema({"n": pa.Column(int, pa.Check.ge(0))}).validate(pl.DataFrame({"n": [1]}))
print("hypothesis" in sys.modules, bool(find_spec("hypothesis")))
"""
    assert python(program) == "False True\n"


def test_exit_handlers_run_and_shared_memory_is_reported_to_the_given_tracker():
    program = """
import atexit, os
from multiprocessing import resource_tracker
from retcal_assets.private_python import run_exit_handlers, use_resource_tracker
reader, writer = os.pipe()
os.set_blocking(reader, False)
use_resource_tracker(writer)
resource_tracker.register("/segment", "shared_memory")
print(resource_tracker.getfd() == writer, b"REGISTER" in os.read(reader, 1000))
atexit.register(print, "handler", flush=True)
run_exit_handlers()
os._exit(0)
"""
    assert python(program) == "True True\nhandler\n"
