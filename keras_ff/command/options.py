"""The flags of the command that trains."""

import argparse
from pathlib import Path

from keras_ff.collaboration import MODES

#: Larger images are shrunk to this, which a processor can train on in minutes.
LONGEST_SIDE = 64

_RECIPES = (
    "dense",
    "tuned_dense",
    "tuned_conv",
    "tuned_ff_conv",
    "collaboration_paper",
    "hinton_supervised",
    "hinton_readout",
    "hinton_recurrent",
)


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a positive whole number, not {text!r}")
    return int(text)


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m keras_ff",
        description="Trains a Forward-Forward classifier, reports its test accuracy, and saves it.",
    )
    add = parser.add_argument
    add(
        "source",
        nargs="?",
        default="digits",
        help="an .npz file, an image folder, a tensorflow-datasets name, or 'digits' (default)",
    )
    add(
        "--out",
        type=Path,
        required=True,
        metavar="DIR",
        help="a new or empty folder, or that of a run to go on with",
    )
    add("--recipe", choices=_RECIPES, help="default: tuned_conv for images, and otherwise dense")
    add(
        "--image-size",
        type=_positive,
        nargs="+",
        metavar="N",
        help=f"a side, or height and width (default: their own, at most {LONGEST_SIDE} a side)",
    )
    add("--backprop", action="store_true", help="train the model's backprop twin instead")
    add("--widths", type=_positive, nargs="+", metavar="N", help="default: 500 500 500")
    add("--epochs", type=_positive, help="in total (default: 10, more for small data)")
    add("--batch-size", type=_positive, help="default: about 200, less for small data")
    add("--collaboration", choices=MODES, help="default: none")
    add("--loss", choices=["auto", "threshold", "symmetric", "entropy"], help="default: auto")
    add("--negatives", choices=["hard", "random"], help="default: hard")
    add("--schedule", choices=["joint", "layerwise"], help="default: joint")
    add("--flip", action="store_true", help="mirror images at random, in the conv recipes")
    add("--seed", type=int, default=0, help="default: 0")
    return parser
