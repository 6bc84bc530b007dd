"""The engine for GPUs. vLLM is given token ids and gives token ids; `Chat` does the rest."""

import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from importlib.metadata import version
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import vllm
from vllm.inputs import tokens_input
from vllm.lora.request import LoRARequest
from vllm.platforms import current_platform
from vllm.sampling_params import RepetitionDetectionParams, RequestOutputKind

from retcal_assets.engines import runaway
from retcal_assets.engines.adapters import check_init
from retcal_assets.engines.chat import Chat
from retcal_assets.engines.loading import check_adapter, refuse_missing
from retcal_assets.engines.protocol import EngineSpec, Generation, Reading
from retcal_assets.engines.vllm.adapters import as_vllm_reads_it
from retcal_assets.engines.vllm.arguments import llm_arguments, memory_arguments
from retcal_assets.engines.vllm.limits import ADVICE, refuse_quantization, refuse_whole_weights
from retcal_assets.errors import RetcalError
from retcal_assets.models.layout import MODEL_CONFIG, quantization_of, read_object, tensor_shapes
from retcal_assets.names import listing
from retcal_assets.tasks import Prompt, Sampling

_TOP_TOKENS = 20
"""The most that vLLM gives by default."""
_NO_EFFECT = {"_name_or_path", "transformers_version", "use_cache"}


class VllmEngine:
    def __init__(self, spec: EngineSpec, device: str) -> None:
        if current_platform.is_cpu() != (device == "cpu"):
            raise RetcalError(f"This build of vLLM cannot run on {device}. Use the transformers engine.")
        self._device = device
        # An id that was used before would serve the adapter that had it.
        self._adapter_ids = count(1)
        self._arguments = self._prepare(spec)
        # The model's path is part of the key of vLLM's compile cache, and the staged folder is new each time.
        os.chdir(spec.model.parent)
        self._llm = vllm.LLM(model=f"./{spec.model.name}", **(memory_arguments(device) | self._arguments))
        if device == "cpu":
            _unlink_worker_memory()
        self._engine = self._llm.llm_engine
        self._form = _form(spec)
        self._adapter = self._add_adapter(spec.adapter) if spec.adapter else None

    def swap(self, spec: EngineSpec) -> bool:
        """To another adapter on the same base, or to other weights of the very same form."""
        old = self._spec
        running = self._arguments
        wanted = self._prepare(spec)
        if any(running.get(key) != wanted[key] for key in wanted.keys() - {"max_lora_rank"}):
            return False
        if wanted.get("max_lora_rank", 0) > running.get("max_lora_rank", 0):
            return False
        if spec.watch and spec.watch == old.watch:
            if self._adapter and not self._engine.remove_lora(self._adapter.lora_int_id):
                return False
            self._adapter = self._add_adapter(spec.adapter) if spec.adapter else None
            return True
        if spec.quantization or quantization_of(spec.model) or spec.trust_remote_code:
            return False
        if running.get("enable_lora") or running.get("cpu_offload_gb") or _form(spec) != self._form:
            return False
        not_replaced = self._llm.collective_rpc("retcal_reload", args=(str(spec.model),))
        return not any(not_replaced)

    def _prepare(self, spec: EngineSpec) -> dict[str, Any]:
        refuse_quantization(quantization_of(spec.model))
        self._spec = spec
        self._chat = Chat(spec)
        arguments = llm_arguments(spec, self._device)
        refuse_missing(spec)
        if spec.adapter:
            check_init(spec.adapter)
            refuse_whole_weights(spec.adapter)
            check_adapter(spec, spec.adapter)
        return arguments

    def _add_adapter(self, folder: Path) -> Any:
        number = next(self._adapter_ids)
        request = LoRARequest(f"arm-{number}", number, str(as_vllm_reads_it(self._spec, folder)))
        complaint = f"The adapter {folder} does not apply to its base {self._spec.model} in vLLM"
        try:
            self._engine.add_lora(request)
        except (ValueError, RuntimeError) as error:
            raise RetcalError(f"{complaint} ({str(error)[:300]}). {ADVICE}") from error
        workers = self._llm.collective_rpc("retcal_ignored_modules", args=(number,))
        # A worker may hold only a part of the model.
        ignored = sorted(set(workers[0]).intersection(*workers))
        if ignored:
            raise RetcalError(f"{complaint}, which would ignore {listing(ignored, 3)}. {ADVICE}")
        return request

    def versions(self) -> dict[str, str]:
        others = {name: version(name) for name in ("torch", "transformers", "tokenizers")}
        return {"vllm": vllm.__version__, **others}

    def check(self, prompts: Sequence[Prompt]) -> None:
        config = self._engine.model_config
        self._chat.check(prompts, config.max_model_len, config.get_vocab_size())

    def generate(self, prompts: Sequence[Prompt], advance: Callable[[int], None]) -> list[Generation]:
        self.check(prompts)
        # Blocks cached from an earlier screen would change this one's batches, and so its rounding.
        self._llm.reset_prefix_cache()
        continued = [self._chat.continued(prompt) if prompt.continuations else [] for prompt in prompts]
        for row, prompt in enumerate(prompts):
            # One request for a reply, or one for each continuation whose likelihood is wanted.
            parts = [ids for ids, _ in continued[row]] or [self._chat.encode(prompt)]
            for part, ids in enumerate(parts):
                self._engine.add_request(
                    f"{row} {part}", tokens_input(ids), self._sampling(prompt), lora_request=self._adapter
                )
        done: dict[int, Generation] = {}
        likelihoods: defaultdict[int, dict[int, float]] = defaultdict(dict)
        while self._engine.has_unfinished_requests():
            before = len(done)
            finished = [output for output in self._engine.step() if output.finished]
            for output in finished:
                row, part = map(int, output.request_id.split())
                written = _written(output, prompts[row])
                if not continued[row]:
                    done[row] = self._chat.generation(prompts[row], written)
                    continue
                found = likelihoods[row]
                ids, start = continued[row][part]
                found[part] = _likelihood(output, ids, start)
                if len(found) == len(continued[row]):
                    done[row] = self._chat.ranking(prompts[row], [found[part] for part in sorted(found)])
            advance(len(done) - before)
        return [done[row] for row in range(len(prompts))]

    def read(self, replies: Sequence[tuple[Prompt, str]], advance: Callable[[int], None]) -> list[Reading]:
        asked = vllm.SamplingParams(max_tokens=1, prompt_logprobs=_TOP_TOKENS, detokenize=False)
        readings = []
        for prompt, reply in replies:
            start, ids = self._chat.followed(prompt, reply)
            (output,) = self._llm.generate(
                tokens_input(start + ids), asked, lora_request=self._adapter, use_tqdm=False
            )
            rows = np.array([_likeliest(place) for place in output.prompt_logprobs[len(start) :]])
            readings.append(self._chat.reading(ids, top=rows[..., 1].astype(int), logprobs=rows[..., 0]))
            advance(1)
        return readings

    def _sampling(self, prompt: Prompt) -> Any:
        spec = self._spec
        sampling = prompt.sampling or Sampling(spec.temperature, spec.top_p)
        sampled = {
            "top_p": sampling.top_p,
            "top_k": sampling.top_k,
            "min_p": sampling.min_p,
            "seed": prompt.seed,
        }
        loops = RepetitionDetectionParams(runaway.LONGEST, runaway.SHORTEST, runaway.TIMES)
        return vllm.SamplingParams(
            temperature=sampling.temperature,
            repetition_penalty=sampling.repetition_penalty,
            **(sampled if sampling.temperature else {}),
            max_tokens=1 if prompt.continuations else self._chat.limit(prompt),
            prompt_logprobs=0 if prompt.continuations else None,
            # vLLM's own choice of stop tokens gives way to the one that both engines share.
            ignore_eos=True,
            stop_token_ids=sorted(self._chat.stop_ids),
            repetition_detection=loops if runaway.is_watched(prompt) else None,
            detokenize=False,
            output_kind=RequestOutputKind.FINAL_ONLY,
        )


