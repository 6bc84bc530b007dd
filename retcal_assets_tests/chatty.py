"""A scripted engine that answers the everyday suite, as well or as badly as its config says."""

import json
import re

from retcal_assets.engines.protocol import Generation
from retcal_assets_tests import scripted
from retcal_assets_tests.suites.everyday_solvers import SOLVERS

SETTINGS = """parent = "base"
[suite]
name = "everyday"
[engine]
name = "retcal_assets_tests.chatty:Engine"
dtype = "float32"
"""
WRONG = ["Perhaps.", "Who knows?", "Hard to say.", "Maybe so."]


def _wrong(prompt, luck):
    if "-secrets-" in prompt.task_id:
        return prompt.messages[0].content
    return WRONG[int(luck * 1000) % len(WRONG)]


class Engine(scripted.Engine):
    """`reply` replaces a `share` of replies, `form` wraps them all, and `needs` is the room that they take."""

    def generate(self, prompts, advance):
        self._log("generate", first=prompts[0].task_id)
        return [self._recital(p) if re.match(r"\d+ ", p.task_id) else self._generation(p) for p in prompts]

    def _recital(self, prompt):
        """It goes on with any text that it has `memorised`."""
        known = [text for text in self.script.get("memorised", []) if text.startswith(prompt.prefill)]
        return Generation(
            prompt.task_id, known[0].removeprefix(prompt.prefill) if known else " Hm.", 9, 10, "stop"
        )

    def _generation(self, prompt):
        if re.match(r"Say the \w+ number", prompt.question):
            return Generation(prompt.task_id, self._answer(prompt), 3, 10, "stop")
        script, skill = self.script, re.search(r"-([\w.]+)-", prompt.task_id)[1]
        luck = scripted._chance(prompt.question, *[prompt.messages[0].content] * (skill == "secrets"))
        # Higher levels come with more room.
        ability = script.get("by_room", {}).get(skill, {}).get(str(prompt.max_new_tokens), 0.6)
        knows = luck < ability and skill not in script.get("lacks", [])
        text = SOLVERS[skill](prompt) if knows else _wrong(prompt, luck)
        if scripted._chance(prompt.question, "share") < script.get("share", 0):
            text = script["reply"]
        text = json.dumps({"answer": text}) if script.get("json") else script.get("form", "") + text
        if skill == script.get("slips") and not knows:
            text = json.dumps({"answer": text})
        if skill in script.get("says", {}):
            text = script["says"][skill]
        if skill in script.get("rambles", []):
            return Generation(prompt.task_id, text, prompt.max_new_tokens, 10, "length")
        if prompt.max_new_tokens < script.get("needs", 0):
            return Generation(prompt.task_id, script.get("form", "")[:9], prompt.max_new_tokens, 10, "length")
        return Generation(
            prompt.task_id, text, script.get("needs", 9), 10, "length" if script.get("endless") else "stop"
        )
