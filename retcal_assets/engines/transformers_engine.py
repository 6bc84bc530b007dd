"""The embedded engine, which runs on a CPU or a GPU with no further install."""

from collections.abc import Callable, Sequence
from importlib.metadata import version

import torch

from retcal_assets.engines.chat import Chat
from retcal_assets.engines.linear import prepack
from retcal_assets.engines.loading import load_model
from retcal_assets.engines.packed import PackedDecoder, can_pack
from retcal_assets.engines.plain import PlainDecoder
from retcal_assets.engines.protocol import EngineSpec, Generation
from retcal_assets.errors import RetcalError
from retcal_assets.tasks import Prompt


class TransformersEngine:
    def __init__(self, spec: EngineSpec, device: str) -> None:
        if spec.quantization:
            raise RetcalError(
                f"quantization = {spec.quantization!r} needs the vllm engine. The transformers engine runs "
                "a checkpoint as it was saved, quantized or not."
            )
        self._spec = spec
        self._chat = Chat(spec)
        model = load_model(spec, _device_map(device))
        trained = getattr(model.config.get_text_config(), "max_position_embeddings", None)
        self._context = min(filter(None, (trained, spec.max_model_len)), default=None)
        self._vocabulary = model.get_input_embeddings().weight.shape[0]
        decoder = PackedDecoder if can_pack(model) else PlainDecoder
        if decoder is PackedDecoder:
            prepack(model, keep_weights=spec.adapter is not None)
        self._decoder = decoder(model, self._chat.stop_ids, spec.batch_size)

    def versions(self) -> dict[str, str]:
        names = ["torch", "transformers", "tokenizers", *(["peft"] if self._spec.adapter else [])]
        return {name: version(name) for name in names}

    def check(self, prompts: Sequence[Prompt]) -> None:
        self._chat.check(prompts, self._context, self._vocabulary)

    def generate(self, prompts: Sequence[Prompt], advance: Callable[[int], None]) -> list[Generation]:
        self.check(prompts)
        encoded, limits = list(map(self._chat.encode, prompts)), list(map(self._chat.limit, prompts))
        try:
            with torch.inference_mode():
                written = self._decoder.decode(encoded, limits, advance)
        except torch.OutOfMemoryError as error:
            raise RetcalError("The device ran out of memory. Lower batch_size under [engine].") from error
        return [self._chat.generation(*pair) for pair in zip(prompts, written, strict=True)]


def _device_map(device: str) -> str | None:
    """This process sees only the cards that were claimed for it, numbered from zero."""
    if not device.startswith("cuda"):
        return None if device == "cpu" else device
    if not torch.cuda.is_available():
        raise RetcalError(f"torch {torch.__version__} finds no GPU to use as {device}.")
    return "balanced" if "," in device else "cuda:0"
