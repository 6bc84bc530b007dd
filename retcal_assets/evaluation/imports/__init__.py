"""Fitting results that were made elsewhere into a study."""
