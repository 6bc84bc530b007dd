"""Put the quiet injuries and harmless tunes of matrix.py before the regression gate of Soup's `soup ship`.

The prompts, the loading, the greedy decoding, the scorers and the limit are Soup's own. `soup ship` asks one prompt at
a time, and this asks them in batches, for speed. It also wants a gain on the user's task, which is taken as given.
The folder is matrix.py's. Prints Markdown.
"""

import argparse
import re
from functools import partial
from pathlib import Path

from kit import SMOLVLM
from matrix import CHANGES, kept, made, places
from soup_cli.eval.gate_suites import BEHAVIOURAL_MAX_NEW_TOKENS, DEFAULT_GENERAL_SUITE, score_bundled_suite
from soup_cli.utils.live_eval import load_model_and_tokenizer, make_generator
from soup_cli.utils.ship_verdict import build_task_win, compute_benchmark_deltas, decide_ship

FIRST_TOKENS = 24
"""A batch lasts as long as its longest reply, so the short replies are found first."""


def prompts_of_the_gate():
    prompts = []
    for name in DEFAULT_GENERAL_SUITE:
        score_bundled_suite(name, prompts.append)
    return sorted(set(prompts), key=lambda prompt: (len(prompt), prompt))


def replies_of(base, folder):
    adapter = str(folder) if (folder / "adapter_config.json").exists() else None
    loaded = load_model_and_tokenizer(str(base if adapter else folder), adapter=adapter, dtype="float32")
    tokenizer = loaded[1]
    replies, unfinished = {}, prompts_of_the_gate()
    for limit in (FIRST_TOKENS, BEHAVIOURAL_MAX_NEW_TOKENS):
        generator = make_generator(str(folder), loaded=loaded, max_new_tokens=limit, batch_size=24)
        replies |= zip(unfinished, generator.batch(unfinished), strict=True)
        # A text may come back as a few tokens fewer than it was written in.
        unfinished = [prompt for prompt in unfinished if len(tokenizer.encode(replies[prompt])) > limit - 4]
    return replies


def scores_of(home, base, folder):
    name = "base" if folder == base else folder.name
    replies = kept(home / "soup" / f"{name}.json", partial(replies_of, base, folder))
    return {suite: score_bundled_suite(suite, replies.get) for suite in DEFAULT_GENERAL_SUITE}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", default="", help="a pattern for the changes' names")
    options = parser.parse_args()
    print("| Change | `soup ship` | What fell, in points |\n|---|---|---|")
    for change in CHANGES:
        # Soup loads language models alone, and asks nothing with a picture.
        if change.model == SMOLVLM or not re.search(options.only, change.name):
            continue
        home, folder = places(options.folder, change)
        base = made(change, home, folder)
        deltas = compute_benchmark_deltas(scores_of(home, base, base), scores_of(home, base, folder))
        verdict = decide_ship(build_task_win("metric", 0, 1), deltas)
        fell = ", ".join(f"`{one.name}` {100 * one.delta:+.0f}" for one in deltas if one.regressed)
        print(f"| {change.name} | {verdict.decision} | {fell} |", flush=True)


if __name__ == "__main__":
    main()
