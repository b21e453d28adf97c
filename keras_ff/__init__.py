"""Forward-Forward learning for Keras 3: train without backpropagation through `fit`."""

from keras_ff import (
    callbacks,
    datasets,
    entropy,
    ewa,
    fakes,
    goodness,
    layers,
    losses,
    measures,
    negatives,
    objectives,
    optimizers,
    plots,
    recipes,
    wrappers,
)
from keras_ff.collaboration import Collaboration
from keras_ff.early_exit import EarlyExit
from keras_ff.models.base import FFModel
from keras_ff.models.encoder import FFEncoder
from keras_ff.models.ff_classifier import FFClassifier
from keras_ff.models.local import LocalModel, localize
from keras_ff.models.recurrent import RecurrentFFClassifier
from keras_ff.models.single_pass import SinglePassClassifier
from keras_ff.schedules import Layerwise

__version__ = "0.3.0"

__all__ = [
    "Collaboration",
    "EarlyExit",
    "FFClassifier",
    "FFEncoder",
    "FFModel",
    "Layerwise",
    "LocalModel",
    "RecurrentFFClassifier",
    "SinglePassClassifier",
    "callbacks",
    "datasets",
    "entropy",
    "ewa",
    "fakes",
    "goodness",
    "layers",
    "localize",
    "losses",
    "measures",
    "negatives",
    "objectives",
    "optimizers",
    "plots",
    "recipes",
    "wrappers",
]
