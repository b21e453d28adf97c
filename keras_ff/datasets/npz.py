"""Reads the splits of an `.npz` file, and explains what to do with any other file."""

import re
import tarfile
import zipfile
import zlib
from pathlib import Path

import numpy as np

from keras_ff.datasets import memory, names
from keras_ff.datasets.dataset import Split, is_unlabelled
from keras_ff.datasets.folders import is_image

_TABLES = {".csv", ".tsv", ".txt", ".xls", ".xlsx", ".ods", ".parquet", ".feather", ".json"}


def read(path: Path) -> list[Split]:
    """The training split, and a labelled held-out split if there is one."""
    sizes = _array_sizes(path)
    inputs, labels = (_by_split(sizes, words) for words in ("x|images", "y|labels"))
    train = [*names.with_role(inputs, "train"), ""][0]
    held_out = names.with_role(labels, "test", "validation")
    if train not in labels or not inputs.keys() >= {train, *held_out}:
        raise ValueError(
            f"{str(path)!r} must hold x_train and y_train (or x and y), and may hold "
            f"x_test and y_test. Found: {', '.join(sizes) or 'nothing'}"
        )
    y = {split: _array(path, labels[split]) for split in (train, *held_out)}
    chosen = [train, *(split for split in held_out if not is_unlabelled(y[split], y[train]))][:2]
    memory.check_fits(
        sum(sizes[inputs[split]] for split in chosen),
        f"The arrays of {str(path)!r}",
        "Save them as .npy files, and give `fit` those from `numpy.load(path, mmap_mode='r')`.",
    )
    return [(_array(path, inputs[split]), y[split]) for split in chosen]


def _by_split(keys: dict[str, int], words: str) -> dict[str, str]:
    """The keys such as `x_train` and `train_x`, by the name of their split."""
    found = (re.fullmatch(f"(?:{words})_?(.*)|(.*)_(?:{words})", key, re.I) for key in keys)
    return {(key[1] or key[2] or "").lower(): key[0] for key in found if key}


def _array_sizes(path: Path) -> dict[str, int]:
    sizes = {}
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            members = [each for each in archive.infolist() if each.filename.endswith(".npy")]
        sizes = {each.filename.removesuffix(".npy"): each.file_size for each in members}
    if not sizes:
        raise ValueError(f"Cannot read {str(path)!r} as a data set. {_remedy(path)}")
    return sizes


def _remedy(path: Path) -> str:
    if _TABLES.intersection(map(str.lower, path.suffixes)):
        return "Read a table with pandas, and fit `keras_ff.wrappers.ForwardForwardClassifier`."
    if zipfile.is_zipfile(path) or tarfile.is_tarfile(path):
        return "Unpack the archive, and give the folder."
    if is_image(str(path)):
        return "Give a folder with one folder of images per class."
    return "Write an .npz file with `numpy.savez(path, x=inputs, y=labels)`."


def _array(path: Path, key: str) -> np.ndarray:
    try:
        with np.load(path, allow_pickle=False) as arrays:
            return arrays[key]
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError) as error:
        raise ValueError(
            f"Cannot read {key} in {str(path)!r} as a plain array ({error}). "
            "Write it again with `numpy.savez`, without Python objects."
        ) from error
