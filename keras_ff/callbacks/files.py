"""Reads and writes files, which may lie on a disk or behind a URL such as `gs://bucket/logs`."""

import os
import warnings
from pathlib import Path

Place = str | os.PathLike[str]


def located(place: Place | None) -> str | Path | None:
    """A URL as it is, because `Path` would drop one of its slashes, and otherwise a `Path`."""
    if place is None:
        return None
    return os.fspath(place) if "://" in os.fspath(place) else Path(place).expanduser().absolute()


def replace(path: Place, content: bytes) -> None:
    """Writes a file in one move, so that a reader never finds half of it."""
    from tensorflow.io import gfile

    folder, name = os.path.split(path)
    gfile.makedirs(folder)
    draft = os.path.join(folder, f".{name}.tmp")
    try:
        with gfile.GFile(draft, "wb") as file:
            file.write(content)
        gfile.rename(draft, os.fspath(path), overwrite=True)
    finally:
        if gfile.exists(draft):
            gfile.remove(draft)


def warn_unwritten(place: Place, cause: object) -> None:
    warnings.warn(
        f"Training goes on, but {os.fspath(place)!r} cannot be written: {cause}. Free some space "
        "there, or choose another place.",
        stacklevel=1,
    )
