"""Loads a labelled data set, split for training and testing, as raw arrays."""

from keras_ff.datasets.dataset import Dataset
from keras_ff.datasets.images import ImageFormat
from keras_ff.datasets.loading import load, load_with_format

__all__ = ["Dataset", "ImageFormat", "load", "load_with_format"]
