"""What a model needs from its layers."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import keras

from keras_ff.backend import Shape, Tensor
from keras_ff.networks.inputs import Inputs


class Batch(NamedTuple):
    """One batch. In a prediction it has only `x`."""

    x: Any
    #: The targets as they came, and as the objective reads them.
    y: Tensor = None
    targets: Tensor = None
    #: Each sample's weight in the loss. It is 0 for a sample that is left out.
    weight: Tensor = None
    training: bool = False
    #: The positions of the layers that learn from this batch.
    learners: tuple[int, ...] = ()
    #: The labels to try, as `(1, candidates, classes)`, if they are not all.
    candidates: Tensor = None
    #: In training, the scores of the layers below. They have no gradient.
    below: tuple[Tensor, ...] = ()


class Weights(keras.layers.Layer):
    """A row for weights that belong to no layer of their own."""

    def __init__(self, name: str, weights: list[keras.Variable], output_shape: Any = None) -> None:
        super().__init__(name=name)
        self.held, self.output_shape, self.built = weights, output_shape, True
        # Keras shows the shape only of a layer that it takes for built.
        self._build_shapes_dict = {"input_shape": output_shape} if output_shape else None


class Block(Protocol):
    """Layers that learn together. It maps a tree of tensors to a tree of tensors."""

    #: The positions of its local losses among the model's. All but the recurrent block have one.
    indices: range

    def __call__(self, inputs: Any, batch: Batch) -> Any: ...


class Network(Protocol):
    inputs: Inputs
    blocks: Sequence[Any]
    #: One for each local loss.
    names: list[str]
    #: The Keras layers that the model must own, by the attribute under which they are saved.
    owned: dict[str, Any]

    @property
    def converter(self) -> Callable[[Any], Any] | None:
        """What `convert` does at present, if anything.

        The function reads no weight, since JAX takes those away while it trains.
        """

    def build(self) -> None:
        """Builds the layers for `inputs.spec`."""

    def check(self, x: Any) -> None:
        """Raises unless the layers can take these arrays."""

    def adapt(self, sample: list[tuple[Any, Any]]) -> None:
        """Sees some `(x, sample_weight)` batches before training."""

    def convert(self, x: Any) -> Any:
        """A batch of arrays in the form that the backend can take."""

    def prepare(self, x: Any) -> Any:
        """The first block's inputs."""

    def learns(self, index: int) -> bool:
        """Whether a block is not frozen."""

    def variables(self, index: int) -> list[keras.Variable]:
        """A block's trainable weights."""

    def shapes(self) -> list[Shape]:
        """The shape of each layer's output."""

    def rows(self, index: int) -> list[keras.layers.Layer]:
        """A block's rows in the summary."""

    def get_config(self) -> dict[str, Any]:
        """The arguments of the model that make this network."""


def largest_output(network: Network, x: Any) -> int:
    """The most values that one sample of `x` has after any layer."""
    longest = max((n or 1 for part in keras.tree.flatten(x) for n in part.shape[1:]), default=1)
    return max(math.prod(length or longest for length in shape[1:]) for shape in network.shapes())
