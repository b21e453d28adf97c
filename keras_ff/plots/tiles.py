"""Lays small images out in rows on one axes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_ff.plots import style


def is_image(shape: Sequence[int]) -> bool:
    return len(shape) == 2 or (len(shape) == 3 and shape[2] in (1, 3, 4))


def draw(ax: Any, images: np.ndarray, colour_map: str, captions: Sequence[str] = ()) -> None:
    """Draws images whose values lie in [0, 1], with a caption under each if any are given."""
    columns = min(len(images), math.ceil(math.sqrt(len(images) * (3 if captions else 2))))
    rows, (high, wide) = math.ceil(len(images) / columns), images.shape[1:3]
    height = min(max(high / wide, 0.25), 2)
    across, down = (1.25, height + 0.45) if captions else (1.08, height + 0.08)
    for index, image in enumerate(images):
        left, top = index % columns * across, index // columns * down
        extent = left, left + 1, top + height, top
        ax.imshow(image, colour_map, vmin=0, vmax=1, extent=extent, interpolation="nearest")
        if captions:
            text = style.literal(captions[index])
            ax.text(left + 0.5, top + height + 0.04, text, ha="center", va="top", fontsize="small")
    ax.set(xlim=(1 - across, columns * across), ylim=(rows * down, -0.05), xticks=[], yticks=[])
    ax.spines[:].set_visible(False)
