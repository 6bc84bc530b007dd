"""Checking a model against its base: from the request to the verdict. `check.py` is the way in."""
