"""lm-eval's results file: which model ran, and under which settings each task did."""

import re
from typing import Any

from pydantic import BaseModel, Field, JsonValue

from retcal_assets.files import cell_text
from retcal_assets.importers.logs import Settings, quantization_in
from retcal_assets.importers.naming import arm_for

_TOKEN_LIMITS = ("max_gen_toks", "max_new_tokens", "max_tokens", "max_completion_tokens")
_TEMPLATES = {
    "prompt_template": "doc_to_text",
    "target_template": "doc_to_target",
    "choices_template": "doc_to_choice",
    "description": "description",
    "target_delimiter": "target_delimiter",
    "prefill": "gen_prefix",
    "scoring_code": "process_results",
}
_MODEL_SWITCHES = ("enable_thinking", "think_end_token", "chat_template_args", "add_bos_token")
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")


class _Filter(BaseModel):
    name: str = "none"
    filter: Any = None


class TaskConfig(BaseModel, extra="allow"):
    output_type: str = "generate_until"
    generation_kwargs: dict[str, Any] | None = None
    num_fewshot: int | None = None
    fewshot_config: dict[str, Any] | None = None
    metric_list: list[dict[str, Any]] | None = None
    filter_list: list[_Filter] | None = None
    repeats: int = 1


class _RunConfig(BaseModel, extra="allow"):
    model: Any = None
    model_args: dict[str, Any] | str | None = None
    use_cache: Any = None


class _Count(BaseModel):
    effective: int | None = None


class Results(BaseModel):
    configs: dict[str, TaskConfig]
    config: _RunConfig = _RunConfig()
    results: dict[str, dict[str, Any]] = {}
    group_subtasks: dict[str, list[str]] | None = None
    versions: dict[str, Any] = {}
    higher_is_better: dict[str, dict[str, Any] | None] = {}
    n_samples: dict[str, _Count] = Field({}, alias="n-samples")
    model_name: str | None = None
    lm_eval_version: Any = None
    system_instruction: str | None = None
    fewshot_as_multiturn: bool | None = None
    chat_template: Any = None
    chat_template_sha: str | None = None

    def model_arguments(self) -> dict[str, Any]:
        """Older versions keep them as the text that was typed."""
        if isinstance(self.config.model_args, str):
            pairs = (pair.partition("=") for pair in self.config.model_args.split(","))
            return {key.strip(): value.strip() for key, _, value in pairs}
        return self.config.model_args or {}

    def group_of(self, task: str) -> str:
        """The outermost group that holds the task, or the task itself."""
        parents = {
            child: group for group, children in (self.group_subtasks or {}).items() for child in children
        }
        while task in parents:
            task = parents.pop(task)
        return task


def identity(results: Results) -> tuple[str, Settings]:
    """The arm's default name, and its provenance."""
    arguments, run = results.model_arguments(), results.config.model_extra or {}
    base = cell_text(arguments.get("pretrained") or arguments.get("model"))
    adapter = cell_text(arguments.get("peft") or arguments.get("delta") or arguments.get("lora_local_path"))
    model = adapter or base or results.model_name or ""
    revision = arguments.get("revision") or run.get("model_revision")
    quantization = quantization_in(arguments)
    path = f"{model}/{arguments['subfolder']}" if arguments.get("subfolder") else model
    dtype = cell_text(run.get("model_dtype") or arguments.get("dtype")).removeprefix("torch.")
    provenance: Settings = {
        "model": path.rstrip("/"),
        "base_model": base.rstrip("/") if adapter else None,
        "revision": revision,
        "hub_commit": run.get("model_sha"),
        "dtype": None if dtype == "auto" else dtype,
        "quantization": quantization,
        "batch_size": run.get("batch_size"),
        "chat_template_sha256": results.chat_template_sha,
        "tool_version": results.lm_eval_version,
    }
    return arm_for(path, revision, quantization), {key: value for key, value in provenance.items() if value}


def decoding(arguments: dict[str, Any]) -> Settings:
    """Generation arguments with lm-eval's defaults written out."""
    rest = dict(arguments)
    temperature, do_sample = rest.pop("temperature", 0), rest.pop("do_sample", None)
    warm = isinstance(temperature, int | float) and temperature > 0
    sampling = warm if do_sample is None else bool(do_sample)
    limits = [rest.pop(key) for key in _TOKEN_LIMITS if key in rest]
    until = rest.pop("until", None) or []
    return {
        "sampling": sampling,
        "temperature": temperature if sampling else 0,
        "max_tokens": limits[0] if limits else "default",
        "stop": until if isinstance(until, list) else [until],
        "other_decoding": rest,
    }


def conditions(results: Results, task: str, metric: str, filter_name: str) -> Settings:
    config, arguments = results.configs[task], results.model_arguments()
    fields = config.model_extra or {}
    options = next((entry for entry in config.metric_list or [] if entry.get("metric") == metric), {})
    steps = next((entry.filter for entry in config.filter_list or [] if entry.name == filter_name), None)
    settings: Settings = {
        "backend": cell_text(results.config.model) or "unnamed",
        "task_version": cell_text(results.versions.get(task)) or "none",
        "output_type": config.output_type,
        "metric_options": {
            key: value
            for key, value in options.items()
            if key not in ("metric", "aggregation", "higher_is_better")
        },
        "filter_definition": steps or [{"function": "take_first"}],
        "repeats": config.repeats,
        "chat_template": bool(results.chat_template or results.chat_template_sha),
        "system_message": results.system_instruction or "",
        "few_shot": config.num_fewshot or 0,
        "few_shot_examples": _examples(results, config) if config.num_fewshot else "none",
        **{name: fields.get(key) or "" for name, key in _TEMPLATES.items()},
        **{key: cell_text(arguments.get(key)).lower() or "default" for key in _MODEL_SWITCHES},
    }
    if config.output_type == "generate_until":
        inherited = {key: arguments[key] for key in ("max_gen_toks",) if key in arguments}
        own = config.generation_kwargs or {}
        settings |= decoding(own if set(own) & set(_TOKEN_LIMITS) else inherited | own)
    return {key: _stable(value) for key, value in settings.items()}


def _examples(results: Results, config: TaskConfig) -> Settings:
    examples, fields = config.fewshot_config or {}, config.model_extra or {}
    return {
        "sampler": examples.get("sampler") or "default",
        "split": examples.get("split") or fields.get("fewshot_split"),
        "samples": examples.get("samples"),
        "indices": examples.get("fewshot_indices"),
        "delimiter": fields.get("fewshot_delimiter"),
        "seed": (results.config.model_extra or {}).get("fewshot_seed"),
        "as_turns": bool(results.fewshot_as_multiturn),
    }


def _stable(value: JsonValue) -> JsonValue:
    """A function that lm-eval cannot serialize is logged with its address, which differs on every run."""
    if isinstance(value, dict):
        return {key: _stable(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_stable(item) for item in value]
    return _ADDRESS.sub("", value) if isinstance(value, str) else value
