"""From a fail to a copy that passes: mend the packaging, step back towards the base, heal. `fix.py` is the way in."""
