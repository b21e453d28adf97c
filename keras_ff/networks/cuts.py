"""Chooses where to cut a model's steps into blocks.

A cut follows a step, and that step's output feeds the block's head. The cut is clean if every
trainable weight before it leads to that output, since the head then teaches them all. Other tensors
that are still needed, such as masks and long skips, pass the cut without gradient.
"""

import math
import numbers
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from keras_ff.networks.tracing import Key, Step, Trace
from keras_ff.utils.arguments import check_count

_DEFAULT_BLOCKS = 4
# What an open length counts as in a step's cost.
_USUAL_LENGTH = 64


def live(trace: Trace, end: int) -> list[Key]:
    """The tensors that exist after the first `end` steps, and are needed later."""
    needed = {key for step in trace.steps[end:] for key in step.inputs.values()}
    made = [*trace.inputs, *(key for step in trace.steps[:end] for key in step.outputs)]
    return [key for key in made if key in needed]


def choose(trace: Trace, blocks: Any, last: int) -> list[int]:
    """The number of steps before each cut. Only the first `last` steps may come before one."""
    clean = _clean_cuts(trace, last)
    if blocks is None or isinstance(blocks, numbers.Number):
        return _balanced(trace, clean, blocks)
    ends = sorted({_named(trace, clean, name) for name in np.ravel(blocks).tolist()})
    # A frozen part needs no head, so it joins the next block, or the one before if it comes last.
    learning = [i for i, step in enumerate(trace.steps) if _learns(step)]
    starts = [0, *ends]
    return [
        end
        for start, end in zip(starts, ends, strict=False)
        if any(start <= i < end for i in learning) and end <= learning[-1]
    ]


def _learns(step: Step) -> bool:
    return any(weight.trainable for weight in step.owned)


def _clean_cuts(trace: Trace, last: int) -> dict[int, int]:
    """Each clean cut, with the number of learned tensors that pass it."""
    last_use = {key: i for i, step in enumerate(trace.steps) for key in step.inputs.values()}
    # A tensor's sources are the learning steps that lead to it, as the bits of an integer.
    sources, learning, found = dict.fromkeys(trace.inputs, 0), 0, {}
    passing: set[Key] = set()
    for index, step in enumerate(trace.steps[:last]):
        own = _learns(step) << index
        learning |= own
        for key in step.inputs.values():
            own |= sources[key]
        sources.update(dict.fromkeys(step.outputs, own))
        passing = {
            k for k in (*passing, *step.outputs) if sources[k] and last_use.get(k, 0) > index
        }
        spec = trace.specs[step.outputs[0]]
        readable = keras.backend.is_float_dtype(spec.dtype) and 2 <= len(spec.shape) <= 5
        if own == learning and readable and last_use.get(step.outputs[0], 0) > index:
            found[index + 1] = len(passing)
    return found


def _named(trace: Trace, clean: dict[int, int], name: Any) -> int:
    ends = [
        i + 1 for i, step in enumerate(trace.steps) if name in (*step.names, "/".join(step.names))
    ]
    if ends and ends[-1] in clean:
        return ends[-1]
    good = _natural(trace, clean) or list(clean)
    nearest = sorted(good, key=lambda end: abs(end - (ends or [0])[-1]))[:4]
    reason = "the model has no layer of that name"
    if ends:
        reason = (
            "it ends the model, or a head on it would not teach every layer that runs before it"
        )
    raise ValueError(
        f"Cannot cut after {name!r}, because {reason}. Pass a number as `blocks`, or name other "
        f"layers, such as {[trace.steps[end - 1].names[-1] for end in sorted(nearest)]}."
    )


def _natural(trace: Trace, clean: dict[int, int]) -> list[int]:
    """The clean cuts that leave a layer with its normalisation, activation and pooling.

    Each has a learning kernel on both sides, and one lies between any two of them.
    """
    readers: dict[Key, list[Step]] = {}
    for step in trace.steps:
        for key in set(step.inputs.values()):
            readers.setdefault(key, []).append(step)
    kernels = [i for i, step in enumerate(trace.steps) if _learns(step) and kernels_of(step)]
    found: dict[int, int] = {}
    for end in clean:
        after = readers[trace.steps[end - 1].outputs[0]]
        before = int(np.searchsorted(kernels, end))
        if 0 < before < len(kernels) and (len(after) > 1 or kernels_of(after[0])):
            found.setdefault(before, end)
    return list(found.values())


def kernels_of(step: Step) -> list[keras.Variable]:
    return [weight for weight in step.weights if len(weight.shape) > 1]


def _balanced(trace: Trace, clean: dict[int, int], blocks: Any) -> list[int]:
    free = _natural(trace, clean)
    if blocks is None:
        blocks = max(min(_DEFAULT_BLOCKS, len(free)), min(len(free) + 1, 2))
    if check_count("blocks", blocks) > len(free) + 1:
        raise ValueError(
            f"The model divides into at most {len(free) + 1} blocks that learn. Ask for fewer, or "
            "name the layers to cut after. A layer with a `call` of its own is never cut inside, "
            f"so build large ones as Functional models. Received: blocks={blocks}"
        )
    spent = _costs(trace)
    ends: list[int] = []
    for part in range(1, blocks):
        # The rest of the cost is shared out anew, and each later cut keeps a place.
        start = spent[ends[-1] - 1] if ends else 0
        share = (1 - start) / (blocks - part + 1)
        options = free[: len(free) - (blocks - 1 - part)]
        # A cut inside a residual unit lets one more tensor pass, and counts as a block's cost away.
        misses = [
            abs(spent[end - 1] - start - share) / (share + 1e-9) + clean[end] for end in options
        ]
        ends.append(options[int(np.argmin(misses))])
        free = [end for end in free if end > ends[-1]]
    return ends


def _costs(trace: Trace) -> np.ndarray:
    """The share of the cost up to each step. Time counts three times as much as memory."""

    def size(shape: Sequence[int | None]) -> int:
        return math.prod(length or _USUAL_LENGTH for length in shape)

    costs, started = [], False
    for step in trace.steps:
        shape = trace.specs[step.outputs[0]].shape
        # An embedding only looks its rows up.
        types = [trace.specs[key].dtype for key in step.inputs.values()]
        multiplies = any(map(keras.backend.is_float_dtype, types))
        kernels = [size(kernel.shape) for kernel in kernels_of(step) if multiplies]
        # A layer that holds several kernels also holds each one's output.
        width = max(size(shape[-1:]), sum(map(math.sqrt, kernels)) if len(kernels) > 1 else 0)
        started |= _learns(step)
        costs.append(started * size(shape[1:-1]) * np.array([sum(kernels), width]))
    spent = np.cumsum(costs, axis=0, dtype=float)
    spent = (spent / np.maximum(spent[-1], 1)) @ [3, 1]
    return spent / spent[-1]
