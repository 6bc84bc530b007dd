"""What an engine is given, and what it gives back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol

from retcal_assets.models.server import Server
from retcal_assets.tasks import Prompt

if TYPE_CHECKING:
    from numpy.typing import NDArray

LLAMA_CPP = "llama.cpp"
SERVED = "served"
BUILT_IN_ENGINES = ("transformers", "vllm", LLAMA_CPP, SERVED)
BITSANDBYTES = ("nf4", "nf4-double", "fp4", "fp4-double", "int8")
"""The quantizations that transformers applies as it loads a model."""
OWN_SAMPLING = "own sampling"
"""Among an engine's versions, if its model samples as it sees fit and not as it was asked to."""


@dataclass(frozen=True)
class EngineSpec:
    """One arm under one set of settings, with nothing left to resolve."""

    engine: str
    """One of `BUILT_IN_ENGINES`, a plugin's name, or the import path `module:Class` of another engine."""
    model: Path
    adapter: Path | None
    dtype: str
    max_new_tokens: int
    max_model_len: int | None = None
    thinking: bool | None = None
    quantization: str | None = None
    trust_remote_code: bool = False
    batch_size: int | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    temperature: float = 0
    top_p: float = 1
    server: Server | None = None
    retries: int = 5
    stall_seconds: float = 1800
    watch: str | None = None
    """Equal for two specs only if `model` is one folder, which nothing has touched in between."""

    @property
    def folders(self) -> list[Path]:
        """An adapter's own files come before its base's."""
        return [self.adapter, self.model] if self.adapter else [self.model]


@dataclass(frozen=True)
class Generation:
    task_id: str
    text: str
    """What the model wrote, without the prefill. If the template left it thinking, that marker is first."""
    n_tokens: int
    n_prompt_tokens: int
    finish_reason: Literal["stop", "length"]


@dataclass(frozen=True)
class Reading:
    """What a model makes of a given reply. At each of its tokens, the likeliest ones, the best first."""

    tokens: list[int]
    top: "NDArray[Any]"
    logprobs: "NDArray[Any]"
    texts: dict[int, str]
    """Of the reply's tokens, and of each best one."""


class Engine(Protocol):
    """Lives in a process of its own, which sees one device.

    With a method `swap(spec)` it may go on to another arm. That returns False unless it will answer as a new one would.

    For drift, it may also have `read(replies, advance)`, which gives a `Reading` of each prompt and reply.
    """

    def __init__(self, spec: EngineSpec, device: str) -> None: ...

    def versions(self) -> dict[str, str]:
        """The libraries that do the work."""

    def check(self, prompts: Sequence[Prompt]) -> None:
        """Raise `RetcalError` if a prompt and the token limit do not fit the context."""

    def generate(self, prompts: Sequence[Prompt], advance: Callable[[int], None]) -> list[Generation]:
        """Answer in order. `advance(n)` reports n more prompts done; `advance(0)` shows life."""
