"""What vLLM cannot run, told from the files and without importing it."""

import re
from pathlib import Path

from retcal_assets.errors import RetcalError
from retcal_assets.models.layout import ADAPTER_CONFIG, ADAPTER_WEIGHTS, read_header, read_object
from retcal_assets.names import listing

ADVICE = "Merge it into its base, or use --engine transformers."
_LORA_RANKS = (8, 16, 32, 64, 128, 256, 320, 512)
_LORA_MATRIX = re.compile(r"\.lora_(embedding_)?[AB](\.weight)?$")
# peft repeats the change that these make to the base, and vLLM does not.
_CHANGES_THE_BASE = ("pissa", "olora")


def suits_vllm(quantization: str | None, adapter: Path | None) -> bool:
    """False for a model or an adapter that only transformers runs."""
    try:
        refuse_quantization(quantization)
        if adapter is None:
            return True
        refuse_whole_weights(adapter)
        lora_rank(adapter)
        return read_object(adapter / ADAPTER_CONFIG).get("init_lora_weights") not in _CHANGES_THE_BASE
    except (RetcalError, OSError):
        return False


def refuse_quantization(method: str | None) -> None:
    if method == "bitsandbytes":
        raise RetcalError("It is quantized with bitsandbytes, which vLLM lacks. Use --engine transformers.")


def refuse_whole_weights(adapter: Path) -> None:
    """vLLM skips embeddings that were saved with an adapter, though training may have changed them."""
    _, tensors = read_header(adapter / ADAPTER_WEIGHTS)
    whole = [name for name in tensors if not _LORA_MATRIX.search(name)]
    if whole:
        raise RetcalError(
            f"The adapter {adapter} does not apply in vLLM, which takes only LoRA matrices and not "
            f"{listing(whole, 3)}. {ADVICE}"
        )


def lora_rank(adapter: Path) -> int:
    """The smallest rank that vLLM offers and the adapter fits in."""
    config = read_object(adapter / ADAPTER_CONFIG)
    by_module = config.get("rank_pattern") or {}
    rank = max([config.get("r", 8), *by_module.values()])
    if rank > _LORA_RANKS[-1]:
        raise RetcalError(f"{adapter} has rank {rank}, and vLLM stops at {_LORA_RANKS[-1]}. {ADVICE}")
    return next(offered for offered in _LORA_RANKS if offered >= rank)
