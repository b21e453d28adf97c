"""Names the class of new images, with the model that the command saved."""

import argparse
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from keras_ff.command import console
from keras_ff.command.run_folder import RunFolder
from keras_ff.datasets import folders
from keras_ff.datasets.images import Paths, as_paths

_IMAGES_IN_MEMORY = 4096


class Prediction(NamedTuple):
    """An image's likeliest class, and the probability of that class."""

    path: str
    class_name: str
    probability: float


def classify(run: str | os.PathLike[str], images: Paths) -> list[Prediction]:
    """Names the class of each image, which is read exactly as the training images were.

    Args:
        run: The folder that `python -m keras_ff --out` wrote.
        images: An image file or a folder, or several of either. Subfolders are searched too.
    """
    files = [file for path in as_paths(images) for file in _image_files(path)]
    model, class_names, image_format = RunFolder(Path(run)).load()
    predictions = []
    for start in range(0, len(files), _IMAGES_IN_MEMORY):
        chunk = files[start : start + _IMAGES_IN_MEMORY]
        rows = model.predict(image_format.read(chunk), verbose=0)
        for file, row in zip(chunk, rows, strict=True):
            predictions.append(Prediction(file, class_names[row.argmax()], float(row.max())))
    return predictions


def _image_files(path: str) -> list[str]:
    if not os.path.exists(path):
        raise FileNotFoundError(f"There is no file or folder {path!r}. Check the path.")
    files = folders.scan(path).all_images() if os.path.isdir(path) else [path]
    if not files:
        raise ValueError(f"Found no images in {path!r}. Give image files, or a folder of them.")
    return files


def _run(options: argparse.Namespace) -> int:
    for path, class_name, probability in classify(options.run, options.images):
        console.say(f"{path}\t{class_name}\t{probability:.3f}")
    return 0


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="python -m keras_ff.predict",
        description="Prints each image's path, class and probability, separated by tabs.",
    )
    parser.add_argument("run", metavar="DIR", help="the --out folder of `python -m keras_ff`")
    parser.add_argument("images", metavar="FILE", nargs="+", help="an image, or a folder of them")
    return console.run(_run, parser, arguments)
