"""What an objective does."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from keras_ff.backend import Shape, Tensor, masks
from keras_ff.networks.base import Batch
from keras_ff.objectives.presets import PLAIN, Preset
from keras_ff.utils import tensors
from keras_ff.utils.arguments import Configurable


class Response(NamedTuple):
    """What a block made of a batch."""

    #: The next block's inputs.
    outputs: Any
    #: One `(samples, ...)` tensor for each of the block's local losses.
    scores: list[Tensor]
    #: Further losses by name. They may depend only on the block's own weights.
    penalties: dict[str, Tensor]


class Objective(Configurable):
    """The base of all objectives. Implement `make_head` and `loss`; the rest is optional.

    A head is a small layer that turns a block's output into scores. It learns with its block. The
    model adds γ to the scores, and holds the vote on them. It also owns every weight.

    Attributes:
        model: The model that this objective serves.
        num_classes: The number of classes, if each target names one.
    """

    model: Any = None
    num_classes: int | None = None
    #: How many rows a sample becomes in a prediction.
    passes = 1
    #: Further penalties to log, each as `<name>_loss`.
    logged: tuple[str, ...] = ()
    #: Whether rows of soft or several labels are an error.
    names_one_class = False
    #: Whether a sample of weight 0 is as good as absent. Keras itself still runs such a sample.
    drops_unweighted = True
    #: Whether it can follow `Collaboration(heads_only=True)`.
    shields_heads = False

    def make_head(self, layer: Any) -> keras.layers.Layer:
        """The head of an FF layer."""
        raise NotImplementedError

    def loss(self, index: int, scores: Tensor, batch: Batch) -> Tensor:
        """The scalar loss of layer `index`, from its scores with γ already added.

        End in a Keras loss with `batch.weight` as its `sample_weight`, which leaves bad samples out
        and accounts for replicas.
        """
        raise NotImplementedError

    def predict(self, vote: Tensor) -> Tensor:
        """The prediction, from the voters' scores as one."""
        return vote

    def build(self) -> None:
        """Gives the model the weights that this objective needs."""
        heads = [self.make_head(layer) for layer in self.model.ff_layers]
        for head, layer in zip(heads, self.model.ff_layers, strict=True):
            head(keras.KerasTensor(layer.output.shape))
        self.model.heads = heads

    def parts(self, index: int) -> list[Any]:
        """The layers and weights of this objective that learn with layer `index`."""
        return self.model.heads[index : index + 1]

    def readout_weights(self) -> list[keras.Variable]:
        """Weights that learn in every phase of a schedule, during the first block's step."""
        return []

    def preset_for(self, loss: Any) -> Preset:
        return PLAIN

    def use_preset(self, preset: Preset) -> None:
        """Called before `model.preset` changes."""

    def momentum_gain(self) -> float:
        """What the momentum optimizers multiply their usual rate by, if it was left open."""
        return 1.0

    def compile(self, loss: Any, has_metrics: bool) -> Any:
        """Checks the `loss` argument of `compile`, and returns what to keep as `model.loss`."""
        return loss

    def check_targets(self, y: Any) -> np.ndarray | None:
        """An array of targets, or an error. `None` if they are not read."""
        if y is None:
            raise ValueError("This model needs targets. Pass `y`, or a data set of `(x, y)` pairs.")
        if isinstance(y, dict):
            raise ValueError(
                f"The model has one output, so pass one array as `y`. Received: {[*y]}"
            )
        targets = tensors.to_numpy(y)
        if targets.dtype.kind not in "biuf" or not np.isfinite(targets).all():
            raise ValueError("`y` must hold finite numbers. Encode text, and remove the gaps.")
        return targets

    def read_targets(self, y: Tensor) -> tuple[Tensor, Tensor]:
        """A batch's targets in compiled code, and which samples have valid ones."""
        if y is None:
            self.check_targets(y)
        return y, tensors.finite(y)

    def adapt(self, targets: list[Any]) -> None:
        """Sees some batches of targets before training."""

    def inputs(self, batch: Batch) -> Any:
        """The first block's inputs."""
        return batch.x

    def forward(self, block: Any, inputs: Any, batch: Batch) -> Response:
        """Runs a block, and scores its output."""
        outputs = block(inputs, batch)
        scores = self.model.heads[block.index](outputs, training=block.index in batch.learners)
        return Response(outputs, [ops.cast(scores, "float32")], {})

    def respond(self, blocks: Sequence[Any], batch: Batch) -> Response:
        """The scores and penalties of all these blocks, outside training."""
        return combine(run(self, blocks, self.inputs(batch), batch))

    def features(self, batch: Batch) -> list[Tensor]:
        """Each layer's activities."""
        responses = run(self, self.model.blocks, batch.x, batch)
        return keras.tree.flatten([response.outputs for response in responses])

    def scales(self) -> list[float]:
        """The typical size of each layer's scores, which `Collaboration(rescale=True)` reads."""
        return [1.0] * len(self.model.block_names)

    def takes_gamma(self, index: int) -> bool:
        return True

    def output_shape(self) -> Shape | None:
        """The shape of a prediction, if it is known without running the model."""
        return None if self.num_classes is None else (None, self.num_classes)

    def goodness(self, scores: Tensor) -> Tensor:
        """What `predict_goodness` gives."""
        return scores

    def votes(self, scores: Tensor) -> Tensor:
        """What the vote adds up, from `(samples, layers, ...)` scores."""
        return scores

    def vote_scale(self, voters: list[int]) -> float:
        """What the voters' sum is multiplied by."""
        # Without γ each voter accounts for the whole prediction, so they are averaged.
        return 1 / len(voters) if self.model.collaboration.mode == "none" else 1.0

    def estimate(self, batch: Batch) -> tuple[Batch, Tensor] | None:
        """Some samples and their predictions, if the scores of training cannot be voted on."""
        return None

    def metric_arguments(self, metric: Any, batch: Batch, predictions: Tensor) -> tuple[Any, Any]:
        """The targets and the predictions in the form that a metric wants."""
        return batch.y, predictions


def run(
    objective: Objective, blocks: Sequence[Any], inputs: Any, batch: Batch
) -> Iterator[Response]:
    """The forward pass: each block's response to the outputs of the one before."""
    for block in blocks:
        response = objective.forward(block, inputs, batch)
        inputs = response.outputs
        yield response


def combine(responses: Iterator[Response]) -> Response:
    """The last outputs, with all scores and penalties."""
    total = Response(None, [], {})
    for outputs, scores, penalties in responses:
        total = Response(outputs, total.scores + scores, total.penalties | penalties)
    return total


def stack(scores: list[Tensor]) -> Tensor:
    """`(samples, layers, ...)` scores, with the mask of the last."""
    return masks.attach(ops.stack(scores, axis=1), masks.get(scores[-1]))
