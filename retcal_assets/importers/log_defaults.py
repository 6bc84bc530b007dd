"""The defaults of lm-eval and Inspect, so that a setting spelled out at its default equals one left unset."""

from collections.abc import Collection, Mapping
from typing import Any

from retcal_assets.files import cell_text
from retcal_assets.importers.logs import Settings

_BACKENDS = {
    "hf-auto": "hf",
    "huggingface": "hf",
    "ggml": "gguf",
    "anthropic-chat-completions": "anthropic-chat",
    "litellm-chat": "litellm",
    "litellm-chat-completions": "litellm",
}
# Where unset does not mean false for add_bos_token, the condition `bos_token_left_out` differs.
_LM_EVAL = {"max_tokens": "256", "add_bos_token": "false", "chat_template_args": "{}"}
_INSPECT_CAPPED = ("hf", "cloudflare", "groq", "sagemaker", "together")
_WHEN_SAMPLING = ("top_p", "top_k", "min_p", "seed")
_GRADED = {"include_history": False, "partial_credit": False, "model_role": "grader", "reducer": "majority"}
_OPTIONS: dict[str, dict[str, object]] = {
    "decoding": {
        **dict.fromkeys(("top_p", "repetition_penalty", "num_beams", "n", "best_of", "num_choices"), 1),
        **dict.fromkeys(("min_p", "presence_penalty", "frequency_penalty", "no_repeat_ngram_size"), 0),
        **dict.fromkeys(("min_tokens", "min_new_tokens"), 0),
        **dict.fromkeys(("skip_special_tokens", "spaces_between_special_tokens", "ignore_eos"), False),
    },
    "examples": {"delimiter": "\n\n", "seed": 1234},
    "exact_match": dict.fromkeys(("ignore_case", "ignore_punctuation", "ignore_numbers"), False),
    "regex": {"regex_pattern": r"#### (\-?[0-9\.\,]+)", "group_select": 0, "fallback": "[invalid]"},
    "match": {"location": "end", "ignore_case": True, "numeric": False},
    "includes": {"ignore_case": True},
    "pattern": {"ignore_case": True, "match_all": False},
    "model_graded_qa": _GRADED,
    "model_graded_fact": _GRADED,
    "generate": {"tool_calls": "loop", "cache": False},
    "multiple_choice": {"cot": False, "multiple_correct": False, "shuffle": False},
}


def without_defaults(conditions: Mapping[str, Any]) -> Settings:
    """A log's conditions in one spelling, with the same keys."""
    backend = conditions.get("backend", "")
    metric = conditions.get("metric", "")
    defaults = {"max_tokens": "2048"} if backend in _INSPECT_CAPPED else {}
    if conditions.get("tool") == "lm-eval":
        defaults = _LM_EVAL
    unused = () if conditions.get("sampling") else _WHEN_SAMPLING
    return {key: _one_spelling(key, value, defaults, unused, metric) for key, value in conditions.items()}


def _one_spelling(
    key: str, value: Any, defaults: Mapping[str, str], unused: Collection[str], metric: str
) -> Any:
    match key, value:
        case "backend", _:
            return _BACKENDS.get(value, value)
        case "max_tokens" | "add_bos_token" | "chat_template_args" | "enable_thinking" | "think_end_token", _:
            text = cell_text(value)
            unset = text in ("", "none", defaults.get(key))
            return "default" if unset else text
        case "target_delimiter", "":
            return " "  # One that is really empty shows in `no_target_delimiter`.
        case "stop", list():
            return sorted({cell_text(stop) for stop in value})
        case "other_decoding", dict():
            return _non_default(
                {name: item for name, item in value.items() if name not in unused}, "decoding"
            )
        case "few_shot_examples", _:
            return _non_default(value, "examples")
        case "metric_options", _:
            return _non_default(value, metric)
        case "filter_definition" | "solvers", list():
            return [_non_default(step) for step in value]
    return value


def _non_default(options: Any, owner: str = "") -> Any:
    """The options that are not at their default. A filter's or a solver's step names its own owner."""
    if not isinstance(options, dict):
        return options
    owner = owner or cell_text(options.get("function") or options.get("solver"))
    defaults = _OPTIONS.get(owner, {})
    return {key: value for key, value in options.items() if value not in (None, [], {}, defaults.get(key))}
