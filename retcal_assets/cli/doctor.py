"""`retcal doctor`."""

from retcal_assets.cli.app import ERROR, AsJson, Finished
from retcal_assets.cli.output import say, show_json


def doctor(as_json: AsJson = False) -> None:
    """Test each engine on each device, and print what a bug report needs.

    It needs no study and downloads nothing. It exits with 2 if an engine that is installed fails.

    Example: retcal doctor
    """
    from retcal_assets.engines.self_test import machine, self_tests

    found, tests = machine(), list(self_tests())
    failed = any(test["state"] == "failed" for test in tests)
    if as_json:
        show_json(found | {"engines": tests})
        raise Finished(ERROR if failed else 0)
    say("```text")
    say(f"{found['system']}, Python {found['python']}, {found['cores']} cores, {found['memory_gib']} GiB")
    say(f"GPUs: {'; '.join(', '.join(gpu) for gpu in found['gpus']) or 'none'}")
    say(f"Default: {found['default_engine']} on {found['default_device']}")
    say(", ".join(f"{name} {version}" for name, version in found["packages"].items()))
    for test in tests:
        build = f" {test['versions'][test['engine']]}" if test["engine"] in test["versions"] else ""
        steps = f" ({', '.join(test['passed'])}; {test['seconds']} s)" if test["passed"] else ""
        device = f" on {test['device']}" if test["device"] else ""
        say(f"{test['engine']}{build}{device}: {test['state']}{steps}")
        for line in (test["cause"] or "").splitlines():
            say(line, "  ")
    say("```")
    say("An engine failed." if failed else "Every engine that is installed works.")
    next_step = "" if failed else " Next: retcal check BASE CANDIDATE"
    say(f"For a bug report, paste the block above.{next_step}")
    raise Finished(ERROR if failed else 0)
