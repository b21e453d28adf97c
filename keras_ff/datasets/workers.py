"""Decodes many files on all cores, and names those that cannot be read."""

import itertools
import runpy
from collections.abc import Iterable, Sequence

import numpy as np

from keras_ff.datasets import decoding
from keras_ff.datasets.decoding import File
from keras_ff.datasets.names import listed

# Each worker holds a whole image.
_MOST_WORKERS = 8
# Small images spend their time in Python, which threads cannot share. Processes take a while to
# start, so they are for large numbers.
_MANY = 20_000


def decode_all(
    files: Iterable[File], count: int, size: Sequence[int], small: bool = False
) -> list[np.ndarray]:
    """The pixels of `count` files, in order, under a progress bar if that takes a while."""
    import joblib
    from tqdm import tqdm

    processes = small and count >= _MANY
    workers = min(_MOST_WORKERS, joblib.cpu_count()) if processes or not small else 1
    # Run as a script, the decoder reaches a process by value, which then need not import Keras.
    script = runpy.run_path(decoding.__file__) if processes else vars(decoding)
    decode_each = joblib.delayed(script["decode_each"])
    waiting = iter(files)
    chunks = iter(lambda: list(itertools.islice(waiting, 500 if small else 2)), [])
    backend = "loky" if processes else "threading"
    run = joblib.Parallel(workers, backend, return_as="generator", max_nbytes=None)
    results = itertools.chain.from_iterable(run(decode_each(chunk, *size) for chunk in chunks))
    images = list(tqdm(results, "Reading images", count, leave=False, mininterval=1, delay=2))
    if failures := [image for image in images if isinstance(image, tuple)]:
        raise unreadable(dict(failures))
    return images


def unreadable(reasons: dict[str, str]) -> ValueError:
    return ValueError(
        f"Cannot read the images {listed(reasons)} ({next(iter(reasons.values()))}). "
        "Convert them to JPEG or PNG, replace them or remove them."
    )
