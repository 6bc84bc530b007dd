"""The header of an Inspect log: which model ran, and under which settings."""

from collections.abc import Set
from typing import Any

from pydantic import BaseModel

from retcal_assets.files import cell_text
from retcal_assets.importers.logs import Settings, described

# These decide how requests travel or what is logged, and cannot change a reply.
_TRANSPORT = {
    "adaptive_connections",
    "attempt_timeout",
    "batch",
    "cache",
    "cache_prompt",
    "extra_headers",
    "logprobs",
    "max_connections",
    "max_retries",
    "prompt_logprobs",
    "stream_idle_timeout",
    "timeout",
    "top_logprobs",
}
_LIMITS = ("message_limit", "token_limit", "time_limit", "working_limit")
_CONTEXT_LIMITS = ("max_model_len", "context_length", "max_length")
_IN_PROCESS = ("hf", "mockllm", "nnterp", "none", "transformer_lens")


class _Scorer(BaseModel):
    name: str
    options: dict[str, Any] | None = None


class _Spec(BaseModel):
    task: str
    task_version: Any = 0
    task_args: dict[str, Any] = {}
    model: str
    model_args: dict[str, Any] = {}
    model_generate_config: dict[str, Any] = {}
    model_roles: dict[str, Any] | None = None
    config: dict[str, Any] = {}
    packages: dict[str, Any] = {}
    scorers: list[_Scorer] | None = None


class _Step(BaseModel):
    solver: str
    params: dict[str, Any] = {}


class _Plan(BaseModel):
    steps: list[_Step] = []
    config: dict[str, Any] = {}


class _Scored(BaseModel):
    scorer: str | None = None
    params: dict[str, Any] = {}


class _Results(BaseModel):
    total_samples: int = 0
    scores: list[_Scored] = []


class Header(BaseModel):
    eval: _Spec
    plan: _Plan = _Plan()
    results: _Results | None = None

    def generation(self) -> dict[str, Any]:
        merged = self.eval.model_generate_config | self.plan.config
        return {key: value for key, value in merged.items() if value is not None}

    def provider(self) -> str:
        return self.eval.model.partition("/")[0]

    def scorer_options(self, scorer: str) -> dict[str, Any]:
        # A scorer used twice is numbered in the results only.
        scores = self.results.scores if self.results else []
        for score in scores:
            if score.scorer == scorer:
                return score.params
        for entry in self.eval.scorers or []:
            if entry.name.rpartition("/")[2] == scorer:
                return entry.options or {}
        return {}


def identity(header: Header, cache_used: bool, dialogue: bool) -> tuple[str, Settings]:
    spec = header.eval
    arguments = header.eval.model_args
    steps = [step.params for step in header.plan.steps]
    return described(
        cell_text(arguments.get("model_path")) or spec.model.partition("/")[2] or spec.model,
        arguments.get("revision"),
        cell_text(arguments.get("dtype") or arguments.get("torch_dtype")),
        arguments,
        task_arguments=spec.task_args,
        epochs=spec.config.get("epochs"),
        cached=cache_used or any(part.get("cache") for part in (header.generation(), *steps)),
        api=header.provider() not in _IN_PROCESS,
        dialogue=dialogue,
        tool_version=spec.packages.get("inspect_ai"),
        versions=spec.packages,
    )


def conditions(header: Header, scorer: str, graders: Set[str]) -> Settings:
    spec = header.eval
    rest = {key: value for key, value in header.generation().items() if key not in _TRANSPORT}
    temperature = rest.pop("temperature", "default")
    # Providers sample unless told not to, and `hf` has a switch of its own for that.
    switched_off = header.provider() == "hf" and spec.model_args.get("do_sample") is False
    sampling = temperature != 0 and not switched_off
    grader_models = {}
    for role, model in (spec.model_roles or {}).items():
        grader_models[role] = model.get("model") if isinstance(model, dict) else model
    given = {key.replace("-", "_"): value for key, value in spec.model_args.items()}
    return {
        "backend": header.provider(),
        "task_version": cell_text(spec.task_version),
        "metric_options": header.scorer_options(scorer),
        "graders": ", ".join(sorted(graders)),
        "grader_models": grader_models,
        "solvers": [{"solver": step.solver, **step.params} for step in header.plan.steps],
        "chat_template": spec.model_args.get("use_chat_template") is not False,
        "enable_thinking": cell_text(spec.model_args.get("enable_thinking")) or "default",
        "system_message": rest.pop("system_message", ""),
        "limits": {key: spec.config[key] for key in _LIMITS if spec.config.get(key) is not None},
        "max_length": next((cell_text(given[key]) for key in _CONTEXT_LIMITS if given.get(key)), "default"),
        "tokenizer_options": given.get("tokenizer_call_args") or {},
        "sampling": sampling,
        "temperature": temperature if sampling else 0,
        "max_tokens": rest.pop("max_tokens", "default"),
        "stop": rest.pop("stop_seqs", []),
        "other_decoding": rest,
    }


def unfit(header: Header, scorer: str, graders: Set[str]) -> str | None:
    """Why a scorer's grades cannot be compared with another run's. `graders` are the models that it called."""
    if any(step.params.get("shuffle") is True for step in header.plan.steps):
        return (
            "the solver shuffles the choices without a seed, so no two runs ask the same. "
            "Use the dataset's shuffle_choices with a seed."
        )
    if _grades_itself(header, scorer, graders):
        return (
            f"under {scorer} the model grades itself, so each arm has another grader. "
            "Score every log with one grader, as with --model-role grader=MODEL."
        )
    return None


def _grades_itself(header: Header, scorer: str, graders: Set[str]) -> bool:
    spec = header.eval
    options = header.scorer_options(scorer)
    if graders:
        # A model that is named as the grader of every arm may be one of the arms.
        settings = cell_text([options, spec.model_roles, spec.task_args])
        is_named = f'{spec.model.partition("/")[2]}"' in settings
        return spec.model in graders and not is_named
    # The log shows no call, so go by Inspect's default: without a grader, the model under test grades.
    role = cell_text(options.get("model_role", "grader"))
    has_grader = options.get("model") or role in (spec.model_roles or {})
    return scorer.startswith("model_graded") and not has_grader
