"""Every difference between TensorFlow, JAX and PyTorch, and every workaround, with its reason."""

from keras_ff.backend import host, masks, noise, optimizers, xla
from keras_ff.backend.common import NAME, Logs, Shape, Tensor
from keras_ff.backend.distribution import (
    aliases,
    is_chief,
    model_scope,
    own_seeds,
    replicas,
    seed_states,
    sum_over_replicas,
)
from keras_ff.backend.failures import DeferredInterrupt, keeping_state
from keras_ff.backend.feeding import as_stream
from keras_ff.backend.fused import fusing
from keras_ff.backend.gradients import after, densify, vjp
from keras_ff.backend.heap import trimming
from keras_ff.backend.keras_gaps import dtype_policy, is_stock, loss_object, resize
from keras_ff.backend.loops import accumulate
from keras_ff.backend.state import Scope, assign, compiled, eagerly, run_step

__all__ = [
    "NAME",
    "DeferredInterrupt",
    "Logs",
    "Scope",
    "Shape",
    "Tensor",
    "accumulate",
    "after",
    "aliases",
    "as_stream",
    "assign",
    "compiled",
    "densify",
    "dtype_policy",
    "eagerly",
    "fusing",
    "host",
    "is_chief",
    "is_stock",
    "keeping_state",
    "loss_object",
    "masks",
    "model_scope",
    "noise",
    "optimizers",
    "own_seeds",
    "replicas",
    "resize",
    "run_step",
    "seed_states",
    "sum_over_replicas",
    "trimming",
    "vjp",
    "xla",
]
