"""Checkpoints on the Hugging Face Hub, which are read from its local cache."""

import glob
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

from retcal_assets.errors import RetcalError
from retcal_assets.models.composite import Tree
from retcal_assets.models.layout import LEFT_OUT, MODEL_CONFIG, TEMPLATES, indexed_shards


def download(repo: str, revision: str | None) -> Path:
    """Fetch the files that the digest covers. The folder that is returned is named after the commit."""
    folder = _snapshot(repo, revision, ["*"], ignore=["*/*", *LEFT_OUT])
    # Of the subfolders, only the templates and the shards that an index names belong to the checkpoint.
    shards = [glob.escape(name) for name in indexed_shards(folder)]
    return _snapshot(repo, folder.name, [MODEL_CONFIG, f"{TEMPLATES}/*", *shards])


def cache_folder(tree: Tree) -> Path:
    """Where a pinned commit lies, if the cache has it."""
    from huggingface_hub.constants import HF_HUB_CACHE

    repo_folder = "--".join(["models", *tree.source.split("/")])
    return Path(HF_HUB_CACHE).expanduser().absolute() / repo_folder / "snapshots" / str(tree.revision)


def cached(tree: Tree) -> Path:
    """The folder of a pinned commit. The network is used only for files that the cache lacks."""
    folder = cache_folder(tree)
    absent = [file.name for file in tree.files if not (folder / file.name).is_file()]
    if absent:
        return _snapshot(tree.source, tree.revision, [glob.escape(name) for name in absent])
    return folder


def _snapshot(repo: str, revision: str | None, allow: Sequence[str], ignore: Sequence[str] = ()) -> Path:
    from huggingface_hub import constants, errors, snapshot_download
    from huggingface_hub.utils import disable_progress_bars  # type: ignore[attr-defined]

    # Its requests would otherwise tell the Hub which programs run here.
    constants.HF_HUB_DISABLE_TELEMETRY = True
    try:
        with nullcontext() if sys.stderr.isatty() else disable_progress_bars():
            return Path(
                snapshot_download(repo, revision=revision, allow_patterns=[*allow], ignore_patterns=[*ignore])
            )
    except errors.RevisionNotFoundError as error:
        raise RetcalError(f"{repo} has no revision {revision!r} on the Hugging Face Hub.") from error
    except errors.GatedRepoError as error:
        raise RetcalError(
            f"{repo} is gated. Ask for access on its page, then run `hf auth login`."
        ) from error
    except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
        raise RetcalError(
            f"{repo} is neither a folder nor a model on the Hugging Face Hub. "
            "For a private model, run `hf auth login`."
        ) from error
    except Exception as error:  # The Hub's client lets its HTTP library's errors through.
        cause = str(error).partition("\n")[0]
        raise RetcalError(f"{repo} is not a folder, and fetching it from the Hub failed: {cause}") from error
