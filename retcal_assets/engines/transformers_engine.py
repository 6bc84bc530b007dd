"""The embedded engine, which runs on a CPU or a GPU with no further install."""

from collections.abc import Callable, Sequence
from functools import cache
from importlib.metadata import version

import torch

from retcal_assets.engines.chat import Chat
from retcal_assets.engines.linear import prepack
from retcal_assets.engines.loading import load_model
from retcal_assets.engines.packed import PackedDecoder, can_pack
from retcal_assets.engines.plain import PlainDecoder
from retcal_assets.engines.protocol import EngineSpec, Generation, Reading
from retcal_assets.engines.sampling import Sampler
from retcal_assets.errors import RetcalError
from retcal_assets.tasks import Prompt

_TOP_TOKENS = 4096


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
        if decoder is PackedDecoder and not hasattr(model, "hf_quantizer"):
            prepack(model, keep_weights=spec.adapter is not None)
        self._decoder = decoder(model, self._chat.stop_ids, spec.batch_size)

    def versions(self) -> dict[str, str]:
        names = ["torch", "transformers", "tokenizers", *(["peft"] if self._spec.adapter else [])]
        return {name: version(name) for name in names}

    def check(self, prompts: Sequence[Prompt]) -> None:
        self._chat.check(prompts, self._context, self._vocabulary)

    def generate(self, prompts: Sequence[Prompt], advance: Callable[[int], None]) -> list[Generation]:
        self.check(prompts)
        asked = [prompt for prompt in prompts if not prompt.continuations]
        encoded, limits = list(map(self._chat.encode, asked)), list(map(self._chat.limit, asked))
        sampler = Sampler(self._spec, [prompt.seed for prompt in asked]) if self._spec.temperature else None
        try:
            with torch.inference_mode():
                written = iter(self._decoder.decode(encoded, limits, advance, sampler))
                return [
                    self._rank(prompt, advance)
                    if prompt.continuations
                    else self._chat.generation(prompt, next(written))
                    for prompt in prompts
                ]
        except torch.OutOfMemoryError as error:
            raise RetcalError("The device ran out of memory. Lower batch_size under [engine].") from error

    @torch.inference_mode()
    def read(self, replies: Sequence[tuple[Prompt, str]], advance: Callable[[int], None]) -> list[Reading]:
        readings = []
        for start, ids in (self._chat.followed(*each) for each in replies):
            scores = self._decoder.logits(start + ids[:-1], len(ids)).float().log_softmax(-1)
            values, top = scores.topk(min(_TOP_TOKENS, scores.shape[-1]))
            readings.append(self._chat.reading(ids, top.int().cpu().numpy(), values.cpu().numpy()))
            advance(1)
        return readings

    def _rank(self, prompt: Prompt, advance: Callable[[int], None]) -> Generation:
        # Continuations of one token, such as letters, share a pass.
        scores = cache(lambda ids, kept: self._decoder.logits(list(ids), kept).float().log_softmax(-1))
        values = [
            float(scores(tuple(ids[:-1]), len(ids) - start)[range(len(ids) - start), ids[start:]].sum())
            for ids, start in self._chat.continued(prompt)
        ]
        advance(1)
        return self._chat.ranking(prompt, values)


def _device_map(device: str) -> str | None:
    """This process sees only the cards that were claimed for it, numbered from zero."""
    if not device.startswith("cuda"):
        return None if device == "cpu" else device
    if not torch.cuda.is_available():
        raise RetcalError(f"torch {torch.__version__} finds no GPU to use as {device}.")
    return "balanced" if "," in device else "cuda:0"
