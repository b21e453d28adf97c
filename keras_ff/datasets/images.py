"""Reads many images into one array, at one size and on one scale."""

import numbers
import os
import statistics
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from keras_ff.datasets import decoding, memory, workers
from keras_ff.datasets.dataset import Split
from keras_ff.datasets.decoding import File
from keras_ff.utils.arguments import check_count

#: One path, or several.
Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

#: This many images stand for the set when its size is chosen.
SAMPLE = 500
_SMALL = 128 * 128
_WHITES = (1, 2**8 - 1, 2**12 - 1, 2**16 - 1)


class ImageFormat(NamedTuple):
    """How the images of a data set became arrays.

    Attributes:
        shape: That of one sample, `(height, width)` and usually the channels.
        dtype: `"uint8"`, or `"float32"` where most files have more than 8 bits a pixel.
        value_range: The values in such files that became 0 and 255.
    """

    shape: Sequence[int]
    dtype: str = "uint8"
    value_range: Sequence[float] | None = None

    @staticmethod
    def of_array(x: np.ndarray) -> "ImageFormat | None":
        """The format of an array that holds pixels from 0 to 255, if it does."""
        shaped = x.ndim == 3 or (x.ndim == 4 and x.shape[3] in (1, 3))
        pixels = shaped and x.dtype.kind in "uif" and x.min() >= 0 and 127 < x.max() <= 255
        return ImageFormat(x.shape[1:]) if pixels else None

    def read(self, files: Paths) -> np.ndarray:
        """The images in these files as one batch, read as those of the data set were."""
        paths = as_paths(files)
        return self._stack(workers.decode_all(paths, len(paths), self.shape[:2]))

    def _stack(self, images: list[np.ndarray]) -> np.ndarray:
        """Empties `images` into one array."""
        grey = tuple(self.shape[2:]) != (3,)
        batch = np.empty((len(images), *self.shape[:2], 1 if grey else 3), self.dtype)
        for row in reversed(range(len(images))):
            pixels = images.pop()
            if pixels.dtype != np.uint8:
                pixels = self._scaled(pixels)
            elif grey and pixels.shape[2] == 3:
                pixels = np.asarray(Image.fromarray(pixels).convert("L"))[..., None]
            batch[row] = pixels
        return batch.reshape(len(batch), *self.shape)

    def _scaled(self, pixels: np.ndarray) -> np.ndarray:
        low, high = self.value_range or _bit_range(*_extremes([pixels]))
        pixels = np.nan_to_num((pixels.astype("float64") - low) * (255 / ((high - low) or 1)))
        return pixels.round().clip(0, 255) if self.dtype == "uint8" else pixels


class Sizing(NamedTuple):
    """The size that was asked for, if any, and the limit on a size that is found."""

    size: tuple[int, ...] | None
    longest_side: int

    @staticmethod
    def checked(size: Any, longest_side: int) -> "Sizing":
        if size is not None:
            sides = [size] * 2 if isinstance(size, numbers.Number) else list(size)
            if len(sides) != 2:
                raise ValueError(
                    "`image_size` must be (height, width) or one number. "
                    f"Received: image_size={size!r}"
                )
            size = tuple(check_count("image_size", side) for side in sides)
        return Sizing(size, check_count("longest_side", longest_side))

    def choose(self, height: int, width: int) -> tuple[int, ...]:
        shrink = min(1, self.longest_side / max(height, width))
        return self.size or tuple(max(1, round(side * shrink)) for side in (height, width))


def as_paths(paths: Paths) -> list[str]:
    several = [paths] if isinstance(paths, str | os.PathLike) else paths
    return [os.path.expanduser(path) for path in several]


def spread(files: Sequence[str]) -> Sequence[str]:
    """A sample that reaches every part of a sorted list."""
    return files[:: 1 + len(files) // SAMPLE]


def read_set(
    files: Iterable[File], count: int, sample: Iterable[File], sizing: Sizing
) -> tuple[np.ndarray, ImageFormat]:
    """Reads `count` images at the typical size of `sample`. They are grey only if all are."""
    headers = _headers(sample)
    typical = decoding.Header(*map(statistics.median_low, zip(*headers, strict=True)))
    height, width = sizing.choose(typical.height, typical.width)
    memory.check_fits(
        count * height * width * max(header.bytes_per_pixel for header in headers),
        f"{count:,} images of {height}×{width} pixels",
        "Pass a smaller `image_size` (`--image-size` in the command), or give `fit` a stream.",
    )
    small = typical.height * typical.width <= _SMALL
    images = workers.decode_all(files, count, (height, width), small)
    image_format = ImageFormat((height, width, max(image.shape[2] for image in images)))
    deep = [image for image in images if image.dtype != np.uint8]
    if 2 * len(deep) >= len(images):
        image_format = image_format._replace(dtype="float32", value_range=_extremes(deep))
    elif deep:
        # A few such files among 8-bit ones must look like those, so they are not stretched.
        image_format = image_format._replace(value_range=_bit_range(*_extremes(deep)))
    return image_format._stack(images), image_format


def by_split(pixels: np.ndarray, labels: Sequence[Any]) -> list[Split]:
    """Cuts the images of a training split and perhaps a test split apart again."""
    train, test = np.split(pixels, [len(labels[0])])
    # A view would keep the unshuffled training images in memory.
    return list(zip((train, test.copy()), map(np.asarray, labels), strict=False))


def _extremes(images: list[np.ndarray]) -> tuple[float, float]:
    ends = np.array([[f.reduce(each, axis=None) for f in (np.fmin, np.fmax)] for each in images])
    return float(np.fmin.reduce(ends[:, 0])), float(np.fmax.reduce(ends[:, 1]))


def _bit_range(low: float, high: float) -> tuple[float, float]:
    """The smallest usual range that holds these values."""
    return next(((0, white) for white in _WHITES if low >= 0 and high <= white), (low, high))


def _headers(files: Iterable[File]) -> list[decoding.Header]:
    headers, failures = [], {}
    for file in files:
        try:
            headers.append(decoding.read_header(file))
        except decoding.ERRORS as error:
            failures[str(file)] = str(error)
    if failures:
        raise workers.unreadable(failures)
    return headers
