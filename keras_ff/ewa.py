"""The arithmetic of exponentially weighted averages, `v_t = β·v_{t−1} + (1−β)·x_t`."""

import math
from typing import Any

import numpy as np

from keras_ff.utils.arguments import check_beta, check_count, check_number
from keras_ff.utils.tensors import to_numpy


def smooth(values: Any, beta: float, bias_correction: bool = True) -> np.ndarray:
    """The running average of `values` along their first axis, from `v_0 = 0`.

    Args:
        values: A list, an array or a tensor of finite numbers.
        beta: The share of the average that each step keeps, in [0, 1).
        bias_correction: Divide by `1 − β^t`, which undoes the start at zero.

    Examples:
        >>> ff.ewa.smooth([10, 0, 0], beta=0.9).round(4).tolist()
        [10.0, 4.7368, 2.9889]
    """
    from scipy.signal import lfilter

    beta = check_beta(beta)
    values = np.asarray(to_numpy(values), "float64")
    if values.ndim == 0 or not np.isfinite(values).all():
        raise ValueError(
            "`values` must be a sequence of finite numbers: one NaN would spoil every "
            "later average. Fill in or remove the gaps."
        )
    averages = lfilter([1 - beta], [1, -beta], values, axis=0) if values.size else values
    if bias_correction:
        # Later steps would divide by exactly 1.
        steps = min(len(values), terms_for(1 - 2**-53, beta))
        averages[:steps].T[...] /= 1 - beta ** np.arange(1, steps + 1)
    return averages


def weights(terms: int, beta: float) -> np.ndarray:
    """The weights `(1−β)·β^k` of the newest `terms` values, newest first.

    Examples:
        >>> ff.ewa.weights(3, beta=0.9).round(4).tolist()
        [0.1, 0.09, 0.081]
    """
    beta = check_beta(beta)
    return (1 - beta) * beta ** np.arange(check_count("terms", terms, minimum=0))


def window(beta: float) -> float:
    """The effective number of values in the average, `1 / (1−β)`.

    Examples:
        >>> ff.ewa.window(0.75)
        4.0
    """
    return 1 / (1 - check_beta(beta))


def coverage(terms: float, beta: float) -> float:
    """The share `1 − β^terms` of the weight that the newest `terms` values hold.

    Examples:
        >>> round(ff.ewa.coverage(10, beta=0.9), 6)
        0.651322
    """
    return 1 - check_beta(beta) ** check_number("terms", terms)


def terms_for(share: float, beta: float) -> int:
    """The fewest newest values whose `coverage` is at least `share`.

    Examples:
        >>> ff.ewa.terms_for(0.99, beta=0.9)
        44
    """
    share, beta = check_number("share", share, high=1), check_beta(beta)
    # Bisecting `coverage` itself inverts it exactly; a ratio of logarithms may round
    # to the wrong side.
    too_few, enough = -1, math.ceil(40 * window(beta))
    while enough - too_few > 1:
        middle = (too_few + enough) // 2
        if coverage(middle, beta) >= share:
            enough = middle
        else:
            too_few = middle
    return enough


def terminal_velocity(force: Any, beta: float) -> Any:
    """The limit `force / (1−β)` of `v ← β·v + force`.

    With `force = learning_rate · gradient` it is the step that `Momentum` and Keras's
    SGD tend to. `EWAMomentum` scales the force by `1−β`, so its step tends to `force`.

    Examples:
        >>> float(ff.ewa.terminal_velocity(0.1, beta=0.75))
        0.4
    """
    return to_numpy(force) * window(beta)
