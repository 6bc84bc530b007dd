"""What a check is asked. The command line, the Python API and the callback each build one."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class CheckRequest:
    """None, or nothing, leaves a setting to `study.toml`. Options are text, as they are typed."""

    base: str
    candidates: Sequence[str]
    suites: Sequence[str] = ()
    """Built-in suites and task files."""
    models: Sequence[str] = ()
    """A server's model: one for all URLs, or one for each."""
    final: bool = False
    """Of a training run's folder, take only the model that it holds itself."""
    checkpoint: bool = False
    """The candidate is one save of a run that is still training."""

    # The rule.
    tolerance: Sequence[str] = ()
    improve: Sequence[str] = ()
    advisory: Sequence[str] = ()
    max_tasks: int | None = None
    protocol: str | None = None
    band: float | None = None
    redraw: bool = False
    floor: str | None = None

    # As in production.
    system: str | None = None
    """The system prompt, or `@` and a file that holds it."""
    temperature: float | None = None

    # For the probes.
    trained_on: Sequence[str] = ()
    never: Sequence[str] = ()

    # For task files.
    scorer: str | None = None
    columns: Sequence[str] = ()
    last_turn: bool = False
    judge: str | None = None

    # For logs.
    metrics: Sequence[str] = ()
    filters: Sequence[str] = ()
    score_range: str | None = None

    # For this machine.
    engine: str | None = None
    devices: Sequence[str] = ()
    load_in: str | None = None


@dataclass(frozen=True)
class FixRequest(CheckRequest):
    """Of one candidate. The check's options are those by which its copy is judged."""

    out: str = ""
    replay: str | None = None
