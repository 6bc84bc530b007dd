"""The settings in `study.toml`, and their validation."""

import difflib
import re
import tomllib
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    JsonValue,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from retcal_assets.errors import RetcalError

FORMAT_VERSION = 3
DEVICE_PATTERN = r"^(cpu|mps|cuda:[0-9]+(,[0-9]+)*)$"


def _protocol(name: str) -> str:
    if not re.fullmatch(r"anytime|calibrated|sequential|single_screen|pooled_k[1-9][0-9]?", name):
        raise ValueError(
            f"{name!r} is not anytime, calibrated, sequential, single_screen or pooled_kN (N up to 99)"
        )
    return name


Count = Annotated[int, Field(ge=1)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Points = Annotated[float, Field(ge=0, lt=100)]
Dtype = Literal["auto", "float32", "bfloat16", "float16"]
GradingRule = Literal["strict", "lenient"]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)


class SuiteConfig(Section):
    """Where tasks come from: a built-in suite by `name`, or one of `pool`, `generator` and `gym`."""

    name: str = "core13"
    pool: str | None = None
    generator: str | None = None
    gym: dict[str, dict[str, JsonValue]] | None = None
    size: Count | None = None
    skills: list[str] | None = None
    instruction: str | None = None
    prefill: str | None = None
    corpora: list[str] = []
    scorer: str | None = None
    columns: dict[str, str] = {}
    last_turn: bool = False

    @property
    def is_own(self) -> bool:
        return any(source is not None for source in (self.pool, self.generator, self.gym))

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if sum(source is not None for source in (self.pool, self.generator, self.gym)) > 1:
            raise ValueError("set only one of pool, generator and gym")
        return self


class EngineConfig(Section):
    name: str = "auto"
    dtype: Dtype = "auto"
    max_new_tokens: Count = 1024
    max_model_len: Count | None = None
    thinking: bool | None = None
    temperature: Annotated[float, Field(ge=0, le=10)] = 0
    top_p: Annotated[float, Field(gt=0, le=1)] = 1
    repeats: Annotated[int, Field(ge=1, le=256)] = 1
    seed: int = 0
    trust_remote_code: bool = False
    devices: list[Annotated[str, Field(pattern=DEVICE_PATTERN)]] = []
    batch_size: Count | None = None
    stall_seconds: Positive = 1800
    retries: Annotated[int, Field(ge=0, le=100)] = 5
    order: Literal["arm-major", "screen-major"] = "arm-major"
    vllm: dict[str, JsonValue] = {}

    @model_validator(mode="after")
    def _repeats_differ(self) -> Self:
        if self.repeats > 1 and not self.temperature:
            raise ValueError("repeats needs a temperature above 0, since greedy replies are all the same")
        return self


class ArmConfig(Section):
    dtype: Dtype = "auto"
    quantization: str | None = None


class GradingConfig(Section):
    rule: GradingRule = "strict"
    seconds: Positive = 30


class CalibrationConfig(Section):
    """Thresholds in tasks per screen. Unset, they scale with the screen's size."""

    min_band: Positive | None = None
    single_screen_sd: Positive | None = None
    pooled_k2_sd: Positive | None = None


class GateConfig(Section):
    protocol: Annotated[str, AfterValidator(_protocol)] = "calibrated"
    band: Positive | None = None
    fail_on_skill_loss: bool | None = None
    screens_per_look: Literal[1, 2] = 1
    max_tasks: Annotated[int, Field(ge=1, le=100_000)] = 2000
    tolerance: Points | dict[str, Points] | None = None
    improve: list[str] = []
    advisory: list[str] = []

    @property
    def skills_bind(self) -> bool:
        """Whether a lost skill fails. The published study's protocols judge the total alone, unless told to."""
        if self.fail_on_skill_loss is None:
            return self.protocol in ("anytime", "calibrated", "sequential")
        return self.fail_on_skill_loss


class ScheduleConfig(Section):
    cron: str
    timezone: str = "UTC"
    arms: list[str] = []


class WatchConfig(Section):
    folder: str
    against: list[str] = []
    base: str | None = None
    settle_seconds: Positive = 60
    poll_seconds: Count = 30


class ClusterConfig(Section):
    """Addresses may name environment variables as `$NAME`, which keeps passwords out of the file."""

    broker: str
    postgres: str
    workers: Count


class Config(Section):
    format: int = FORMAT_VERSION
    parent: str = "parent"
    suite: SuiteConfig = SuiteConfig()
    engine: EngineConfig = EngineConfig()
    arms: dict[str, ArmConfig] = {}
    grading: GradingConfig = GradingConfig()
    calibration: CalibrationConfig = CalibrationConfig()
    gate: GateConfig = GateConfig()
    schedule: ScheduleConfig | None = None
    watch: WatchConfig | None = None
    cluster: ClusterConfig | None = None

    @field_validator("cluster")
    @classmethod
    def _nothing_left_to_detect(cls, cluster: ClusterConfig, info: ValidationInfo) -> ClusterConfig:
        engine = info.data.get("engine")
        if engine and "auto" in (engine.name, engine.dtype):
            raise ValueError("set engine.name and engine.dtype, since machines may resolve auto differently")
        return cluster


def refuse_newer_format(version: object, path: Path) -> None:
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise RetcalError(
            f"{path} is in study format {version}, and this retcal reads up to format {FORMAT_VERSION}. "
            "Upgrade retcal to open it."
        )


def load_config(path: Path) -> Config:
    try:
        source = path.read_text(encoding="utf-8-sig")
        document = tomllib.loads(source)
    except OSError as error:
        raise RetcalError(f"{path} cannot be read: {error.strerror}.") from error
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise RetcalError(f"{path} is not valid TOML in UTF-8: {error}.") from error
    refuse_newer_format(document.get("format"), path)
    try:
        return Config.model_validate(document)
    except ValidationError as error:
        problem = error.errors()[0]
        keys = [key for key in problem["loc"] if isinstance(key, str)]
        if problem["type"] == "extra_forbidden":
            cause = _unknown_setting(keys[-1])
        else:
            cause = problem["msg"].removeprefix("Value error, ").rstrip(".")
        raise RetcalError(f"{path}:{_line_of(source, keys)}: {'.'.join(keys)}: {cause}.") from error


def _unknown_setting(name: str) -> str:
    known: list[str] = []
    for section in Section.__subclasses__():
        known += section.model_fields
    similar = difflib.get_close_matches(name, known, n=1)
    if not similar or name in known:  # A known one is in the wrong section.
        return "no such setting here"
    return f"no such setting here (did you mean {similar[0]}?)"


def _line_of(source: str, keys: list[str]) -> int:
    """The line that sets the longest leading part of a dotted key. The TOML parser keeps no positions."""
    best_line = 1
    best_depth = 0
    table: list[str] = []
    for number, line in enumerate(source.splitlines(), 1):
        match = re.match(r"\s*(?:\[(?P<table>[^\]]+)\]|(?P<key>[^#=\[]+)=)", line)
        if not match:
            continue
        if match["table"]:
            table = _split_key(match["table"])
            path = table
        else:
            path = table + _split_key(match["key"])
        if path == keys[: len(path)] and len(path) > best_depth:
            best_line = number
            best_depth = len(path)
    return best_line


def _split_key(dotted: str) -> list[str]:
    return [part.strip(" \t\"'") for part in dotted.split(".")]
