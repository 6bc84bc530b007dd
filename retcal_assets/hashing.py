"""The one way in which retcal hashes structured data. Stored identities depend on it."""

import hashlib
import json


def canonical_json(value: object) -> str:
    """ASCII JSON with sorted keys and no spaces."""
    return json.dumps(value, sort_keys=True, separators=(",", ":"))


def digest(value: object) -> str:
    """SHA-256 of a value's canonical JSON."""
    return hashlib.sha256(canonical_json(value).encode()).hexdigest()
