"""The two small models behind the scorer `similar`. They run on the CPU, and each is fetched when first needed."""

from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

from retcal_assets.errors import RetcalError
from retcal_assets.models import hub

_MOST_TOKENS = 256


class _Pinned(NamedTuple):
    """Another revision would give other scores, and so needs a new `GRADER_VERSION`."""

    name: str
    revision: str


_EMBEDDER = _Pinned(
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", "e8f8c211226b894fcb81acc59f3b34ba3efd5f42"
)
_INFERENCE = _Pinned("cross-encoder/nli-deberta-v3-xsmall", "a150876415327c80daeff35ca6f68f5ed8cf5c24")


class Meaning:
    """Each text is run alone, so that its score does not depend on what else is graded with it."""

    def closeness(self, ours: Sequence[str], theirs: Sequence[str]) -> list[list[float]]:
        return [[float(_embedded(one) @ _embedded(other)) for other in theirs] for one in ours]

    def chance(self, relation: str, premise: str, claim: str) -> float:
        return _relations(premise, claim)[relation]


@lru_cache(maxsize=1 << 14)
def _embedded(text: str) -> Any:
    tokenizer, model = _loaded(_EMBEDDER)
    tokens = tokenizer(text, truncation=True, max_length=_MOST_TOKENS, return_tensors="pt")
    mean = model(**tokens).last_hidden_state[0].mean(0)
    return (mean / mean.norm()).numpy()


@lru_cache(maxsize=1 << 14)
def _relations(premise: str, claim: str) -> dict[str, float]:
    tokenizer, model = _loaded(_INFERENCE)
    tokens = tokenizer(premise, claim, truncation=True, max_length=_MOST_TOKENS, return_tensors="pt")
    chances = model(**tokens).logits[0].softmax(-1)
    return {label: float(chances[index]) for label, index in model.config.label2id.items()}


@cache
def _loaded(pinned: _Pinned) -> tuple[Any, Any]:
    from transformers import AutoModel, AutoModelForSequenceClassification, AutoTokenizer
    from transformers.utils import logging as library_log

    try:
        folder = hub.download(*pinned)
    except RetcalError as error:
        raise RetcalError(
            f"The scorer similar needs the model {pinned.name}. {error} Where the Hub is out of reach, copy that "
            "model into its cache, or choose another --scorer."
        ) from error
    library_log.set_verbosity_error()  # type: ignore[no-untyped-call]
    library_log.disable_progress_bar()  # type: ignore[no-untyped-call]
    kind: Any = AutoModel if pinned == _EMBEDDER else AutoModelForSequenceClassification
    model = kind.from_pretrained(folder, dtype="float32").eval().requires_grad_(False)
    return AutoTokenizer.from_pretrained(folder), model
