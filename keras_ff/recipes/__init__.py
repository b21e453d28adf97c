"""Named set-ups that return compiled models, and their backprop twins.

Each takes the shape of one sample, whose pixels run from 0 to 255. Those that decay their learning
rate also take `steps`, the number of batches in the whole of training.
"""

from keras_ff.recipes.backprop import backprop_twin
from keras_ff.recipes.hinton import (
    hinton_readout,
    hinton_recurrent,
    hinton_supervised,
    hinton_unsupervised,
)
from keras_ff.recipes.lorberbom import collaboration_paper, collaboration_paper_pairs
from keras_ff.recipes.tuned import tuned_conv, tuned_dense, tuned_ff_conv

__all__ = [
    "backprop_twin",
    "collaboration_paper",
    "collaboration_paper_pairs",
    "hinton_readout",
    "hinton_recurrent",
    "hinton_supervised",
    "hinton_unsupervised",
    "tuned_conv",
    "tuned_dense",
    "tuned_ff_conv",
]
