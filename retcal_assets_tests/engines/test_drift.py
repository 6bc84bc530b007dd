import pytest
import torch
from transformers import AutoModelForCausalLM

from retcal_assets.engines.chat import Chat
from retcal_assets.engines.transformers.engine import TransformersEngine
from retcal_assets.errors import RetcalError
from retcal_assets.models.rounding import write_rounded_copy
from retcal_assets.stats.drift import divergence
from retcal_assets_tests.engines.support import answer, screen, spec_for
from retcal_assets_tests.models import edit_json, write_int8

PROMPT, REPLY = screen()[0], "a reply to read"


def drift(parent, arm):
    theirs, ours = (
        TransformersEngine(spec_for(m), "cpu").read([(PROMPT, REPLY)], print)[0] for m in (parent, arm)
    )
    rows = zip(theirs.top, theirs.logprobs, ours.top, ours.logprobs, strict=True)
    return [divergence(row[:2], row[2:])[0] for row in rows]


def test_drift_is_zero_for_itself_grows_with_rounding_and_is_torchs_divergence(base, tmp_path):
    for bits in (8, 4):
        write_rounded_copy(base, tmp_path / str(bits), bits)
    none, fine, coarse = (drift(base, arm) for arm in (base, tmp_path / "8", tmp_path / "4"))
    assert max(none) == 0 < 10 * sum(fine) < sum(coarse)
    start, reply = Chat(spec_for(base)).followed(PROMPT, REPLY)
    theirs, ours = (
        AutoModelForCausalLM.from_pretrained(m)(torch.tensor([start + reply]))
        .logits[0, len(start) - 1 : -1]
        .log_softmax(-1)
        for m in (base, tmp_path / "4")
    )
    direct = torch.nn.functional.kl_div(ours, theirs, log_target=True, reduction="none").sum(-1)
    assert coarse == pytest.approx(direct.tolist(), abs=1e-3)


@pytest.mark.parametrize(
    ("method", "named"), [("bitsandbytes", "pip install bitsandbytes"), ("novel", "does not know")]
)
def test_a_quantized_folder_names_what_it_needs(model, method, named):
    edit_json(model / "config.json", quantization_config={"quant_method": method})
    with pytest.raises(RetcalError, match=named):
        answer(spec_for(model))


def test_a_compressed_tensors_folder_answers_as_its_rounded_weights_do(base, tmp_path):
    plain, packed = write_int8(base, tmp_path)
    assert answer(spec_for(packed)) == answer(spec_for(plain))
