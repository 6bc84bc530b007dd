import pytest
import torch
from safetensors.torch import load_file, save_file

from retcal_assets.errors import RetcalError
from retcal_assets.models import pin
from retcal_assets.models.rounding import write_rounded_copy
from retcal_assets_tests.models import write_stand_in


def write_source(folder, dtype=torch.float32):
    weights = torch.randn(2, 16, 300, generator=torch.Generator().manual_seed(0)).to(dtype)
    weights[0, 0] = 0
    tensors = {"mlp.up_proj.weight": weights[0].clone(), "embed_tokens.weight": weights[1].clone()}
    save_file(tensors, write_stand_in(folder) / "model.safetensors")
    return tensors


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize(("bits", "top"), [(4, 7), (8, 127)])
def test_projections_are_rounded_row_by_row(tmp_path, dtype, bits, top):
    source = write_source(tmp_path / "source", dtype)
    write_rounded_copy(tmp_path / "source", tmp_path / "copy", bits)
    copy = load_file(tmp_path / "copy" / "model.safetensors")
    weights = source["mlp.up_proj.weight"].float()
    step = weights.abs().amax(1, keepdim=True) / top
    assert torch.equal(copy["mlp.up_proj.weight"], ((weights / step).round() * step).nan_to_num().to(dtype))
    assert torch.equal(copy["embed_tokens.weight"], source["embed_tokens.weight"])


def test_copies_repeat_and_never_replace_something_else(tmp_path):
    write_source(tmp_path / "source")
    for name in ("a", "b", "b"):
        write_rounded_copy(tmp_path / "source", tmp_path / name, 4)
    with pytest.raises(RetcalError, match="already exists"):
        write_rounded_copy(tmp_path / "source", tmp_path / "b", 8)
    assert len({pin(str(tmp_path / name), home=tmp_path).tree_sha256 for name in "ab"}) == 1
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "b", "source"]


def test_a_model_without_projections_is_not_copied_unchanged(tmp_path):
    with pytest.raises(RetcalError, match="no floating-point projection"):
        write_rounded_copy(write_stand_in(tmp_path / "source"), tmp_path / "copy", 4)
    assert not (tmp_path / "copy").exists()
