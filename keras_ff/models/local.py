"""Local learning for any Keras model."""

from collections.abc import Callable, Sequence
from typing import Any

import keras

from keras_ff.backend import Shape
from keras_ff.models.base import FFModel
from keras_ff.networks.graph import Ends, Graph
from keras_ff.networks.tracing import claim_weights
from keras_ff.objectives.keras_loss import KerasLoss
from keras_ff.utils import migration
from keras_ff.utils.arguments import check_count, deserialize, register, serialize


@register
class LocalModel(FFModel):
    """Trains an ordinary Keras model block by block, with no gradient between the blocks.

    Each block but the last gets a small head that is shaped like the model's output, and learns
    from that head under your Keras loss. The last block uses the model's own head. The layers are
    shared, so `fit` trains `model` itself, which then works without keras_ff. `predict` and the
    metrics give the vote of all heads.

    Args:
        model: A built Sequential or Functional model with one output.
        blocks: How many blocks of about equal cost to make, by default up to four. Or the names of
            the layers to cut after. `summary()` shows the cuts.
        head: A function from the shapes of a block's output and of the model's output to a layer
            that maps one to the other, without a final softmax or sigmoid.
        collaboration: As for `FFClassifier`. γ is the other heads' outputs before the final
            activation. The model's own head gets none, so that it still predicts by itself.
        schedule, voters, seed: As for `FFClassifier`, with blocks in place of FF layers.
        distillation: How strongly a classifier's own head also learns from the vote of all heads,
            beside your loss. It needs one class per sample, a cross-entropy and no γ.
        micro_batch_size: Saves memory. Each block takes a batch this many samples at a time, and
            makes one update from them all. Batch normalisation then sees only that many.

    Attributes:
        model: Your model.
        heads: The head of each block but the last.

    Examples:
        >>> layers = [keras.layers.Dense(16, "relu") for _ in range(3)]
        >>> model = keras.Sequential([keras.Input((4,)), *layers, keras.layers.Dense(1)])
        >>> local = ff.localize(model, blocks=3)
        >>> local.compile("adam", "mse")
        >>> _ = local.fit(np.ones((8, 4)), np.ones(8), verbose=0)
        >>> len(local.heads), local.predict(np.ones((2, 4)), verbose=0).shape
        (2, (2, 1))
    """

    def __init__(
        self,
        model: keras.Model,
        blocks: int | Sequence[str] | Ends | None = None,
        head: Callable[[Shape, Shape], keras.layers.Layer] | None = None,
        collaboration: Any = "none",
        schedule: Any = "joint",
        voters: Sequence[int] | None = None,
        seed: int | None = None,
        distillation: float = 0.0,
        micro_batch_size: int | None = None,
        **kwargs: Any,
    ) -> None:
        graph, objective = Graph(model, blocks), KerasLoss(head, distillation)
        kwargs.setdefault("dtype", model.dtype_policy)
        super().__init__(graph, objective, collaboration, schedule, voters, seed, **kwargs)
        if micro_batch_size is not None:
            self.micro_batch_size = check_count("micro_batch_size", micro_batch_size)
            if self.collaboration.mode == "all":
                raise ValueError(
                    "collaboration='all' first runs the whole batch through every block. Use "
                    "'previous' or 'none', or leave out `micro_batch_size`."
                )
        objective.check_voters()
        self.vote_scale.assign(objective.vote_scale(list(self.voters)))

    def compile(self, optimizer: Any = "adam", *args: Any, **kwargs: Any) -> None:
        """As `keras.Model.compile`, with the loss that you would give the model itself."""
        claim_weights(self.network.trace.steps)  # LoRA may have added some since.
        super().compile(optimizer, *args, **kwargs)

    def get_config(self) -> dict[str, Any]:
        heads = migration.without_new_keras_defaults([serialize(head) for head in self.heads])
        return super().get_config() | {
            "heads": heads,
            "distillation": self.objective.distillation,
            "micro_batch_size": self.micro_batch_size,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Any:
        config = dict(config)
        saved = config.pop("model")
        model = deserialize(saved, custom_objects)
        if not model.built:  # Keras puts that off, but the cuts need the graph now.
            model.build_from_config(saved["build_config"])
        heads = (deserialize(head, custom_objects) for head in config.pop("heads"))
        parts = {"model": model, "blocks": Ends(config.pop("ends")), "head": lambda *_: next(heads)}
        return super().from_config(config | parts, custom_objects)


def localize(model: keras.Model, blocks: Any = None, **options: Any) -> LocalModel:
    """A `LocalModel` that trains `model` with local losses. It changes nothing until `fit`.

    `blocks` and the options are the arguments of `LocalModel`, which has an example.
    """
    return LocalModel(model, blocks, **options)
