"""A real copy that lost a few points: measure its loss on many tasks, and then check it afresh, three times.

The folder keeps the study, and a run goes on from where the last one ended. Prints Markdown, and exits with 1 if the
loss is not a small one or a check passes.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

from edits import edited, tensors

from retcal_assets.models.pinning import locate

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
BITS, GROUP = 5, 192
SCREENS, SCREEN_SIZE = 10, 104
ATTEMPTS = 3
SMALL_LOSS = 5, 8


def rounded_in_groups(bits, group):
    """As simple quantizers do: each run of so many weights of a projection gets a symmetric grid of its own."""

    def round_projection(weight):
        groups = weight.float().reshape(-1, group)
        step = groups.abs().amax(dim=1, keepdim=True) / (2 ** (bits - 1) - 1)
        rounded = (groups / step.clamp(min=1e-12)).round() * step
        return rounded.reshape(weight.shape).to(weight.dtype)

    def change(weights):
        return {
            name: round_projection(weight) if name.endswith("proj.weight") else weight
            for name, weight in weights.items()
        }

    return edited(tensors(change))


def retcal(home, *arguments):
    command = [sys.executable, "-m", "retcal_assets", "--home", home, *map(str, arguments)]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode == 2:
        raise SystemExit(2)
    return done.stdout


def measure(home, copy):
    """The change in points, with its interval, on screens that no check will use."""
    if not (home / "study.toml").exists():
        retcal(home, "init")
        (home / "study.toml").write_text('parent = "base"\n[suite]\nname = "everyday"\n')
        retcal(home, "arm", "add", "base", MODEL)
        retcal(home, "screen", "new", "--seed", 1, "--count", SCREENS)
    retcal(home, "arm", "add", copy.name, copy)
    retcal(home, "run")
    named = [word for screen in range(1, SCREENS + 1) for word in ("--screen", screen)]
    compared = json.loads(retcal(home, "compare", copy.name, *named, "--json"))
    return [100 * compared[key] / SCREEN_SIZE for key in ("pooled_delta", "low", "high")]


def attempt(home, copy, number):
    record = home / f"attempt-{number}.json"
    if not record.exists():
        again = ["--redraw"] if number > 1 else []
        record.write_text(retcal(home, "check", MODEL, copy, "--json", *again))
    (result,) = json.loads(record.read_text())["results"]
    return result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder.resolve()
    home, copy = folder / "study", folder / f"{BITS}-bits-by-{GROUP}"
    folder.mkdir(parents=True, exist_ok=True)
    if not copy.exists():
        rounded_in_groups(BITS, GROUP)(locate(MODEL).folder, copy)

    points, low, high = measure(home, copy)
    print(
        f"On {SCREENS * SCREEN_SIZE:,} tasks: {points:+.1f} points (95% interval {low:+.1f} to {high:+.1f}).\n"
    )
    print("| Attempt | Verdict | Screens | Points | Checks that do not pass |\n|---|---|---|---|---|")
    verdicts = []
    for number in range(1, ATTEMPTS + 1):
        result = attempt(home, copy, number)
        verdicts.append(result["verdict"])
        total = result["checks"][0]
        faults = [
            f"{check['name']}: {check['verdict']}" for check in result["checks"] if check["verdict"] != "pass"
        ]
        cells = [
            number,
            result["verdict"],
            len(result["screens"]),
            f"{total['points']:+.1f}",
            ", ".join(faults),
        ]
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)
    least, most = SMALL_LOSS
    return int("pass" in verdicts or not least <= -points <= most)


if __name__ == "__main__":
    sys.exit(main())
