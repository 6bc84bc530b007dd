"""GGUF files and servers, with real llama.cpp and Ollama, on a tiny model."""

import os
import shlex
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from retcal_assets.engines.tiny_model import GGUF_NAME, write_tiny_model
from retcal_assets_tests.driver import end, free_port, listens, wait_for
from retcal_assets_tests.models import TOOL_TEMPLATE, WITHOUT_RESULTS
from retcal_assets_tests.scripted import SETTINGS
from retcal_assets_tests.test_docs import CONVERTED, PAGES, commands

NO_HEADER = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
servers = pytest.mark.servers


def tool(name):
    return Path(shutil.which("llama-server")).resolve().with_name(name)


@pytest.fixture
def gguf(retcal, tmp_path):
    """The tiny model's file. Its folder is the study's parent."""
    write_tiny_model(folder := tmp_path / "specimen")
    retcal("init")
    settings = SETTINGS.format(size=8).replace("retcal_assets_tests.scripted:Engine", "transformers")
    retcal.configure(settings.replace('prefill = "ANSWER:"\n', ""))
    retcal("arm", "add", "parent", folder)
    return folder / GGUF_NAME


@contextmanager
def program(command, port, **environment):
    process = subprocess.Popen(
        command, env=os.environ | environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    try:
        wait_for(lambda: listens(port))
        yield f"http://127.0.0.1:{port}"
    finally:
        end(process)


def agreeing(retcal, arm):
    """The replies that are the parent's, letter for letter."""
    same = f"FROM completions a JOIN completions b USING (screen, task_id, completion) WHERE a.arm = '{arm}'"
    return retcal.sql(f"SELECT count(*) {same} AND b.arm = 'parent'")[0][0]


def test_diff_needs_no_llama_cpp_and_a_run_says_how_to_get_it(retcal, gguf, tmp_path, monkeypatch):
    write_tiny_model(tmp_path / "broken", NO_HEADER)
    retcal("arm", "add", "same", gguf)
    retcal("arm", "add", "broken", tmp_path / "broken" / GGUF_NAME)
    kinds = {
        arm: [(each["kind"], each["severity"]) for each in retcal("diff", arm, "--json").json["differences"]]
        for arm in ("same", "broken")
    }
    assert (kinds["same"], kinds["broken"][0]) == ([("weights", "cosmetic")], ("template", "broken"))
    monkeypatch.setenv("RETCAL_LLAMA_SERVER", "no-such-program")
    retcal("screen", "new")
    assert "Install llama.cpp" in retcal("run", "--arm", "same", code=2).err
    gguf.write_bytes(gguf.read_bytes()[:-1] + b"x")
    assert f"changed: {GGUF_NAME}" in retcal("arm", "verify", "same", code=2).err


@servers
def test_a_ladder_with_a_split_file_a_broken_one_drift_and_a_floor(retcal, gguf, tmp_path, open_report):
    for kind in ("Q8_0", "Q4_0"):
        subprocess.run(
            [tool("llama-quantize"), gguf, tmp_path / f"{kind}.gguf", kind], check=True, capture_output=True
        )
    subprocess.run(
        [tool("llama-gguf-split"), "--split-max-tensors", "12", gguf, tmp_path / "split"], check=True
    )
    write_tiny_model(tmp_path / "broken", NO_HEADER)
    broken = (tmp_path / "broken" / GGUF_NAME).rename(tmp_path / "broken.gguf")
    files = [tmp_path / "split-00002-of-00002.gguf", tmp_path / "Q8_0.gguf", tmp_path / "Q4_0.gguf", broken]
    answer = retcal(
        "check", "parent", *files, "--protocol", "single_screen", "--floor", "order", "--json", code=1
    ).json
    results = {each["arm"]: each for each in answer["results"]}
    assert agreeing(retcal, "split") >= 7
    assert (results["broken"]["verdict"], results["broken"]["explanation"]["cause"]) == ("fail", "template")
    assert results["Q8_0"]["engines"] == {"Q8_0": "llama.cpp", "parent": "transformers"}
    assert [(each["way"], each["tasks"]) for each in results["Q8_0"]["floors"]] == [("order", 8)]
    assert [each["arm"] for each in answer["ladder"]][-2:] == ["Q8_0", "Q4_0"]
    assert "Q4_0" in open_report(retcal.home).inner_text("#ladder")
    drifts = [
        retcal("diff", arm, "--drift", "--json").json["drift"]["kl"] for arm in ("split", "Q8_0", "Q4_0")
    ]
    assert drifts[0] < 1e-3 < drifts[2] / 10 > drifts[1] > drifts[0]


@servers
def test_no_llama_server_outlives_a_killed_command(retcal, gguf):
    retcal("arm", "add", "converted", gguf)
    retcal("screen", "new", "--count", "40")
    process = retcal.start("run", "--arm", "converted")

    def started():
        return [
            each
            for each in psutil.Process(process.pid).children(recursive=True)
            if each.name() == "llama-server"
        ]

    found = wait_for(started)
    listening = wait_for(
        lambda: [each.laddr.ip for each in found[0].net_connections() if each.status == "LISTEN"]
    )
    for each in (*psutil.Process(process.pid).children(), process):
        each.kill()
    process.communicate()
    assert (listening, psutil.wait_procs(found, 20)[1]) == (["127.0.0.1"], [])


@servers
def test_llama_server_and_ollama_as_urls(retcal, gguf, tmp_path):
    first, second = free_port(), free_port()
    ollama = {"OLLAMA_HOST": f"127.0.0.1:{second}", "OLLAMA_NO_CLOUD": "1", "HOME": str(tmp_path)}
    template = "".join(
        f"<|im_start|>{role}\n{text}"
        for role, text in (("user", "Well. {{ .Prompt }}<|im_end|>\n"), ("assistant", ""))
    )
    (tmp_path / "Modelfile").write_text(f'FROM {gguf}\nTEMPLATE """{template}"""\n')
    with (
        program(["llama-server", "--model", gguf, "--port", str(first), "--jinja"], first) as llama,
        program(["ollama", "serve"], second, **ollama) as url,
    ):
        subprocess.run(
            ["ollama", "create", "tiny", "-f", tmp_path / "Modelfile"], env=os.environ | ollama, check=True
        )
        wait_for(lambda: retcal("arm", "add", "llama", llama, code=None).code == 0)
        retcal("arm", "add", "ollama", url, "--model", "tiny")
        results = retcal("gate", "llama", "ollama", "--protocol", "single_screen", "--json", code=1).lines
    assert agreeing(retcal, "llama") >= 7
    assert [each["authenticated"] for each in results] == [False, False]
    templates = [[d["detail"] for d in each["differences"] if d["kind"] == "template"] for each in results]
    assert results[1]["explanation"]["cause"] == "template"  # It has no place for a system message.
    assert templates[0] == [] and any("Well." in detail for detail in templates[1])


@servers
def test_a_server_whose_template_drops_tool_results(retcal, tmp_path):
    write_tiny_model(tmp_path / "parent", TOOL_TEMPLATE)
    retcal("init")
    retcal("arm", "add", "parent", tmp_path / "parent")
    file = tmp_path / "parent" / GGUF_NAME
    found = {}
    for name, template in {"whole": TOOL_TEMPLATE, "dropping": WITHOUT_RESULTS}.items():
        port = free_port()
        command = [
            "llama-server",
            "--model",
            file,
            "--port",
            str(port),
            "--jinja",
            "--chat-template",
            template,
        ]
        with program(command, port) as url:
            wait_for(lambda name=name, url=url: retcal("arm", "add", name, url, code=None).code == 0)
            differences = retcal("diff", name, "--json").json["differences"]
        found[name] = [each["detail"] for each in differences if each["severity"] == "broken"]
    assert found["whole"] == []
    assert "leaves out the result of a tool" in found["dropping"][0]


@servers
def test_the_manuals_commands(retcal, gguf, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(gguf.parent, "base")
    for kind in ("Q8_0", "Q4_K_M"):
        subprocess.run([tool("llama-quantize"), gguf, f"{kind}.gguf", kind], check=True, capture_output=True)
    retcal.configure((retcal.home / "study.toml").read_text() + '[gate]\nprotocol = "single_screen"\n')
    lines = (
        line for page in PAGES for line in commands(page) if CONVERTED.search(line) and " doctor" not in line
    )
    with program(["llama-server", "--model", gguf, "--port", str(port := free_port())], port):
        for arguments in dict.fromkeys(
            tuple(shlex.split(line.replace("8080", str(port)), comments=True)) for line in lines
        ):
            # A random model knows nothing, so it has too little to lose.
            retcal(*arguments[1:], code=3 if arguments[1] == "check" else 0)


@servers
def test_doctor(retcal):
    tests = {each["engine"]: each for each in retcal("doctor", "--json").json["engines"]}
    assert [len(tests[name]["passed"]) for name in ("transformers", "llama.cpp")] == [4, 4]
