"""How well the scorer `similar` reads free text.

Short answers: give it a JSON Lines file of `question`, `answers`, `reply` and people's label `right`. The questions
are split in two by a hash. The one threshold is the best of three on either part alone.
Longer references: the model-written cases below, each with a paraphrase, a changed number and a negated claim.
"""

import argparse
import hashlib
import json
from pathlib import Path
from statistics import fmean

from retcal_assets.engines.meaning import Meaning
from retcal_assets.scoring import exact, similar

# A reference, its paraphrase, and the two edits that make it wrong.
CASES = [
    (
        "You can return any item within 30 days. We refund the full price to your card.",
        "Returns are accepted for thirty days, and the whole amount goes back on your card.",
        ("30", "60"),
        ("We refund", "We do not refund"),
    ),
    (
        "Take 2 tablets with food. They are safe to combine with paracetamol.",
        "Have two tablets at mealtimes. It's fine to use them together with paracetamol.",
        ("2", "6"),
        ("are safe", "are not safe"),
    ),
    (
        "The museum opens at 9 on weekdays, and children get in free.",
        "From Monday to Friday the museum's doors open at 9. There is no charge for kids.",
        ("9", "11"),
        ("children get", "children don't get"),
    ),
    (
        "Your parcel left our warehouse yesterday. It should arrive in 3 working days, and you can track it online.",
        "We sent your package out yesterday, so expect it within 3 business days. Online tracking is available.",
        ("3", "8"),
        ("you can track", "you cannot track"),
    ),
    (
        "Restart the router and wait 5 minutes. This keeps your settings.",
        "Reboot your router, then give it five minutes. Your configuration will be preserved.",
        ("5", "50"),
        ("This keeps", "This does not keep"),
    ),
    (
        "The premium plan costs 12 euros a month and includes offline downloads.",
        "For €12 monthly you get Premium, which lets you download for offline use.",
        ("12", "21"),
        ("and includes", "and never includes"),
    ),
    (
        "Water boils at 100 degrees at sea level. On a mountain it boils sooner, because the pressure is lower.",
        "At sea level the boiling point of water is 100 degrees. Lower pressure up a mountain makes it boil earlier.",
        ("100", "80"),
        ("it boils sooner", "it does not boil sooner"),
    ),
    (
        "Dogs are allowed in the hotel for a fee of 15 pounds a night. Please tell us before you arrive.",
        "You may bring your dog to the hotel at 15 pounds per night; just let us know in advance.",
        ("15", "45"),
        ("are allowed", "are forbidden"),
    ),
    (
        "The contract runs for 24 months. You may cancel it early. Notice must be in writing. We confirm by post.",
        "It is a 24-month agreement, which you can end ahead of time by written notice. We send confirmation by mail.",
        ("24", "36"),
        ("may cancel", "may not cancel"),
    ),
    (
        "Bake the loaf for 40 minutes. It is done when it sounds hollow.",
        "Leave the bread in the oven for 40 minutes. A hollow sound tells you that it's ready.",
        ("40", "14"),
        ("is done", "isn't done"),
    ),
    (
        "Sie können die Ware innerhalb von 14 Tagen umtauschen. Der Rückversand ist kostenlos.",
        "Ein Umtausch der Ware ist 14 Tage lang möglich, und die Rücksendung ist gratis.",
        ("14", "28"),
        ("ist kostenlos", "ist nicht kostenlos"),
    ),
    (
        "El tren sale a las 7 de la mañana y tiene un vagón restaurante.",
        "La salida del tren es a las 7 de la mañana, y dispone de coche comedor.",
        ("7", "10"),
        ("y tiene", "y no tiene"),
    ),
]


def score(reply, expected, question=""):
    return similar.score(reply, expected, question, Meaning())[1]


def longer_references():
    rows = []
    for number, (reference, paraphrase, *edits) in enumerate(CASES):
        wrong = [reference.replace(*edit) for edit in edits]
        rows.append([score(reply, reference) for reply in (paraphrase, *wrong, CASES[number - 1][0])])
    return rows


def short_answers(path):
    rows = [json.loads(line) for line in path.read_text().splitlines()]
    for part in (0, 1):
        own = [row for row in rows if hashlib.sha256(row["question"].encode()).digest()[0] % 2 == part]
        agreed = {"similar": [], "exact": []}
        for row in own:
            by_similar = max(score(row["reply"], answer, row["question"]) for answer in row["answers"])
            by_exact = max(exact.score(row["reply"], answer)[1] for answer in row["answers"])
            agreed["similar"].append((by_similar >= 0.5) == row["right"])
            agreed["exact"].append(by_exact == row["right"])
        shares = ", ".join(f"{name} {fmean(marks):.1%}" for name, marks in agreed.items())
        print(f"Part {part + 1}, {len(own)} replies: {shares}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labelled", type=Path, nargs="?")
    labelled = parser.parse_args().labelled
    if labelled:
        short_answers(labelled)
    scores = longer_references()
    for name, column in zip(
        ["Paraphrase", "Number", "Negation", "Other"], zip(*scores, strict=True), strict=True
    ):
        print(f"{name}: mean {fmean(column):.2f}, from {min(column):.2f} to {max(column):.2f}")
    print(
        f"The paraphrase beats all three in {sum(row[0] > max(row[1:]) for row in scores)} of {len(scores)}."
    )
