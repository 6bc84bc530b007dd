"""The engine for GPUs. vLLM is given token ids and gives token ids; `Chat` does the rest."""

import re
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

from retcal_assets.arms.layout import (
    ADAPTER_CONFIG,
    ADAPTER_WEIGHTS,
    MODEL_CONFIG,
    quantization_of,
    read_header,
    read_object,
    tensor_shapes,
)
from retcal_assets.engines import runaway
from retcal_assets.engines.adapters import check_init
from retcal_assets.engines.chat import Chat
from retcal_assets.engines.loading import check_adapter, refuse_missing
from retcal_assets.engines.protocol import EngineSpec, Generation, Reading
from retcal_assets.engines.vllm_worker import Probe
from retcal_assets.errors import RetcalError
from retcal_assets.names import listing
from retcal_assets.tasks import Prompt

_LORA_RANKS = (8, 16, 32, 64, 128, 256, 320, 512)
_TOP_TOKENS = 20
"""The most that vLLM gives by default."""
_ADVICE = 'Merge it into its base, or set name = "transformers" under [engine].'
_LONGEST_THAT_FITS = -1
_NO_EFFECT = {"_name_or_path", "transformers_version", "use_cache"}
# vLLM's own default is up to 1024, and a hybrid model will not start with fewer cache blocks than that.
_DEFAULT_SEQUENCES = 64
_LORA_MATRIX = re.compile(r"\.lora_(embedding_)?[AB](\.weight)?$")

# Each of these would run files, or decode in a way, that the cell's record does not show.
_RESERVED = {
    "tokenizer",
    "hf_config_path",
    "model_weights",
    "revision",
    "override_generation_config",
    "logits_processors",
    "enable_lora",
}


class VllmEngine:
    def __init__(self, spec: EngineSpec, device: str) -> None:
        if current_platform.is_cpu() != (device == "cpu"):
            raise RetcalError(f"This build of vLLM cannot run on {device}. Use the transformers engine.")
        # An id that was used before would serve the adapter that had it.
        self._device, self._adapter_ids = device, count(1)
        self._arguments = self._prepare(spec)
        self._llm = vllm.LLM(**self._arguments)
        if device == "cpu":
            _unlink_worker_memory()
        self._engine, self._form = self._llm.llm_engine, _form(spec)
        self._adapter = self._add_adapter(spec.adapter) if spec.adapter else None

    def swap(self, spec: EngineSpec) -> bool:
        """To another adapter on the same base, or to other weights of the very same form."""
        old, running = self._spec, self._arguments
        wanted = self._prepare(spec)
        if any(running.get(key) != wanted[key] for key in wanted.keys() - {"model", "max_lora_rank"}):
            return False
        if wanted.get("max_lora_rank", 0) > running.get("max_lora_rank", 0):
            return False
        if spec.watch and spec.watch == old.watch:
            if self._adapter and not self._engine.remove_lora(self._adapter.lora_int_id):
                return False
            self._adapter = self._add_adapter(spec.adapter) if spec.adapter else None
            return True
        altered = spec.quantization or quantization_of(spec.model) or spec.trust_remote_code
        if (
            altered
            or running.get("enable_lora")
            or running.get("cpu_offload_gb")
            or _form(spec) != self._form
        ):
            return False
        return not any(self._llm.collective_rpc("retcal_reload", args=(str(spec.model),)))

    def _prepare(self, spec: EngineSpec) -> dict[str, Any]:
        self._spec, self._chat = spec, Chat(spec)
        arguments = _arguments(spec, self._device)
        refuse_missing(spec)
        if spec.adapter:
            check_init(spec.adapter)
            _refuse_whole_weights(spec.adapter)
            check_adapter(spec, spec.adapter)
        return arguments

    def _add_adapter(self, folder: Path) -> Any:
        number = next(self._adapter_ids)
        request = LoRARequest(f"arm-{number}", number, str(folder))
        complaint = f"The adapter {folder} does not apply to its base {self._spec.model} in vLLM"
        try:
            self._engine.add_lora(request)
        except (ValueError, RuntimeError) as error:
            raise RetcalError(f"{complaint} ({str(error)[:300]}). {_ADVICE}") from error
        workers = self._llm.collective_rpc("retcal_ignored_modules", args=(number,))
        if ignored := sorted(set.intersection(*map(set, workers))):
            raise RetcalError(f"{complaint}, which would ignore {listing(ignored, 3)}. {_ADVICE}")
        return request

    def versions(self) -> dict[str, str]:
        return {"vllm": vllm.__version__} | {n: version(n) for n in ("torch", "transformers", "tokenizers")}

    def check(self, prompts: Sequence[Prompt]) -> None:
        config = self._engine.model_config
        self._chat.check(prompts, config.max_model_len, config.get_vocab_size())

    def generate(self, prompts: Sequence[Prompt], advance: Callable[[int], None]) -> list[Generation]:
        self.check(prompts)
        # Blocks cached from an earlier screen would change this one's batches, and so its rounding.
        self._llm.reset_prefix_cache()
        continued = [self._chat.continued(prompt) if prompt.continuations else [] for prompt in prompts]
        for row, prompt in enumerate(prompts):
            for part, (ids, _) in enumerate(continued[row] or [(self._chat.encode(prompt), 0)]):
                request = f"{row} {part}", tokens_input(ids), self._sampling(prompt)
                self._engine.add_request(*request, lora_request=self._adapter)
        done: dict[int, Generation] = {}
        likelihoods: defaultdict[int, dict[int, float]] = defaultdict(dict)
        while self._engine.has_unfinished_requests():
            before = len(done)
            for output in (output for output in self._engine.step() if output.finished):
                (row, part), completion = map(int, output.request_id.split()), output.outputs[0]
                if completion.finish_reason not in ("stop", "length", "repetition"):
                    raise RetcalError(
                        f"vLLM gave up on task {prompts[row].task_id}: {completion.finish_reason}."
                    )
                if not continued[row]:
                    done[row] = self._chat.generation(prompts[row], list(completion.token_ids))
                    continue
                (ids, start), found = continued[row][part], likelihoods[row]
                found[part] = sum(output.prompt_logprobs[n][ids[n]].logprob for n in range(start, len(ids)))
                if len(found) == len(continued[row]):
                    done[row] = self._chat.ranking(prompts[row], [found[n] for n in sorted(found)])
            advance(len(done) - before)
        return [done[row] for row in range(len(prompts))]

    def read(self, replies: Sequence[tuple[Prompt, str]], advance: Callable[[int], None]) -> list[Reading]:
        readings, asked = [], vllm.SamplingParams(max_tokens=1, prompt_logprobs=_TOP_TOKENS, detokenize=False)
        for start, ids in (self._chat.followed(*each) for each in replies):
            (output,) = self._llm.generate(
                tokens_input(start + ids), asked, lora_request=self._adapter, use_tqdm=False
            )
            rows = np.array(
                [
                    sorted(((each.logprob, id_) for id_, each in place.items()), reverse=True)[:_TOP_TOKENS]
                    for place in output.prompt_logprobs[len(start) :]
                ]
            )
            readings.append(self._chat.reading(ids, rows[..., 1].astype(int), rows[..., 0]))
            advance(1)
        return readings

    def _sampling(self, prompt: Prompt) -> Any:
        spec = self._spec
        sampled = {"temperature": spec.temperature, "top_p": spec.top_p, "seed": prompt.seed}
        loops = RepetitionDetectionParams(runaway.LONGEST, runaway.SHORTEST, runaway.TIMES)
        return vllm.SamplingParams(
            **(sampled if spec.temperature else {"temperature": 0}),
            max_tokens=1 if prompt.continuations else self._chat.limit(prompt),
            prompt_logprobs=0 if prompt.continuations else None,
            # vLLM's own choice of stop tokens gives way to the one that both engines share.
            ignore_eos=True,
            stop_token_ids=sorted(self._chat.stop_ids),
            repetition_detection=loops if runaway.is_watched(prompt) else None,
            detokenize=False,
            output_kind=RequestOutputKind.FINAL_ONLY,
        )


