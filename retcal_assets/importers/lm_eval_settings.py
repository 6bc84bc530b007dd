"""lm-eval's results file: which model ran, and under which settings each task did."""

import re
from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel, Field, JsonValue

from retcal_assets.files import cell_text
from retcal_assets.importers.logs import Settings, described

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
_CONTEXT_LIMITS = ("max_length", "max_model_len", "context_length", "max_input_len", "seq_length")
_API = re.compile(r"completions|anthropic|litellm|gguf|ggml|textsynth|watsonx|sglang-generate")
_USUAL_CONTEXT = 2048
_USUAL_REPLY = 256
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
    original: int | None = None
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
    transformers_version: Any = None
    max_length: Any = None
    tokenizer_bos_token: Any = None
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

    @property
    def backend(self) -> str:
        return cell_text(self.config.model) or "unnamed"

    @property
    def api(self) -> bool:
        return bool(_API.search(self.backend))

    def context_limit(self) -> str:
        """The limit that was asked for, if any. An API back end cannot know the model's own, and has a default."""
        given = (cell_text(self.model_arguments().get(key)) for key in _CONTEXT_LIMITS)
        unset = ("", "None", str(_USUAL_CONTEXT) if self.api else "")
        return next((limit for limit in given if limit not in unset), "")

    def metric_entry(self, task: str, metric: str) -> dict[str, Any]:
        for entry in self.configs[task].metric_list or []:
            if entry.get("metric") == metric:
                return entry
        return {}

    def not_a_score(self, task: str, metric: str) -> str | None:
        lower = (self.higher_is_better.get(task) or {}).get(metric) is False
        return f"lower is better for {metric}, so it counts no right answers." if lower else None

    def group_of(self, task: str) -> str:
        """The outermost group that holds the task, or the task itself."""
        parents = {}
        for group, children in (self.group_subtasks or {}).items():
            parents.update(dict.fromkeys(children, group))
        # Each step is taken once, so that groups which hold each other end the climb.
        while task in parents:
            task = parents.pop(task)
        return task


def identity(results: Results) -> tuple[str, Settings]:
    arguments = results.model_arguments()
    run = results.config.model_extra or {}
    base = cell_text(arguments.get("pretrained") or arguments.get("model"))
    adapter = cell_text(arguments.get("peft") or arguments.get("delta") or arguments.get("lora_local_path"))
    model = adapter or base or results.model_name or ""
    versions = {"lm_eval": results.lm_eval_version, "transformers": results.transformers_version}
    return described(
        f"{model}/{arguments['subfolder']}" if arguments.get("subfolder") else model,
        arguments.get("revision") or run.get("model_revision"),
        cell_text(run.get("model_dtype") or arguments.get("dtype")).removeprefix("torch."),
        arguments,
        base_model=base.rstrip("/") if adapter else None,
        hub_commit=run.get("model_sha"),
        batch_size=run.get("batch_size"),
        chat_template_sha256=results.chat_template_sha,
        chat_template=cell_text(results.chat_template or None),
        context_length=results.context_limit() or cell_text(results.max_length),
        cached=cell_text(results.config.use_cache or None),
        api=results.api,
        tool_version=results.lm_eval_version,
        versions={name: version for name, version in versions.items() if version not in (None, "N/A")},
    )


def decoding(arguments: dict[str, Any]) -> Settings:
    """Generation arguments with lm-eval's defaults written out."""
    rest = dict(arguments)
    temperature = rest.pop("temperature", 0)
    do_sample = rest.pop("do_sample", None)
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


def conditions(
    results: Results, task: str, metric: str, filter_name: str, prompts: Sequence[str]
) -> Settings:
    config = results.configs[task]
    arguments = results.model_arguments()
    fields = config.model_extra or {}
    options = results.metric_entry(task, metric)
    steps = next((entry.filter for entry in config.filter_list or [] if entry.name == filter_name), None)
    settings: Settings = {
        "backend": results.backend,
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
        "no_target_delimiter": fields.get("target_delimiter") == "",
        "bos_token_left_out": _bos_left_out(results, prompts),
        "truncation": any(
            cell_text(arguments.get(key)).lower() == "true" for key in ("truncation", "truncate")
        ),
        "truncation_side": arguments.get("truncation_side") or "left",
    }
    if config.output_type == "generate_until":
        generation = config.generation_kwargs or {}
        # The model's token limit holds where the task sets none.
        if "max_gen_toks" in arguments and generation.keys().isdisjoint(_TOKEN_LIMITS):
            generation = {"max_gen_toks": arguments["max_gen_toks"], **generation}
        settings |= decoding(_as_sent(results, generation))
    settings["max_length"] = _context(results, prompts, settings.get("max_tokens"))
    return {key: _stable(value) for key, value in settings.items()}


def _as_sent(results: Results, arguments: dict[str, Any]) -> dict[str, Any]:
    """API back ends and SGLang drop do_sample, so the temperature alone decides."""
    if not results.api and results.backend != "sglang":
        return arguments
    sent = {key: value for key, value in arguments.items() if key != "do_sample"}
    # lm-eval takes any such name for that of a reasoning model, even a fine-tune's random suffix.
    model = cell_text(results.model_arguments().get("model"))
    if results.backend.endswith("openai-chat-completions") and re.search("o[134]|5", model):
        sent["temperature"] = 1
    return sent


def _context(results: Results, prompts: Sequence[str], reply: JsonValue) -> str:
    """The length to which prompts were cut. Models' own lengths may differ where no prompt comes near them."""
    own = results.max_length
    # A token is seldom under two bytes.
    needed = max((len(prompt.encode()) for prompt in prompts), default=0) // 2
    needed += reply if isinstance(reply, int) else _USUAL_REPLY
    tight = not results.api and isinstance(own, int) and own < max(needed, _USUAL_CONTEXT)
    if results.context_limit():
        return results.context_limit()
    return str(own) if tight else "default"


def _bos_left_out(results: Results, prompts: Sequence[str]) -> bool:
    """Since 0.4.9.2 an unset add_bos_token leaves the choice to the tokenizer, so false can change a prompt."""
    version = tuple(int(part) for part in re.findall("[0-9]{1,4}", cell_text(results.lm_eval_version))[:4])
    off = cell_text(results.model_arguments().get("add_bos_token")).lower() == "false"
    if not off or version < (0, 4, 9, 2) or results.api or results.backend == "sglang":
        return False
    match results.tokenizer_bos_token:
        case [str(bos), *_]:
            return not prompts or not prompts[0].startswith(bos)
        case [None, *_]:
            return False
    return True


def _examples(results: Results, config: TaskConfig) -> Settings:
    examples = config.fewshot_config or {}
    fields = config.model_extra or {}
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
