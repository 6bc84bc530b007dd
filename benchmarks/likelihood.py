"""Choose by likelihood with retcal and with lm-eval on a real model, and compare them task by task.

Exits with 1 if any choice differs.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import pycountry

from retcal_assets.models.pinning import locate

TASK = """task: {name}
dataset_path: json
dataset_kwargs: {{data_files: {{test: {path}}}}}
test_split: test
output_type: multiple_choice
doc_to_text: {text}
doc_to_choice: {choice}
doc_to_target: answer
metric_list: [{{metric: acc}}]
"""
LETTERED = "{{question}}\n{% for each in choices %}{{'ABCD'[loop.index0]}}. {{each}}\n{% endfor %}Answer:"
FORMS = {"likelihood": (LETTERED, [*"ABCD"]), "likelihood_text": ("{{question}}\nAnswer:", "choices")}


def rows(count):
    rng, countries = random.Random(0), sorted(country.name for country in pycountry.countries)
    regions = rng.sample(sorted({(each.name, each.country.name) for each in pycountry.subdivisions}), count)
    for region, country in regions:
        choices = rng.sample([name for name in countries if name != country], 3)
        choices.insert(answer := rng.randrange(4), country)
        yield {"question": f"In which country is {region}?", "choices": choices, "answer": answer}


def run(*command):
    return subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True).stdout


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lm-eval", default=".venv-lm-eval/bin/python", help="a Python that has lm-eval")
    parser.add_argument("--tasks", type=int, default=100)
    options, differing = parser.parse_args(), 0
    model = locate("HuggingFaceTB/SmolLM2-135M-Instruct").folder
    for name, (text, choice) in FORMS.items():
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            (path := folder / "regions.jsonl").write_text(
                "".join(json.dumps(r) + "\n" for r in rows(options.tasks))
            )
            task = TASK.format(name="regions", path=path, text=json.dumps(text), choice=json.dumps(choice))
            (folder / "regions.yaml").write_text(task)
            run(
                *(options.lm_eval, "-m", "lm_eval", "--model_args", f"pretrained={model},dtype=float32"),
                *("--tasks", "regions", "--include_path", folder, "--apply_chat_template", "--device", "cpu"),
                *("--log_samples", "--output_path", folder / "out"),
            )
            samples = map(json.loads, next(folder.glob("out/*/samples_*")).read_text().splitlines())
            theirs = {str(s["doc_id"] + 1): [float(each[0]) for each in s["filtered_resps"]] for s in samples}
            retcal = (sys.executable, "-m", "retcal_assets", "--home", folder / "study")
            run(*retcal, "init")
            run(*retcal, "arm", "add", "parent", model)
            run(*retcal, "screen", "add", path, "--scorer", name)
            run(*retcal, "run")
            stored = json.loads(
                run(*retcal, "sql", "SELECT task_id, completion FROM completions", "--format", "json")
            )
        pairs = [([*map(float, row["completion"].split()[1:])], theirs[row["task_id"]]) for row in stored]
        same = sum(a.index(max(a)) == b.index(max(b)) for a, b in pairs)
        gap = max(abs(x - y) for a, b in pairs for x, y in zip(a, b, strict=True))
        print(f"{name}: the same choice on {same} of {len(theirs)} tasks; log-likelihoods within {gap:.1e}.")
        differing += len(theirs) - same
    return int(differing > 0)


if __name__ == "__main__":
    sys.exit(main())
