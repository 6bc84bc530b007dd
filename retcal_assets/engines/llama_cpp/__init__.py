"""llama.cpp, the engine for GGUF files."""
