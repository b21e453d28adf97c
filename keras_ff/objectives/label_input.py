"""The papers' objective: an input has more goodness with its true label than with a wrong one."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import keras
from keras import ops

from keras_ff import backend
from keras_ff.backend import Tensor, masks
from keras_ff.layers import FFDense
from keras_ff.networks.base import Batch, largest_output
from keras_ff.networks.layer_block import add_labels
from keras_ff.objectives import presets
from keras_ff.objectives.base import Response, combine, run, stack
from keras_ff.objectives.goodness import GoodnessObjective
from keras_ff.objectives.label_settings import NO_READOUT, LabelSettings
from keras_ff.objectives.presets import Preset
from keras_ff.utils import tensors
from keras_ff.utils.arguments import check_count
from keras_ff.utils.normalization import normalize

# Up to here, Keras's default batch of 32 pays for scoring one sample on every step.
_FEW_CLASSES = 16
# Labels are tried in chunks that stay within both of these, for each sample.
_LABELS_AT_ONCE, _VALUES_AT_ONCE = 32, 2**21
# Small, so that no label starts out favoured.
_INITIAL_LABEL_SIZE = 0.05


class LabelInput(GoodnessObjective):
    """Adds a label's embedding to the pre-activation of FF layer `label_layer`.

    The candidates are the true label and a wrong one in training, and otherwise all labels. Between
    blocks, activities have the shape `(samples, candidates, ...)`.
    """

    num_classes: int

    def __init__(
        self, num_classes: int, settings: LabelSettings, label_layer: int = 0, readout: bool = False
    ) -> None:
        self.num_classes = check_count("num_classes", num_classes, minimum=2)
        self.settings, self.label_layer = settings, label_layer
        #: Further layers that learn with an FF layer, by its position.
        self.connections: dict[int, Any] = {}
        self.readout: Any = None
        if readout:
            options = {"kernel_initializer": "zeros", "dtype": "float32", "name": "readout"}
            self.readout = keras.layers.Dense(self.num_classes, **options)
            self.logged = ("readout",)

    @property
    def label_scale(self) -> float:
        return self.settings.label_scale(self.model.preset)

    def build(self) -> None:
        model, limit = self.model, _INITIAL_LABEL_SIZE / self.label_scale
        shapes = model.network.shapes()
        model.label_embedding = model.add_weight(
            name="label_embedding",
            shape=(self.num_classes, shapes[self.label_layer][-1]),
            initializer=keras.initializers.RandomUniform(-limit, limit),
            dtype="float32",
            autocast=False,
        )
        fitting = _VALUES_AT_ONCE // largest_output(model.network, model.network.inputs.spec)
        self.passes = max(min(self.num_classes, _LABELS_AT_ONCE, fitting), 1)
        self._set_gains(model.preset)
        if self.readout is not None:
            width = sum(math.prod(shape[1:]) for shape in shapes[1:] or shapes)
            self.readout(keras.KerasTensor((None, width)))

    def parts(self, index: int) -> list[Any]:
        embedding = self.model.label_embedding if index == self.label_layer else None
        return [part for part in (embedding, self.connections.get(index)) if part is not None]

    def readout_weights(self) -> list[keras.Variable]:
        return [] if self.readout is None else self.readout.trainable_weights

    def preset_for(self, loss: Any) -> Preset:
        return presets.preset_for(self.model.ff_layers, loss)

    def use_preset(self, preset: Preset) -> None:
        if self.model.built:
            self._set_gains(preset)
        if self.settings.scale == "auto" and self.model.built:
            embedding = self.model.label_embedding
            embedding.assign(embedding.numpy() * (self.label_scale / preset.label_scale))

    def _set_gains(self, preset: Preset) -> None:
        first, *others = self.model.network.links
        first.shortens, first.gain = preset.shortens, 1.0
        if preset.first_size and first.standardizer and isinstance(first.layer, FFDense):
            features, units = first.layer.kernel.shape
            first.gain = preset.first_size * math.sqrt(1 + units / features)
        for link in others:
            slowed = link.layer.normalization == "auto" and self.label_layer == 0
            link.gain = preset.later_gain if slowed else 1.0

    def _embed(self, labels: Tensor = None) -> Tensor:
        """The embeddings of `(samples, candidates, classes)` labels, or of all."""
        embedded = self.model.label_embedding
        if labels is None:
            return ops.multiply(embedded, self.label_scale)[None]
        # Scaling the labels and not the table spares a copy of it.
        rows = ops.matmul(tensors.fold(labels) * self.label_scale, embedded)
        return tensors.unfold(rows, labels.shape[1])

    def forward(self, block: Any, inputs: Any, batch: Batch) -> Response:
        layers, penalties = self.model.ff_layers, {}
        count = self.num_classes if batch.candidates is None else batch.candidates.shape[1]
        count = 2 if batch.training else count

        def label(preactivation: Tensor) -> Tensor:
            if not batch.training:
                return self._embed(batch.candidates)
            held, logits = masks.apply(ops.stop_gradient, preactivation), None
            if self.readout is not None:
                logits = self._read_out(held)
                penalties["readout_loss"] = _crossentropy(logits, batch)
            wrong = self.model.negatives.draw(
                batch.targets,
                lambda source: self._beliefs(source, held, logits),
                backend.host.step_seeds(self.model.seed_generator),
            )
            return self._embed(ops.stack([batch.targets, wrong], axis=1))

        if self.label_layer in block.indices:
            steps = list(block.respond(inputs, batch, label))
        else:
            steps = list(block.respond(masks.apply(tensors.fold, inputs), batch))
        scores = []
        for row, index in enumerate(block.indices):
            by_step = [layers[index].compute_goodness(step[row].values) for step in steps]
            # Each step in time is trained as a batch of its own, and their mean predicts.
            goodness = ops.concatenate(by_step) if batch.training else sum(by_step) / len(steps)
            scores.append(tensors.unfold(goodness, count))
            penalties |= self.peer_penalty(index, steps[-1][row], count, batch)
        outputs = masks.apply(lambda t: tensors.unfold(t, count), [a.values for a in steps[-1]])
        return Response(outputs if outputs[1:] else outputs[0], scores, penalties)

    def loss(self, index: int, scores: Tensor, batch: Batch) -> Tensor:
        if batch.training:
            steps = getattr(self.model.blocks[0], "steps", 1)
            return self.pair_loss(index, scores, ops.concatenate([batch.weight] * steps))
        return self.all_pairs_loss(index, scores, batch)

    def respond(self, blocks: Sequence[Any], batch: Batch) -> Response:
        shared = self.model.network.links[0].features(batch.x, batch)

        def score(labels: Tensor) -> Tensor:
            responses = run(self, blocks, shared, batch._replace(candidates=labels))
            return stack(combine(responses).scores)

        samples = ops.shape(keras.tree.flatten(batch.x)[0])[0]
        goodness, penalty = self._in_chunks(score, samples, blocks[-1].indices.stop)
        penalties = {"activity": penalty}
        if self.readout is not None and batch.targets is not None:
            penalties["readout_loss"] = _crossentropy(self.readout_logits(batch), batch)
        return Response(None, list(ops.unstack(goodness, axis=1)), penalties)

    def _in_chunks(
        self, score: Callable[[Tensor], Tensor], samples: Any, depth: int
    ) -> tuple[Tensor, Tensor]:
        """The goodness of all labels, in memory that does not grow with their number.

        `score(labels)` gives `(samples, depth, labels)` goodness. The second result is the mean of
        the losses that layers add on the way.
        """

        def scored(labels: Tensor) -> tuple[Tensor, Tensor]:
            with backend.Scope() as scope:
                return score(labels), tensors.total(scope.losses)

        chunks = math.ceil(self.num_classes / self.passes)
        if chunks == 1:
            return scored(None)
        size = math.ceil(self.num_classes / chunks)

        def add_chunk(index: Tensor, found: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
            numbers = ops.minimum(index * size + ops.arange(size), self.num_classes - 1)
            goodness, penalty = scored(ops.one_hot(numbers, self.num_classes)[None])
            here = ops.equal(ops.arange(chunks), index)[:, None]
            return ops.where(here, goodness[:, :, None], found[0]), found[1] + penalty

        empty = ops.zeros((samples, depth, chunks, size), "float32"), ops.zeros((), "float32")
        goodness, penalty = ops.fori_loop(0, chunks, add_chunk, empty)
        goodness = ops.reshape(goodness, (-1, depth, chunks * size))
        return goodness[:, :, : self.num_classes], penalty / chunks

    def _beliefs(self, source: str, preactivation: Tensor, readout: Tensor) -> Tensor:
        """The model's logits, from which hard negatives are drawn."""
        if source == "readout":
            if readout is None:
                raise ValueError(NO_READOUT)
            return ops.stop_gradient(readout)
        layer = self.model.ff_layers[self.label_layer]

        def score(labels: Tensor) -> Tensor:
            embedded = ops.stop_gradient(self._embed(labels))
            goodness = layer.compute_goodness(layer.activate(add_labels(preactivation, embedded)))
            return tensors.unfold(goodness, embedded.shape[1])[:, None]

        goodness = self._in_chunks(score, ops.shape(preactivation)[0], 1)[0][:, 0]
        return self.belief(self.label_layer, goodness)

    def _neutral(self) -> Tensor:
        return ops.full((1, 1, self.num_classes), 1 / self.num_classes, "float32")

    def features(self, batch: Batch) -> list[Tensor]:
        return super().features(batch._replace(candidates=self._neutral()))

    def readout_logits(self, batch: Batch) -> Tensor:
        return self._read_out(next(self.model.blocks[0].respond(batch.x, batch))[0].preactivation)

    def _read_out(self, preactivation: Tensor) -> Tensor:
        """Class logits from one pass with the neutral label, given the first layer's product."""
        first, *others = self.model.blocks
        with backend.Scope():
            found = [first.layer.activate(add_labels(preactivation, self._embed(self._neutral())))]
            for block in others:
                found.append(block(found[-1], Batch(None)))
        held = [tensors.flatten(ops.stop_gradient(values)) for values in found[1:] or found]
        return self.readout(ops.concatenate([normalize(part, "rms") for part in held], axis=1))

    def estimate(self, batch: Batch) -> tuple[Batch, Tensor]:
        """Scores every label for one sample in `2 · classes`, which costs an eighth of a step."""
        period, size = 2 * self.num_classes, ops.shape(batch.weight)[0]
        rows = max(size // period, 1) if isinstance(size, int) else ops.maximum(size // period, 1)
        few = Batch(*masks.apply(lambda part: part[:rows], batch[:4]))

        def predict() -> Tensor:
            return self.model.vote(stack(self.respond(self.model.blocks, Batch(few.x)).scores))

        if self.num_classes <= _FEW_CLASSES:
            return few, predict()
        # Even one sample may be too many for a batch, so some steps score none.
        seen = ops.cast(self.model.metrics[0].count.value, "int32")
        due = ops.less(ops.mod(seen, period), size)
        few = few._replace(weight=few.weight * ops.cast(due, "float32"))
        return few, ops.cond(due, predict, lambda: few.targets)


def _crossentropy(logits: Tensor, batch: Batch) -> Tensor:
    losses = ops.categorical_crossentropy(batch.targets, logits, from_logits=True)
    return ops.divide_no_nan(ops.sum(losses * batch.weight), ops.sum(ops.ones_like(losses)))
