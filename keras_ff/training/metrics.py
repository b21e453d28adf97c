"""Updates the compiled metrics with the good samples, in the form that each metric wants."""

from typing import Any

import keras
from keras import metrics as kinds
from keras import ops

from keras_ff import backend
from keras_ff.backend import Tensor
from keras_ff.networks.base import Batch
from keras_ff.utils import tensors

# Metrics of a yes or a no, by the start of their names without case and underscores.
_BINARY = (
    *("auc", "binary", "f1score", "fbetascore", "falsenegatives", "falsepositives", "precision"),
    *("recall", "sensitivityat", "specificityat", "truenegatives", "truepositives"),
)
# Settings with which such a metric reads a column for each class.
_BY_CLASS = ("average", "class_id", "top_k")


def compiled(model: keras.Model) -> Any:
    """Keras's container of the metrics that were passed to `compile`, or `None`."""
    return next((metric for metric in model.metrics if metric.name == "compile_metrics"), None)


def build(model: Any, y: Any) -> None:
    """TensorFlow traces a step twice if it creates variables, so the metrics come first."""
    container, shape = compiled(model), model.objective.output_shape()
    if container is not None and not container.built and shape and y is not None:
        with backend.model_scope(model):
            container.build(keras.KerasTensor(y.shape), keras.KerasTensor(shape))


def update(model: Any, batch: Batch, predictions: Tensor, factor: Tensor = 1.0) -> None:
    """Keras itself would give no weights to `metrics`, which would then count the bad samples."""
    container = compiled(model)
    if not container.built:
        container.build(batch.y, predictions)
    weight = ops.divide_no_nan(batch.weight, factor)
    if len(weight.shape) == 1 and len(predictions.shape) > 2:
        by_position = predictions[..., 0]
        weight = tensors.by_sample(weight, by_position) * ops.ones_like(by_position)
    counted = ops.cast(weight > 0, "float32")
    unweighted = len(keras.tree.flatten(container._user_metrics or []))
    for position, metric in enumerate(container.metrics):
        arguments = model.objective.metric_arguments(metric, batch, predictions)
        metric.update_state(*arguments, sample_weight=counted if position < unweighted else weight)


def listed(model: keras.Model, logs: dict[str, Any], without: list[Any]) -> Any:
    """The logs in the order of the metrics, as `evaluate` returns them."""
    values = []
    for metric in model.metrics:
        if metric not in without:
            result = metric.result()
            values += [
                logs[name] for name in (result if isinstance(result, dict) else [metric.name])
            ]
    return values if len(values) > 1 else values[0]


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
