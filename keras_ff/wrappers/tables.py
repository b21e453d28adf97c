"""Turns a table as people keep it into the finite numbers that a network takes."""

import importlib
import sys
import warnings
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from keras_ff.utils import tensors
from keras_ff.wrappers.rows import checked_weights, merge_equal

_FEW_CATEGORIES, _MOST_CATEGORIES = 20, 500


class TableEstimator(BaseEstimator):
    """How the estimators read their tables."""

    def _checked(self, X: Any, reset: bool) -> Any:
        """A data frame as it is, or anything else as an array of floats, which may have gaps.

        Under `reset` it notes the number and the names of the columns. Otherwise they must be the
        ones that it noted.
        """
        if _is_frame(X) and X.size:
            return validate_data(self, X, reset=reset, skip_check_array=True)
        # Rows with text in them, for an estimator that has learned from a data frame.
        if not reset and any(kind != "number" for kind in self.encoder_.kinds_):
            rows = validate_data(self, X, reset=False, dtype=object, ensure_all_finite=False)
            return importlib.import_module("pandas").DataFrame(rows)
        floats = (np.float64, np.float32)
        options = {"accept_sparse": "csr", "dtype": floats, "ensure_all_finite": "allow-nan"}
        return tensors.to_numpy(validate_data(self, X, reset=reset, **options))

    def _fit_encoder(self, table: Any, y: np.ndarray, sample_weight: Any) -> tuple[Any, Any]:
        """The table as numbers, and each row's weight."""
        check_consistent_length(table, y)
        weight = checked_weights(sample_weight, len(y))
        self.encoder_: TableEncoder = TableEncoder().fit(table, sample_weight=weight)
        return self.encoder_.transform(table), weight

    def _encoded(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "model_")
        return self.encoder_.transform(self._checked(X, reset=False))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags


class TableEncoder(TransformerMixin, BaseEstimator):
    """Encodes the columns of a data frame or of an array of floats. It does not scale them.

    A gap takes its column's median, beside a flag. A category is one-hot, and one that is new or
    too rare to learn from is all zeros. The order of the rows changes nothing, and neither do
    rows of no weight.

    Attributes:
        kinds_: What each column was read as, such as `"number"`, `"date"` or `"category"`.
    """

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learns the kinds of the columns, their medians and their categories."""
        weight = checked_weights(sample_weight, len(X))
        self.kinds_ = ["number"] * X.shape[1]
        if _is_frame(X):
            from keras_ff.wrappers import columns

            self.kinds_ = [columns.kind_of(column[weight > 0]) for _, column in X.items()]
        numbers, texts = self._cells(X)
        codes = OrdinalEncoder().fit_transform(texts) if texts.size else texts.astype(numbers.dtype)
        rows, weight = merge_equal(weight, numbers, codes)
        imputer = SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True)
        self._imputer = imputer.fit(numbers[rows]) if numbers.size else None
        common = [_common(column, weight) for column in texts[rows].T]
        self._useful = [index for index, names in enumerate(common) if names]
        if len(self._useful) < len(common):
            self._report(X.columns[np.equal(self.kinds_, "category")], common)
        one_hot = OneHotEncoder(
            categories=list(filter(None, common)),
            handle_unknown="ignore",
            sparse_output=False,
            dtype=np.float32,
        )
        self._one_hot = one_hot.fit(texts[:1, self._useful]) if self._useful else None
        return self

    def transform(self, X: Any) -> np.ndarray:
        """`(rows, features)` finite numbers."""
        numbers, texts = self._cells(X)
        steps = (self._imputer, numbers), (self._one_hot, texts[:, self._useful])
        return np.hstack([step.transform(cells) for step, cells in steps if step is not None])

    def _cells(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """The numbers, with NaN in the gaps, and the categories as text."""
        numbers, texts = [np.empty((len(X), 0))], [np.empty((len(X), 0), object)]
        if not _is_frame(X):
            return X, texts[0]
        from keras_ff.wrappers import columns

        for (_, column), kind in zip(X.items(), self.kinds_, strict=True):
            if kind == "category":
                texts.append(columns.as_categories(column))
            else:
                numbers.append(columns.as_numbers(column, kind))
        return np.hstack(numbers), np.hstack(texts)

    def _report(self, labels: Any, common: list[list[str]]) -> None:
        unused = [label for label, names in zip(labels, common, strict=True) if not names]
        message = (
            f"The columns {unused} cannot be learned from, because no value in them repeats. Drop "
            "them if they are names. Otherwise convert them, as with `pandas.to_datetime`, "
            "`pandas.to_numeric` or scikit-learn's `TfidfVectorizer`."
        )
        if len(unused) == len(self.kinds_):
            raise ValueError(message)
        warnings.warn(message, stacklevel=1)


def _common(column: np.ndarray, weight: np.ndarray) -> list[str]:
    """The categories worth a feature. Among many, one that occurs once is only a row's name."""
    names, codes = np.unique(column, return_inverse=True)
    counts = np.bincount(codes, np.maximum(weight, 1))
    commonest = np.argsort(-counts, kind="stable")[:_MOST_CATEGORIES]
    return sorted(names[i] for i in commonest if counts[i] >= 2 or len(names) <= _FEW_CATEGORIES)


def _is_frame(X: Any) -> bool:
    return "pandas" in sys.modules and isinstance(X, sys.modules["pandas"].DataFrame)
