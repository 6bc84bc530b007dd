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
from retcal_assets.engines.private_torch import times_written
from retcal_assets.engines.protocol import EngineSpec, Generation, Reading
from retcal_assets.engines.runaway import is_watched
from retcal_assets.engines.transformers.continuous import ContinuousDecoder, can_refill
from retcal_assets.engines.transformers.drafts import Drafts
from retcal_assets.engines.transformers.linear import fold_adapter, prepack, unfold_adapter
from retcal_assets.engines.transformers.memory import release_freed_memory
from retcal_assets.engines.transformers.packed import PackedDecoder, Prefixes, can_pack
from retcal_assets.engines.transformers.plain import PlainDecoder
from retcal_assets.engines.transformers.sampling import sampler_for
from retcal_assets.engines.transformers.seeing import Seeing
from retcal_assets.errors import RetcalError
from retcal_assets.tasks import Prompt

_TOP_TOKENS = 4096


class TransformersEngine:
    def __init__(self, spec: EngineSpec, device: str) -> None:
        self._device = device
        self._drafts = Drafts()
        self._load(spec)

    def swap(self, spec: EngineSpec) -> bool:
        """Adapters share their base. Any other model is loaded anew, once the last is seen to be gone."""
        if self._shares_base_with(spec):
            if self._adapter:
                unfold_adapter(self._model, self._folded)
                self._adapter.unload()
            if _inventory(self._model) != self._base_inventory:
                return False
            self._adapt(spec, Chat(spec))
            return True
        embeddings = weakref.ref(self._model.get_input_embeddings())
        del self._model, self._adapter, self._folded, self._decoder, self._prefixes, self._seeing
        gc.collect()
        _empty_cache(self._device)
        if embeddings() is not None:  # Something still holds the last model, and so its memory.
            return False
        if spec.trust_remote_code:  # Python would keep the first checkpoint's own code.
            return False
        self._load(spec)
        return True

    def _shares_base_with(self, spec: EngineSpec) -> bool:
        old = self._spec
        same_files = bool(spec.watch) and spec.watch == old.watch
        same_precision = spec.dtype == old.dtype and spec.quantization == old.quantization
        if not (same_files and same_precision and self._base_inventory):
            return False
        return _leaves_base_intact(spec) and auto_class(spec, self._config) is self._class

    def _load(self, spec: EngineSpec) -> None:
        chat = Chat(spec)  # First, since a bad tokenizer or template needs no weights to show.
        reusable = _leaves_base_intact(spec)
        self._config = read_config(spec)
        self._class = auto_class(spec, self._config)
        self._model = load_model(spec, _device_map(self._device), with_adapter=not reusable)
        self._packs = can_pack(self._model)
        if self._packs and not hasattr(self._model, "hf_quantizer"):
            prepack(self._model, keep_weights=not reusable)
        self._base_inventory = _inventory(self._model) if reusable else None
        self._prefixes: Prefixes = {}
        self._adapt(spec, chat)

    def _adapt(self, spec: EngineSpec, chat: Chat) -> None:
        """All that belongs to one arm is made anew here, but for drafts and the very same adapter's prefixes."""
        model = self._model
        self._spec = spec
        self._chat = chat
        self._seeing: Seeing | None = None
        self._adapter: Any = None
        self._folded: dict[str, torch.nn.Module] = {}
        if spec.adapter and self._base_inventory:
            self._adapter = apply_adapter(model, spec.adapter, spec.model)
            self._folded = fold_adapter(model.eval())
        trained = getattr(model.config.get_text_config(), "max_position_embeddings", None)
        self._context = min(filter(None, (trained, spec.max_model_len)), default=None)
        self._vocabulary = model.get_input_embeddings().weight.shape[0]
        self._decoder: PackedDecoder | PlainDecoder
        if self._packs:
            digest = adapter_digest(spec.adapter) if spec.adapter else None
            self._drafts.change_model()
            self._decoder = PackedDecoder(
                model, chat.stop_ids, spec.batch_size, self._prefixes, digest, self._drafts
            )
        elif can_refill(model):
            self._decoder = ContinuousDecoder(model, chat.stop_ids, spec.batch_size)
        else:
            self._decoder = PlainDecoder(model, chat.stop_ids, spec.batch_size)

    def versions(self) -> dict[str, str]:
        names = ["torch", "transformers", "tokenizers"]
        if self._spec.adapter:
            names.append("peft")
        return {name: version(name) for name in names}

    def check(self, prompts: Sequence[Prompt]) -> None:
        self._chat.check(prompts, self._context, self._vocabulary)

    def generate(self, prompts: Sequence[Prompt], advance: Callable[[int], None]) -> list[Generation]:
        self.check(prompts)
        try:
            if not self._seeing and any(prompt.images for prompt in prompts):
                self._seeing = Seeing(self._spec, self._model, self._chat, self._context)
            return self._generate(prompts, advance)
        except torch.OutOfMemoryError as error:
            raise RetcalError("The device ran out of memory. Lower batch_size under [engine].") from error
        finally:
            release_freed_memory()

    @torch.inference_mode()
    def _generate(self, prompts: Sequence[Prompt], advance: Callable[[int], None]) -> list[Generation]:
        asked = [prompt for prompt in prompts if not prompt.continuations and not prompt.images]
        encoded = [self._chat.encode(prompt) for prompt in asked]
        limits = [self._chat.limit(prompt) for prompt in asked]
        watched = [is_watched(prompt) for prompt in asked]
        sampler = sampler_for(self._spec, asked, encoded, self._chat.stop_ids)
        written = iter(self._decoder.decode(encoded, limits, advance, sampler, watched))
        generations = []
        for prompt in prompts:
            if prompt.images:
                generations.append(self._look(prompt, advance))
            elif prompt.continuations:
                generations.append(self._rank(prompt, advance))
            else:
                generations.append(self._chat.generation(prompt, next(written)))
        return generations

    @torch.inference_mode()
    def read(self, replies: Sequence[tuple[Prompt, str]], advance: Callable[[int], None]) -> list[Reading]:
        readings = []
        for prompt, reply in replies:
            start, ids = self._chat.followed(prompt, reply)
            scores = self._decoder.logits(start + ids[:-1], len(ids)).float().log_softmax(-1)
            values, top = scores.topk(min(_TOP_TOKENS, scores.shape[-1]))
            readings.append(self._chat.reading(ids, top.int().cpu().numpy(), values.cpu().numpy()))
            advance(1)
        return readings

    def _look(self, prompt: Prompt, advance: Callable[[int], None]) -> Generation:
        assert self._seeing
        return self._seeing.answer(prompt, advance)

    def _rank(self, prompt: Prompt, advance: Callable[[int], None]) -> Generation:
        @cache  # Continuations of one token, such as letters, share a pass.
        def scores(ids: tuple[int, ...], kept: int) -> torch.Tensor:
            return self._decoder.logits(list(ids), kept).float().log_softmax(-1)

        values = []
        for ids, start in self._chat.continued(prompt):
            length = len(ids) - start
            logprobs = scores(tuple(ids[:-1]), length)
            of_continuation = logprobs[range(length), ids[start:]]
            values.append(float(of_continuation.sum()))
        advance(1)
        return self._chat.ranking(prompt, values)


def _leaves_base_intact(spec: EngineSpec) -> bool:
    return not spec.adapter or only_adds(spec.adapter)


def _inventory(model: Any) -> list[object]:
    """Changes if a module or a tensor is replaced, or a tensor is written to."""
    tensors = [(name, weight.data_ptr(), times_written(weight)) for name, weight in model.named_parameters()]
    modules = [(name, id(module)) for name, module in model.named_modules()]
    return [*tensors, *modules]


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
    elif device == "cpu":
        release_freed_memory()
    else:
        torch.cuda.empty_cache()
