"""Lets a dense network draw steps as sharp as a tree's."""

import numpy as np

_MOST_RAMPS, _ROWS_PER_RAMP, _MOST_FEATURES = 32, 200, 1024


class Ramps:
    """Gives each column of many values some features that rise from -1 to 1, one after another.

    Each ramp covers an equal share of the rows. This is the piecewise linear encoding of Gorishniy
    et al. (arXiv 2203.05556). A small table gets none, because it would overfit them.
    """

    def __init__(self, x: np.ndarray) -> None:
        count = min(_MOST_RAMPS, len(x) // _ROWS_PER_RAMP, _MOST_FEATURES // x.shape[1])
        edges = np.quantile(x, np.linspace(0, 1, count + 1), axis=0, method="lower").T
        distinct = enumerate(map(np.unique, edges))
        self._edges = {column: own for column, own in distinct if len(own) > 4}

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """`x`, with the ramps beside it."""
        ramps = [
            np.clip(2 * (x[:, [column]] - edges[:-1]) / np.diff(edges) - 1, -1, 1)
            for column, edges in self._edges.items()
        ]
        return np.hstack([x, *ramps])
