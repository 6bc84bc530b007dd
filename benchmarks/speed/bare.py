"""The least that a script can do: send prompts to vLLM or llama.cpp, and write the replies. It imports no retcal.

bare.py vllm|llama.cpp MODEL JOB.json REPLIES.json
"""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import suppress
from multiprocessing.pool import ThreadPool
from pathlib import Path
from urllib.request import Request, urlopen


def with_vllm(model, job):
    import vllm

    llm = vllm.LLM(model, dtype="float32", generation_config="vllm", **job["options"])
    limits = [vllm.SamplingParams(temperature=0, max_tokens=limit) for _, limit in job["prompts"]]
    return [each.outputs[0].text for each in llm.generate([text for text, _ in job["prompts"]], limits)]


def with_llama(model, job):
    with socket.create_server(("127.0.0.1", 0)) as free:
        url = f"http://127.0.0.1:{(port := free.getsockname()[1])}"
    command = [os.environ.get("RETCAL_LLAMA_SERVER", "llama-server"), "-m", model, "--port", str(port)]
    command += ["--threads", str(len(os.sched_getaffinity(0))), "--cache-ram", "0"]
    server = subprocess.Popen(
        [*command, "--parallel", str(job["slots"]), "--ctx-size", str(job["slots"] * 512)]
    )

    def is_ready():
        with suppress(OSError):
            return urlopen(f"{url}/health")

    def ask(text, limit):
        body = {"prompt": text, "n_predict": limit, "temperature": 0, "cache_prompt": False}
        return json.load(urlopen(Request(f"{url}/completion", json.dumps(body).encode())))["content"]

    try:
        while server.poll() is None and not is_ready():
            time.sleep(0.05)
        with ThreadPool(job["slots"]) as pool:
            return pool.starmap(ask, job["prompts"], 1)
    finally:
        server.kill()


if __name__ == "__main__":
    engine, model, job, replies = sys.argv[1:]
    send = with_vllm if engine == "vllm" else with_llama
    Path(replies).write_text(json.dumps(send(model, json.loads(Path(job).read_text()))))
