"""Local learning as a scikit-learn regressor."""

from collections.abc import Sequence
from typing import Any, Self

import keras
import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils import check_array

from keras_ff.layers.standardizer import Standardizer
from keras_ff.models import defaults
from keras_ff.models.local import LocalModel
from keras_ff.recipes.parts import adamw
from keras_ff.wrappers import rows
from keras_ff.wrappers.ramps import Ramps
from keras_ff.wrappers.seeding import seeded
from keras_ff.wrappers.tables import TableEstimator


class ForwardForwardRegressor(MultiOutputMixin, RegressorMixin, TableEstimator):
    """A dense network for tables, in which each hidden layer learns from a head of its own.

    It takes a data frame as `ForwardForwardClassifier` does, and one target or several in any unit.

    Args:
        hidden_layer_sizes: The units of each hidden layer.
        blocks: As for `localize`. By default each hidden layer is one. 1 is backpropagation.
        collaboration: As for `localize`.
        loss: A Keras loss, which meets targets that are scaled to a standard deviation of 1.
        learning_rate: The highest rate of AdamW, which then falls as a cosine.
        epochs, batch_size: By default they follow from the number of samples.
        random_state: Seeds the weights and the batches.
        verbose: As for Keras's `fit`.

    Attributes:
        encoder_: The `TableEncoder` that turns a table into numbers.
        model_: The trained `LocalModel`, whose vote predicts. It works in scaled units.
        history_: Its logs by epoch.

    Examples:
        >>> x = np.random.default_rng(0).normal(size=(200, 2))
        >>> estimator = ff.wrappers.ForwardForwardRegressor(32, epochs=30, random_state=0)
        >>> estimator.fit(x, 1e6 * x[:, 0]).score(x, 1e6 * x[:, 0]) > 0.9
        True
    """

    def __init__(
        self,
        hidden_layer_sizes: int | Sequence[int] = (256, 256, 256),
        *,
        blocks: int | None = None,
        collaboration: Any = "none",
        loss: Any = "mse",
        learning_rate: float = 0.01,
        epochs: int | None = None,
        batch_size: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.blocks = blocks
        self.collaboration = collaboration
        self.loss = loss
        self.learning_rate = learning_rate
        self.epochs = epochs
        self.batch_size = batch_size
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Trains a new network on a data frame, or on `(samples, features)` numbers."""
        table = self._checked(X, reset=True)
        if y is None:
            raise ValueError("The regressor requires y to be passed, but the target y is None.")
        y = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
        x, weight = self._fit_encoder(table, y, sample_weight)
        self._target_shape = y.shape[1:]
        distinct, weight = rows.merge_equal(weight, y, x)
        x, y, weight = x[distinct], y[distinct].reshape(len(weight), -1), weight / weight.mean()
        self._ramps = Ramps(x)
        x = self._ramps(x)
        self._mean = np.average(y, axis=0, weights=weight)
        self._spread = np.sqrt(np.average((y - self._mean) ** 2, axis=0, weights=weight))
        y = (y - self._mean) / np.where(self._spread > 0, self._spread, 1)
        batch_size, epochs = defaults.training_plan(
            len(x), self.batch_size, self.epochs, steps=2000
        )
        with seeded(self.random_state):
            self.model_ = self._make_model(x, y.shape[1], weight)
        steps = epochs * -(-len(x) // batch_size)
        self.model_.compile(adamw(self.learning_rate, steps, 0.05, warm_up=0.05), self.loss)
        self.history_ = self.model_.fit(
            self._shifted(x), y, batch_size, epochs, self.verbose, sample_weight=weight
        ).history
        return self

    def _make_model(self, x: np.ndarray, targets: int, weight: np.ndarray) -> LocalModel:
        scaler = Standardizer(trainable=False)
        scaler.build(x.shape)
        scaler.adapt(x, weight, may_shift=True)
        self._origin = np.array(scaler.origin.numpy())
        inputs = keras.Input(x.shape[1:])
        hidden, widths = scaler(inputs, training=False), np.ravel(self.hidden_layer_sizes).tolist()
        names = [f"hidden_{number}" for number in range(len(widths))]
        for units, name in zip(widths, names, strict=True):
            options = {"kernel_initializer": "he_uniform", "name": name}
            hidden = keras.layers.Dense(units, "relu", **options)(hidden)
        model = keras.Model(inputs, keras.layers.Dense(targets)(hidden))
        return LocalModel(model, self.blocks or names[:-1], collaboration=self.collaboration)

    def _shifted(self, x: np.ndarray) -> np.ndarray:
        """Takes large offsets away before float32 would round the differences."""
        return np.subtract(x, self._origin, dtype="float64")

    def predict(self, X: Any) -> np.ndarray:
        """The target of each row."""
        x = self._encoded(X)
        x = self._shifted(self._ramps(x))
        y = rows.predict(self.model_, x) * self._spread + self._mean
        return y.reshape(len(x), *self._target_shape)
