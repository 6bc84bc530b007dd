"""Pure statistics: the readout, paired comparisons, gate verdicts and their error rates."""
