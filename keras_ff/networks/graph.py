"""A user's own Functional or Sequential model, cut into blocks that share its layers."""

import contextlib
import itertools
from collections.abc import Iterator
from typing import Any

import keras
from keras import ops

from keras_ff.backend import Shape, Tensor, masks
from keras_ff.networks import cuts, tracing
from keras_ff.networks.base import Batch, Weights
from keras_ff.networks.inputs import Inputs
from keras_ff.networks.tracing import Key, Step
from keras_ff.utils.arguments import serialize

_SQUASHING = tuple(
    map(keras.activations.get, ("softmax", "sigmoid", "log_softmax", "exponential", "softplus"))
)


class GraphBlock:
    """Some steps of a model. It maps a list of tensors to a list, whose first feeds its head.

    Args:
        bare: Whether to leave out the last step's activation.
    """

    def __init__(
        self, index: int, steps: list[Step], inputs: list[Key], outputs: list[Key], bare: bool
    ) -> None:
        self.index, self.indices = index, range(index, index + 1)
        self.steps, self.inputs, self.outputs, self.bare = steps, inputs, outputs, bare
        self._last_use = {key: i for i, step in enumerate(steps) for key in step.inputs.values()}

    def __call__(self, inputs: Any, batch: Batch) -> list[Tensor]:
        return self.run(masks.apply(_detached, keras.tree.flatten(inputs)), batch)

    def run(self, inputs: list[Tensor], batch: Batch) -> list[Tensor]:
        values = dict(zip(self.inputs, inputs, strict=True))
        for position, step in enumerate(self.steps):
            # Augmentation and dropout stay on throughout; statistics freeze with their block.
            training = self.index in batch.learners or bool(batch.learners and not step.weights)
            bare = self.bare and step is self.steps[-1]
            with _without_activation(step.operation) if bare else contextlib.nullcontext():
                step.run(values, training)
            for key in set(step.inputs.values()) - set(self.outputs):
                if self._last_use[key] == position:
                    del values[key]
        return [values[key] for key in self.outputs]


class Graph:
    """The network of a `LocalModel`. `keras_ff.networks.base.Network` explains its methods.

    Attributes:
        logits: The spec of the model's output before its final activation.
    """

    converter = None

    def __init__(self, model: keras.Model, blocks: Any) -> None:
        _check_model(model)
        self.model, self.trace = model, tracing.trace(model)
        steps, specs = self.trace.steps, self.trace.specs
        end, self._activation = _logits(self.trace)
        self._tail = steps[end:]
        self._logits_key = steps[end - 1].outputs[0] if self._tail else self.trace.outputs[0]
        self.logits = specs[self._logits_key]
        self.ends = (
            blocks.ends if isinstance(blocks, Ends) else cuts.choose(self.trace, blocks, end - 1)
        )
        self.blocks, passing = [], self.trace.inputs
        for index, (start, stop) in enumerate(itertools.pairwise([0, *self.ends, end])):
            last = stop == end
            main = self._logits_key if last else steps[stop - 1].outputs[0]
            outputs = [main, *(key for key in cuts.live(self.trace, stop) if key != main)]
            bare = last and self._activation is not None
            self.blocks.append(GraphBlock(index, steps[start:stop], passing, outputs, bare))
            passing = outputs
        self.names = [f"block_{index + 1}" for index in range(len(self.blocks))]
        self.owned = {"model": model}
        self.inputs = Inputs(tracing.functional(model)._inputs_struct)

    def activate(self, logits: Tensor) -> Tensor:
        """The model's output, from its logits."""
        if self._activation is not None:
            logits = masks.attach(self._activation(logits), masks.get(logits))
        values = {self._logits_key: logits}
        for step in self._tail:
            step.run(values, False)
        return values[self.trace.outputs[0]]

    def own_head(self, shape: Shape) -> GraphBlock | None:
        """The last steps, if they alone make the logits of a tensor of this shape."""
        last, specs, found = self.blocks[-1], self.trace.specs, None
        for start in range(len(last.steps) - 1, -1, -1):
            step = last.steps[start]
            following = last.steps[start + 1].inputs.values() if step is not last.steps[-1] else []
            if len(step.inputs) != 1 or set(following) - set(step.outputs):
                break
            (key,) = step.inputs.values()
            # A normalisation before the output layer belongs to the head, and a hidden layer not.
            if found and (cuts.kernels_of(step) or specs[key].shape != shape):
                break
            if specs[key].shape == shape:
                found = GraphBlock(
                    last.index, last.steps[start:], [key], last.outputs[:1], last.bare
                )
        # More than a hidden layer and an output layer would cost too much to run in every block.
        return found if found and sum(map(bool, map(cuts.kernels_of, found.steps))) <= 2 else None

    @property
    def squashes(self) -> bool:
        """Whether the model ends in a softmax or a sigmoid."""
        return bool(self._tail) or self._activation is not None

    def build(self) -> None:
        """The model is built already."""

    def check(self, x: Any) -> None:
        if error := self.inputs.misfit(x):
            raise error

    def adapt(self, sample: list[tuple[Any, Any]]) -> None:
        """The model scales its inputs itself."""

    def convert(self, x: Any) -> Any:
        return x

    def prepare(self, x: Any) -> Any:
        return self.inputs.conform(x)

    def learns(self, index: int) -> bool:
        return bool(self.variables(index))

    def _weights(self, index: int) -> list[keras.Variable]:
        return [weight for step in self.blocks[index].steps for weight in step.owned]

    def variables(self, index: int) -> list[keras.Variable]:
        return [weight for weight in self._weights(index) if weight.trainable]

    def shapes(self) -> list[Shape]:
        return [spec.shape for spec in self.trace.specs.values()]

    def rows(self, index: int) -> list[keras.layers.Layer]:
        block = self.blocks[index]
        first, last = (block.steps[end].names[-1] for end in (0, -1))
        shape = self.trace.specs[block.outputs[0]].shape
        return [Weights(f"{self.names[index]}: {first} to {last}", self._weights(index), shape)]

    def get_config(self) -> dict[str, Any]:
        return {"model": serialize(self.model), "ends": list(self.ends)}


