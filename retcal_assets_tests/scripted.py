"""An engine that follows a script, and a suite that it can answer: quick stand-ins for a model."""

import hashlib
import json
import os
import re
import struct
import time
from pathlib import Path

from retcal_assets.engines.protocol import Generation

SKILLS = ["red", "green", "blue", "grey"]
SETTINGS = """parent = "parent"
[suite]
generator = "retcal_assets_tests.scripted:task"
prefill = "ANSWER:"
size = {size}
[engine]
name = "retcal_assets_tests.scripted:Engine"
dtype = "float32"
max_new_tokens = 8
"""


def task(rng, skill):
    number = rng.randrange(10**9)
    return {"question": f"Say the {skill} number {number}.", "answer": str(number)}


def write_arm(folder, **script):
    """Weights that hold a script. `ability` is the share of tasks known, `noise` the share guessed anew."""
    folder.mkdir(parents=True)
    (folder / "config.json").write_text(json.dumps({"name": folder.name, **script}))
    header = json.dumps({"w": {"dtype": "U8", "shape": [4], "data_offsets": [0, 4]}}).encode()
    (folder / "model.safetensors").write_bytes(struct.pack("<Q", len(header)) + header + bytes(4))
    for name in ("tokenizer.json", "tokenizer_config.json"):
        (folder / name).write_text("{}")
    return folder


def make_study(retcal, arms, screens=2, size=104, settings=""):
    """`settings` continues the [engine] section."""
    # Here, since each engine's process imports this module.
    from retcal_assets.evaluation.running.arms import add_arm
    from retcal_assets.evaluation.tasks.screens import draw
    from retcal_assets.evaluation.tasks.suite_choice import suite_for
    from retcal_assets.models import pin
    from retcal_assets.store.study import Study

    retcal("init")
    retcal.configure(SETTINGS.format(size=size) + settings)
    study = Study(retcal.home)
    for name, script in arms.items():
        folder = write_arm(study.home / "models" / name, **script)
        add_arm(study, name, pin(str(folder), home=study.home), for_gate=False)
    if screens:
        draw(study, suite_for(study, "parent"), screens, "calibration", "screen new")


def events(home, kind=None):
    """What the engines of a study did, in order."""
    path = home / "models" / "events.jsonl"
    found = [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []
    return [event for event in found if kind in (None, event["kind"])]


def _chance(*parts):
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:6], "big") / 2**48


class Engine:
    def __init__(self, spec, device):
        self.folder, self.device, self.screens = Path(spec.model), device, 0
        self.script = json.loads((self.folder / "config.json").read_text())
        self._log("load")

    def versions(self):
        return {"scripted": "1"}

    def check(self, prompts):
        assert not any(hasattr(prompt, "expected") for prompt in prompts)

    def generate(self, prompts, advance):
        self.screens += 1
        self._log("generate", first=prompts[0].question)
        if self.screens == self.script.get("dies_on"):
            os._exit(9)
        if self.screens == self.script.get("hangs_on"):
            time.sleep(600)
        # A test holds an engine at a screen by making this file, and lets it go by removing it.
        while (self.folder.parent / f"hold-{self.folder.name}-{self.screens}").exists():
            advance(0)
            time.sleep(0.05)
        time.sleep(self.script.get("seconds", 0))
        advance(len(prompts))
        self._log("generated")
        return [Generation(prompt.task_id, self._answer(prompt), 3, 10, "stop") for prompt in prompts]

    def _answer(self, prompt):
        skill, number = re.search(r"Say the (\w+) number (\d+)", prompt.question).groups()
        script = self.script
        if "turns" in script and Path(script["turns"]).exists():
            return "no"
        right = _chance(number) < script.get("ability", 0.7)
        if _chance(number, script["name"], "noise") < script.get("noise", 0):
            right = _chance(number, script["name"]) < script.get("ability", 0.7)
        return script.get("format", " {}").format(number if right and skill != script.get("wiped") else "no")

    def _log(self, kind, **more):
        event = {
            "kind": kind,
            "arm": self.folder.name,
            "device": self.device,
            "pid": os.getpid(),
            "at": time.time(),
        }
        beside = (
            self.folder.parent.with_name("models") if self.folder.parent.name == "run" else self.folder.parent
        )
        with (beside / "events.jsonl").open("a") as file:
            file.write(json.dumps(event | more) + "\n")


class Forgetful(Engine):
    """For a real trainer's adapters: from the second save on, little is left."""

    def __init__(self, spec, device):
        super().__init__(spec, device)
        if spec.adapter and spec.adapter.name != "checkpoint-2":
            self.script["ability"] = 0.1
