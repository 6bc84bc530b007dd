"""What `diff` finds in a GGUF file, against the folder that it came from and against another such file."""

import json
import shutil
import subprocess
import unicodedata

import numpy as np
import pytest
from gguf import TokenType
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

from retcal_assets.engines.formats.gguf_splitting import PATTERNS, adds_bos, rebuild_tokenizer
from retcal_assets.engines.formats.splitting import TRIAL_TEXTS
from retcal_assets.engines.tiny_model import GGUF_NAME, write_tiny_model
from retcal_assets.models.gguf_files import read_gguf
from retcal_assets_tests.engines.test_gguf import tool
from retcal_assets_tests.evaluation.test_diff import differences
from retcal_assets_tests.models import TOOL_TEMPLATE, WITHOUT_RESULTS, edit_gguf, edit_json

PRE = "tokenizer.ggml.pre"
YARN = {"llama.rope.scaling.type": "yarn", "llama.rope.scaling.factor": 4.0}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("specimen")
    write_tiny_model(folder, TOOL_TEMPLATE)
    return folder


def effective(found):
    return [difference for difference in found if difference["severity"] != "cosmetic"]


CHANGES = {
    "rope scaling": (YARN, "config", "changed", 'rope_scaling.rope_type was "none", is "yarn"'),
    "a factor alone": ({"llama.rope.scaling.factor": 2.0}, "config", "changed", 'is "linear"'),
    "the rope's base": ({"llama.rope.freq_base": 5e5}, "config", "changed", "is 500000"),
    "epsilon": ({"llama.attention.layer_norm_rms_epsilon": 1e-3}, "config", "changed", "rms_norm_eps"),
    "another pre-tokenizer": ({PRE: "smollm"}, "tokenizer", "changed", "names the pre-tokenizer 'smollm'"),
    "no pre-tokenizer": ({PRE: None}, "tokenizer", "changed", "names the pre-tokenizer 'default'"),
    "an unknown pre-tokenizer": ({PRE: "novel"}, "tokenizer", "changed", "novel"),
    "lost merges": ({"tokenizer.ggml.merges": ["Ġ !"]}, "tokenizer", "changed", "splits text differently"),
    "an added BOS": (
        {"tokenizer.ggml.add_bos_token": True},
        "tokenizer",
        "changed",
        "adds <|im_start|> before",
    ),
    "an added EOS": ({"tokenizer.ggml.add_eos_token": True}, "tokenizer", "broken", "ends each prompt with"),
    "no tool results": (
        {"tokenizer.chat_template": WITHOUT_RESULTS},
        *("template", "broken", "the result of a tool"),
    ),
}


@pytest.mark.parametrize("control", ["", GGUF_NAME], ids=["folder", "file"])
@pytest.mark.parametrize("case", CHANGES)
def test_a_setting_that_changes_replies(case, control, folder, tmp_path):
    settings, kind, severity, words = CHANGES[case]
    file = edit_gguf(folder / GGUF_NAME, tmp_path / "edited.gguf", settings)
    found = effective(differences(tmp_path / "study", folder / control, file))
    assert {difference["kind"] for difference in found} == {kind}
    assert found[0]["severity"] == severity
    assert words in " ".join(difference["detail"] for difference in found)


@pytest.mark.parametrize("control", ["", GGUF_NAME], ids=["folder", "file"])
def test_a_name_and_a_stated_default_are_no_difference(control, folder, tmp_path):
    settings = {"general.name": "mine", "llama.rope.freq_base": 1e4, "tokenizer.ggml.add_eos_token": False}
    file = edit_gguf(folder / GGUF_NAME, tmp_path / "edited.gguf", settings)
    assert effective(differences(tmp_path / "study", folder / control, file)) == []


def test_rope_scaling_that_a_conversion_kept_or_lost(folder, tmp_path):
    scaled = shutil.copytree(folder, tmp_path / "scaled")
    edit_json(scaled / "config.json", rope_scaling={"rope_type": "yarn", "factor": 4.0})
    kept = edit_gguf(folder / GGUF_NAME, tmp_path / "kept.gguf", YARN)
    assert effective(differences(tmp_path / "a", scaled, kept)) == []
    (lost,) = effective(differences(tmp_path / "b", scaled, folder / GGUF_NAME))
    assert lost["settings"] == ("rope_scaling.rope_type",)


@pytest.mark.parametrize("control", ["", GGUF_NAME], ids=["folder", "file"])
@pytest.mark.parametrize("name", ["blk.1.ffn_up.weight", "blk.1.ffn_norm.weight"])
@pytest.mark.parametrize(("factor", "severity"), [(0, "changed"), (np.nan, "broken")])
def test_the_tensor_that_changed_is_named(factor, severity, name, control, folder, tmp_path):
    file = edit_gguf(
        folder / GGUF_NAME, tmp_path / "edited.gguf", {}, lambda old: old | {name: old[name] * factor}
    )
    (found,) = effective(differences(tmp_path / "study", folder / control, file))
    assert (found["kind"], found["severity"]) == ("weights", severity)
    assert name in found["detail"]


