"""The private part of the gguf package that retcal uses.

`test_private_parts.py` fails if it moves, and pyproject.toml has an upper bound.
"""

from typing import Any

import gguf
import numpy as np


class QuickReader(gguf.GGUFReader):
    """The package's own reader slices a memmap for each token of a vocabulary, which takes most of its time."""

    def _get(self, offset: int, dtype: Any, count: int = 1, override_order: Any = None) -> Any:
        ordered = np.dtype(dtype).newbyteorder(override_order or self.byte_order)
        return np.frombuffer(self.data, ordered, int(count), int(offset))
