"""What recipes share."""

from collections.abc import Sequence

import keras

from keras_ff.optimizers import ConvMuon
from keras_ff.utils.arguments import check_count


def adamw(
    peak: float, steps: int, weight_decay: float = 0.1, warm_up: float = 0
) -> keras.optimizers.Optimizer:
    """AdamW whose rate rises for the share `warm_up` of the steps, then falls as a cosine."""
    rising = int(warm_up * check_count("steps", steps))
    rate = keras.optimizers.schedules.CosineDecay(
        0.0 if rising else peak,
        steps - rising,
        warmup_target=peak if rising else None,
        warmup_steps=rising,
    )
    return keras.optimizers.AdamW(rate, weight_decay=weight_decay)


def muon(peak: float, steps: int) -> ConvMuon:
    """Muon whose rate falls to zero in a straight line."""
    rate = keras.optimizers.schedules.PolynomialDecay(peak, check_count("steps", steps), 0.0)
    precision = keras.config.dtype_policy().compute_dtype
    decays = {"weight_decay": 0.05, "adam_weight_decay": 0.05}
    return ConvMuon(rate, precision, momentum=0.7, ns_steps=3, **decays)


def image_shape(input_shape: Sequence[int]) -> tuple[int, ...]:
    """`(height, width, channels)`."""
    if len(input_shape) not in (2, 3):
        raise ValueError(
            "This recipe needs images of shape (height, width) or (height, width, channels). "
            f"Received: input_shape={input_shape}"
        )
    return (*input_shape, 1)[:3]


def shifts(
    shape: Sequence[int], pixels: float, fill: str, interpolation: str
) -> keras.layers.Layer:
    return keras.layers.RandomTranslation(pixels / shape[0], pixels / shape[1], fill, interpolation)