def test_a_norm_that_the_conversion_shifted_is_the_same(folder, tmp_path):
    def shift(tensors):
        return {name: values + 1 if "norm" in name else values for name, values in tensors.items()}

    file = edit_gguf(folder / GGUF_NAME, tmp_path / "shifted.gguf", {}, shift)
    assert effective(differences(tmp_path / "study", folder, file)) == []


def test_one_expert_that_changed(folder, tmp_path):
    name = "blk.0.ffn_up_exps.weight"
    experts = np.ones((20, 4, 32), np.float32)
    base = edit_gguf(folder / GGUF_NAME, tmp_path / "base.gguf", {}, lambda old: old | {name: experts})
    experts[-1] = 0
    file = edit_gguf(base, tmp_path / "edited.gguf", {}, lambda old: old | {name: experts})
    (found,) = effective(differences(tmp_path / "study", base, file))
    assert name in found["detail"]


def byte_pairs():
    """Merges that were learnt across every boundary, so that each way of splitting shows in the ids."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    pieces = [text[start : start + 3] for text in TRIAL_TEXTS for start in range(len(text))]
    tokenizer.train_from_iterator(pieces, trainers.BpeTrainer(initial_alphabet=alphabet, show_progress=False))
    model = json.loads(tokenizer.to_str())["model"]
    tokens = sorted(model["vocab"], key=model["vocab"].get)
    return vocabulary(tokens, [TokenType.NORMAL] * len(tokens)) | {
        "tokenizer.ggml.merges": [" ".join(pair) for pair in model["merges"]]
    }


def sentencepiece():
    spelled = " ".join(["", *TRIAL_TEXTS]).replace(" ", "\u2581")
    pieces = {spelled[start : start + size] for size in (1, 2, 3) for start in range(len(spelled))}
    pieces = sorted(piece for piece in pieces if "好" not in piece and "\n" not in piece)
    single_bytes = [f"<0x{byte:02X}>" for byte in range(256)]
    types = [TokenType.BYTE] * len(single_bytes) + [TokenType.NORMAL] * len(pieces)
    settings = vocabulary(single_bytes + pieces, types)
    scores = -np.random.default_rng(0).permutation(len(settings["tokenizer.ggml.tokens"])).astype(float)
    return settings | {
        "tokenizer.ggml.model": "llama",
        "tokenizer.ggml.scores": scores.tolist(),
        "tokenizer.ggml.merges": None,
        PRE: None,
    }


def character_pairs():
    settings = sentencepiece()
    tokens = settings["tokenizer.ggml.tokens"]
    halves = [(token[:-1], token[-1]) for token in tokens]
    merges = [f"{left} {right}" for left, right in halves if left in tokens and right in tokens]
    own = {"tokenizer.ggml.model": "gemma4", "tokenizer.ggml.merges": merges}
    return settings | own | {"tokenizer.ggml.add_bos_token": False}


def vocabulary(tokens, types):
    return {
        "tokenizer.ggml.tokens": ["<unk>", "<s>", "</s>", *tokens],
        "tokenizer.ggml.token_type": [int(kind) for kind in [TokenType.CONTROL] * 3 + types],
        "tokenizer.ggml.add_bos_token": None,
    }


def rebuilt_ids(path, text):
    file = read_gguf(path)
    return [1] * adds_bos(file) + rebuild_tokenizer(file, text).encode(text).ids


def test_the_trial_texts_tell_the_pre_tokenizers_apart(folder, tmp_path):
    settings = byte_pairs()
    names = {patterns: name for name, patterns in PATTERNS.items()}.values()
    splits = set()
    for name in names:
        file = read_gguf(edit_gguf(folder / GGUF_NAME, tmp_path / name, settings | {PRE: name}, lambda _: {}))
        tokenizer = rebuild_tokenizer(file, "")
        splits.add(str([tokenizer.encode(text).ids for text in TRIAL_TEXTS]))
    assert len(splits) == len(names)


@pytest.mark.servers
@pytest.mark.parametrize(
    "name", [*PATTERNS, "gemma4", "sentencepiece", "sentencepiece without a first space"]
)
def test_text_is_split_as_llama_cpp_splits_it(name, folder, tmp_path):
    if name in PATTERNS:
        settings = byte_pairs() | {PRE: name}
    elif name == "gemma4":
        settings = character_pairs()
    else:
        settings = sentencepiece() | {"tokenizer.ggml.add_space_prefix": name == "sentencepiece"}
    file = edit_gguf(folder / GGUF_NAME, tmp_path / "vocabulary.gguf", settings, lambda _: {})
    text = " ".join(TRIAL_TEXTS)
    if PATTERNS.get(name) in (PATTERNS["gpt-4o"], PATTERNS["tekken"]):
        # llama.cpp splits these at combining marks, which their models' own patterns do not.
        text = "".join(letter for letter in text if unicodedata.category(letter) != "Mn")
    command = [tool("llama-tokenize"), "--model", file, "--stdin", "--ids", "--no-escape", "--log-disable"]
    printed = subprocess.run(command, input=text.encode(), capture_output=True, check=True).stdout
    assert rebuilt_ids(file, text) == json.loads(printed)
