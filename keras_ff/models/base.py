"""What all FF models share: γ, the schedule, `compile`, and the goodness they report."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_ff import collaboration as collaborations
from keras_ff import losses, schedules
from keras_ff.backend import Tensor
from keras_ff.models import batches, defaults
from keras_ff.models.storage import StoredStack
from keras_ff.models.views import Views, predict_in_batches
from keras_ff.utils.arguments import check_count


class FFModel(StoredStack):
    """A stack of layers with the settings of FF training."""

    #: How many rows a sample becomes in a prediction.
    _passes = 1
    _has_heads = False
    _xla_for_training_only = False
    _test_steps = 1
    jit_compile: bool
    steps_per_execution: int

    def __init__(
        self,
        layers: Sequence[Any],
        collaboration: Any,
        schedule: Any,
        voters: Sequence[int] | None,
        minimize_goodness: bool,
        seed: int | None,
        **kwargs: Any,
    ) -> None:
        super().__init__(layers, **kwargs)
        defaults.allow_jit(self.chain)
        self.collaboration = collaborations.get(collaboration)
        self.schedule = schedules.get(schedule)
        if self.collaboration.mode == "all" and isinstance(self.schedule, schedules.Layerwise):
            raise ValueError(
                "collaboration='all' needs the goodness of later layers, which are still "
                "untrained under `Layerwise`. Use 'previous' or 'none', or the joint "
                "schedule."
            )
        if self.collaboration.heads_only and not self._has_heads:
            raise ValueError(collaborations.NO_PROJECTIONS)
        self.voters = _check_voters(voters, len(self.ff_layers))
        self.minimize_goodness = minimize_goodness
        self.seed = None if seed is None else check_count("seed", seed, minimum=0)
        self.seed_generator = keras.random.SeedGenerator(self.seed)
        self.epochs_done = self._add_state("epochs_done", 0)
        self.steps_done = self._add_state("steps_done", 0)
        self.phase = self._add_state("phase", 0)
        self._views = Views()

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
            optimizer: Any Keras optimizer. One serves all layers.
            loss: The local loss of each layer that has none of its own. `"auto"` is
                `Symmetric`, or `GoodnessCrossentropy` for a single pass, scaled to each layer.
            loss_weights: Not supported: no layer's loss competes with another's.
            jit_compile: `"auto"` also turns XLA on to train dense models on a TensorFlow CPU.
        """
        if loss_weights is not None:
            raise ValueError(
                "Each FF layer has a loss to itself, so there is nothing to weigh. Leave "
                "out `loss_weights`; to vary a layer's loss, pass `loss=` to that layer."
            )
        loss = losses.get(loss)
        optimizer = defaults.get_optimizer(optimizer)
        use_xla = jit_compile == "auto" and not run_eagerly and defaults.suits_xla(self)
        super().compile(
            optimizer=optimizer,
            metrics=metrics,
            weighted_metrics=weighted_metrics,
            run_eagerly=run_eagerly,
            steps_per_execution=steps_per_execution,
            jit_compile=use_xla or jit_compile,
            auto_scale_loss=auto_scale_loss,
        )
        self.loss = loss
        # Saved as asked, because "auto" means something else on another backend.
        self._asked_jit_compile = jit_compile
        self._xla_for_training_only = use_xla

    @property
    def _jit_predictions(self) -> bool:
        # Without an optimizer to fuse, TensorFlow's own matrix products beat XLA's.
        return self.jit_compile and not self._xla_for_training_only

    def _make_forward_function(self, make: Callable[..., Any]) -> None:
        training, self.jit_compile = self.jit_compile, self._jit_predictions
        make(force=True)
        self.jit_compile = training

    def make_predict_function(self, force: bool = False) -> Any:
        if force or self.predict_function is None:
            self._make_forward_function(super().make_predict_function)
        return self.predict_function

    def make_test_function(self, force: bool = False) -> Any:
        if force or self.test_function is None or self._test_steps != self.steps_per_execution:
            self._test_steps = self.steps_per_execution
            self._make_forward_function(super().make_test_function)
        return self.test_function

    def get_compile_config(self) -> dict[str, Any]:
        if not self.compiled:
            return {}
        return {
            **super().get_compile_config(),
            # The live optimizer, so that loss scaling comes back as it was.
            "optimizer": keras.saving.serialize_keras_object(self.optimizer),
            "auto_scale_loss": False,
            "loss": keras.saving.serialize_keras_object(self.loss),
            "jit_compile": self._asked_jit_compile,
            "optimizer_built": self.optimizer.built,
        }

    def compile_from_config(self, config: dict[str, Any]) -> None:
        arguments = keras.saving.deserialize_keras_object(config)
        optimizer_built = arguments.pop("optimizer_built")
        self.compile(**arguments)
        if optimizer_built:
            self.optimizer.build(self.trainable_variables)

    @property
    def local_losses(self) -> list[losses.LocalLoss]:
        """The loss of each FF layer, with every open setting filled in."""
        if not self.built:
            raise ValueError(
                "The losses depend on the layers' sizes. Build the model first: start "
                "`layers` with `keras.Input`, or call `build` or `fit`."
            )
        return self._losses_of(range(len(self.ff_layers)))

    def _losses_of(self, span: range) -> list[losses.LocalLoss]:
        layers, scales = self.ff_layers, self._goodness_scales
        own = [losses.natural_threshold(scale) for scale in scales]
        thresholds = own + self.collaboration.shares(scales) @ own
        return [
            losses.with_threshold(layers[i].loss or self.loss or self._auto_loss(i), thresholds[i])
            for i in span
        ]

    def _auto_loss(self, index: int) -> losses.LocalLoss:
        return self.ff_layers[index].auto_loss

    @property
    def thresholds(self) -> list[float | None]:
        """Each FF layer's θ, or `None` where its loss has no threshold."""
        return [getattr(loss, "threshold", None) for loss in self.local_losses]

    @property
    def _goodness_scales(self) -> list[float]:
        return [layer.goodness_scale for layer in self.ff_layers]

    def compute_goodness(self, x: Tensor) -> Tensor:
        """Goodness without γ for one batch: `(samples, FF layers, candidates)`."""
        raise NotImplementedError

    def predict_goodness(self, x: Any, batch_size: int | None = None) -> np.ndarray:
        """Goodness without γ, as a `(samples, FF layers, candidates)` array.

        Takes whatever `predict` takes, and works in batches.
        """
        return self._predict_with(self.compute_goodness, x, batch_size)

    def _predict_with(
        self, method: Callable[[Tensor], Tensor], x: Any, batch_size: int | None
    ) -> np.ndarray:
        return self._predict_on(self._views.get(self, method), x, batch_size)

    @functools.wraps(keras.Model.predict)
    def predict(
        self,
        x: Any,
        batch_size: int | None = None,
        verbose: Any = "auto",
        steps: int | None = None,
        callbacks: Any = None,
    ) -> Any:
        return self._predict_on(self, x, batch_size, verbose, steps, callbacks)

    def _predict_on(self, model: keras.Model, x: Any, batch_size: int | None, *args: Any) -> Any:
        x = batches.as_array(x)
        if batches.is_array(x):
            self.check_inputs(x)
            batch_size = batch_size or defaults.predict_batch_size(self._passes)
        else:
            x = batches.batched(x, batch_size or defaults.predict_batch_size(self._passes))
        return predict_in_batches(model, x, batch_size, *args)

    def check_inputs(self, x: Any) -> None:
        """Raises unless an array of inputs is finite and fits the model, which it may build."""
        batches.check_inputs(x, text=self._input_dtype == "string")
        self._accept(x.shape)

    def sum_votes(self, goodness: Tensor) -> Tensor:
        """Sums `(samples, FF layers, candidates)` goodness over the voters that have started."""
        depth = len(self.ff_layers)
        phases = range(self.schedule.phase(2**31, depth) + 1)
        table = np.zeros((len(phases), depth), "float32")
        for phase in phases:
            newest = self.schedule.learners(phase, depth)[-1]
            table[phase, [i for i in self.voters if i <= newest] or newest] = 1
        table *= self._vote_rates
        # Read from the weight, so that restoring weights restores the vote.
        mask = ops.take(table, ops.cast(self.phase, "int32"), axis=0)
        return ops.sum(ops.multiply(goodness, mask[:, None]), axis=1)

    @property
    def _vote_rates(self) -> np.ndarray:
        return self.collaboration.rates(self._goodness_scales)[0]

    @property
    def _sign(self) -> float:
        return -1.0 if self.minimize_goodness else 1.0

    def get_config(self) -> dict[str, Any]:
        serialize = keras.saving.serialize_keras_object
        return {
            **super().get_config(),
            "collaboration": serialize(self.collaboration),
            "schedule": serialize(self.schedule),
            "voters": list(self.voters),
            "minimize_goodness": self.minimize_goodness,
            "seed": self.seed,
        }


def _check_voters(voters: Sequence[int] | None, depth: int) -> tuple[int, ...]:
    chosen = list(range(depth)) if voters is None else np.ravel(voters).tolist()
    if not chosen or not all(type(i) is int and -depth <= i < depth for i in chosen):
        raise ValueError(
            f"`voters` must list some of the {depth} FF layers by position, from 0 to "
            f"{depth - 1}; plain layers do not count. Received: voters={voters!r}"
        )
    return tuple(sorted({index % depth for index in chosen}))
