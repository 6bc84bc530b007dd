"""Scoring a reply's JSON against a JSON Schema."""

import json

from retcal_assets.scoring.json_value import in_reply


def score(reply: str, expected: str) -> tuple[str | None, float]:
    from jsonschema import Draft202012Validator
    from referencing import Registry

    # Without a registry of its own, a validator fetches any address that a schema refers to.
    validator = Draft202012Validator(json.loads(expected), registry=Registry())
    for value in in_reply(reply):
        return json.dumps(value, ensure_ascii=False), validator.is_valid(value)
    return None, 0
