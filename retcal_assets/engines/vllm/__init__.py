"""vLLM, the engine for GPUs."""
