"""Mending the packaging changes what is broken, and nothing else."""

import json
import shlex
import shutil

import pytest

from retcal_assets.engines.tiny_model import GGUF_NAME, write_tiny_model
from retcal_assets.evaluation.check import ask_of_models
from retcal_assets.evaluation.request import FixRequest
from retcal_assets.models.gguf_files import read_gguf
from retcal_assets.repair import copies
from retcal_assets.repair.bench import Bench
from retcal_assets.repair.fix import resolve_fix
from retcal_assets.repair.mends.faults import Unknowable
from retcal_assets.repair.packaging import mend_broken
from retcal_assets.store.study import Study
from retcal_assets_tests.models import END, PAD, TEMPLATE, edit_gguf, edit_json, write_model
from retcal_assets_tests.repair.tunes import write_base, write_tune

NO_HEADER = TEMPLATE.replace("if add_generation_prompt", "if false")
FOREIGN = "{% for m in messages %}[{{ m.role }}] {{ m.content }}\n{% endfor %}"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def mended(retcal, base, model):
    study, request = Study(retcal.home), FixRequest(str(base), [str(model)], out="fixed")
    bench = Bench(study, ask_of_models(study, request, resolve_fix(request), None))
    return mend_broken(bench, bench.original)


def test_a_fails_next_step_is_a_fix_that_works(retcal, workshop):
    base = write_base(workshop / "base")
    tuned = write_tune(workshop / "tuned", base)
    edit_json(tuned / "generation_config.json", eos_token_id=PAD, max_length=99)
    (tuned / "README.md").write_text("Mine")
    before = contents(tuned)
    (result,) = retcal("check", "base", "tuned", "--json", code=1).json["results"]
    assert result["explanation"]["next"].startswith(
        "`retcal fix base tuned --out ./tuned-fixed` repairs a copy"
    )

    answer = retcal(*shlex.split(result["explanation"]["repair"])[1:], "--json").json
    fixed = workshop / "tuned-fixed"
    assert (answer["fixed"], answer["confirmation"]["verdict"], answer["gain_kept"]) == (
        str(fixed),
        "pass",
        None,
    )
    assert answer["changes"] == [f"Changed eos_token_id in generation_config.json from {PAD} to {END}."]
    after = contents(fixed)
    assert json.loads(after.pop("generation_config.json"))["max_length"] == 99
    assert contents(tuned) == before == after | {"generation_config.json": before["generation_config.json"]}
    assert not any(path.is_symlink() for path in fixed.iterdir())

    record = json.loads((fixed / "retcal/repair.json").read_text())
    (again,) = retcal("check", "base", fixed, "--json").json["results"]
    assert (record["sha256"]["model"], record["sha256"]["fixed"]) == (
        result["tree_sha256"],
        again["tree_sha256"],
    )
    assert "exists already" in retcal.refuses("fix", "base", "tuned", "--out", fixed)
    assert "never touched" in retcal.refuses("fix", "base", "tuned", "--out", tuned / "inside")


def stale_weights(tuned):
    (tuned / "model.safetensors").rename(tuned / "model-00001-of-00001.safetensors")
    index = {"weight_map": {"lm_head.weight": "model-00001-of-00001.safetensors"}}
    (tuned / "model.safetensors.index.json").write_text(json.dumps(index))
    shutil.copy(tuned.with_name("base") / "model.safetensors", tuned)


TRUNCATION = {"direction": "Right", "max_length": 64, "strategy": "LongestFirst", "stride": 0}
FAULTS = {
    "chat_template.jinja": lambda tuned: (tuned / "chat_template.jinja").write_text(NO_HEADER),
    "tokenizer_config.json": lambda tuned: edit_json(
        tuned / "tokenizer_config.json", chat_template=NO_HEADER
    ),
    "truncation": lambda tuned: edit_json(tuned / "tokenizer.json", truncation=TRUNCATION),
    "num_hidden_layers": lambda tuned: edit_json(tuned / "config.json", num_hidden_layers=3),
    "tie_word_embeddings": lambda tuned: edit_json(tuned / "config.json", tie_word_embeddings=True),
    "repetition_penalty": lambda tuned: edit_json(tuned / "generation_config.json", repetition_penalty=0.5),
    "no tokenizer": lambda tuned: (tuned / "tokenizer.json").unlink(),
    "stale copy": stale_weights,
}


@pytest.mark.parametrize("fault", FAULTS)
def test_each_fault_takes_one_change(retcal, workshop, fault):
    base = write_base(workshop / "base")
    tuned = write_tune(workshop / "tuned", base)
    weights = (tuned / "model.safetensors").read_bytes()
    FAULTS[fault](tuned)
    copy = mended(retcal, base, tuned)
    (change,) = copy.changes
    assert fault in change
    assert [path.read_bytes() for path in copy.path.glob("*.safetensors")] == [weights]


def test_a_new_template_that_is_sound_stays(retcal, workshop):
    base = write_base(workshop / "base")
    tuned = write_tune(workshop / "tuned", base)
    own = TEMPLATE.replace("{{ message.role }}:", "### {{ message.role }}:")
    (tuned / "chat_template.jinja").write_text(own)
    edit_json(tuned / "generation_config.json", eos_token_id=PAD)
    assert (mended(retcal, base, tuned).path / "chat_template.jinja").read_text() == own


def test_what_cannot_be_known_is_said_and_nothing_is_written(retcal, workshop):
    base = write_base(workshop / "base")
    tuned = write_tune(workshop / "tuned", base)
    (tuned / "chat_template.jinja").write_text(FOREIGN)
    done = retcal("fix", base, tuned, "--out", "fixed", code=1)
    assert "cannot know the template that it was trained on" in done.out
    assert not list(workshop.glob("*fixed*"))

    (tuned / "chat_template.jinja").write_text(TEMPLATE)
    stale_weights(tuned)
    shutil.copy(write_model(workshop / "other", seed=3, num_hidden_layers=4) / "model.safetensors", tuned)
    with pytest.raises(Unknowable, match="its right weights"):
        mended(retcal, base, tuned)


@pytest.mark.parametrize(
    "settings",
    [
        {"tokenizer.chat_template": None},
        {"tokenizer.ggml.add_eos_token": True},
        {"tokenizer.ggml.eos_token_id": 100},
    ],
)
def test_a_gguf_files_metadata_is_mended_and_its_tensors_stay(retcal, workshop, settings):
    write_tiny_model(base := workshop / "base")
    broken = edit_gguf(base / GGUF_NAME, workshop / "broken.gguf", settings)
    copy = mended(retcal, base, broken)
    copies.publish(copy.path, workshop / "fixed.gguf", {"repair.json": b"{}"})

    sound, fixed = read_gguf(base / GGUF_NAME), read_gguf(workshop / "fixed.gguf")
    (key,) = settings
    assert (fixed.settings[key], len(copy.changes)) == (sound.settings.get(key, False), 1)
    assert all(
        one.data.tobytes() == fixed.tensors[name].data.tobytes() for name, one in sound.tensors.items()
    )
    assert (workshop / "fixed.retcal/repair.json").exists()
