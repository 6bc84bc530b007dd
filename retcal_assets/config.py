"""The settings in `study.toml`, and their validation."""

import tomllib
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue, ValidationError, model_validator

from retcal_assets.errors import RetcalError

FORMAT_VERSION = 1
PROTOCOL_PATTERN = r"^(calibrated|sequential|single_screen|pooled_k[1-9][0-9]?)$"

Count = Annotated[int, Field(ge=1)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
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
    trust_remote_code: bool = False
    devices: list[Annotated[str, Field(pattern=r"^(cpu|mps|cuda:[0-9]+(,[0-9]+)*)$")]] = []
    batch_size: Count | None = None
    stall_seconds: Positive = 1800
    order: Literal["arm-major", "screen-major"] = "arm-major"
    vllm: dict[str, JsonValue] = {}


class ArmConfig(Section):
    dtype: Dtype = "auto"
    quantization: str | None = None


class GradingConfig(Section):
    rule: GradingRule = "strict"


class CalibrationConfig(Section):
    """Thresholds in tasks per screen. Unset, they scale with the screen's size."""

    min_band: Positive | None = None
    single_screen_sd: Positive | None = None
    pooled_k2_sd: Positive | None = None


class GateConfig(Section):
    protocol: Annotated[str, Field(pattern=PROTOCOL_PATTERN)] = "calibrated"
    band: Positive | None = None
    fail_on_skill_loss: bool = False
    screens_per_look: Literal[1, 2] | None = None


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
