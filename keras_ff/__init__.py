"""Forward-Forward learning for Keras 3: train without backpropagation through `fit`."""

import os
import sys

# The commands start here, and TensorFlow reads this once, before it would print a dozen notices.
if sys.argv[:1] == ["-m"] and {"keras_ff", "keras_ff.predict"} & set(sys.orig_argv[:4]):
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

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
