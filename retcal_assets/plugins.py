"""The public names that a skill or an engine needs. A check takes its own from `retcal_assets.checks`.

Scorers and importers work on plain values, and need none.
"""

from retcal_assets.engines.protocol import EngineSpec, Generation
from retcal_assets.suites.everyday.slot import Request, Slot
from retcal_assets.suites.rng import Rng
from retcal_assets.tasks import Message, Prompt

__all__ = ["EngineSpec", "Generation", "Message", "Prompt", "Request", "Rng", "Slot"]
