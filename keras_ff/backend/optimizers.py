"""Lets one Keras optimizer serve blocks one at a time. Keras has no public way to do that.

A slot is a variable that an optimizer keeps for one weight, such as its momentum.
"""

import contextlib
import gc
import warnings
from collections.abc import Iterator
from typing import Any

import keras
from keras import ops

from keras_ff.backend.common import NAME, Tensor
from keras_ff.backend.gradients import waiting_for
from keras_ff.backend.state import assign

type Optimizer = keras.optimizers.Optimizer
Variables = list[keras.Variable]


def parts(optimizer: Optimizer) -> list[Optimizer]:
    """An optimizer and those that it wraps, as loss scaling and `MultiOptimizer` do."""
    inner = getattr(optimizer, "inner_optimizer", None)
    wrapped = [inner] if inner else getattr(optimizer, "optimizers", [])
    return [optimizer, *(part for each in wrapped for part in parts(each))]


def portable(config: Any) -> Any:
    """A config in which PyTorch's own variants of Keras's optimizers are the ordinary ones."""
    if not isinstance(config, dict):
        return config
    config = {key: portable(value) for key, value in config.items()}
    if str(config.get("module")).startswith("keras.src.backend.torch.optimizers"):
        config |= {"module": "keras.optimizers", "registered_name": None}
    return config


def served(optimizer: Optimizer) -> Variables:
    """The weights that it has slots for."""
    return list(optimizer._trainable_variables)


def rates(optimizer: Optimizer) -> Variables:
    """Its learning rates that can be set, unlike those of a schedule."""
    return [variable for variable in optimizer.variables if variable.name == "learning_rate"]


def rebuild(optimizer: Optimizer, variables: Variables) -> None:
    """Starts an optimizer afresh, with slots for these weights alone.

    It stays the same object, since a config would lose a lambda, a schedule that is not registered,
    and the weights that are spared from decay.
    """
    for part in parts(optimizer):
        if part.built:
            for variable in part._variables[:]:
                if variable.name not in ("iteration", "learning_rate"):
                    part._untrack_variable(variable)
                    variable._value = None  # Free the old slots before making the new.
            part.built, part._trainable_variables_indices = False, {}
            part._iterations.assign(0)
            gc.collect()
    optimizer.build(variables)
    for part in parts(optimizer):
        if part.use_ema and part.built:
            # Keras starts averages at zero, and writes them over the weights that never learned.
            assign(part._model_variables_moving_average, [v.numpy() for v in served(part)])


class Updates:
    """One optimizer step, taken a block at a time. Call `finish` after the last block."""

    def __init__(self, optimizer: Optimizer) -> None:
        self._optimizer = optimizer
        self._waiting: list[tuple[Tensor, keras.Variable]] = []
        self._before: list[Tensor] = []
        # What is no slot, such as the count of steps, must advance once however many blocks learn.
        slot_names = tuple(v.path.replace("/", "_") for v in served(optimizer) if v.shape == ())
        self._shared = [
            variable
            for variable in optimizer.variables
            if variable.shape == () and not variable.name.startswith(("learning_rate", *slot_names))
        ]

    def apply(self, grads: list[Tensor], variables: Variables) -> list[Tensor]:
        """Updates a block's weights. Returns the tensors after which its memory is free."""
        if len(parts(self._optimizer)) > 1:
            # Loss scaling drops the whole step if any block overflows, so it must see all first.
            self._waiting += zip(grads, variables, strict=True)
            return grads
        if self._before:
            assign(self._shared, self._before)
        else:
            self._before = [ops.copy(ops.convert_to_tensor(v.value)) for v in self._shared]
        with _narrowed(self._optimizer, variables), waiting_for(grads):
            self._optimizer.apply(grads, variables)
        return [ops.convert_to_tensor(variable.value) for variable in variables]

    def finish(self) -> None:
        if not self._waiting:
            return
        optimizer, variables = self._optimizer, served(self._optimizer)
        given = {id(variable): grad for grad, variable in self._waiting}
        grads = [given.get(id(variable)) for variable in variables]
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Gradients do not exist")
            if NAME != "jax":
                optimizer.apply(grads, variables)
                return
            # On JAX, loss scaling works only through `stateless_apply`.
            slots, weights = ([v.value for v in own] for own in (optimizer.variables, variables))
            weights, slots = optimizer.stateless_apply(slots, grads, weights)
        assign(variables + optimizer.variables, [*weights, *slots])


@contextlib.contextmanager
def _narrowed(optimizer: Optimizer, variables: Variables) -> Iterator[None]:
    """Hides the other blocks, whose averages Keras would advance and whose sums it would clear."""
    state, whole = optimizer.__dict__, dict(optimizer.__dict__)
    own = dict.fromkeys(optimizer._get_variable_index(variable) for variable in variables)
    if optimizer.use_ema:
        for name in ("_trainable_variables", "_model_variables_moving_average"):
            state[name] = [whole[name][position] for position in own]
    if optimizer.gradient_accumulation_steps:
        sums = enumerate(whole["_accumulated_gradients"])
        state["_accumulated_gradients"] = [slot if i in own else None for i, slot in sums]
    try:
        yield
    finally:
        state.update(whole)
