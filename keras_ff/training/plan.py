"""Which blocks learn at present, and the optimizer state and compiled steps that go with them."""

import functools
from collections.abc import Callable
from typing import Any

import keras

from keras_ff import backend
from keras_ff.backend import optimizers
from keras_ff.utils.arguments import serialize


class Plan:
    """What `compile` sets up. It follows the model's `phase`, which is a weight.

    Attributes:
        learners: The positions of the layers that learn.
        started: The blocks that learn or have learned. Later ones are not run.
        forms: The structure and the ranks of the batches that each kind of step is to get.
    """

    def __init__(self, model: Any, jit_compile: Any, xla_for_training_only: bool) -> None:
        self._model, self._jit_compile = model, jit_compile
        self.xla_for_training_only = xla_for_training_only
        self.first_rates = [float(rate.numpy()) for rate in optimizers.rates(model.optimizer)]
        self.forms: dict[str, str] = {}
        self._traced_for: dict[str, Any] = {}

    def _follow_phase(self) -> None:
        model = self._model
        scheduled = model.schedule.learners(int(model.phase.numpy()), len(model.block_names))
        self.learners = tuple(index for index in scheduled if model.network.learns(index))
        self.started = [block for block in model.blocks if block.indices.start < scheduled.stop]

    def learning_variables(self, block: Any = None) -> list[keras.Variable]:
        """The weights that learn in a block, or in all."""
        if block is None:
            return [v for block in self.started for v in self.learning_variables(block)]
        model = self._model
        own = [v for i in block.indices if i in self.learners for v in model.variables_of(i)]
        return own + (model.objective.readout_weights() if block is model.blocks[0] else [])

    def prepare_optimizer(self) -> None:
        """Gives the optimizer slots for the weights that learn, unless it has them."""
        self._follow_phase()
        model, learning = self._model, set(map(id, self.learning_variables()))
        if model.optimizer.built and learning <= set(map(id, model.optimized_variables)):
            return
        for part in optimizers.parts(model.optimizer):
            if getattr(part, "has_open_rate", False):
                part.learning_rate = part.usual_rate * model.objective.momentum_gain()
                self.first_rates = [float(r.numpy()) for r in optimizers.rates(model.optimizer)]
        self._start_optimizer()

    def start_phase(self, phase: int) -> None:
        """Moves on to other blocks, with a fresh optimizer. The last ones' state is freed."""
        model = self._model
        model.optimizer.finalize_variable_values(model.optimized_variables)
        model.phase.assign(phase)
        self._follow_phase()
        self._start_optimizer()
        model.make_train_function()

    def _start_optimizer(self) -> None:
        model, learning = self._model, set(map(id, self.learning_variables()))
        # Keras pairs the averages of `use_ema` with all trainable weights, by position.
        averaged = any(part.use_ema for part in optimizers.parts(model.optimizer))
        self.serve([v for v in model.trainable_variables if averaged or id(v) in learning])

    def serve(self, variables: list[keras.Variable]) -> None:
        """Starts the optimizer afresh, with slots for these weights."""
        self._model.train_function = None
        with backend.model_scope(self._model):
            optimizers.rebuild(self._model.optimizer, variables)

    def function(self, kind: str, make: Callable[..., Any], force: bool) -> Any:
        """The `"train"` or the `"test"` function, made anew if it would now run differently."""
        model, name = self._model, f"{kind}_function"
        self._follow_phase()
        key = self.learners, len(self.started), model.steps_per_execution, self.forms.get(kind)
        if force or getattr(model, name) is None or key != self._traced_for.get(kind):
            self._traced_for[kind] = key
            # A new object, because JAX would reuse its trace of an equal method.
            step = functools.partial(getattr(type(model), f"{kind}_step"), model)
            setattr(model, f"{kind}_step", step)
            make(force=True)
        return getattr(model, name)

    def get_config(self) -> dict[str, Any]:
        model = self._model
        return {
            # The live optimizer, so that loss scaling comes back as it was.
            "optimizer": serialize(model.optimizer),
            "auto_scale_loss": False,
            "optimizer_built": model.optimizer.built,
            "first_rates": self.first_rates,
            "loss": serialize(model.loss),
            # As it was asked, because "auto" means something else on another backend.
            "jit_compile": self._jit_compile,
        }
