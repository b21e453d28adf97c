"""The one base model. It owns all state, and holds a network and an objective."""

import functools
import inspect
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_ff import backend, losses, schedules
from keras_ff import collaboration as collaborations
from keras_ff.backend import Shape, Tensor, masks
from keras_ff.models import defaults, saving, summaries, voting
from keras_ff.networks.base import Batch
from keras_ff.networks.chain import Chain
from keras_ff.objectives.base import Objective, stack
from keras_ff.objectives.presets import PLAIN, PRESETS, Preset
from keras_ff.training import data, loops, metrics, steps
from keras_ff.training.plan import Plan
from keras_ff.training.prediction import Predictor
from keras_ff.utils import migration, tensors
from keras_ff.utils.arguments import check_count, deserialize, register, resolve, serialize
from keras_ff.utils.normalization import normalize


@register
class FFModel(keras.Model):
    """Trains each block of a network on a local loss, which its objective defines.

    The other models are this one with a ready-made objective. Use it for an objective of your own.

    Args:
        layers: FF layers, with plain Keras layers before and between them. The list may start with
            a `keras.Input`, or a dict or a tuple of them.
        objective: A `keras_ff.objectives.Objective`.
        collaboration: `"none"`, `"previous"`, `"all"` or a `Collaboration`.
        schedule: `"joint"` or a `Layerwise`.
        voters: The positions, among the FF layers, of those that vote. All by default.
        seed: Seeds the negatives and the shuffling. `keras.utils.set_random_seed` seeds everything.
        minimize_goodness: Give true candidates low goodness, and vote for the lowest.
    """

    #: `LocalModel` explains it.
    micro_batch_size: int | None = None

    def __init__(
        self,
        layers: Any,
        objective: Any,
        collaboration: Any = "none",
        schedule: Any = "joint",
        voters: Sequence[int] | None = None,
        seed: int | None = None,
        minimize_goodness: bool = False,
        **kwargs: Any,
    ) -> None:
        # Raw inputs may not fit in float16 until they are standardised.
        super().__init__(**{"autocast": False, **kwargs})
        self.network: Any = layers if hasattr(layers, "blocks") else Chain(layers)
        self.objective = resolve("objective", objective, {}, Objective)
        self.objective.model = self
        self.collaboration = collaborations.get(collaboration)
        self.schedule = schedules.get(schedule)
        if self.collaboration.mode == "all" and isinstance(self.schedule, schedules.Layerwise):
            raise ValueError(
                "collaboration='all' needs the goodness of later layers, which are still "
                "untrained under `Layerwise`. Use 'previous' or 'none', or the joint schedule."
            )
        if self.collaboration.heads_only and not self.objective.shields_heads:
            raise ValueError(collaborations.NO_PROJECTIONS)
        depth = len(self.block_names)
        self.voters = voting.check_voters(voters, depth)
        self.minimize_goodness = minimize_goodness
        self.seed = None if seed is None else check_count("seed", seed, minimum=0)
        self.seed_generator = keras.random.SeedGenerator(self.seed)
        self.epochs_done = self.add_state("epochs_done", 0)
        self.steps_done = self.add_state("steps_done", 0)
        self.phase = self.add_state("phase", 0)
        self.skipped_samples = self.add_state("skipped_samples", 0, aggregation="sum")
        self.mixed_samples = self.add_state("mixed_samples", 0, aggregation="sum")
        self.idle_samples = self.add_state("idle_samples", 0, shape=(depth,))
        self.vote_scale = self.add_state("vote_scale", 1)
        self.preset_index = self.add_state("preset", 0)
        self._trackers = [
            keras.metrics.Mean(name=f"{name}_loss")
            for name in (*self.block_names, *self.objective.logged)
        ]
        self._own(self.network.owned)
        backend.xla.allow_warps(self)
        self.__dict__.update(preset=PLAIN, _predictor=Predictor(self))
        if self.network.inputs.spec is not None:
            self.build(self.network.inputs.shapes())

    def add_state(
        self, name: str, value: float, aggregation: str = "only_first_replica", shape: Shape = ()
    ) -> keras.Variable:
        """A saved value that does not learn."""
        # Always float32: TensorFlow cannot place an int32 variable on a GPU.
        initializer = keras.initializers.Constant(value)
        options = {"trainable": False, "autocast": False, "aggregation": aggregation}
        return self.add_weight(shape, initializer, "float32", name=name, **options)

    def _own(self, parts: dict[str, Any]) -> None:
        for name, part in parts.items():
            if getattr(self, name, None) is None:
                setattr(self, name, part)

    def build(self, input_shape: Any) -> None:
        if self.network.inputs.spec is None:
            self.network.declare(keras.tree.map_shape_structure(keras.KerasTensor, input_shape))
        self.network.build()
        self._own(self.network.owned)
        self.objective.build()

    # The parts

    @property
    def blocks(self) -> Sequence[Any]:
        return self.network.blocks

    @property
    def block_names(self) -> list[str]:
        """The name of each local loss, as in the logs."""
        return self.network.names

    @property
    def block_variables(self) -> list[list[keras.Variable]]:
        """The trainable weights that learn from each local loss."""
        return [self.variables_of(index) for index in range(len(self.block_names))]

    def variables_of(self, index: int) -> list[keras.Variable]:
        parts = self.objective.parts(index)
        owned = [w for part in parts for w in getattr(part, "trainable_weights", [part])]
        return self.network.variables(index) + owned

    @property
    def ff_layers(self) -> list[Any]:
        """The FF layers, in order."""
        return [link.layer for link in self.network.links]

    @property
    def sample_shape(self) -> Shape:
        return tuple(self.network.inputs.spec.shape[1:])

    @property
    def num_classes(self) -> int | None:
        return self.objective.num_classes

    @property
    def local_losses(self) -> list[losses.LocalLoss]:
        """The loss of each FF layer, with every open setting filled in."""
        if not self.built:
            raise ValueError(
                "The losses depend on the layers' sizes. Build the model first: start "
                "`layers` with `keras.Input`, or call `build` or `fit`."
            )
        return [self.objective.local_loss(index) for index in range(len(self.block_names))]

    @property
    def thresholds(self) -> list[float | None]:
        """Each FF layer's θ, or `None` where its loss has no threshold."""
        return [getattr(loss, "threshold", None) for loss in self.local_losses]

    summary = summaries.summary

    # Compiling

    def compile(
        self,
        optimizer: Any = "auto",
        loss: Any = "auto",
        loss_weights: None = None,
        metrics: Any = None,
        weighted_metrics: Any = None,
        run_eagerly: bool = False,
        steps_per_execution: int = 1,
        jit_compile: bool | str = "auto",
        auto_scale_loss: bool = True,
    ) -> None:
        """Prepares for training, as `keras.Model.compile` does.

        Args:
            optimizer: Any Keras optimizer. One serves all layers. `"auto"` is `DecayingAdam`.
            loss: The local loss of each layer that has none of its own. `"auto"` is
                `Symmetric`, or `GoodnessCrossentropy` for a single pass, scaled to each layer.
                In an untrained model, the settings that were left on `"auto"` follow from it.
            loss_weights: Not supported: no layer's loss competes with another's.
            jit_compile: `"auto"` also turns XLA on to train most dense models on a TensorFlow CPU.
        """
        if loss_weights is not None:
            raise ValueError(
                "Each block has a loss to itself, so there is nothing to weigh. Leave out "
                "`loss_weights`; to vary an FF layer's loss, pass `loss=` to that layer."
            )
        loss = self.objective.compile(loss, bool(metrics or weighted_metrics))
        if not self.steps_done.numpy():
            self.use_preset(self.objective.preset_for(loss))
        measures = [metrics, weighted_metrics, None if isinstance(self.network, Chain) else loss]
        use_xla = jit_compile == "auto" and not run_eagerly
        use_xla = use_xla and backend.xla.speeds_up_training(self, measures)
        super().compile(
            optimizer=defaults.get_optimizer(optimizer, self.preset),
            metrics=metrics,
            weighted_metrics=weighted_metrics,
            run_eagerly=run_eagerly,
            steps_per_execution=steps_per_execution,
            jit_compile=use_xla or jit_compile,
            auto_scale_loss=auto_scale_loss,
        )
        self.loss = loss
        self.plan = Plan(self, jit_compile, xla_for_training_only=use_xla)

    def use_preset(self, preset: Preset) -> None:
        """Adopts the settings that go with a loss."""
        self.objective.use_preset(preset)
        self.preset_index.assign(PRESETS.index(preset))
        self.__dict__.update(preset=preset, _predictor=Predictor(self))
        self.train_function = self.test_function = None

    @property
    def jit_predictions(self) -> bool:
        # Without an optimizer to fuse, TensorFlow's own matrix products beat XLA's.
        return self.jit_compile and not (self.compiled and self.plan.xla_for_training_only)

    @property
    def optimized_variables(self) -> list[keras.Variable]:
        """The weights that the optimizer keeps state for, in the order of its slots."""
        built = self.compiled and self.optimizer.built
        return backend.optimizers.served(self.optimizer) if built else self.trainable_variables

    # Training

    fit, evaluate = loops.fit, loops.evaluate
    train_on_batch, test_on_batch = loops.train_on_batch, loops.test_on_batch

    def train_step(self, *arguments: Any) -> Any:
        state = self.trainable_variables, self.non_trainable_variables, self.optimizer.variables
        step = functools.partial(steps.train, self)
        return backend.run_step(step, arguments, *state, self.metrics_variables)

    def test_step(self, *arguments: Any) -> Any:
        state = self.trainable_variables, self.non_trainable_variables, self.metrics_variables
        return backend.run_step(functools.partial(steps.test, self), arguments, *state)

    def make_train_function(self, force: bool = False) -> Any:
        self.plan.prepare_optimizer()
        return self.plan.function("train", super().make_train_function, force)

    def make_test_function(self, force: bool = False) -> Any:
        return self.plan.function("test", super().make_test_function, force)

    def compute_metrics(self, x: Any, y: Any, y_pred: Any, sample_weight: Any = None) -> Any:
        """Keras calls this to build the metrics. The steps update them without the bad samples."""
        if metrics.compiled(self) is not None:
            targets, valid = self.objective.read_targets(y)
            metrics.update(self, Batch(x, y, targets, ops.cast(valid, "float32")), y_pred)
        return self.get_metrics_result()

    # Predicting

    def call(self, x: Any) -> Tensor:
        return self.vote(self._scores(x))

    def _scores(self, x: Any) -> Tensor:
        return stack(self.objective.respond(self.blocks, Batch(self.network.prepare(x))).scores)

    def compute_goodness(self, x: Any) -> Tensor:
        """Goodness without γ for one batch: `(samples, layers, candidates)`."""
        return self.objective.goodness(self._scores(x))

    def compute_features(self, x: Any) -> Tensor:
        """`predict_features` for one batch."""
        found = self.objective.features(Batch(self.network.prepare(x)))
        parts = [normalize(tensors.flatten(found[index]), "rms") for index in self.voters]
        return ops.concatenate(parts, axis=1)

    def sum_votes(self, goodness: Tensor) -> Tensor:
        """Sums `(samples, layers, ...)` scores over the voters that have started."""
        return voting.total(self, self.objective.votes(goodness), voting.weights(self))

    def vote(self, goodness: Tensor) -> Tensor:
        """The prediction, such as class probabilities, from `(samples, layers, ...)` scores."""
        prediction = self.objective.predict(voting.logits(self, goodness, voting.weights(self)))
        return masks.attach(prediction, masks.get(goodness))

    @functools.wraps(keras.Model.predict)
    def predict(
        self,
        x: Any,
        batch_size: int | None = None,
        verbose: Any = "auto",
        steps: int | None = None,
        callbacks: Any = None,
    ) -> Any:
        return self._predictor(self.call, x, batch_size, verbose, steps, callbacks)

    def predict_on_batch(self, x: Any) -> Any:
        return self._predictor(self.call, x)

    def predict_goodness(self, x: Any, batch_size: int | None = None) -> np.ndarray:
        """Goodness without γ, as a `(samples, layers, candidates)` array.

        Takes whatever `predict` takes, and works in batches.
        """
        return self._predictor(self.compute_goodness, x, batch_size)

    def predict_features(self, x: Any, batch_size: int | None = None) -> np.ndarray:
        """The voters' activities side by side, each scaled to a root mean square of 1.

        A model that takes a label with its input gets the neutral one, which favours no class.
        """
        return self._predictor(self.compute_features, x, batch_size)

    calibrate = voting.calibrate

    def check_inputs(self, x: Any) -> None:
        """Raises unless inputs are finite and fit the model, which it may build."""
        data.inputs(self, x, 32)

    # Saving

    save, save_weights, export = saving.save, saving.save_weights, saving.export
    save_own_variables, load_own_variables = saving.save_state, saving.load_state
    set_weights = saving.set_weights

    def get_config(self) -> dict[str, Any]:
        config = {
            "objective": serialize(self.objective) if type(self) is FFModel else None,
            "collaboration": serialize(self.collaboration),
            "schedule": serialize(self.schedule),
            "voters": list(self.voters),
            "minimize_goodness": self.minimize_goodness,
            "seed": self.seed,
        }
        taken = inspect.signature(type(self).__init__).parameters
        return {
            "format": migration.FORMAT,
            "name": self.name,
            "trainable": self.trainable,
            "dtype": self.dtype_policy.name,
            **migration.without_new_keras_defaults(self.network.get_config()),
            **{name: value for name, value in config.items() if name in taken},
        }

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Any:
        return cls(**saving.arguments(config, cls.__name__, custom_objects))

    def get_build_config(self) -> dict[str, Any] | None:
        return self.network.inputs.get_config() if self.built else None

    def build_from_config(self, config: dict[str, Any]) -> None:
        self.network.inputs.load_config(config)
        self.build(config.get("input_shape") or self.network.inputs.shapes())

    def get_compile_config(self) -> dict[str, Any]:
        return super().get_compile_config() | self.plan.get_config() if self.compiled else {}

    def compile_from_config(self, config: dict[str, Any]) -> None:
        arguments = deserialize(backend.optimizers.portable(config))
        built, rates = arguments.pop("optimizer_built"), arguments.pop("first_rates", None)
        self.compile(**arguments)
        if built:
            self.plan.prepare_optimizer()
            self.plan.first_rates = rates or self.plan.first_rates
