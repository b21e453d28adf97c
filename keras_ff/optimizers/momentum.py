"""Three forms of momentum. Each keeps one velocity per weight."""

import math
from typing import Any

import keras
from keras import ops

from keras_ff import backend
from keras_ff.backend import Tensor
from keras_ff.utils.arguments import check_beta, check_choice, check_number, register

_COEFFICIENTS = {"dry": 1e-5, "viscous": 0.1, "turbulent": 100.0}


class VelocityOptimizer(keras.optimizers.Optimizer):
    """The base of the three forms. Implement `advance`.

    All take the keyword arguments of every Keras optimizer, such as `weight_decay`, `clipnorm`,
    `use_ema` and `gradient_accumulation_steps`.
    """

    #: What `learning_rate="auto"` stands for in an ordinary model. An FF model scales it.
    usual_rate = 0.01

    def __init__(self, learning_rate: Any, nesterov: bool, **kwargs: Any) -> None:
        is_open = isinstance(learning_rate, str) and learning_rate == "auto"
        learning_rate = self.usual_rate if is_open else learning_rate
        rate = float(learning_rate) if isinstance(learning_rate, int) else learning_rate
        super().__init__(learning_rate=rate, **kwargs)
        self.nesterov, self.rate_is_open = nesterov, is_open

    def build(self, variables: list[keras.Variable]) -> None:
        if self.built:
            return
        super().build(variables)
        self.rate_is_open = False
        self.velocities = self.add_optimizer_variables(variables, "velocity")
        self._positions = {
            id(alias): position
            for position, variable in enumerate(variables)
            for alias in backend.aliases(variable)
        }

    @property
    def has_open_rate(self) -> bool:
        """Whether the rate was left on `"auto"`, and has been neither set nor used since."""
        rates = backend.optimizers.rates(self) if self.rate_is_open else []
        return any(math.isclose(rate.numpy(), self.usual_rate, rel_tol=1e-6) for rate in rates)

    def advance(self, velocity: Tensor, gradient: Tensor, rate: Tensor) -> tuple[Tensor, Tensor]:
        """The new velocity, and the step to add to the weight."""
        raise NotImplementedError

    def update_step(self, gradient: Tensor, variable: Any, learning_rate: Tensor) -> None:
        slot = self.velocities[self._positions[id(variable)]]
        # Dense, because rows without a gradient must still coast and slow down.
        gradient = ops.cast(backend.densify(gradient), variable.dtype)
        rate = ops.cast(learning_rate, variable.dtype)
        velocity, step = self.advance(ops.convert_to_tensor(slot), gradient, rate)
        self.assign(slot, velocity)
        self.assign_add(variable, step)

    def get_config(self) -> dict[str, Any]:
        config = {**super().get_config(), "nesterov": self.nesterov}
        return config | ({"learning_rate": "auto"} if self.has_open_rate else {})


@register
class EWAMomentum(VelocityOptimizer):
    """Steps along an exponentially weighted average of the gradients.

        v ← β·v + (1−β)·g
        w ← w − learning_rate · v / (1 − β^t)

    A constant gradient moves a weight as far as plain SGD does, whatever β is.

    Args:
        learning_rate: A number, a schedule, or `"auto"`: 0.1, which an FF model scales.
        beta: β, in [0, 1).
        bias_correction: Divide by `1 − β^t`, which undoes the start at zero.
        nesterov: Step along the average one step ahead, `β·v + (1−β)·g`.

    Examples:
        >>> weight = keras.Variable(0.0)
        >>> ff.optimizers.EWAMomentum(0.1).apply([keras.ops.ones(())], [weight])
        >>> round(float(weight.numpy()), 4)
        -0.1
    """

    usual_rate = 0.1

    def __init__(
        self,
        learning_rate: Any = "auto",
        beta: float = 0.9,
        bias_correction: bool = True,
        nesterov: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, nesterov, **kwargs)
        self.beta = check_beta(beta)
        self.bias_correction = bias_correction

    def advance(self, velocity: Tensor, gradient: Tensor, rate: Tensor) -> tuple[Tensor, Tensor]:
        pull = (1 - self.beta) * gradient
        velocity = self.beta * velocity + pull
        if self.bias_correction and self.beta:
            terms = ops.cast(self.iterations, rate.dtype) + 1 + self.nesterov
            rate = rate / -ops.expm1(terms * math.log(self.beta))
        return velocity, -rate * (self.beta * velocity + pull if self.nesterov else velocity)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "beta": self.beta, "bias_correction": self.bias_correction}


