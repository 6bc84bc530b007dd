"""Mending a model's packaging. Only what is broken changes, and no weight does."""