def _arguments(spec: EngineSpec, device: str) -> dict[str, Any]:
    """Defaults, then the study's `[engine.vllm]` options, then what no option may change."""
    defaults: dict[str, Any] = {
        "seed": 0,
        "tensor_parallel_size": device.count(",") + 1,
        "max_num_seqs": spec.batch_size or _DEFAULT_SEQUENCES,
    }
    if device == "cpu":
        # Left alone, vLLM compiles for minutes and takes most of the machine's memory.
        defaults |= {"enforce_eager": True, "kv_cache_memory_bytes": 2 << 30}
    if "vision_config" in read_object(spec.model / MODEL_CONFIG):
        defaults["language_model_only"] = True
    fixed: dict[str, Any] = {
        "model": str(spec.model),
        "dtype": spec.dtype,
        "quantization": spec.quantization,
        "max_model_len": spec.max_model_len or _LONGEST_THAT_FITS,
        "trust_remote_code": spec.trust_remote_code,
        "load_format": "safetensors",
        "generation_config": "vllm",
        "worker_extension_cls": f"{Probe.__module__}.{Probe.__name__}",
    }
    if clashes := sorted(spec.options.keys() & (fixed.keys() | _RESERVED)):
        raise RetcalError(
            f"study.toml: [engine.vllm] cannot set {listing(clashes)}. retcal sets that from the arm "
            "and from the settings under [engine] and [arms]."
        )
    if spec.adapter:
        names = read_header(spec.adapter / ADAPTER_WEIGHTS)[1]
        newer = {
            "lora_split_k_reduction": "kernel",
            "enable_lora_embedding_modules": any(".lm_head." in n or ".lora_embedding_" in n for n in names),
        }
        defaults |= {name: value for name, value in newer.items() if hasattr(vllm.EngineArgs, name)}
        fixed |= {
            "enable_lora": True,
            "max_lora_rank": _lora_rank(spec.adapter),
        }
    return defaults | dict(spec.options) | fixed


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


def _refuse_whole_weights(adapter: Path) -> None:
    """vLLM skips embeddings that were saved with an adapter, though training may have changed them."""
    if whole := [name for name in read_header(adapter / ADAPTER_WEIGHTS)[1] if not _LORA_MATRIX.search(name)]:
        raise RetcalError(
            f"The adapter {adapter} does not apply in vLLM, which takes only LoRA matrices and not "
            f"{listing(whole, 3)}. {_ADVICE}"
        )


def _lora_rank(adapter: Path) -> int:
    """The smallest rank that vLLM offers and the adapter fits in."""
    config = read_object(adapter / ADAPTER_CONFIG)
    rank = max([config.get("r", 8), *(config.get("rank_pattern") or {}).values()])
    if rank > _LORA_RANKS[-1]:
        raise RetcalError(f"{adapter} has rank {rank}, and vLLM stops at {_LORA_RANKS[-1]}. {_ADVICE}")
    return next(offered for offered in _LORA_RANKS if offered >= rank)