def _written(output: Any, prompt: Prompt) -> list[int]:
    completion = output.outputs[0]
    if completion.finish_reason not in ("stop", "length", "repetition"):
        raise RetcalError(f"vLLM gave up on task {prompt.task_id}: {completion.finish_reason}.")
    return list(completion.token_ids)


def _likelihood(output: Any, ids: list[int], start: int) -> float:
    return float(sum(output.prompt_logprobs[place][ids[place]].logprob for place in range(start, len(ids))))


def _likeliest(place: dict[int, Any]) -> list[tuple[float, int]]:
    ranked = [(entry.logprob, token) for token, entry in place.items()]
    return sorted(ranked, reverse=True)[:_TOP_TOKENS]


def _form(spec: EngineSpec) -> object:
    """All that vLLM keeps when it loads other weights."""
    config = read_object(spec.model / MODEL_CONFIG)
    return {key: config[key] for key in config.keys() - _NO_EFFECT}, tensor_shapes(spec.model)


def _unlink_worker_memory() -> None:
    """Parallel CPU workers never unlink their segments. By now all have them mapped, and need no names."""
    for worker in psutil.Process().children():
        for mapping in worker.memory_maps():
            if mapping.path.startswith("/dev/shm/") and "-cpushm" in mapping.path:
                Path(mapping.path).unlink(missing_ok=True)
