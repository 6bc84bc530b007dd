"""Putting a LoRA adapter on a transformers model, so that it is the model that was trained or an error."""

import re
import warnings
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open

from retcal_assets.errors import RetcalError
from retcal_assets.models.composite import tree_digest
from retcal_assets.models.layout import ADAPTER_CONFIG, ADAPTER_WEIGHTS, read_header, read_object
from retcal_assets.models.manifests import hash_files
from retcal_assets.names import listing

# The other values of init_lora_weights take a part out of the base, which the adapter does not record.
_PLAIN_INITS = ("true", "false", "gaussian", "eva", "orthogonal", "mica", "nora")
# For these peft takes out the same part again. The rest need chance, data or a quantizer to find it.
_REPEATABLE_INITS = ("pissa", "olora")
# With resized embeddings peft saves these twice, and loads them by their other names.
_SECOND_COPY = re.compile(
    r"\.modules_to_save\.(weight|bias)$|\.lm_head\.token_adapter\.trainable_tokens_delta$"
)
_MATRIX = re.compile(r"\.lora_[AB]\.weight$")
_MORE_THAN_LORA = (
    "modules_to_save",
    "trainable_token_indices",
    "layer_replication",
    "target_parameters",
    "use_dora",
)


def check_init(adapter: Path, also: tuple[str, ...] = ()) -> None:
    """Raise if the adapter was trained on a changed base, unless its init is one of `also`."""
    init = read_object(adapter / ADAPTER_CONFIG).get("init_lora_weights") or False
    if str(init).lower() not in _PLAIN_INITS + also:
        raise RetcalError(
            f"The adapter {adapter} was trained on a base that init_lora_weights = {init!r} had changed, "
            "and this engine cannot repeat that change. From the training run, save the merged model, or "
            "a plain LoRA (peft's path_initial_model_for_weight_conversion). If the pinned base is the "
            f"changed one, set init_lora_weights to true in {ADAPTER_CONFIG}."
        )


def only_adds(adapter: Path) -> bool:
    """Whether it leaves its base's weights as they are, and needs only their shapes."""
    config = read_object(adapter / ADAPTER_CONFIG)
    _, names = read_header(adapter / ADAPTER_WEIGHTS)
    init = str(config.get("init_lora_weights") or False).lower()
    if init not in ("true", "false", "gaussian"):
        return False
    if any(config.get(setting) for setting in _MORE_THAN_LORA):
        return False
    return all(_MATRIX.search(name) for name in names)


def adapter_digest(adapter: Path) -> str:
    """Of all that an adapter's effect on its base depends on."""
    return tree_digest(hash_files(adapter, [ADAPTER_CONFIG, ADAPTER_WEIGHTS]))


def apply_adapter(model: Any, adapter: Path, base: Path) -> Any:
    """Changes `model`, and returns peft's wrapper, which can take the adapter off again."""
    from peft import PeftConfig, PeftModel

    check_init(adapter, also=_REPEATABLE_INITS)
    _refuse_untrained(adapter / ADAPTER_WEIGHTS)
    complaint = f"The adapter {adapter} does not apply to its base {base}"
    config = PeftConfig.from_pretrained(str(adapter))
    if getattr(config, "alora_invocation_tokens", None):
        raise RetcalError(f"{complaint}: an activated LoRA leaves prompts without its trigger to the base.")
    config.inference_mode = True
    trained_tokens = getattr(config, "trainable_token_indices", None)
    added = _resize(model, _vocabulary(model, adapter, trained_tokens))
    try:
        wrapped = PeftModel(model, config)
        # It warns once per tensor of a model without weights, and of what is raised below.
        with warnings.catch_warnings(action="ignore"):
            report = wrapped.load_adapter(str(adapter), "default", torch_device="cpu")
    except (ValueError, RuntimeError, KeyError) as error:
        if isinstance(error, torch.OutOfMemoryError):
            raise
        raise RetcalError(f"{complaint}: {' '.join(str(error).split())[:300]}") from error
    unused = [name for name in report.unexpected_keys if not _SECOND_COPY.search(name)]
    refuse_tensors(complaint, {"without a place in the base": unused, "missing": report.missing_keys})
    # Left unmerged: in 16 bits, adding a small update to a large weight rounds much of it away.
    model = wrapped.get_base_model()
    if added and not _has_weights_for(model, added):
        raise RetcalError(
            f"{complaint}: it adds {len(added)} tokens, and lacks input or output embeddings for them. "
            "Save it again with save_embedding_layers=True."
        )
    return wrapped


def _vocabulary(model: Any, adapter: Path, trained: list[int] | dict[str, list[int]] | None) -> int:
    """The number of tokens in training: that of the embeddings saved, or enough for the tokens trained."""
    saved = _saved_embedding_rows(model, adapter)
    if saved:
        return max(saved)
    size = len(model.get_input_embeddings().weight)
    # peft takes one list of tokens, or a list for each layer.
    groups = trained.values() if isinstance(trained, dict) else [trained or []]
    for tokens in groups:
        size = max(size, max(tokens, default=0) + 1)
    return size


def _saved_embedding_rows(model: Any, adapter: Path) -> list[int]:
    """Of each whole matrix of input or output embeddings that was saved with the adapter."""
    layers = model.get_input_embeddings(), model.get_output_embeddings()
    paths = [path for path, module in model.named_modules() if module in layers]
    names = "|".join(path.rpartition(".")[2] for path in paths)
    whole = re.compile(rf"\.({names})(\.token_adapter|\.base_layer|\.original_module)*\.weight$")
    _, tensors = read_header(adapter / ADAPTER_WEIGHTS)
    return [tensors[name]["shape"][0] for name in tensors if whole.search(name)]


def _resize(model: Any, vocabulary: int) -> range:
    """Returns the ids added. Their weights are NaN rather than random, to show if the adapter sets none."""
    known = len(model.get_input_embeddings().weight)
    if vocabulary != known:
        before = {name: weight.shape for name, weight in model.named_parameters()}
        model.resize_token_embeddings(vocabulary, mean_resizing=False)
        for name, weight in model.named_parameters():
            if weight.shape != before.get(name):
                weight.data[known:] = torch.nan
    return range(known, vocabulary)


def _has_weights_for(model: Any, tokens: range) -> bool:
    head = model.get_output_embeddings()
    with torch.no_grad():
        embedded = model.get_input_embeddings()(torch.tensor([tokens], device=model.device))
        scores = head(head.weight.new_zeros(1, 1, head.weight.shape[1]))
    return not (embedded.isnan().any() or scores.isnan().any())


def _refuse_untrained(path: Path) -> None:
    """LoRA's B matrices start at zero, and while they stay so the adapter is its base."""
    with safe_open(path, "pt") as tensors:
        names = tensors.keys()
        if not any(tensors.get_tensor(name).any() for name in names if ".lora_A." not in name):
            raise RetcalError(
                f"{path}: the adapter does not apply any change: its lora_B weights are zero or absent. "
                "It is untrained or was saved wrongly."
            )


def refuse_tensors(complaint: str, kinds: dict[str, Any]) -> None:
    """Raise if any kind of misfit has tensors' names."""
    found = []
    for kind, names in kinds.items():
        if names:
            found.append(f"{kind}: {listing(sorted(names), 3)}")
    if found:
        raise RetcalError(f"{complaint} ({'; '.join(found)}).")
