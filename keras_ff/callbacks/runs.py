"""Tells one run of training from another, in this process and in a folder of logs."""

import contextlib
import uuid
import weakref
import zlib

import keras

from keras_ff.plots.style import thinned
from keras_ff.utils.tensors import to_numpy

_MARKED_VARIABLES = 4


class Run:
    """The training of one model, over any number of calls of `fit`."""

    def __init__(self) -> None:
        self.step = self.epoch = 0
        #: What a log must mention to belong to this run: its id, and the model's latest states.
        self.marks = [uuid.uuid4().hex]

    def catch_up(self, model: keras.Model) -> None:
        """Takes over the model's own counts, where it keeps any."""
        if hasattr(model, "steps_done"):
            self.step = max(self.step, _count(model.steps_done))
            self.epoch = max(self.epoch, _count(model.epochs_done))

    def mark(self, model: keras.Model, replace: bool) -> None:
        """Notes the model's state, so that a copy saved now can go on in the same log."""
        variables, digest = model.trainable_variables, 0
        # An interrupt can leave a JAX model without its weights.
        with contextlib.suppress(RuntimeError, TypeError):
            for index in thinned(len(variables), _MARKED_VARIABLES):
                digest = zlib.crc32(variables[index].numpy().flat[:256].tobytes(), digest)
            self.marks = [*self.marks[: 1 if replace else 2], f"{self.step}:{digest}"]


_RUNS: weakref.WeakKeyDictionary[keras.Model, Run] = weakref.WeakKeyDictionary()


def run_of(model: keras.Model) -> Run:
    """The run that a model goes on with. A model that was set back begins a new one."""
    run = _RUNS.setdefault(model, Run())
    if hasattr(model, "steps_done"):
        if _count(model.steps_done) < run.step:
            run = _RUNS[model] = Run()
        run.catch_up(model)
    elif (optimizer := inner_optimizer(model)) is not None:
        # Compiling again restarts the optimizer's count, but not the run.
        batches = _count(optimizer.iterations) * (optimizer.gradient_accumulation_steps or 1)
        run.step = max(run.step, batches)
    return run


def inner_optimizer(model: keras.Model) -> keras.optimizers.Optimizer:
    """The model's optimizer, without the wrapper that scales the loss."""
    return getattr(model.optimizer, "inner_optimizer", model.optimizer)


def _count(counter: keras.Variable) -> int:
    return int(to_numpy(counter))
