"""How fast folders of images are read, against `keras.utils.image_dataset_from_directory`.

python benchmarks/reading.py DATA/cifar10-jpeg/train
"""

import argparse
import tempfile
from pathlib import Path

import keras
import numpy as np
from common import describe_machine, race
from PIL import Image

import keras_ff as ff


def write_photos(folder, count, graininess):
    """JPEGs of 12 megapixels, whose grain sets the size of the files."""
    rng = np.random.default_rng(0)
    scene = Image.fromarray(rng.integers(30, 220, (60, 80, 3), "uint8")).resize((4000, 3000))
    grain = rng.integers(0, graininess, (3000, 4000, 1), "uint8")
    first = folder / "photo.jpg"
    Image.fromarray(np.asarray(scene) + grain).save(first, quality=90)
    photo = first.read_bytes()
    first.unlink()
    for number in range(count):
        path = folder / f"class_{number % 2}" / f"{number}.jpg"
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(photo)
    return len(photo)


def jobs(folder, size):
    def with_keras():
        batches = keras.utils.image_dataset_from_directory(folder, image_size=size, verbose=False)
        for _ in batches:
            pass

    return {
        "image_dataset_from_directory": with_keras,
        "ff.datasets.load": lambda: ff.datasets.load(folder, size),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("small", nargs="?", help="a folder with a folder of 32×32 JPEGs per class")
    parser.add_argument("--photos", type=int, default=64, help="how many large photos to make")
    parser.add_argument("--rounds", type=int, default=2)
    options = parser.parse_args()
    print(describe_machine(), end="\n\n")
    if options.small:
        race("Small JPEGs", jobs(options.small, (32, 32)), options.rounds)
    for graininess in (1, 8, 16) if options.photos else ():
        with tempfile.TemporaryDirectory() as folder:
            size = write_photos(Path(folder), options.photos, graininess)
            work = f"{options.photos} photos of 12 megapixels, {size / 1e6:.1f} MB each"
            race(work, jobs(folder, (192, 256)), options.rounds)


if __name__ == "__main__":
    main()
