"""The embedded engine: transformers, with decoding of our own."""
