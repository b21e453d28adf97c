"""Objectives: what a block's output is scored by, and what the scores predict."""

from keras_ff.networks.base import Batch
from keras_ff.objectives.base import Objective, Response

__all__ = ["Batch", "Objective", "Response"]
