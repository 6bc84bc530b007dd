"""Driving the command line from tests, in this process or in a real one."""

import hashlib
import io
import json
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass

import psutil

from retcal_assets.cli import invoke
from retcal_assets_tests import warm


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def lines(self):
        return [json.loads(line) for line in self.out.splitlines()]


class Retcal:
    def __init__(self, home):
        self.home = home

    def __call__(self, *arguments, code=0):
        """Run a command here, and require its exit code unless that is None."""
        out, err = io.StringIO(), io.StringIO()
        with redirect_stdout(out), redirect_stderr(err):
            result = Result(
                invoke(["--home", str(self.home), *map(str, arguments)]), out.getvalue(), err.getvalue()
            )
        assert code in (None, result.code), f"exit {result.code}\n{result.out}\n{result.err}"
        assert "Traceback" not in result.err, result.err
        assert "could not be updated" not in result.err, result.err
        return result

    def refuses(self, *arguments):
        """Require one error message, exit 2 and an untouched study. Return the message."""
        before = self.files()
        result = self(*arguments, code=2)
        assert self.files() == before
        assert result.err.count("error: ") == 1, result.err
        return result.err

    def sql(self, query):
        return [tuple(row.values()) for row in self("sql", query, "--format", "json").json]

    def start(self, *arguments, **options):
        command = [sys.executable, "-m", "retcal_assets", "--home", str(self.home), *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, text=True, **(pipes | options))

    def fork(self, *arguments):
        """As `start`, but without the seconds that a new interpreter spends on imports."""
        if not warm.CAN_FORK:
            return self.start(*arguments)
        return warm.start_command(["--home", str(self.home), *map(str, arguments)])

    @contextmanager
    def serving(self, *arguments, log):
        """A long-lived command, ended afterwards with everything that it started."""
        with log.open("a") as file:
            process = self.start(*arguments, stdout=file, stderr=file)
        try:
            yield process
        finally:
            end(process)

    def configure(self, text):
        (self.home / "study.toml").write_text(text)

    def files(self):
        paths = [self.home / "study.toml", *(self.home / "data").rglob("*")]
        return {path: hashlib.sha256(path.read_bytes()).hexdigest() for path in paths if path.is_file()}


def end(process):
    family = []
    with suppress(psutil.NoSuchProcess):
        family = psutil.Process(process.pid).children(recursive=True)
    process.terminate()
    with suppress(subprocess.TimeoutExpired):
        process.wait(20)
    for member in (process, *family):
        with suppress(psutil.NoSuchProcess):
            member.kill()
    process.wait()


def wait_for(condition, seconds=180, pause=0.05):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(pause)
    return value


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def listens(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0
