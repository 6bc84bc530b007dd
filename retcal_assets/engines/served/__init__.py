"""The engine for a model behind a URL."""
