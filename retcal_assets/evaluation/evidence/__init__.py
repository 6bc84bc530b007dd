"""From stored cells to the evidence that checks read."""
