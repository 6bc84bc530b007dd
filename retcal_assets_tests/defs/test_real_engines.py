"""Real models through the asset graph."""

import shutil
import subprocess
import sys

import pytest

from retcal_assets_tests.conftest import SMALL_COMMIT, SMALL_MODEL
from retcal_assets_tests.driver import Retcal
from retcal_assets_tests.models import write_adapter, write_merged

SETTINGS = """[suite]
name = "starter"
size = 24
[engine]
name = "{engine}"
dtype = "float32"
max_new_tokens = 12
max_model_len = {context}
[engine.vllm]
enforce_eager = true
kv_cache_memory_bytes = 1073741824
"""
# This module is what `vllm run-batch` runs. The CPU wheel's `vllm` command fails on its own package name.
RUN_BATCH = "vllm.entrypoints.launchers.run_batch"
ENVIRONMENT = {
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    "HF_HUB_OFFLINE": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "OMP_NUM_THREADS": "2",
}
ANSWERS = "SELECT arm, task_id, parsed, correct FROM grades ORDER BY ALL"


def test_a_hub_model_is_pinned_to_its_commit_and_answers(retcal):
    retcal("init")
    retcal.configure(SETTINGS.format(engine="transformers", context=20))
    retcal("arm", "add", "parent", SMALL_MODEL, "--revision", SMALL_COMMIT)
    retcal("screen", "new")
    assert "max_model_len" in retcal.refuses("run")
    retcal.configure(SETTINGS.format(engine="transformers", context=1024))
    retcal("run")
    assert retcal.sql("SELECT length(revision) FROM authenticated_composites") == [(40,)]
    assert retcal.sql("SELECT correct BETWEEN 8 AND 20, unparsed FROM cells") == [(True, 0)]


@pytest.mark.vllm
def test_vllm_agrees_with_transformers(small_model, tmp_path):
    adapter = write_adapter(tmp_path / "adapter", small_model, lora_alpha=6)
    merged = write_merged(tmp_path / "merged", small_model, adapter)
    for file in [*merged.glob("tokenizer*"), *merged.glob("chat_template*")]:
        file.unlink()
    for file in small_model.glob("tokenizer*"):
        shutil.copy(file, merged)
    plain = Retcal(tmp_path / "transformers")
    plain("init")
    plain.configure(SETTINGS.format(engine="transformers", context=1024))
    plain("arm", "add", "merged", merged)
    plain("arm", "add", "adapter", adapter, "--base", small_model)
    plain("screen", "new")
    fast = Retcal(shutil.copytree(plain.home, tmp_path / "vllm"))
    fast.configure(SETTINGS.format(engine="vllm", context=1024))
    plain("arm", "add", "parent", small_model)
    plain("run")
    fast("run")

    assert fast.sql(
        "SELECT DISTINCT conditions->>'engine', provenance->>'$.versions.vllm' IS NOT NULL FROM cells"
    ) == [("vllm", True)]
    answers = plain.sql(ANSWERS)
    assert fast.sql(ANSWERS) == answers[:48]
    assert [row[2] for row in answers[:24]] != [row[2] for row in answers[48:]], "the adapter changed nothing"
    assert 0 < sum(row[3] for row in answers[:48]) < 48


@pytest.mark.vllm
def test_a_batch_from_vllm_run_batch_imports(retcal, small_model, tmp_path, monkeypatch):
    retcal("init")
    retcal.configure(SETTINGS.format(engine="transformers", context=1024))
    retcal("arm", "add", "parent", small_model)
    retcal("screen", "new")
    retcal("run")
    requests, output = tmp_path / "requests.jsonl", tmp_path / "output.jsonl"
    requests.write_text(
        retcal("screen", "export", "1", "--format", "openai-batch", "--model", small_model).out
    )
    for name, value in ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    options = [
        "--dtype=float32",
        "--enforce-eager",
        "--max-model-len=1024",
        "--kv-cache-memory-bytes=1073741824",
    ]
    command = [
        sys.executable,
        "-m",
        RUN_BATCH,
        "-i",
        requests,
        "-o",
        output,
        "--model",
        small_model,
        *options,
    ]
    subprocess.run(command, check=True)
    retcal("import", output, "--arm", "batch")
    answers = [row[1:] for row in retcal.sql(ANSWERS)]
    assert answers[:24] == answers[24:]