class Ends:
    """The cuts of a saved model, which must not move when its layers are frozen or thawed."""

    def __init__(self, ends: list[int]) -> None:
        self.ends = ends


def _detached(tensor: Tensor) -> Tensor:
    return ops.stop_gradient(tensor) if keras.backend.is_float_dtype(tensor.dtype) else tensor


@contextlib.contextmanager
def _without_activation(layer: keras.layers.Layer) -> Iterator[None]:
    activation = layer.activation
    vars(layer)["activation"] = keras.activations.linear
    try:
        yield
    finally:
        vars(layer)["activation"] = activation


def _logits(trace: tracing.Trace) -> tuple[int, Any]:
    """The number of steps that give the logits, and the activation to leave out of the last.

    A softmax or a sigmoid may be followed by steps without weights, such as a cast.
    """
    wanted = trace.outputs[0]
    for end in range(len(trace.steps), 0, -1):
        step = trace.steps[end - 1]
        if step.outputs != [wanted]:
            break
        activation = getattr(step.operation, "activation", None)
        # A recurrent layer's activation works inside it.
        if activation in _SQUASHING and not isinstance(step.operation, keras.layers.RNN):
            return end, activation
        if step.weights or len(step.inputs) != 1:
            break
        if type(step.operation).__name__ in ("Softmax", "Sigmoid", "LogSoftmax"):
            return end - 1, None
        (wanted,) = step.inputs.values()
    return len(trace.steps), None


def _check_model(model: Any) -> None:
    if not isinstance(model, keras.Model):
        raise ValueError(f"`localize` takes a Keras model. Received: model={model!r}")
    if isinstance(model, keras.Sequential) and tracing.functional(model) is None:
        raise ValueError(
            f"The shapes of {model.name!r} are not known yet. Start it with a `keras.Input`."
        )
    if tracing.functional(model) is None:
        raise ValueError(
            f"{model.name!r} has a `call` of its own, which cannot be cut. Make a Functional model "
            "of its layers: `x = keras.Input(shape)`, then `keras.Model(x, model.call(x))`."
        )
    if len(model.outputs) > 1:
        raise ValueError(
            f"{model.name!r} has the outputs {model.output_names}, and a block's head can imitate "
            "only one. Choose it, as in `keras.Model(model.input, model.outputs[0])`, or join them "
            "with `keras.layers.Concatenate`."
        )
    if not model.trainable_weights:
        raise ValueError(f"Every layer of {model.name!r} is frozen. Make some trainable first.")
