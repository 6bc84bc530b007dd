"""The demo's wall time, and the share of it that is neither loading nor generating.

An optional argument names an empty folder to keep the study in. The model should be in the Hub cache already.
The last line of output is JSON.
"""

import json
import subprocess
import sys
import tempfile
import time

with tempfile.TemporaryDirectory() as scratch:
    retcal = [sys.executable, "-m", "retcal_assets", "--home", sys.argv[1] if sys.argv[1:] else scratch]
    started = time.monotonic()
    subprocess.run([*retcal, "demo"], check=True)
    wall = time.monotonic() - started
    query = "SELECT sum(load_seconds) AS loading, sum(generate_seconds) AS generating FROM cells"
    (spent,) = json.loads(subprocess.check_output([*retcal, "sql", query, "--format", "json"]))
figures = {"wall": wall, **spent, "other_share": 1 - sum(spent.values()) / wall}
print(json.dumps({name: round(value, 3) for name, value in figures.items()}))
