import json
from pathlib import Path

from retcal_assets.importers import ImportOptions, read_results

PEER_LOGS = Path(__file__).parent.parent / "fixtures" / "peer_logs"


def read(*paths, **options):
    return read_results(paths, ImportOptions(**options))


def write(path, content):
    """Write text, a JSON document, or a list as JSON Lines."""
    if isinstance(content, list):
        content = "".join(json.dumps(record) + "\n" for record in content)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content, indent=1), encoding="utf-8")
    return path


def grades(cell):
    return {task.task_id: task.correct if task.score is None else task.score for task in cell.tasks}


def score(cell):
    return sum(grades(cell).values())
