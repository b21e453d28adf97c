"""Reads a data set from the catalog of tensorflow-datasets."""

import io
import itertools
import math
import os
import re
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np

from keras_ff.datasets import images, memory, names
from keras_ff.datasets.dataset import Split, is_unlabelled
from keras_ff.datasets.images import ImageFormat, Sizing
from keras_ff.datasets.names import listed

_OWN_PIPELINE = "Map it to (input, label) pairs with `tf.data`, and give that to `fit`."


def has(name: str, data_dir: Any) -> bool:
    """Whether a name is in the catalog or prepared on disk. It asks no server."""
    found = re.fullmatch(r"([A-Za-z]\w*)([/:][^\\]+)?", name)
    if not found or (found[2] and os.path.exists(found[1])):
        return False
    import tensorflow_datasets as tfds

    builder = tfds.core.naming.camelcase_to_snakecase(found[1])
    folders = tfds.core.utils.file_utils.list_data_dirs(data_dir)
    return (
        re.match(r"\w+:[A-Za-z]", name) is not None  # A namespace, such as `huggingface:`.
        or builder in tfds.list_builders(with_community_datasets=False)
        or any((tfds.core.Path(folder).expanduser() / builder).exists() for folder in folders)
    )


def read(
    name: str, sizing: Sizing, options: dict[str, Any]
) -> tuple[list[Split], list[str] | None, ImageFormat | None]:
    """The splits, the names of the classes if it has any, and the format of resized images."""
    import tensorflow_datasets as tfds

    # This decodes nothing, until a split is iterated over.
    _, info = tfds.load(name, with_info=True, **options)
    x_key, y_key = _keys(info)
    feature = info.features[x_key]
    as_files = _needs_resizing(feature, sizing)
    # Labels and inputs are read in two passes, which must meet the samples in one order.
    options = {**options, "shuffle_files": False}
    if as_files:
        options["decoders"] = {x_key: tfds.decode.SkipDecoding()}
    chosen = _choose(tfds.load(name, **options), y_key)
    inputs = [part.map(lambda sample: sample[x_key]) for part, _ in chosen]
    labels = [y for _, y in chosen]
    count = sum(map(len, labels))
    class_names = getattr(info.features[y_key], "names", None) or None
    if as_files:
        sample = itertools.islice(_files(inputs), images.SAMPLE)
        pixels, image_format = images.read_set(_files(inputs), count, sample, sizing)
        return images.by_split(pixels, labels), class_names, image_format
    _check_arrays(inputs[0].element_spec, x_key, count, sizing)
    return list(zip(map(_array, inputs), labels, strict=True)), class_names, None


def _keys(info: Any) -> tuple[str, str]:
    """The features that hold the input and the label."""
    import tensorflow_datasets as tfds

    features = dict(info.features.items())

    def of_kind(kind: type, usual: str) -> list[str]:
        found = [key for key, feature in features.items() if isinstance(feature, kind)]
        return [usual] if usual in features else found

    if info.supervised_keys:
        inputs, labels = map(keras.tree.flatten, info.supervised_keys[:2])
    else:
        labels = of_kind(tfds.features.ClassLabel, "label")
        inputs = of_kind(tfds.features.Image, "image") or [k for k in features if k not in labels]
    if len(inputs) != 1 or len(labels) != 1 or getattr(features[labels[0]], "shape", 0) != ():
        raise ValueError(
            f"{info.name!r} does not have one input and one label per sample. Its features are "
            f"{listed(sorted(features))}. {_OWN_PIPELINE}"
        )
    return inputs[0], labels[0]


def _needs_resizing(feature: Any, sizing: Sizing) -> bool:
    import tensorflow_datasets as tfds

    # Images of floats are stored in a code of their own.
    if not isinstance(feature, tfds.features.Image) or np.dtype(feature.np_dtype).kind == "f":
        return False
    return None in feature.shape or sizing.choose(*feature.shape[:2]) != tuple(feature.shape[:2])


def _choose(parts: Any, y_key: str) -> list[tuple[Any, np.ndarray]]:
    """The training split and a labelled held-out split if there is one, with their labels."""
    if isinstance(parts, dict):
        usable = [name for name in parts if names.role(name) != "unlabelled"]
        order = names.with_role(usable, "train")[:1] or [n for n in usable if not names.role(n)]
        if len(order) > 1 or not usable:
            raise ValueError(
                f"Cannot tell which of the splits {listed(parts)} is for training. "
                "Pass `split=[training, test]`."
            )
        parts = [parts[name] for name in order + names.with_role(usable, "test", "validation")]
    elif not isinstance(parts, list | tuple):
        parts = [parts]
    elif len(parts) > 2:
        raise ValueError("`split` takes one split, or two: the training and the test split.")
    chosen: list[tuple[Any, np.ndarray]] = []
    for part in parts:
        y = _array(part.map(lambda sample: sample[y_key]))
        if not is_unlabelled(y, chosen[0][1] if chosen else np.empty(0)):
            chosen.append((part, y))
        if len(chosen) == 2:
            break
    if not chosen:
        raise ValueError("Found no samples with labels. Choose labelled ones with `split=`.")
    return chosen


def _check_arrays(spec: Any, key: str, count: int, sizing: Sizing) -> None:
    leaves = keras.tree.flatten(spec)
    if not all(leaf.shape.is_fully_defined() and leaf.dtype.name != "string" for leaf in leaves):
        raise ValueError(f"The feature {key!r} holds text or varies in shape. {_OWN_PIPELINE}")
    if sizing.size and sizing.size != tuple(leaves[0].shape[:2]):
        raise ValueError(f"The feature {key!r} holds arrays, not images. Give no image size.")
    size = count * sum(math.prod(leaf.shape) * leaf.dtype.size for leaf in leaves)
    remedy = "Take a part, as with `split='train[:10%]'`, or give `fit` a stream."
    memory.check_fits(size, f"{count:,} samples", remedy)


def _array(stream: Any) -> np.ndarray:
    """A whole stream as one array. A dict of features gives a row of their values."""
    batches = [keras.tree.flatten(batch) for batch in stream.batch(1024).as_numpy_iterator()]
    leaves = [np.concatenate(each) for each in zip(*batches, strict=True)] or [np.empty(0)]
    if len(leaves) > 1:
        return np.hstack([leaf.reshape(len(leaf), -1) for leaf in leaves])
    return leaves[0].astype(bytes) if leaves[0].dtype == object else leaves[0]


def _files(streams: list[Any]) -> Iterator[io.BytesIO]:
    for stream in streams:
        for batch in stream.batch(64).as_numpy_iterator():
            yield from map(io.BytesIO, batch)
