"""What a help desk adds to retcal. `pyproject.toml` names each part as an entry point."""
