"""Callbacks that plot and log a run while `fit` trains. `watch` returns the usual ones."""

from keras_ff.callbacks.curves_plot import CurvesPlot
from keras_ff.callbacks.entropy_plot import EntropyPlot
from keras_ff.callbacks.ewa_plot import EWAPlot
from keras_ff.callbacks.live_plot import LivePlot
from keras_ff.callbacks.momentum_plot import MomentumPlot
from keras_ff.callbacks.usual import watch

__all__ = ["CurvesPlot", "EWAPlot", "EntropyPlot", "LivePlot", "MomentumPlot", "watch"]
