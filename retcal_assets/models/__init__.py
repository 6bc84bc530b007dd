"""An arm's files: finding them, pinning their digest, and proving later that they are the same."""

from retcal_assets.models.authentication import Authenticated, authenticate
from retcal_assets.models.composite import Composite, File, Tree, tree_digest
from retcal_assets.models.layout import is_complete, signature
from retcal_assets.models.pinning import pin
