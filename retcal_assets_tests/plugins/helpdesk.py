"""A scripted engine that also answers the example's skill."""

import re
from datetime import date, timedelta

from retcal_assets.plugins import Generation
from retcal_assets_tests import chatty


class Engine(chatty.Engine):
    """With `late`, every due date is a day off. `form` opens each reply."""

    def _generation(self, prompt):
        asked = re.search(r"opened on (\S+), and is due (\d+) days", prompt.question)
        if not asked:
            return super()._generation(prompt)
        due = date.fromisoformat(asked[1]) + timedelta(int(asked[2]) + self.script.get("late", 0))
        text = f"{self.script.get('form', '')}It is due on {due:%d %B %Y}."
        return Generation(prompt.task_id, text, 9, 10, "stop")
