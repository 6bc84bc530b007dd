"""The training of a heal, with peft and transformers' trainer. It runs as a process of its own."""
