"""Reads an optimizer's velocities, and works out the gradient that changed them."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import keras
import numpy as np

from keras_ff.backend import Tensor
from keras_ff.backend.watching import gatherer
from keras_ff.callbacks import names
from keras_ff.optimizers import DragMomentum, EWAMomentum, Momentum
from keras_ff.optimizers.momentum import VelocityOptimizer
from keras_ff.utils.tensors import to_numpy

# A model with more weights than this is followed through a sample of about as many.
_MOST_WEIGHTS = 2**15
_LEAST_PER_VARIABLE = 256

_ADAM_FAMILY = (
    keras.optimizers.Adam,
    keras.optimizers.Adamax,
    keras.optimizers.Lamb,
    keras.optimizers.Nadam,
)


class LinearLaw(NamedTuple):
    """`v ← beta·v + gain·g`."""

    beta: float
    gain: float

    def gradient(self, before: np.ndarray, after: np.ndarray, updates: int) -> np.ndarray:
        """Over several updates, the gradients' mean as the velocity weighs them."""
        kept = self.beta**updates
        return (after - kept * before) * ((1 - self.beta) / (1 - kept) / self.gain)

    def terminal(self, gradient: np.ndarray) -> np.ndarray:
        return gradient * (self.gain / (1 - self.beta))


class DragLaw(NamedTuple):
    """Dry or turbulent drag under the force `gain·g`."""

    dry: bool
    coefficient: float
    gain: float
    #: These drags forget at no fixed rate.
    beta: float = math.nan

    def gradient(self, before: np.ndarray, after: np.ndarray, updates: int) -> np.ndarray:
        if updates > 1:
            return np.full_like(after, np.nan)
        # Where dry drag holds a weight still, the force that it hides counts as none.
        drag = np.sign(after) if self.dry else after * np.abs(after)
        return (after - before + self.coefficient * drag) / self.gain

    def terminal(self, gradient: np.ndarray) -> np.ndarray:
        ratio = np.abs(self.gain * gradient) / self.coefficient
        return np.where(ratio > 1, np.inf, 0 * ratio) if self.dry else np.sqrt(ratio)


class MuonLaw(NamedTuple):
    """Muon sums its gradients, except where it leaves a weight to Adam, which averages them."""

    beta: float
    each: LinearLaw
    gain: float = 1.0

    def gradient(self, before: np.ndarray, after: np.ndarray, updates: int) -> np.ndarray:
        return self.each.gradient(before, after, updates)

    def terminal(self, gradient: np.ndarray) -> np.ndarray:
        return self.each.terminal(gradient)


Law = LinearLaw | DragLaw | MuonLaw


def law_of(
    optimizer: keras.optimizers.Optimizer | None, sample: "Sample | None" = None
) -> Law | None:
    """How the optimizer's velocity follows the gradient now, or `None` if it keeps no velocity."""

    def push() -> float:
        # With no learning rate there is no force, and so no trace of the gradient.
        return -float(to_numpy(getattr(optimizer, "learning_rate", 0))) or math.nan

    if isinstance(optimizer, EWAMomentum):
        return LinearLaw(optimizer.beta, 1 - optimizer.beta)
    if isinstance(optimizer, _ADAM_FAMILY):
        return LinearLaw(optimizer.beta_1, 1 - optimizer.beta_1)
    if isinstance(optimizer, keras.optimizers.Muon):
        adam = sample.by_weight(optimizer._should_use_adamw) if sample else False
        betas: Any = np.where(adam, optimizer.adam_beta_1, optimizer.momentum)
        return MuonLaw(optimizer.momentum, LinearLaw(betas, 1 - adam * betas))
    if isinstance(optimizer, Momentum):
        return LinearLaw(optimizer.beta, 1.0)
    if isinstance(optimizer, keras.optimizers.SGD) and 0 < optimizer.momentum < 1:
        return LinearLaw(optimizer.momentum, push())
    if isinstance(optimizer, DragMomentum):
        if optimizer.drag == "viscous":
            return LinearLaw(1 - optimizer.coefficient, push())
        return DragLaw(optimizer.drag == "dry", optimizer.coefficient, push())
    return None


def optimized_variables(model: keras.Model) -> list[keras.Variable]:
    """The variables that have a velocity now, in the order of the optimizer's slots."""
    variables = getattr(model, "optimized_variables", None) or model.trainable_variables
    return [variable for variable in variables if not variable.overwrite_with_gradient]


def _slots(optimizer: keras.optimizers.Optimizer) -> list[keras.Variable]:
    if isinstance(optimizer, VelocityOptimizer):
        return [slot for slot in optimizer.velocities if slot is not None]
    return [slot for slot in optimizer.variables if slot.name.endswith("_momentum")]


class Sample:
    """A fixed choice of a model's weights, small enough to read after every step."""

    def __init__(self, model: keras.Model) -> None:
        self.variables = optimized_variables(model)
        sizes = np.array([math.prod(variable.shape) for variable in self.variables])
        share = min(_MOST_WEIGHTS / sizes.sum(), 1)
        counts = np.minimum(sizes, np.maximum(sizes * share, _LEAST_PER_VARIABLE)).astype(int)
        rng = np.random.default_rng(0)
        self._chosen = [
            np.sort(rng.choice(size, count, replace=False))
            for size, count in zip(sizes, counts, strict=True)
        ]
        self._gather: Callable[[], Tensor] | None = None
        #: How many of the model's weights each chosen one stands for.
        self.scale = np.repeat(sizes / counts, counts)
        owners = names.variable_owners(model)
        layers = [owners.get(id(variable), "other weights") for variable in self.variables]
        self.layers = list(dict.fromkeys(layers))
        self._layer_of = np.repeat([self.layers.index(layer) for layer in layers], counts)

    def by_weight(self, function: Callable[[keras.Variable], Any]) -> np.ndarray:
        """What `function` says of the variable that each chosen weight is part of."""
        return np.repeat(list(map(function, self.variables)), list(map(len, self._chosen)))

    def read(self, optimizer: keras.optimizers.Optimizer) -> np.ndarray:
        """The velocities of the chosen weights."""
        if not optimizer.built:
            return np.zeros(len(self.scale), "float32")
        self._gather = self._gather or gatherer(_slots(optimizer), self._chosen)
        return to_numpy(self._gather()).astype("float32", copy=False)

    def let_go(self) -> None:
        """Drops the references to the optimizer's slots, until the next reading."""
        self._gather = None

    def dot(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Each layer's dot product, as it would be over all of its weights."""
        return np.bincount(self._layer_of, self.scale * first * second)

    def length(self, values: np.ndarray) -> np.ndarray:
        return np.sqrt(self.dot(values, values))
