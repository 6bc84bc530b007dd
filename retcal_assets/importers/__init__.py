"""Results made elsewhere, read into one shape. Nothing here knows the study that they are for."""

from retcal_assets.importers.bundle import ImportOptions
from retcal_assets.importers.dispatch import read_results
