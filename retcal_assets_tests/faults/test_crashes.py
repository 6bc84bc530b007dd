"""A process that ends without a verdict never exits as if it had one."""

import resource
import signal

import pytest


@pytest.mark.parametrize(
    "crash", ["ctypes.CDLL(None).exit(1)", "ctypes.CDLL(None).exit(0)", "os._exit(3)", "os.abort()"]
)
def test_native_code_that_ends_the_process(retcal, home, crash):
    retcal("init")
    (home / "crashing.py").write_text(f"import ctypes, os\n{crash}\n")
    retcal.configure('[suite]\ngenerator = "crashing:task"\n')
    process = retcal.fork("screen", "new")
    _, errors = process.communicate()
    assert (process.returncode, "This is no verdict" in errors) == (2, True), errors


@pytest.mark.parametrize("megabytes", [40, 150, 300])
def test_too_little_memory(retcal, megabytes):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (megabytes << 20, megabytes << 20))

    retcal("init")
    process = retcal.start("gate", "tuned", preexec_fn=cap)
    _, errors = process.communicate(timeout=120)
    assert process.returncode not in (0, 1, 3), errors


def test_a_caller_that_ignores_its_children_gets_the_commands_own_code(retcal):
    process = retcal.start("--version", preexec_fn=lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN))
    assert (process.communicate()[1], process.returncode) == ("", 0)
