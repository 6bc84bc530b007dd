"""Engines that start in milliseconds, as forks of a process that has their imports behind it.

An engine still gets its supervisor, a process of its own, and its caller's environment. Only the new
interpreter is spared, whose imports take from one second for a server to twenty for vLLM.
"""

import gc
import os
import signal
import socket
import subprocess
import sys
import traceback
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path

from retcal_assets.engines import process, supervisor, worker
from retcal_assets.models import client

_LIGHT = (
    "retcal_assets.engines.served.engine",
    "retcal_assets.engines.llama_cpp.engine",
    "retcal_assets_tests.chatty",
)
_MODELS = ("peft", "transformers.models.llama.modeling_llama")
IMPORTS = {
    "served": _LIGHT,
    "llama.cpp": _LIGHT,
    "retcal_assets_tests.scripted:Engine": _LIGHT,
    "retcal_assets_tests.scripted:Forgetful": _LIGHT,
    "retcal_assets_tests.chatty:Engine": _LIGHT,
    "transformers": ("retcal_assets.engines.transformers.engine", *_MODELS),
    "vllm": ("retcal_assets.engines.vllm.engine", "vllm.v1.worker.cpu_worker", *_MODELS),
}
_READ_ON_IMPORT = ("HF_", "OMP_", "CUDA_", "TRANSFORMERS_", "SSL_")
_MOST_DESCRIPTORS = 16
spawn_anew = process._spawn
_servers = {}


def spawn(spec, channel, device, log):
    """Stands in for `process._spawn`. Neither CUDA nor a Mac's system libraries survive a fork."""
    if spec.engine not in IMPORTS or device.name != "cpu" or sys.platform != "linux":
        return spawn_anew(spec, channel, device, log)
    environment = process.environment_for(spec, device)
    fixed = frozenset(item for item in environment.items() if item[0].startswith(_READ_ON_IMPORT))
    key = (IMPORTS[spec.engine], fixed)
    if key not in _servers:
        _servers[key] = _start_server(IMPORTS[spec.engine], environment)
    log.parent.mkdir(parents=True, exist_ok=True)
    return _Fork(_servers[key][1], channel, device, log, environment)


def stop():
    while _servers:
        _, (server, requests) = _servers.popitem()
        requests.close()
        server.wait()


def _start_server(modules, environment):
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        command = [sys.executable, "-P", "-u", "-m", __name__, *modules]
        server = subprocess.Popen(command, stdin=theirs, env=environment, cwd="/", start_new_session=True)
    return server, ours


class _Fork:
    """What `process` needs of a `Popen`."""

    def __init__(self, server, channel, device, log, environment):
        ours, theirs = socket.socketpair()
        lifeline, held = os.pipe()
        with theirs, log.open("ab") as noise:
            descriptors = [theirs.fileno(), lifeline, noise.fileno(), channel, *device.descriptors]
            socket.send_fds(server, [b"fork"], descriptors)
        os.close(lifeline)
        self.stdin = os.fdopen(held, "wb")
        self._reports = Connection(ours.detach())
        self._reports.send((environment, sys.path, Path.cwd()))
        self.pid = self._reports.recv()
        self._status = None

    def wait(self, seconds):
        if self._status is None:
            if not self._reports.poll(seconds):
                raise subprocess.TimeoutExpired("the supervisor", seconds)
            self._status = self._reports.recv()
            self._reports.close()
        return self._status


def _serve(modules):
    gc.disable()
    for module in modules:
        import_module(module)
    if modules == list(_LIGHT):
        client.Client("http://127.0.0.1")  # The first one reads the certificates.
    gc.freeze()
    requests = socket.socket(fileno=0)
    signal.signal(signal.SIGCHLD, lambda *_: _reap())
    while True:
        request, descriptors, _, _ = socket.recv_fds(requests, 16, _MOST_DESCRIPTORS)
        if not request:
            os._exit(0)
        _fork(_watch_supervisor, *descriptors)
        _close(descriptors)


def _reap():
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def _watch_supervisor(reports, *descriptors):
    """Only a process's parent learns its exit status, so this passes it on."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    caller = Connection(reports)
    pid = _fork(_keep, *caller.recv(), *descriptors)
    _close(descriptors)
    caller.send(pid)
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    with suppress(ConnectionError):
        caller.send(status)


def _keep(environment, path, folder, lifeline, noise, channel, *locks):
    os.setsid()
    os.dup2(lifeline, 0)
    os.dup2(noise, 1)
    os.dup2(noise, 2)
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)
    sys.path[:] = path
    supervisor._start_engine = _start_engine
    supervisor.main(channel)


def _start_engine(channel, tracker, scratch):
    def work():
        os.setpgid(0, 0)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        worker.main(channel, tracker, Path(scratch))

    pid = _fork(work)
    # Here too, since the supervisor may end the group before its child has run at all.
    with suppress(ProcessLookupError):
        os.setpgid(pid, pid)
    return pid


def _fork(function, *arguments):
    pid = os.fork()
    if pid:
        return pid
    try:
        function(*arguments)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def _close(descriptors):
    for descriptor in descriptors:
        os.close(descriptor)


if __name__ == "__main__":
    _serve(sys.argv[1:])
