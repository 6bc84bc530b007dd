"""Checking a model against its base: what was asked, and what that comes to."""
