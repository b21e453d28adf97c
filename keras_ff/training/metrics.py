"""Updates the compiled metrics with the good samples."""

from typing import Any

import keras
from keras import ops

from keras_ff import backend
from keras_ff.backend import Tensor
from keras_ff.networks.base import Batch
from keras_ff.utils import tensors


def compiled(model: keras.Model) -> Any:
    """Keras's container of the metrics that were passed to `compile`, or `None`."""
    return next((metric for metric in model.metrics if metric.name == "compile_metrics"), None)


def build(model: Any, y: Any) -> None:
    """TensorFlow traces a step twice if it creates variables, so the metrics come first."""
    container, shape = compiled(model), model.objective.output_shape()
    unbuilt = container is not None and not container.built
    if backend.NAME == "tensorflow" and unbuilt and shape and y is not None:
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
        own = counted if position < unweighted else weight
        if isinstance(metric, keras.metrics.BinaryIoU):  # It wants a weight for each value.
            own = own[..., None] * ops.ones_like(arguments[1])
        if _of_whole_batch(metric, arguments):
            own = ops.max(counted)
        metric.update_state(*arguments, sample_weight=own)


def _of_whole_batch(metric: Any, arguments: tuple[Any, Any]) -> bool:
    """Whether it is a function that gives one number for a batch, and none for each sample."""
    if not isinstance(metric, keras.metrics.MeanMetricWrapper) or backend.is_stock(metric):
        return False
    return len(ops.convert_to_tensor(metric._fn(*arguments, **metric._fn_kwargs)).shape) == 0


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
