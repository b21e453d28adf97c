"""Turns an image file into pixels. Other processes run this, so it imports no Keras."""

from collections.abc import Iterable
from typing import IO, Any, NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageOps, ImageStat

#: A path, or the bytes of an image as an open file.
File = str | IO[bytes]

#: What Pillow raises for a file that it cannot read.
ERRORS = (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError)

# Maps mark missing values with the largest float.
_NO_DATA = 1e30
_LIGHT = 200
_SIDEWAYS = (5, 6, 7, 8)


class Header(NamedTuple):
    """What a file says of its image, once that is upright."""

    height: int
    width: int
    bytes_per_pixel: int


def read_header(file: File) -> Header:
    with Image.open(file) as image:
        # A PNG would be decoded whole to look for its orientation.
        turned = image.format != "PNG" or "exif" in image.info
        # A TIFF reports its upright size by itself.
        turned = turned and image.format != "TIFF"
        turned = turned and image.getexif().get(ExifTags.Base.Orientation) in _SIDEWAYS
        width, height = image.size[::-1] if turned else image.size
        return Header(height, width, {"L": 1, "RGB": 3, "F": 4}[_mode(image)])


def decode_each(files: list[File], height: int, width: int) -> Iterable[Any]:
    """The pixels of each file, or else its name and why it cannot be read."""
    results: list[Any] = []
    for file in files:
        try:
            results.append(_decode(file, height, width))
        except ERRORS as error:
            results.append((str(file), str(error)))
    # One array travels between processes much faster than many.
    kinds = {(each.shape, each.dtype) if isinstance(each, np.ndarray) else () for each in results}
    return np.array(results) if len(kinds) == 1 and all(kinds) else results


def _decode(file: File, height: int, width: int) -> np.ndarray:
    """Upright `(height, width, 1 or 3)` pixels: uint8, or the file's own values as float32."""
    image: Image.Image
    with Image.open(file) as image:
        if image.size != (width, height):
            # A JPEG can be decoded at a fraction of its size, which is much quicker.
            image.draft(None, (max(height, width),) * 2)
        image.load()
    if image.info.keys() & {"exif", "xmp", "Raw profile type exif"}:
        ImageOps.exif_transpose(image, in_place=True)
    mode = _mode(image)
    if mode == "F":
        values = np.asarray(image, "float32")
        image = Image.fromarray(np.where(np.abs(values) < _NO_DATA, values, np.nan))
    elif image.has_transparency_data:
        image = _on_a_ground(image.convert("RGBA"))
    if image.mode != mode:
        image = image.convert(mode)
    if image.size != (width, height):
        # Unlike the bicubic filter, this one invents no values beyond those of the image.
        image = image.resize((width, height), Image.Resampling.BILINEAR)
    return np.asarray(image).reshape(height, width, -1)


def _mode(image: Image.Image) -> str:
    if image.mode[0] in "IF":
        return "F"
    return "L" if image.mode in ("1", "L", "LA", "La") else "RGB"


def _on_a_ground(image: Image.Image) -> Image.Image:
    """Lays an image on white, or on black if it is itself too light to show on white."""
    drawn = ImageStat.Stat(image.convert("L"), image.getchannel("A"))
    light = drawn.sum[0] > _LIGHT * drawn.count[0]
    ground = Image.new("RGBA", image.size, "black" if light else "white")
    return Image.alpha_composite(ground, image)
