"""A suite of two skills about times of day."""

import random

VERSION = 1
SKILLS = ["arrival", "duration"]


def make(rng: random.Random, skill: str) -> dict[str, str]:
    start, minutes = rng.randrange(6 * 60, 18 * 60), rng.randrange(20, 300)
    leaves, arrives = (f"{time // 60:02}:{time % 60:02}" for time in (start, start + minutes))
    if skill == "arrival":
        question = (
            f"A train leaves at {leaves} and takes {minutes} minutes. When does it arrive (24-hour HH:MM)?"
        )
        return {"question": question, "answer": arrives}
    question = f"A train leaves at {leaves} and arrives at {arrives}. How many minutes is that (digits only)?"
    return {"question": question, "answer": str(minutes)}
