"""The embedded engine, which runs on a CPU or a GPU with no further install."""

import gc
import weakref
from collections.abc import Callable, Sequence
from functools import cache
from importlib.metadata import version
from typing import Any

import torch

from retcal_assets.engines.adapters import adapter_digest, apply_adapter, only_adds
from retcal_assets.engines.chat import Chat
from retcal_assets.engines.loading import auto_class, load_model, read_config
from retcal_assets.engines.protocol import EngineSpec, Generation, Reading
from retcal_assets.engines.runaway import is_watched
from retcal_assets.engines.transformers.linear import fold_adapter, prepack
from retcal_assets.engines.transformers.packed import PackedDecoder, Prefixes, can_pack
from retcal_assets.engines.transformers.plain import PlainDecoder
from retcal_assets.engines.transformers.sampling import Sampler
from retcal_assets.errors import RetcalError
from retcal_assets.tasks import Prompt

_TOP_TOKENS = 4096


class TransformersEngine:
    def __init__(self, spec: EngineSpec, device: str) -> None:
        self._device = device
        self._load(spec)

    def swap(self, spec: EngineSpec) -> bool:
        """Adapters share their base. Any other model is loaded anew, once the last is seen to be gone."""
        if self._shares_base_with(spec):
            if self._adapter:
                self._adapter.unload()
            if _inventory(self._model) != self._base:
                return False
            self._adapt(spec)
            return True
        gone = weakref.ref(self._model.get_input_embeddings())
        del self._model, self._adapter, self._decoder, self._prefixes
        gc.collect()
        _empty_cache(self._device)
        # Python would keep the first checkpoint's own code.
        if gone() is not None or spec.trust_remote_code:
            return False
        self._load(spec)
        return True

    def _shares_base_with(self, spec: EngineSpec) -> bool:
        old = self._spec
        if not spec.watch or (spec.watch, spec.dtype, spec.quantization) != (
            old.watch,
            old.dtype,
            old.quantization,
        ):
            return False
        return bool(self._base) and _comes_off(spec) and auto_class(spec, self._config) is self._class

    def _load(self, spec: EngineSpec) -> None:
        chat, apart = Chat(spec), _comes_off(spec)
        self._config = read_config(spec)
        self._class = auto_class(spec, self._config)
        self._model = model = load_model(spec, _device_map(self._device), with_adapter=not apart)
        self._packs = can_pack(model)
        if self._packs and not hasattr(model, "hf_quantizer"):
            prepack(model, keep_weights=not apart)
        self._base = _inventory(model) if apart else None
        self._prefixes: Prefixes = {}
        self._adapt(spec, chat)

    def _adapt(self, spec: EngineSpec, chat: Chat | None = None) -> None:
        """All that belongs to one arm is made anew here, but for the prefixes of the very same adapter."""
        self._spec, self._chat, model = spec, chat or Chat(spec), self._model
        self._adapter: Any = None
        if spec.adapter and self._base:
            self._adapter = apply_adapter(model, spec.adapter, spec.model)
            fold_adapter(model.eval())
        trained = getattr(model.config.get_text_config(), "max_position_embeddings", None)
        self._context = min(filter(None, (trained, spec.max_model_len)), default=None)
        self._vocabulary = model.get_input_embeddings().weight.shape[0]
        self._decoder: PackedDecoder | PlainDecoder
        if self._packs:
            digest = adapter_digest(spec.adapter) if spec.adapter else None
            self._decoder = PackedDecoder(model, self._chat.stop_ids, spec.batch_size, self._prefixes, digest)
        else:
            self._decoder = PlainDecoder(model, self._chat.stop_ids, spec.batch_size)

    def versions(self) -> dict[str, str]:
        names = ["torch", "transformers", "tokenizers"]
        if self._spec.adapter:
            names.append("peft")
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
                written = iter(
                    self._decoder.decode(encoded, limits, advance, sampler, list(map(is_watched, asked)))
                )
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
        @cache  # Continuations of one token, such as letters, share a pass.
        def scores(ids: tuple[int, ...], kept: int) -> torch.Tensor:
            return self._decoder.logits(list(ids), kept).float().log_softmax(-1)

        values = []
        for ids, start in self._chat.continued(prompt):
            length = len(ids) - start
            values.append(float(scores(tuple(ids[:-1]), length)[range(length), ids[start:]].sum()))
        advance(1)
        return self._chat.ranking(prompt, values)


def _comes_off(spec: EngineSpec) -> bool:
    return not spec.adapter or only_adds(spec.adapter)


def _inventory(model: Any) -> list[object]:
    """Changes if a module or a tensor is replaced, or a tensor is written to."""
    tensors = [(name, each.data_ptr(), each._version) for name, each in model.named_parameters()]
    return [*tensors, *((name, id(module)) for name, module in model.named_modules())]


def _device_map(device: str) -> str:
    """This process sees only the cards that were claimed for it, numbered from zero."""
    if device == "cpu":
        return device
    backend = torch.backends.mps if device == "mps" else torch.cuda
    if not backend.is_available():
        raise RetcalError(f"torch {torch.__version__} finds no GPU to use as {device}. Try --devices cpu.")
    if device == "mps":
        return device
    return "balanced" if "," in device else "cuda:0"


def _empty_cache(device: str) -> None:
    if device == "mps":
        torch.mps.empty_cache()
    else:
        torch.cuda.empty_cache()
