"""Pure statistics: the readout, paired comparisons, gate verdicts and their error rates.

Modules import plain `scipy`, which loads `scipy.special` on first use, so that reading verdicts does not.
"""
