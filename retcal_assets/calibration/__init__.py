"""The calibration study: how far a harmless arm's gap moves between screens, and the protocol that follows."""
