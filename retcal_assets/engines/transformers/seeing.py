"""Answering prompts that have pictures, through the model's own processor and vision part."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from transformers import AutoModelForImageTextToText

from retcal_assets.engines.chat import Chat
from retcal_assets.engines.loading import load_model
from retcal_assets.engines.protocol import EngineSpec, Generation
from retcal_assets.engines.runaway import is_watched
from retcal_assets.engines.sight import load_processor
from retcal_assets.engines.transformers.plain import PlainDecoder
from retcal_assets.engines.transformers.sampling import sampler_for
from retcal_assets.errors import RetcalError
from retcal_assets.pictures import open_picture
from retcal_assets.tasks import Prompt

_ONE_TILE = 384
"""In pixels. Some processors enlarge any picture and cut it into a dozen tiles, which adds nothing to a small one."""


class Seeing:
    def __init__(self, spec: EngineSpec, model: Any, chat: Chat, context: int | None) -> None:
        self._spec = spec
        self._chat = chat
        self._context = context
        self._processor = load_processor(spec)
        self._model = model if hasattr(model, "get_image_features") else _with_vision_part(spec, model)
        self._decoder = PlainDecoder(self._model, chat.stop_ids, rows=1)

    def answer(self, prompt: Prompt, advance: Callable[[int], None]) -> Generation:
        if prompt.continuations:
            raise RetcalError(
                f"Task {prompt.task_id} has a picture, so it needs a written reply: use --scorer choice."
            )
        inputs = self._inputs(prompt)
        ids = inputs.pop("input_ids")[0].tolist()
        del inputs["attention_mask"]
        limit = self._chat.limit(prompt)
        if self._context and len(ids) + limit > self._context:
            raise RetcalError(
                f"Task {prompt.task_id} takes {len(ids)} tokens with its pictures, and max_new_tokens is {limit}. "
                f"That does not fit the context of {self._context}."
            )
        sampler = sampler_for(self._spec, [prompt], [ids], self._chat.stop_ids)
        (tokens,) = self._decoder.decode([ids], [limit], advance, sampler, [is_watched(prompt)], inputs)
        return replace(self._chat.generation(prompt, tokens), n_prompt_tokens=len(ids))

    def _inputs(self, prompt: Prompt) -> dict[str, Any]:
        pictures = [open_picture(url) for url in prompt.images]
        options = {}
        are_small = all(max(picture.size) <= _ONE_TILE for picture in pictures)
        if are_small and hasattr(self._processor.image_processor, "do_image_splitting"):
            options["do_image_splitting"] = False
        inputs = self._processor(
            text=[self._chat.text(prompt)],
            images=[pictures],
            add_special_tokens=False,
            return_tensors="pt",
            **options,
        )
        return dict(inputs.to(self._model.device, self._model.dtype))


def _with_vision_part(spec: EngineSpec, language_model: Any) -> Any:
    """The whole model around one that was loaded for text alone, and that has any adapter on it."""
    whole = load_model(spec, "cpu", with_adapter=False, model_class=AutoModelForImageTextToText)
    whole.set_decoder(None)
    whole.to(language_model.device)
    whole.set_decoder(language_model.get_decoder())
    whole.set_output_embeddings(language_model.get_output_embeddings())
    return whole
