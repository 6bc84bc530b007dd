"""Engines turn prompts into text. Each runs in a process of its own, so nothing here imports torch."""

from retcal_assets.engines.devices import default_device, default_devices
from retcal_assets.engines.locks import Device, claim_device
from retcal_assets.engines.process import EngineHandle, start_engine
from retcal_assets.engines.protocol import EngineSpec, Generation
from retcal_assets.engines.sessions import Session, Sessions
