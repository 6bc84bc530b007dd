"""Put the quiet injuries and harmless tunes of matrix.py before the regression gate of Soup's `soup ship`.

The prompts, the token limit, the scorers and the verdict are Soup's own. It asks one prompt at a time, which takes
hours on a CPU, so retcal's engine writes the greedy replies, and Soup's generator must agree on a sample of each
model's. `soup ship` also wants a gain on the user's task, which is taken as given.
The folder is matrix.py's. Prints Markdown.
"""

import argparse
import json
import re
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

from kit import SMOLVLM
from matrix import CHANGES, kept, made, places
from soup_cli.eval.gate_suites import BEHAVIOURAL_MAX_NEW_TOKENS, DEFAULT_GENERAL_SUITE, score_bundled_suite
from soup_cli.utils.live_eval import make_generator
from soup_cli.utils.ship_verdict import build_task_win, compute_benchmark_deltas, decide_ship
from transformers import AutoTokenizer

from retcal_assets.engines.protocol import EngineSpec
from retcal_assets.engines.transformers.engine import TransformersEngine
from retcal_assets.models.generation import own_sampling
from retcal_assets.tasks import Message, Prompt, Sampling

SAMPLED_TOKENS = 16


def prompts_of(suite):
    prompts = []
    score_bundled_suite(suite, prompts.append)
    return prompts


class Writer:
    """One engine for all models, so that a copy's replies are drafted from the last one's."""

    def __init__(self):
        self._engine = None

    def replies(self, base, folder):
        adapter = folder if (folder / "adapter_config.json").exists() else None
        spec = EngineSpec(
            "transformers", base if adapter else folder, adapter, "float32", BEHAVIOURAL_MAX_NEW_TOKENS
        )
        if not (self._engine and self._engine.swap(spec)):
            self._engine = TransformersEngine(spec, "cpu")

        # Soup turns sampling off, and leaves the model's other settings on.
        own = own_sampling(json.loads((spec.model / "generation_config.json").read_text()))
        greedy = replace(own, temperature=0, top_p=1, top_k=0)
        sampling = None if greedy == Sampling() else greedy
        texts = sorted({text for suite in DEFAULT_GENERAL_SUITE for text in prompts_of(suite)})
        prompts = [Prompt(text, (Message("user", text),), sampling=sampling) for text in texts]
        written = self._engine.generate(prompts, lambda _: None)

        tokenizer = AutoTokenizer.from_pretrained(spec.model)
        replies = {
            one.task_id: tokenizer.decode(tokenizer.encode(one.text), skip_special_tokens=True)
            for one in written
        }
        require_agreement(spec, replies)
        return replies


def require_agreement(spec, replies):
    """On the opening of each suite's first reply."""
    adapter = str(spec.adapter) if spec.adapter else None
    generate = make_generator(
        str(spec.model), adapter=adapter, max_new_tokens=SAMPLED_TOKENS, dtype="float32"
    )
    for suite in DEFAULT_GENERAL_SUITE:
        prompt = prompts_of(suite)[0]
        opening = generate(prompt)
        if not replies[prompt].startswith(opening):
            sys.exit(f"In {suite}, Soup wrote {opening!r}, and retcal's engine {replies[prompt]!r}.")


def scores_of(writer, home, base, folder):
    name = "base" if folder == base else folder.name
    replies = kept(home / "soup" / f"{name}.json", partial(writer.replies, base, folder))
    return {suite: score_bundled_suite(suite, replies.get) for suite in DEFAULT_GENERAL_SUITE}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", default="", help="a pattern for the changes' names")
    options = parser.parse_args()
    writer = Writer()
    print("| Change | `soup ship` | What fell, in points |\n|---|---|---|")
    for change in sorted(CHANGES, key=lambda change: change.model):
        # Soup loads language models alone, and asks nothing with a picture.
        if change.model == SMOLVLM or not re.search(options.only, change.name):
            continue
        home, folder = places(options.folder, change)
        base = made(change, home, folder)
        before, after = (scores_of(writer, home, base, one) for one in (base, folder))
        deltas = compute_benchmark_deltas(before, after)
        verdict = decide_ship(build_task_win("metric", 0, 1), deltas)
        fell = ", ".join(f"`{one.name}` {100 * one.delta:+.0f}" for one in deltas if one.regressed)
        print(f"| {change.name} | {verdict.decision} | {fell} |", flush=True)


if __name__ == "__main__":
    main()
