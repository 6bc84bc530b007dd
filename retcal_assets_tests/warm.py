"""Engines and commands that start in milliseconds, as forks of a server that has their imports behind it.

Each still gets its supervisor, a process of its own, and its caller's environment. Only the new
interpreter is spared, whose imports take from one second for a served model to twenty for vLLM.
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

from retcal_assets import __main__ as program
from retcal_assets.engines import process, supervisor, worker
from retcal_assets.models.client import Client

_LIGHT = (
    "retcal_assets.engines.served.engine",
    "retcal_assets.engines.llama_cpp.engine",
    "retcal_assets_tests.chatty",
)
_MODELS = ("peft", "transformers.models.llama.modeling_llama")
_ENGINE_IMPORTS = {
    "served": _LIGHT,
    "llama.cpp": _LIGHT,
    "retcal_assets_tests.scripted:Engine": _LIGHT,
    "retcal_assets_tests.scripted:Forgetful": _LIGHT,
    "retcal_assets_tests.chatty:Engine": _LIGHT,
    "transformers": ("retcal_assets.engines.transformers.engine", *_MODELS),
    "vllm": ("retcal_assets.engines.vllm.engine", "vllm.v1.worker.cpu_worker", *_MODELS),
}
_COMMAND_IMPORTS = (
    "retcal_assets.cli",
    "retcal_assets.definitions",
    "pandera.polars",
    "pyarrow",
    "scipy.special",
)
_READ_ON_IMPORT = ("HF_", "OMP_", "CUDA_", "TRANSFORMERS_", "SSL_")
_MOST_DESCRIPTORS = 16
# Neither CUDA nor a Mac's system libraries survive a fork.
CAN_FORK = sys.platform == "linux"

spawn_anew = process._spawn
_servers = {}


def spawn(spec, channel, device, log):
    """Stands in for `process._spawn`."""
    if not (CAN_FORK and device.name == "cpu" and spec.engine in _ENGINE_IMPORTS):
        return spawn_anew(spec, channel, device, log)
    log.parent.mkdir(parents=True, exist_ok=True)
    environment = process.environment_for(spec, device)
    lifeline, held = os.pipe()
    with os.fdopen(lifeline, "rb"), log.open("ab") as output:
        descriptors = [lifeline, output.fileno(), output.fileno(), channel, *device.descriptors]
        fork = Fork(_ENGINE_IMPORTS[spec.engine], _run_engine, [], environment, descriptors)
    fork.stdin = os.fdopen(held, "wb")
    return fork


def start_command(arguments):
    out, out_writer = os.pipe()
    errors, errors_writer = os.pipe()
    descriptors = [os.open(os.devnull, os.O_RDONLY), out_writer, errors_writer]
    fork = Fork(_COMMAND_IMPORTS, _run_command, arguments, dict(os.environ), descriptors)
    _close(descriptors)
    fork.stdout, fork.stderr = os.fdopen(out), os.fdopen(errors)
    return fork


def stop_servers():
    while _servers:
        _, (server, requests) = _servers.popitem()
        requests.close()
        server.wait()
        server.stdout.close()


class Fork:
    """What its users need of a `Popen`. The descriptors after the three standard ones go to `function`."""

    def __init__(self, modules, function, arguments, environment, descriptors):
        ours, theirs = socket.socketpair()
        with theirs:
            socket.send_fds(_server(modules, environment), [b"fork"], [theirs.fileno(), *descriptors])
        self._reports = Connection(ours.detach())
        self._reports.send((function, arguments, environment, sys.path, Path.cwd()))
        self.pid = self._reports.recv()
        self.returncode = None

    def wait(self, timeout=None):
        if self.returncode is None:
            if not self._reports.poll(timeout):
                raise subprocess.TimeoutExpired(f"process {self.pid}", timeout)
            self.returncode = self._reports.recv()
            self._reports.close()
        return self.returncode

    def communicate(self, timeout=None):
        """For output that fits into the pipes."""
        self.wait(timeout)
        with self.stdout, self.stderr:
            return self.stdout.read(), self.stderr.read()

    def kill(self):
        os.kill(self.pid, signal.SIGKILL)


def _server(modules, environment):
    settings = frozenset(item for item in environment.items() if item[0].startswith(_READ_ON_IMPORT))
    if (modules, settings) not in _servers:
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        command = [sys.executable, "-P", "-u", "-c", f"import {__name__} as warm; warm.serve({modules})"]
        with theirs:
            # Its forks keep its `sys.stdout`, which must not be a file if theirs is to be a pipe.
            server = subprocess.Popen(
                command,
                stdin=theirs,
                stdout=subprocess.PIPE,
                env=environment,
                cwd="/",
                start_new_session=True,
            )
        _servers[modules, settings] = server, ours
    return _servers[modules, settings][1]


def serve(modules):
    gc.disable()
    for module in modules:
        import_module(module)
    if modules == _LIGHT:
        Client("http://127.0.0.1")  # It asks nothing, but imports `openai` and reads the certificates.
    gc.freeze()
    gc.enable()
    requests = socket.socket(fileno=0)
    signal.signal(signal.SIGCHLD, lambda *_: _reap())
    while True:
        request, descriptors, _, _ = socket.recv_fds(requests, 16, _MOST_DESCRIPTORS)
        if not request:
            os._exit(0)
        _fork(_watch, *descriptors)
        _close(descriptors)


def _reap():
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def _watch(reports, *descriptors):
    """Only a process's parent learns its exit status, so this passes it on."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    caller = Connection(reports)
    pid = _fork(_run, descriptors, *caller.recv())
    _close(descriptors)
    caller.send(pid)
    _, status = os.waitpid(pid, 0)
    with suppress(ConnectionError):
        caller.send(os.waitstatus_to_exitcode(status))


def _run(descriptors, function, arguments, environment, path, folder):
    os.setsid()
    for standard, descriptor in enumerate(descriptors[:3]):
        os.dup2(descriptor, standard)
    _close(descriptors[:3])
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)
    sys.path[:] = path
    sys.argv[1:] = arguments
    function(*descriptors[3:])


def _run_engine(channel, *locks):
    supervisor._start_engine = _fork_engine
    supervisor.main(channel)


def _fork_engine(channel, tracker, scratch):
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


def _run_command():
    program._start_child = _fork_child
    program.main()


def _fork_child(report, lifeline):
    def work():
        # Only the supervisor may hold the lifeline's other end. A new program would not inherit it.
        for link in Path("/proc/self/fd").iterdir():
            number = int(link.name)
            if number != lifeline and link.exists() and os.path.sameopenfile(number, lifeline):
                os.close(number)
        program.child(report, lifeline)

    return _fork(work)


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
