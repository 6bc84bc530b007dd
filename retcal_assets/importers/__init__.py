"""Results made elsewhere, read into one shape. Nothing here knows the study that they are for."""

from retcal_assets.importers.bundle import Bundle, ImportedCell, ImportedTask, ImportOptions, Reading
from retcal_assets.importers.dispatch import read_results

__all__ = ["Bundle", "ImportOptions", "ImportedCell", "ImportedTask", "Reading", "read_results"]
