"""Finds the image files under a folder."""

import functools
import os
import unicodedata
from typing import NamedTuple

from PIL import Image

# Pillow knows these formats by their headers, but they are not pictures that it decodes.
_NOT_PICTURES = {"BUFR", "EPS", "GRIB", "HDF5", "MPEG", "WMF"}
# Pictures that may need converting. They are listed, so that reading names them.
_FOREIGN = {".heic", ".heif", ".hif", ".avif", ".jxl", ".svg", ".exr", ".hdr", ".dcm"}
_FOREIGN |= {".arw", ".cr2", ".cr3", ".dng", ".nef", ".orf", ".raf", ".rw2"}
_CLUTTER = (".", "__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN")


class Folder(NamedTuple):
    """A folder's own images, and its subfolders with and without any."""

    path: str
    images: list[str]
    children: dict[str, "Folder"]
    imageless: list[str]

    def all_images(self) -> list[str]:
        below = (file for child in self.children.values() for file in child.all_images())
        return [*self.images, *below]


def scan(path: str, above: tuple[str, ...] = ()) -> Folder:
    """Lists a folder in sorted order. It follows links, except those that lead back up."""
    above = (*above, os.path.realpath(path))
    with os.scandir(path) as found:
        entries = sorted(found, key=lambda entry: entry.name)
    files, children, imageless = [], {}, []
    for entry in entries:
        if entry.name.startswith(_CLUTTER):
            continue
        if not entry.is_dir():
            files.append(entry.path)
        elif os.path.realpath(entry) not in above:
            child = scan(entry.path, above)
            if child.images or child.children:
                # macOS and other systems spell accents differently.
                children[unicodedata.normalize("NFC", entry.name)] = child
            else:
                imageless.append(entry.path)
    return Folder(path, _without_twins(list(filter(is_image, files))), children, imageless)


def is_image(path: str) -> bool:
    """Whether a file is named as an image, or else holds one. A broken link may have."""
    if _ending(path) in _image_endings() or not os.path.exists(path):
        return True
    if not os.path.isfile(path):
        return False
    try:
        with Image.open(path) as image:
            return image.format not in _NOT_PICTURES
    except (OSError, ValueError):
        return False


def _without_twins(files: list[str]) -> list[str]:
    """Cameras keep a raw file beside each JPEG, and the two are one photo."""
    endings = _FOREIGN - Image.EXTENSION.keys()
    foreign = {file for file in files if _ending(file) in endings}
    if not foreign:
        return files
    plain = {os.path.splitext(file)[0] for file in files if file not in foreign}
    return [f for f in files if f not in foreign or os.path.splitext(f)[0] not in plain]


def _ending(path: str) -> str:
    return path[path.rfind(".") :].lower()


@functools.cache
def _image_endings() -> set[str]:
    readable = Image.registered_extensions().items()
    kinds = Image.OPEN.keys() - _NOT_PICTURES
    return _FOREIGN | {ending for ending, kind in readable if kind in kinds}
