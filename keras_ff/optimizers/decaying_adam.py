"""The optimizer that `optimizer="auto"` stands for."""

from typing import Any

import keras
from keras import ops

from keras_ff.backend import Tensor
from keras_ff.utils.arguments import check_number, register


@register
class DecayingAdam(keras.optimizers.Adam):
    """Adam whose step `t` is shortened by `sqrt(1 + t / decay_steps)`.

    The decay needs no end date, so training can stop and go on. Unlike a Keras
    schedule it leaves `learning_rate` settable, for `ReduceLROnPlateau` and the like.
    Weight decay follows `learning_rate` itself.

    Args:
        learning_rate: The rate of the first step.
        decay_steps: The rate halves after three times this many steps.
        **kwargs: The arguments of `keras.optimizers.Adam`.
    """

    def __init__(self, learning_rate: Any = 0.01, decay_steps: float = 20, **kwargs: Any) -> None:
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.decay_steps = check_number("decay_steps", decay_steps, ends="()")

    def decayed(self, learning_rate: Tensor) -> Tensor:
        """What `learning_rate` comes to at the current step."""
        steps = ops.cast(self.iterations, "float32")
        return ops.divide(learning_rate, ops.sqrt(1 + steps / self.decay_steps))

    def update_step(
        self, gradient: Tensor, variable: keras.Variable, learning_rate: Tensor
    ) -> None:
        super().update_step(gradient, variable, self.decayed(learning_rate))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "decay_steps": self.decay_steps}
