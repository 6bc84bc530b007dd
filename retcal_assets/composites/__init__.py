"""An arm's files: finding them, pinning their digest, and proving later that they are the same."""

from retcal_assets.composites.authentication import Authenticated, authenticate
from retcal_assets.composites.layout import is_complete, signature
from retcal_assets.composites.pinning import pin
from retcal_assets.composites.records import Composite, File, Tree, tree_digest

__all__ = [
    "Authenticated",
    "Composite",
    "File",
    "Tree",
    "authenticate",
    "is_complete",
    "pin",
    "signature",
    "tree_digest",
]
