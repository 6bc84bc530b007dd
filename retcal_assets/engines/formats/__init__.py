"""How each kind of arm writes a chat and splits text, and how two arms differ in that. No weights are loaded."""
