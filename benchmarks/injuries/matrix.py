"""Injure a real model in many ways, check each copy with no options, and print what was caught.

The folder keeps the study, and a run goes on from where the last one ended. Prints Markdown, and exits with 1 if a
target is missed.
"""

import argparse
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import early
import late

from retcal_assets.models.pinning import locate

LEAST_COST = 10


def retcal(home, *arguments):
    command = [sys.executable, "-m", "retcal_assets", "--home", home, *arguments]
    output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False).stdout
    return json.loads(output) if output else None


def measure(model, home, injury):
    """The check's result, or None after an error. A copy that was not failed gets two more screens, for its cost."""
    name = re.sub(r"\W+", "-", f"{injury.kind} {injury.strength}".lower()).strip("-")
    folder, record = home / "models" / name, home / "results" / f"{name}.json"
    if not record.exists():
        if not folder.exists():
            injury.write(locate(model).folder, folder)
        answer = retcal(home, "check", model, folder, "--json")
        if result := answer and answer["results"][0]:
            screens = ", ".join(f"'{screen}'" for screen in result["screens"]) or "NULL"
            query = "SELECT sum(n_tokens) AS n FROM completions "
            query += f"WHERE arm = '{result['arm']}' AND screen IN ({screens})"
            result["tokens"] = retcal(home, "sql", query, "--format", "json")[0]["n"] or 0
            if injury.causes and not injury.breaks and result["verdict"] != "fail":
                again = retcal(home, "check", model, folder, "--protocol", "pooled_k2", "--json")
                result["again"] = again["results"][0]["checks"]
        record.parent.mkdir(exist_ok=True)
        record.write_text(json.dumps(result))
        shutil.rmtree(folder)
    return json.loads(record.read_text())


def assess(injury, result):
    """The table's cells; and whether it does harm, was caught, and was named rightly."""
    if result is None:
        return ["", "error", "", "", ""], True, False, False
    checks, told = result.get("again", result["checks"]), result["explanation"]
    points = checks[0]["points"]
    rise = max((c["points"] for c in checks if c["kind"] == "health" and not c["advisory"]), default=0)
    harms = bool(injury.causes) and (injury.breaks or max(-(points or 0), rise) >= LEAST_COST)
    caught = result["verdict"] == "fail"
    of_files = {"template", "tokenizer", "stop_tokens", "config", "generation"}.issuperset(injury.causes)
    named = (
        caught
        and told["cause"] in injury.causes
        and told["blame"] == ("packaging" if of_files else "weights")
    )
    cause = f"{told['cause']}{'' if named else ' (wrong)'}" if caught else "**missed**" * harms
    cost = "" if points is None else f"{points:+.0f}"
    return (
        [cost, result["verdict"], cause, len(result["screens"]), f"{result['tokens']:,}"],
        harms,
        caught,
        named,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a Hub id or folder, with one weights file")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", default="", help="a pattern for the injuries' names")
    options = parser.parse_args()
    print("| Injury | Points | Verdict | Named | Screens | Tokens |\n|---|---|---|---|---|---|")
    harmful, false_fails = [], 0
    for injury in [*early.INJURIES, *late.INJURIES]:
        label = ", ".join(filter(None, injury[:2])) + " †" * (injury in late.INJURIES)
        if re.search(options.only, label):
            cells, harms, caught, named = assess(
                injury, measure(options.model, options.folder.resolve(), injury)
            )
            print("| " + " | ".join(map(str, [label, *cells])) + " |", flush=True)
            harmful += [(caught, named)] * harms
            false_fails += caught and not injury.causes
    caught, named = (sum(each[index] for each in harmful) for index in (0, 1))
    print(
        f"\nOf {len(harmful)} that do harm, {caught} were caught and {named} named. {false_fails} harmless ones failed."
    )
    return int(caught < 0.9 * len(harmful) or named < 0.8 * len(harmful) or false_fails > 0)


if __name__ == "__main__":
    sys.exit(main())
