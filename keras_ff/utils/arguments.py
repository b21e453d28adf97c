"""Checks arguments, and turns names and configs into the parts that they stand for."""

import functools
import inspect
import math
import numbers
from collections.abc import Callable, Collection, Mapping
from typing import Any, Self

import keras

register = keras.saving.register_keras_serializable(package="keras_ff")
serialize = keras.saving.serialize_keras_object
deserialize = keras.saving.deserialize_keras_object


class Configurable:
    """A part of a model that is saved as the arguments that it was made with."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        part = super().__new__(cls)
        remember_arguments(part, args, kwargs)
        return part

    def get_config(self) -> dict[str, Any]:
        return given_arguments(self)

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Any:
        return cls(**deserialize(config))


def remember_arguments(part: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    # Inside a `partial`, Keras does not take the layers among them for parts of `part`.
    part.__dict__["_call"] = functools.partial(part.__class__, *args, **kwargs)


def given_arguments(part: Any) -> dict[str, Any]:
    """The remembered arguments by name, ready to be saved."""
    call = part._call
    names = inspect.getfullargspec(type(part).__init__).args[1:]
    if len(call.args) > len(names):
        raise ValueError(
            f"A {type(part).__name__} cannot be saved, because its arguments have no names. Pass "
            "them by keyword, or give the class a `get_config` method."
        )
    return serialize({**dict(zip(names, call.args, strict=False)), **call.keywords})


def check_choice(argument: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(
            f"`{argument}` must be one of {', '.join(map(repr, choices))}. "
            f"Received: {argument}={value!r}"
        )
    return value


def check_count(argument: str, value: Any, minimum: int = 1) -> int:
    if not isinstance(value, numbers.Integral) or int(value) < minimum:
        raise ValueError(
            f"`{argument}` must be a whole number of at least {minimum}. "
            f"Received: {argument}={value!r}"
        )
    return int(value)


def check_number(
    argument: str, value: Any, low: float = 0, high: float = math.inf, ends: str = "[)"
) -> float:
    """Checks that `value` lies in an interval, whose brackets are `ends`."""
    number = float(value) if isinstance(value, numbers.Real) else math.nan
    above = number >= low if ends[0] == "[" else number > low
    below = number <= high if ends[1] == "]" else number < high
    if not (above and below):
        raise ValueError(
            f"`{argument}` must be a number in {ends[0]}{low}, {high}{ends[1]}. "
            f"Received: {argument}={value!r}"
        )
    return number


def check_beta(beta: Any) -> float:
    return check_number("beta", beta, high=1)


def resolve(
    argument: str, identifier: Any, names: Mapping[str, Callable[..., Any]], kind: Any = Callable
) -> Any:
    """Returns the part that a name, a config or the part itself stands for.

    A name that maps to a class gives an instance with default settings.
    """
    part = identifier
    if isinstance(identifier, Mapping):
        part = deserialize(dict(identifier))
    elif isinstance(identifier, str):
        part = names.get(identifier) or keras.saving.get_registered_object(identifier)
    if isinstance(part, type):
        part = part()
    if not isinstance(part, kind):
        own = "function" if kind is Callable else f"`{kind.__name__}` object"
        raise ValueError(
            f"`{argument}` must be one of {', '.join(map(repr, names))}, or a {own}. "
            f"Received: {argument}={identifier!r}"
        )
    return part
