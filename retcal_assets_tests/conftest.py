import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="session")
def reference():
    """The published study's files, which are read in place."""
    path = Path(os.environ.get("RETCAL_REFERENCE", ROOT.parent / "shared" / "reference"))
    if not path.is_dir():
        pytest.skip(f"the reference study is not at {path}; set RETCAL_REFERENCE")
    return path.resolve()


@pytest.fixture(scope="session")
def small_model():
    from huggingface_hub import snapshot_download

    return Path(snapshot_download(SMALL_MODEL, allow_patterns=["*.json", "*.safetensors", "*.txt"]))
