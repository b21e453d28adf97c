"""Forward-Forward as scikit-learn estimators."""

from keras_ff.wrappers.classifier import ForwardForwardClassifier
from keras_ff.wrappers.regressor import ForwardForwardRegressor
from keras_ff.wrappers.tables import TableEncoder

__all__ = ["ForwardForwardClassifier", "ForwardForwardRegressor", "TableEncoder"]
