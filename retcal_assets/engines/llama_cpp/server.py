"""A llama-server of retcal's own. It lives in the engine's process group, which the supervisor ends."""

import os
import re
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import httpx2

from retcal_assets.errors import RetcalError

_TROUBLE = re.compile("error|failed|unknown|invalid", re.IGNORECASE)
_QUOTED = 200


def find_program() -> str:
    found = shutil.which(os.environ.get("RETCAL_LLAMA_SERVER") or "llama-server")
    if found:
        return found
    raise RetcalError(
        "A GGUF file is run by llama-server, which was not found. Install llama.cpp, as with "
        "`conda install -c conda-forge llama.cpp` or `brew install llama.cpp`, and put it on the PATH "
        "or name the program in RETCAL_LLAMA_SERVER."
    )


class LlamaServer:
    def __init__(self, model: Path, options: Sequence[str]) -> None:
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        # Other users of the machine can reach the port.
        key = secrets.token_hex(16)
        self._output = tempfile.TemporaryFile("a+", errors="replace")  # noqa: SIM115
        self._process = subprocess.Popen(
            [*_command(model, port), *options],
            stdout=self._output,
            stderr=self._output,
            env=_environment(key),
        )
        self._http = httpx2.Client(
            base_url=f"http://127.0.0.1:{port}",
            headers={"Authorization": f"Bearer {key}"},
            timeout=None,
            trust_env=False,
            limits=httpx2.Limits(max_keepalive_connections=0),
        )
        while not self._is_ready():
            self._require_alive(0.05)
        self.props = self.ask("/props")
        if self.props.get("model_path") != str(model):
            raise RetcalError(f"Another server took port {port} first. Run this again.")

    def ask(self, path: str, **body: Any) -> dict[str, Any]:
        try:
            response = self._http.post(path, json=body) if body else self._http.get(path)
        except httpx2.TransportError as error:
            self._require_alive(2)
            raise RetcalError(f"llama-server dropped a request: {error}.") from error
        if response.is_error:
            raise RetcalError(f"llama-server refused a request to {path}: {_cause(response.text)}")
        return dict(response.json())

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()

    def _is_ready(self) -> bool:
        with suppress(httpx2.TransportError):
            return self._http.get("/health").is_success
        return False

    def _require_alive(self, seconds: float) -> None:
        time.sleep(seconds)
        status = self._process.poll()
        if status is None:
            return
        self._output.seek(0)
        output = self._output.read()[-100_000:]
        print(output, file=sys.stderr)
        troubles = [line for line in output.splitlines() if _TROUBLE.search(line)]
        causes = " ".join(troubles[:2])
        raise RetcalError(f"llama-server ended with status {status}. {causes[:400]}".strip())


def _cause(body: str) -> str:
    """A template's error comes after its trace, and a parser's before the text that it was given."""
    if len(body) <= 2 * _QUOTED:
        return body
    return f"{body[:_QUOTED]} ... {body[-_QUOTED:]}"


def _command(model: Path, port: int) -> list[str]:
    command = [find_program(), "--model", str(model), "--host", "127.0.0.1", "--port", str(port)]
    command += ["--jinja", "--offline", "--no-webui", "--no-context-shift", "--cache-ram", "0"]
    threads = os.environ.get("OMP_NUM_THREADS", "")
    if threads.isdigit():
        command += ["--threads", threads]
    return command


def _environment(key: str) -> dict[str, str]:
    # The user's own LLAMA_ variables could replace the template.
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("LLAMA_")}
    return inherited | {"LLAMA_API_KEY": key}
