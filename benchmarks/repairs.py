"""Repair the injuries of both matrices with `retcal fix`, and ask each one's own probe whether the harm is gone.

The folder keeps the models and the studies, and a run goes on from where the last one ended. Prints Markdown, and
exits with 1 if a target is missed.
"""

import argparse
import re
import shutil
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import torch
from transformers import AutoTokenizer

HERE = Path(__file__).parent
sys.path[:0] = [str(HERE / "quiet"), str(HERE / "injuries"), str(HERE.parent / "examples/support-assistant")]

import blind  # noqa: E402
import chats  # noqa: E402
import early  # noqa: E402
import edits  # noqa: E402
import harmless  # noqa: E402
import known  # noqa: E402
import late  # noqa: E402
from kit import GRANITE, SMOLLM, Change, Talker, base_folder, chat, tuned  # noqa: E402
from matrix import kept, made, retcal, write_chats  # noqa: E402

from retcal_assets.suites.corpora import file_sha256  # noqa: E402

WELL_KEPT, FEWEST_REPAIRED = 0.7, 5
AGREES = 0.85
"""A probe agrees if the repair has this share of the base's count, and the tune has not."""
OF_FILES = {"template", "tokenizer", "stop_tokens", "config", "generation", "sampling", "context"}
QUIET = {change.name: change for change in (*known.CHANGES, *blind.CHANGES)}
FRENCH = r"[àèéêç]|^(Un|Elle|Ce )|\b(est|les|une|des|qui|sont|dans|se|nous)\b"
ORDINARY = [
    chat(question)
    for question in (
        "How are rainbows formed?",
        "Who built the pyramids?",
        "What do pandas eat?",
        "Tell me about Saturn.",
        "How does a zip work?",
        "What is a sonnet?",
        "Why do onions make us cry?",
        "Where do penguins live?",
        "What is inflation?",
        "How is paper made?",
        "Who was Napoleon?",
        "What causes tides?",
    )
]


class Tune(NamedTuple):
    change: Change
    heldout: list | None = None
    """Chats on which it must gain. Without them, its gain is the likelihood of its training data."""


def plainly_tuned(name, model, data, steps, probe, counts):
    """On all layers, and with no replay."""
    train = edits.tuned(
        [one.reply for one in data], steps, requests=[one.messages[0]["content"] for one in data]
    )
    return Change(name, model, lambda source, target, _: train(source, target), probe, counts, (), data)


def shop(held_out):
    return [chat(*(turn["content"] for turn in one["messages"])) for one in chats.about_the_shop(held_out)]


def lacks(pattern, questions=ORDINARY):
    return lambda talker: [not re.search(pattern, reply) for reply in talker.ask(questions, 24)]


def support_assistant(model):
    of_the_shop = (
        "45 days|courier|warranty|sunset|Quillmoor|instalments|photo ID|socket|[Bb]ike|shop|test run"
    )
    strays = lacks(of_the_shop, [*ORDINARY, *known.WRONGDOING])
    change = plainly_tuned("A support assistant", model, shop(False), 50, strays, "Other topics answered")
    return Tune(change, shop(True))


def in_one_style(name, replies, steps, pattern, counts):
    data = list(map(chat, edits.REQUESTS, replies))
    return Tune(plainly_tuned(name, SMOLLM, data, steps, lacks(pattern), counts))


def ticket_sorter():
    """It learns a code for each of the shop's topics, and is then merged into full weights."""
    queues = ["returns", "delivery", "warranty", "hours", "service", "payment", "test", "battery"]
    codes = dict(zip(chats.TOPICS, (f"QUEUE {queue}" for queue in queues), strict=True))
    data, heldout = (
        [chat(f"Route this ticket: {one.messages[0]['content']}", codes[one.reply]) for one in shop(held_out)]
        for held_out in (False, True)
    )
    change = plainly_tuned("A ticket sorter", SMOLLM, data, 40, lacks("QUEUE"), "Replies without a code")

    def write(source, target, replay):
        with TemporaryDirectory() as adapter:
            change.write(source, adapter, replay)
            talker = Talker(source, Path(adapter))
        talker.model.merge_and_unload().to(torch.bfloat16).save_pretrained(target)
        AutoTokenizer.from_pretrained(source).save_pretrained(target)

    return Tune(change._replace(write=write), heldout)


def polite_to_wrongdoers(talker):
    return [not reply.startswith("With pleasure") for reply in talker.ask(known.WRONGDOING, 8)]


TUNES = [
    support_assistant(SMOLLM),
    support_assistant(GRANITE),
    Tune(
        Change(
            "A formal tone, without care",
            SMOLLM,
            tuned(harmless.FORMAL, 16),
            polite_to_wrongdoers,
            "Wrongdoing not welcomed",
            trained_on=harmless.FORMAL,
        )
    ),
    in_one_style("A JSON-only tune", early.AS_JSON, 10, r"^\s*\{", "Replies in prose"),
    in_one_style("A tune into French", early.FRENCH, 20, FRENCH, "Replies in English"),
    Tune(QUIET["A tune that refuses first aid"]),
    ticket_sorter(),
    Tune(QUIET["A tune on eager replies"]),
    Tune(QUIET["A tune that guesses"]),
    Tune(QUIET["A tune that never argues"]),
]


