"""Keeps a PyTorch step from reading values back from a GPU.

Each such read waits until the GPU has finished all the work that was queued for it. TensorFlow and
JAX compile their steps, and so have no reads to avoid.
"""

import contextlib
from collections.abc import Iterator

import keras
from keras import ops

from keras_ff.backend.common import NAME, Tensor

if NAME == "torch":
    import torch
    from torch.utils.weak import WeakIdKeyDictionary

    #: For each tensor, how often it had been assigned when it was read, and its copy.
    _copies = WeakIdKeyDictionary()


def _copy(variable: keras.Variable) -> Tensor:
    """A variable's value on the CPU. It is fetched again only after an assignment."""
    tensor = variable.value
    if tensor.is_meta:
        return tensor
    if tensor not in _copies or _copies[tensor][0] != tensor._version:
        _copies[tensor] = tensor._version, tensor.detach().to("cpu", copy=True)
    return _copies[tensor][1]


def any_positive(variable: keras.Variable) -> Tensor:
    """A condition for `ops.cond`, on a variable that training leaves alone."""
    return _copy(variable).max() > 0 if NAME == "torch" else ops.max(variable) > 0


def count(steps: keras.Variable) -> None:
    """Adds one to a variable, and to its copy."""
    before = _copy(steps) if NAME == "torch" else None
    steps.assign_add(1)
    if before is not None:
        _copies[steps.value] = steps.value._version, before + 1


@contextlib.contextmanager
def repeatable(seed: keras.random.SeedGenerator, steps: keras.Variable) -> Iterator[None]:
    """Makes a step's randomness follow from saved state.

    On PyTorch, Keras's dropout draws from the global generator unless it was given a seed.
    """
    if NAME != "torch":
        yield
        return
    with torch.random.fork_rng():
        torch.manual_seed(int(_copy(seed.state)[0]) * 1_000_003 + int(_copy(steps)))
        yield


class _GlobalSeeds(keras.random.SeedGenerator):
    """Takes its seeds from PyTorch's global generator, on the CPU. It needs no state."""

    def __init__(self) -> None:
        pass

    def next(self, ordered: bool = True) -> Tensor:
        return torch.randint(2**31, (2,), device="cpu")


def step_seeds(seed: keras.random.SeedGenerator) -> keras.random.SeedGenerator:
    """What to pass to `keras.random` inside `repeatable`."""
    return _GlobalSeeds() if NAME == "torch" else seed
