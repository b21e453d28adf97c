"""Sends each kind of source to its reader."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from keras_ff.datasets import catalog, images, layout, npz
from keras_ff.datasets.dataset import Dataset, assemble
from keras_ff.datasets.images import ImageFormat


def load(
    source: str | os.PathLike[str] = "digits",
    image_size: int | Sequence[int] | None = None,
    **tfds_options: Any,
) -> Dataset:
    """Loads a data set into memory.

    The test split is the source's own, or else its validation split. Where it has neither with
    labels, a fixed fifth of each class is held out.

    Args:
        source: One of:

            - `"digits"`: the 8×8 digits that come with scikit-learn.
            - An `.npz` file with `x_train` and `y_train` (or `x` and `y`), and perhaps
              `x_test` and `y_test`, or `x_val` and `y_val`.
            - A folder with one folder of images per class, or with splits of that kind.
            - The name of a tensorflow-datasets data set, downloaded on first use.
        image_size: `(height, width)`, or one number for a square. By default images take their
            median size, shrunk to at most 256 pixels a side.
        **tfds_options: Passed to `tensorflow_datasets.load`, such as `data_dir` or `split`.

    Examples:
        >>> data = ff.datasets.load("digits")
        >>> data.x_train.shape, data.x_test.shape, data.num_classes
        ((1438, 8, 8), (359, 8, 8), 10)
    """
    return load_with_format(source, image_size, **tfds_options)[0]


def load_with_format(
    source: str | os.PathLike[str] = "digits",
    image_size: int | Sequence[int] | None = None,
    longest_side: int = 256,
    **tfds_options: Any,
) -> tuple[Dataset, ImageFormat | None]:
    """As `load`, with the format that reads new image files in the same way.

    The format is `None` for arrays that do not hold pixels from 0 to 255.

    Args:
        longest_side: Without an `image_size`, larger images are shrunk to this.
    """
    path, sizing = Path(source).expanduser(), images.Sizing.checked(image_size, longest_side)
    names = image_format = None
    if source != "digits" and path.is_dir():
        listings = layout.list_splits(path)
        files = [file for listing in listings for file, _ in listing]
        pixels, image_format = images.read_set(files, len(files), images.spread(files), sizing)
        splits = images.by_split(pixels, [[name for _, name in each] for each in listings])
    elif source == "digits" or path.is_file():
        if image_size is not None:
            raise ValueError(f"{str(source)!r} holds arrays, not image files. Give no image size.")
        splits = _digits() if source == "digits" else npz.read(path)
    elif isinstance(source, str) and catalog.has(source, tfds_options.get("data_dir")):
        splits, names, image_format = catalog.read(source, sizing, tfds_options)
    else:
        raise FileNotFoundError(
            f"There is no file or folder {str(path)!r}, and no tensorflow-datasets data set of "
            "that name. Check the path or the spelling."
        )
    data = assemble(splits, names)
    return data, image_format or ImageFormat.of_array(data.x_train)


def _digits() -> list[Any]:
    from sklearn.datasets import load_digits

    digits = load_digits()
    return [(digits.images.astype("uint8"), digits.target)]
