"""The objective of a `LocalModel`: each block's head imitates the model under its Keras loss."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_ff import backend
from keras_ff.backend import Shape, Tensor, masks
from keras_ff.layers.local_heads import Adapter, default_head
from keras_ff.networks.base import Batch
from keras_ff.objectives.base import Objective, Response, run, stack
from keras_ff.schedules import Layerwise
from keras_ff.utils import labels, tensors
from keras_ff.utils.arguments import check_number

_OF_CLASSES = ("crossentropy", "hinge")


class KerasLoss(Objective):
    """Scores are logits: the model's output before its final activation.

    Args:
        head: Makes each head but the last, which is the model's own, from two shapes.
        distillation: `LocalModel` explains it.
    """

    drops_unweighted = False

    def __init__(self, head: Callable[[Shape, Shape], Any] | None, distillation: float) -> None:
        self.distillation = check_number("distillation", distillation)
        self._make_head, self._loss_name = head, ""
        self._loss: Any = None

    def build(self) -> None:
        model, graph = self.model, self.model.network
        wanted, heads = graph.logits.shape, []
        for block in graph.blocks[:-1]:
            found, last = graph.trace.specs[block.outputs[0]], block.steps[-1].names[-1]
            try:
                with backend.dtype_policy(model.dtype_policy):
                    heads.append((self._make_head or self._default_head)(found.shape, wanted))
                shape = heads[-1](keras.KerasTensor(found.shape, found.dtype)).shape
            except ValueError as error:
                raise ValueError(f"Cannot put a head on {last!r}. {error}") from error
            if isinstance(heads[-1], Adapter):
                continue
            sides = slice(-1, None) if len(wanted) == 4 else slice(1, None)
            if len(shape) != len(wanted) or tuple(shape[sides]) != tuple(wanted[sides]):
                raise ValueError(
                    f"The head on {last!r} gives the shape {shape}, where the model gives "
                    f"{wanted}. Cut elsewhere, or pass a `head=` that gives the model's shape."
                )
        for name, head in zip(graph.names, heads, strict=False):
            head.name = f"{name}_head"
        model.heads = heads
        # Heads work in units of the targets' spread, so that they reach any target soon.
        model.target_mean = model.add_state("target_mean", 0, shape=wanted[-1:])
        model.target_spread = model.add_state("target_spread", 1, shape=wanted[-1:])

    def _default_head(self, found: Shape, wanted: Shape) -> keras.layers.Layer:
        model = self.model
        # The model's own head must learn at the same time, and from the same target.
        alike = model.collaboration.mode == "none" and not isinstance(model.schedule, Layerwise)
        shares = alike and len(found) == len(wanted) == 3 and model.network.own_head(found)
        return Adapter() if shares else default_head(found, wanted)

    def compile(self, loss: Any, has_metrics: bool) -> Any:
        if loss is None or isinstance(loss, list | tuple) or loss == "auto":
            raise ValueError(
                "A `LocalModel` needs the one Keras loss that you would give the model itself, "
                f"such as 'sparse_categorical_crossentropy' or 'mse'. Received: loss={loss!r}"
            )
        self._loss = backend.loss_object(loss)
        self._loss_name = getattr(getattr(self._loss, "fn", None), "__name__", "")
        if self.model.micro_batch_size and self._loss.reduction != "sum_over_batch_size":
            raise ValueError(
                "Micro-batches are averaged, so the loss must be a mean. Drop its `reduction` "
                f"or `micro_batch_size`. Received: reduction={self._loss.reduction!r}"
            )
        shape = self.model.network.logits.shape
        self.num_classes = (
            shape[1] if "categorical" in self._loss_name and len(shape) == 2 else None
        )
        by_softmax = self.num_classes and "crossentropy" in self._loss_name
        if self.distillation and not (by_softmax and self.model.collaboration.mode == "none"):
            raise ValueError(
                "`distillation` needs one class per sample, a categorical cross-entropy and "
                f"collaboration='none'. Leave it out. Received: loss={loss!r}"
            )
        return loss

    def check_targets(self, y: Any) -> np.ndarray | None:
        y = super().check_targets(y)
        assert y is not None
        if "sparse" in self._loss_name:
            # JAX would take a label that names no class for the nearest one that does.
            ignored = self._loss._fn_kwargs.get("ignore_class")
            labels.class_numbers(y[y != ignored], self.model.network.logits.shape[-1])
        return y.astype("float32") if y.dtype == bool else y

    def read_targets(self, y: Tensor) -> tuple[Tensor, Tensor]:
        y, valid = super().read_targets(y)
        if "sparse" in self._loss_name:
            # Compiled code cannot raise, and would give NaN for a label that names no class.
            flat, ignored = tensors.flatten(y), self._loss._fn_kwargs.get("ignore_class")
            flat = ops.cast(flat, "float32")
            named = (flat >= 0) & (flat < self.model.network.logits.shape[-1])
            named = named if ignored is None else named | ops.equal(flat, ignored)
            valid &= ops.all(named, axis=1)
        return y, valid

    def adapt(self, targets: list[Any]) -> None:
        model, units = self.model, self.model.network.logits.shape[-1]
        frozen = [i for i in range(len(model.heads)) if not model.network.learns(i)]
        if frozen and not model.steps_done.numpy():
            raise ValueError(
                f"{model.block_names[frozen[0]]!r} is frozen, so its head would vote untrained. "
                "Freeze the layers first, and then call `localize`."
            )
        classifies = model.network.squashes or any(word in self._loss_name for word in _OF_CLASSES)
        if classifies or model.steps_done.numpy():
            return
        if all(y is not None and (units == 1 or y.shape[-1] == units) for y in targets):
            rows = np.concatenate([y.reshape(-1, units) for y in targets]).astype("float64")
            rows = rows[np.isfinite(rows).all(axis=1)]
            if len(rows) > 1:
                spread = rows.std(axis=0)
                model.target_mean.assign(rows.mean(axis=0))
                model.target_spread.assign(np.where(spread > 0, spread, 1))

    def forward(self, block: Any, inputs: Any, batch: Batch) -> Response:
        outputs = block(inputs, batch)
        own_head = block is self.model.blocks[-1]
        scores = outputs[0] if own_head else self._head_scores(block, outputs, batch)
        mask = masks.get(outputs[0]) if own_head or len(scores.shape) == 3 else None
        scores = masks.attach(ops.cast(scores, "float32"), mask)
        return Response(
            outputs, [scores], self._distance_from_vote(scores, batch) if own_head else {}
        )

    def _distance_from_vote(self, scores: Tensor, batch: Batch) -> dict[str, Tensor]:
        """The KL divergence by which the vote teaches the model's own head."""
        if not (self.distillation and batch.below):
            return {}
        vote = ops.log_softmax(ops.stop_gradient(ops.mean(stack([*batch.below, scores]), 1)))
        divergence = ops.sum(ops.exp(vote) * (vote - ops.log_softmax(scores)), axis=1)
        return {"distillation": self.distillation * ops.mean(divergence * batch.weight)}

    def _head_scores(self, block: Any, outputs: list[Tensor], batch: Batch) -> Tensor:
        model, mode = self.model, self.model.collaboration.mode
        features = masks.attach(outputs[0][:], self._padding(block, outputs))
        with masks.quietly():
            scores = model.heads[block.index](features, training=block.index in batch.learners)
        if isinstance(model.heads[block.index], Adapter):
            shape = model.network.trace.specs[block.outputs[0]].shape
            # The model's head is only read here, so any losses that it adds are dropped.
            with backend.Scope():
                return model.network.own_head(shape).run([scores], Batch(None))[0]
        scores = ops.cast(scores, "float32") * model.target_spread
        # Under γ the mean is in the sum already, unless nothing comes before this head.
        if mode == "none" or (mode == "previous" and block.index == 0):
            scores = scores + model.target_mean
        size = model.network.logits.shape[1:3]
        if len(scores.shape) != 4 or (None not in size and tuple(scores.shape[1:3]) == size):
            return scores
        # Scores by pixel take the size of the model's output, or else of its input.
        image = keras.tree.flatten(batch.x)[0]
        return backend.resize(scores, ops.shape(image)[1:3] if None in size else size)

    def _padding(self, block: Any, outputs: list[Tensor]) -> Tensor:
        """A sequence's Keras mask, or else an input of the model that is named as a mask."""
        mask, specs = masks.get(outputs[0]), self.model.network.trace.specs
        steps = specs[block.outputs[0]].shape[:-1]
        for key, tensor in zip(block.outputs, outputs, strict=True):
            if (
                mask is None
                and len(steps) == 2
                and "mask" in specs[key].name
                and specs[key].shape == steps
            ):
                mask = ops.cast(tensor, "bool")
        return mask

    def loss(self, index: int, scores: Tensor, batch: Batch) -> Tensor:
        y, predictions, weight = ops.cast(batch.y, "float32"), self.predict(scores), batch.weight
        # A sample's weight goes to each of the values that the loss gives for it.
        missing = len(self._loss.call(y, predictions).shape) - len(weight.shape)
        if missing < 0:
            weight = ops.mean(weight, axis=tuple(range(missing, 0)))
        return self._loss(y, predictions, weight[(..., *[None] * missing)])

    def predict(self, vote: Tensor) -> Tensor:
        return self.model.network.activate(vote)

    def output_shape(self) -> Shape:
        return self.model.model.outputs[0].shape

    def takes_gamma(self, index: int) -> bool:
        # The user's own model must predict by itself, so its head learns the whole target.
        return index < len(self.model.heads)

    def check_voters(self) -> None:
        """Under γ a head learns only what others miss, so those others must vote too."""
        mode, voters = self.model.collaboration.mode, self.model.voters
        lower = [index for index in voters if self.takes_gamma(index)]
        has_gaps, lacks_last = lower != list(range(len(lower))), len(lower) == len(voters)
        if (mode == "previous" and has_gaps) or (mode == "all" and lacks_last):
            raise ValueError(
                f"Under collaboration={mode!r} these heads add up to only a part of the target. "
                f"Leave out `voters`, or pass voters=[-1]. Received: voters={list(voters)}"
            )

    def vote_scale(self, voters: list[int]) -> float:
        # Under γ "previous" the lower heads add up to one prediction, and the model makes another.
        both = len(voters) > 1 and not self.takes_gamma(voters[-1])
        return (
            0.5
            if both and self.model.collaboration.mode == "previous"
            else super().vote_scale(voters)
        )

    def goodness(self, scores: Tensor) -> Tensor:
        """A softmax is blind to this shift, which keeps class goodness from being negative."""
        return scores - ops.min(scores, axis=-1, keepdims=True) if self.num_classes else scores

    def features(self, batch: Batch) -> list[Tensor]:
        responses = run(self, self.model.blocks, batch.x, batch)
        return [tensors.flatten(response.outputs[0]) for response in responses]
