"""Gives each Keras metric a classifier's labels and predictions in the form that it wants."""

from typing import Any

from keras import metrics as kinds
from keras import ops

from keras_ff.backend import Tensor

# Metrics of a yes or a no, by the start of their names without case and underscores.
_BINARY = (
    *("auc", "binary", "f1score", "fbetascore", "falsenegatives", "falsepositives", "precision"),
    *("recall", "sensitivityat", "specificityat", "truenegatives", "truepositives"),
)
# Settings with which such a metric reads a column for each class.
_BY_CLASS = ("average", "class_id", "top_k")


def class_arguments(metric: Any, y: Tensor, one_hot: Tensor, probabilities: Tensor) -> Any:
    """A classifier's labels and predictions for a metric, whichever form the labels came in.

    With two classes, a binary metric is about class 1, as in scikit-learn.
    """
    # A metric may be a class, a subclass of one, or a function in a wrapper.
    sources: list[Any] = [*type(metric).__mro__, getattr(metric, "_fn", None)]
    stock = [s for s in sources if getattr(s, "__module__", "").startswith("keras.")]
    names = [source.__name__.lower().replace("_", "") for source in stock]
    if any(name.startswith("sparse") for name in names):
        return ops.argmax(one_hot, axis=1), probabilities
    if not any(name.startswith(_BINARY) for name in names):
        wants_rows = any("categorical" in name or name.startswith("onehot") for name in names)
        return one_hot if wants_rows else y, probabilities
    by_class = any(getattr(metric, name, None) is not None for name in _BY_CLASS)
    if one_hot.shape[1] > 2 or by_class or getattr(metric, "multi_label", False):
        return one_hot, probabilities
    if isinstance(metric, kinds.FBetaScore) and metric.threshold is None:
        # Without a threshold it takes any value above zero for a yes.
        probabilities = ops.cast(probabilities > 0.5, "float32")
    return one_hot[:, 1:], probabilities[:, 1:]
