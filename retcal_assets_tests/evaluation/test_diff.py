import json
import shutil

import pytest

from retcal_assets.evaluation.diff import diff_arms
from retcal_assets.evaluation.running.arms import add_arm
from retcal_assets.models import pin
from retcal_assets.store.study import create_study
from retcal_assets_tests.models import TEMPLATE, edit_json, edit_tensors, write_adapter, write_model

WEIGHTS = "model.safetensors"
TRUNCATION = {"direction": "Left", "max_length": 64, "strategy": "LongestFirst", "stride": 0}
PADDING = {
    "strategy": {"Fixed": 512},
    "direction": "Right",
    "pad_id": 0,
    "pad_type_id": 0,
    "pad_token": "<|pad|>",
}


@pytest.fixture(scope="module")
def parent(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("parent"))


def template(text):
    return lambda folder: (folder / "chat_template.jinja").write_text(text)


def setting(name, **changes):
    return lambda folder: edit_json(folder / name, **changes)


def tensors(edit):
    return lambda folder: edit_tensors(folder / WEIGHTS, edit)


def tokenizer(edit):
    def write(folder):
        content = json.loads((folder / "tokenizer.json").read_text())
        edit(content)
        (folder / "tokenizer.json").write_text(json.dumps(content))

    return write


def swap_letters(content):
    vocabulary = content["model"]["vocab"]
    vocabulary["e"], vocabulary["o"] = vocabulary["o"], vocabulary["e"]


def differences(home, parent, candidate):
    study = create_study(home, "parent", "starter")
    for name, folder in (("parent", parent), ("candidate", candidate)):
        add_arm(study, name, pin(str(folder), home=home), for_gate=True)
    return diff_arms(study, "candidate", None)["differences"]