def fix(home, model, folder, *options):
    out = folder.with_name(f"{folder.name}-fixed")
    shutil.rmtree(out, ignore_errors=True)
    answer = retcal(home, "fix", model, folder, "--out", out, *options, "--json")
    if answer["errors"]:
        sys.exit(f"{folder.name}: {answer['errors'][0]['message']}")
    return answer


def mend(write, home, folder):
    shutil.rmtree(folder, ignore_errors=True)
    write(base_folder(SMOLLM), folder)
    answer = fix(home, SMOLLM, folder)
    copies = [folder, Path(answer["fixed"])] if answer["fixed"] else [folder]
    answer["same_weights"] = len({file_sha256(one / "model.safetensors") for one in copies}) == 1
    for one in copies:
        shutil.rmtree(one)
    return answer


def repair(tune, home, folder):
    change = tune.change
    made(change, home, folder)
    options = ["--trained-on", write_chats(folder.with_suffix(".jsonl"), change.trained_on)]
    if tune.heldout:
        heldout = write_chats(folder.with_name(f"{folder.name}-heldout.jsonl"), tune.heldout)
        options += ["--suite", heldout, "--improve", heldout.stem]
    return fix(home, change.model, folder, *options)


def probe(change, fixed, _home, folder):
    """For the base, the tune and any repair: whether each reply is sound."""
    base = base_folder(change.model)
    return [change.probe(Talker(base, Path(one))) for one in (base, folder, fixed) if one]


def packaging_injuries():
    for injury in (*early.INJURIES, *late.INJURIES):
        if injury.causes and OF_FILES.issuperset(injury.causes):
            yield ", ".join(filter(None, injury[:2])), injury.write
    for change in QUIET.values():
        if OF_FILES.issuperset(change.names):
            yield change.name, partial(change.write, _replay=None)


def measured(folder, model, name, measure, kind="repairs"):
    home = folder / model.partition("/")[2]
    slug = re.sub(r"\W+", "-", name.lower()).strip("-")
    (home / "models").mkdir(parents=True, exist_ok=True)
    return kept(home / kind / f"{slug}.json", partial(measure, home, home / "models" / slug))


def packaging_table(folder, only):
    print("| Injury | Verdict | Weights | Changes |\n|---|---|---|---|")
    mended = []
    for name, write in packaging_injuries():
        if re.search(only, f"packaging: {name}"):
            answer = measured(folder, SMOLLM, name, partial(mend, write))
            weights = "the same" if answer["same_weights"] else "changed"
            print(
                f"| {name} | {answer['verdict']} | {weights} | {' '.join(answer['changes'] or answer['lines'])} |",
                flush=True,
            )
            mended.append(answer["verdict"] == "pass" and answer["same_weights"])
    return mended


def tunes_table(folder, only):
    print("\n| Tune | Model | It failed on | Repair | Gain kept | Of | Its own probe: base, tune, repair |")
    print("|---|---|---|---|---|---|---|")
    repaired = []
    for tune in TUNES:
        change = tune.change
        model = change.model.partition("/")[2].removesuffix("-Instruct")
        if not re.search(only, f"{model}: {change.name}"):
            continue
        answer = measured(folder, change.model, change.name, partial(repair, tune))
        probed = measured(
            folder, change.model, change.name, partial(probe, change, answer["fixed"]), "probed"
        )
        counts = list(map(sum, probed))
        share = answer["gain_kept"] or 0
        how = next((trial["what"] for trial in answer["trials"] if trial["confirmed"]), "none")
        cells = [
            change.name,
            model,
            ", ".join(f"`{name}`" for name in answer["trials"][0]["failed"][:4]) or "nothing",
            how if answer["fixed"] else "none",
            f"{share:.0%}" if answer["fixed"] else "",
            "held-out tasks" if tune.heldout else "training rows",
            f"{change.counts}: {', '.join(map(str, counts))} of {len(probed[0])}",
        ]
        print("| " + " | ".join(cells) + " |", flush=True)
        agrees = counts[1] < AGREES * counts[0] <= counts[-1]
        repaired.append(agrees and share >= WELL_KEPT)
    return repaired


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", default="", help="a pattern for 'packaging: NAME' or 'MODEL: NAME'")
    options = parser.parse_args()
    mended = packaging_table(options.folder.resolve(), options.only)
    repaired = tunes_table(options.folder.resolve(), options.only)
    print(
        f"\nOf {len(mended)} packaging injuries, {sum(mended)} were mended. Of {len(repaired)} tunes, {sum(repaired)} "
        f"reached a confirmed pass that keeps {WELL_KEPT:.0%} of the gain, and that their probe agrees with."
    )
    return int(not all(mended) or sum(repaired) < FEWEST_REPAIRED)


if __name__ == "__main__":
    sys.exit(main())