@register
class Momentum(VelocityOptimizer):
    """Steps along a decaying sum of the gradients, as `torch.optim.SGD` does.

        v ← β·v + g
        w ← w − learning_rate · v

    A constant gradient ends up moving a weight `1 / (1−β)` times as far as plain SGD does.

    Args:
        learning_rate: A number, a schedule, or `"auto"`: 0.01, which an FF model scales.
        beta: β, in [0, 1).
        nesterov: Step along `β·v + g` in place of `v`.
    """

    def __init__(
        self, learning_rate: Any = "auto", beta: float = 0.9, nesterov: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(learning_rate, nesterov, **kwargs)
        self.beta = check_beta(beta)

    def advance(self, velocity: Tensor, gradient: Tensor, rate: Tensor) -> tuple[Tensor, Tensor]:
        velocity = self.beta * velocity + gradient
        return velocity, -rate * (self.beta * velocity + gradient if self.nesterov else velocity)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "beta": self.beta}


@register
class DragMomentum(VelocityOptimizer):
    """Moves each weight like a body under the force `f = −learning_rate·g`, against drag.

    With `u = v + f`, and then `w ← w + v`:

        dry        v ← sign(u)·max(|u| − c, 0)
        viscous    v ← (1−c)·v + f
        turbulent  v ← 2u / (1 + sqrt(1 + 4c·|u|))

    Drag never reverses or amplifies a velocity. Viscous drag is `keras.optimizers.SGD` with
    `momentum=1−c`.

    Args:
        learning_rate: A number, a schedule, or `"auto"`: 0.01, which an FF model scales.
        drag: `"dry"`, `"viscous"` or `"turbulent"`.
        coefficient: c, above 0, and at most 1 for viscous drag. By default 0.1 for viscous drag,
            1e-5 for dry and 100 for turbulent, which suit steps of about 0.001.
        nesterov: Step by `(1−c)·v + f`. It is defined for viscous drag only.
    """

    def __init__(
        self,
        learning_rate: Any = "auto",
        drag: str = "viscous",
        coefficient: float | None = None,
        nesterov: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, nesterov, **kwargs)
        self.drag = check_choice("drag", drag, _COEFFICIENTS)
        if nesterov and drag != "viscous":
            raise ValueError(f"Nesterov's step is not defined for {drag} drag. Use 'viscous'.")
        if coefficient is None:
            coefficient = _COEFFICIENTS[drag]
        most, ends = (1, "(]") if drag == "viscous" else (math.inf, "()")
        self.coefficient = check_number("coefficient", coefficient, 0, most, ends)

    def advance(self, velocity: Tensor, gradient: Tensor, rate: Tensor) -> tuple[Tensor, Tensor]:
        c, force = self.coefficient, -rate * gradient
        if self.drag == "viscous":
            velocity = (1 - c) * velocity + force
            return velocity, (1 - c) * velocity + force if self.nesterov else velocity
        free = velocity + force
        if self.drag == "dry":
            velocity = free - ops.clip(free, -c, c)
        else:
            # In this form no intermediate value overflows, however large `free` is.
            root = math.sqrt(c)
            velocity = free / (0.5 + root * ops.sqrt(0.25 / c + ops.abs(free)))
        return velocity, velocity

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "drag": self.drag, "coefficient": self.coefficient}
