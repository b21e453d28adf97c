"""Figures as functions. Each takes matplotlib axes, or makes some, and returns them."""

from keras_ff.plots.averages import ewa
from keras_ff.plots.histories import curves, entropy, entropy_comparison, layer_accuracy
from keras_ff.plots.predictions import confusion_matrix, mistakes
from keras_ff.plots.style import layer_colour
from keras_ff.plots.sweeps import goodness_histogram, layer_subsets, subset_errors
from keras_ff.plots.velocity import momentum
from keras_ff.plots.weights import first_layer

__all__ = [
    "confusion_matrix",
    "curves",
    "entropy",
    "entropy_comparison",
    "ewa",
    "first_layer",
    "goodness_histogram",
    "layer_accuracy",
    "layer_colour",
    "layer_subsets",
    "mistakes",
    "momentum",
    "subset_errors",
]
