"""Keras optimizers for any model."""

from keras_ff.optimizers.conv_muon import ConvMuon
from keras_ff.optimizers.decaying_adam import DecayingAdam
from keras_ff.optimizers.momentum import DragMomentum, EWAMomentum, Momentum

__all__ = ["ConvMuon", "DecayingAdam", "DragMomentum", "EWAMomentum", "Momentum"]
