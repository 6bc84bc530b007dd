"""retcal tells whether a checkpoint forgot, with known error rates."""