CASES = {
    "resaved": (setting("config.json", transformers_version="9", pretraining_tp=1, dtype="float16"), None),
    "reformatted": (template("{# Chat #}" + TEMPLATE), ("template", "cosmetic", "same text")),
    "another role": (template(TEMPLATE.replace("}}: ", "}}> ")), ("template", "changed", "user> ")),
    "no prompt": (
        template(TEMPLATE.replace("if add_gen", "if no_gen")),
        ("template", "broken", "'assistant:'"),
    ),
    "no template": (
        lambda folder: (folder / "chat_template.jinja").unlink(),
        ("template", "broken", "has no"),
    ),
    "bad syntax": (template("{% for %}"), ("template", "broken", "no longer takes a question")),
    "drops system": (
        template(TEMPLATE.replace("in messages", "in messages if message.role != 'system'")),
        ("template", "broken", "system message"),
    ),
    "foreign": (
        template("{% for m in messages %}### {{ m.content }}\n{% endfor %}"),
        ("template", "broken", "it lacks <|begin|>, <|end|>"),
    ),
    "stop hidden by the other files": (
        setting("generation_config.json", eos_token_id=0),
        ("stop_tokens", "broken", "is <|pad|>, but its chat template ends turns with <|end|>"),
    ),
    "files disagree": (setting("config.json", eos_token_id=0), ("stop_tokens", "changed", "files disagree")),
    "one more stop": (
        setting("generation_config.json", eos_token_id=[2, 0]),
        ("stop_tokens", "changed", "<|pad|>"),
    ),
    "stops at text": (
        setting("generation_config.json", eos_token_id=[2, 18]),
        ("stop_tokens", "broken", "ordinary"),
    ),
    "ids moved": (tokenizer(swap_letters), ("tokenizer", "broken", "2 tokens other ids")),
    "lower case": (
        tokenizer(lambda content: content.update(normalizer={"type": "Lowercase"})),
        ("tokenizer", "broken", "garbles"),
    ),
    "saved truncation": (
        tokenizer(lambda content: content.update(truncation=TRUNCATION)),
        ("tokenizer", "broken", "cuts each prompt to 64 tokens"),
    ),
    "truncation at the context": (
        tokenizer(lambda content: content.update(truncation=TRUNCATION | {"max_length": 4096})),
        None,
    ),
    "saved padding": (
        tokenizer(lambda content: content.update(padding=PADDING)),
        ("tokenizer", "broken", "pads each prompt"),
    ),
    "padding within a batch": (
        tokenizer(lambda content: content.update(padding=PADDING | {"strategy": "BatchLongest"})),
        None,
    ),
    "an added last token": (
        setting("tokenizer_config.json", add_eos_token=True),
        ("tokenizer", "broken", "ends each prompt with <|end|>"),
    ),
    "tied but different": (
        setting("config.json", tie_word_embeddings=True),
        ("config", "broken", "ties lm_head.weight to model.embed_tokens.weight"),
    ),
    "a wrapper's name": (
        setting("config.json", architectures=["FSDPLlamaForCausalLM"]),
        ("config", "broken", "FSDPLlamaForCausalLM"),
    ),
    "two rope bases": (setting("config.json", rope_theta=5e5), ("config", "broken", "Loaders differ")),
    "a short limit": (setting("generation_config.json", max_new_tokens=8), ("generation", "broken", "cuts")),
    "epsilon": (
        setting("config.json", rms_norm_eps=0.5),
        ("config", "changed", "rms_norm_eps was 1e-06, is 0.5"),
    ),
    "layers": (setting("config.json", num_hidden_layers=1), ("config", "broken", "weights have 2")),
    "penalty": (setting("generation_config.json", repetition_penalty=3), ("generation", "changed", "is 3")),
    "reward": (
        setting("generation_config.json", repetition_penalty=0.5),
        ("generation", "broken", "below 1"),
    ),
    "scaled": (
        tensors(lambda old: {n: w * 1.5 for n, w in old.items()}),
        ("weights", "changed", "about 50%"),
    ),
    "half": (
        tensors(lambda old: {n: w.half() for n, w in old.items()}),
        ("weights", "changed", "F32 became F16"),
    ),
    "overflow": (
        tensors(lambda old: old | {"model.norm.weight": old["model.norm.weight"] / 0}),
        ("weights", "broken", "model.norm.weight"),
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_the_first_difference(case, parent, tmp_path):
    edit, expected = CASES[case]
    edit(candidate := shutil.copytree(parent, tmp_path / "candidate"))
    found = differences(tmp_path / "study", parent, candidate)
    if expected is None:
        assert found == []
    else:
        assert (found[0]["kind"], found[0]["severity"]) == expected[:2], found
        assert expected[2] in found[0]["detail"]


def test_a_fault_that_the_parent_has_too_is_not_the_candidate_s(parent, tmp_path):
    faulty = shutil.copytree(parent, tmp_path / "faulty")
    edit_json(faulty / "generation_config.json", eos_token_id=0)
    template("{# Chat #}" + TEMPLATE)(candidate := shutil.copytree(faulty, tmp_path / "candidate"))
    assert [each["severity"] for each in differences(tmp_path / "a", faulty, candidate)] == ["cosmetic"]
    assert [each["severity"] for each in differences(tmp_path / "b", faulty, parent)] == ["changed"]


def test_the_same_values_in_a_wider_dtype_and_an_adapter(parent, tmp_path):
    narrow = shutil.copytree(parent, tmp_path / "narrow")
    edit_tensors(narrow / WEIGHTS, lambda old: {name: each.bfloat16() for name, each in old.items()})
    wide = shutil.copytree(narrow, tmp_path / "wide")
    edit_tensors(wide / WEIGHTS, lambda old: {name: each.float() for name, each in old.items()})
    assert differences(tmp_path / "a", narrow, wide) == []
    (found,) = differences(tmp_path / "b", parent, write_adapter(tmp_path / "adapter", parent))
    assert "LoRA adapter of its own, of rank 4" in found["detail"]
