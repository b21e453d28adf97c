"""Reads one column of a pandas data frame as numbers or as categories."""

from typing import Any

import numpy as np
import pandas as pd

_NUMBERS = {"boolean", "decimal", "empty", "floating", "integer", "mixed-integer-float"}
_DATES = {"date", "datetime", "datetime64", "period"}
_DURATIONS = {"time", "timedelta", "timedelta64"}
_DAY = 24 * 60 * 60
_CYCLES = (_DAY, 7 * _DAY, 365.2425 * _DAY)
# One cell such as "?" makes text of a whole column of numbers or dates in a CSV file.
_MOST_CELLS = 0.9


def kind_of(column: pd.Series) -> str:
    """`"number"`, `"date"`, `"duration"`, `"category"`, or one of the first two `" in text"`."""
    found = pd.api.types.infer_dtype(column, skipna=True)
    if found in _NUMBERS or column.isna().all():
        return "number"
    if found in _DATES | _DURATIONS:
        return "date" if found in _DATES else "duration"
    if found != "categorical":
        values = pd.Series(column.dropna().astype(str).unique())
        for kind in ("number in text", "date in text"):
            if np.isfinite(_values(values, kind)).mean() >= _MOST_CELLS:
                return kind
    return "category"


def as_numbers(column: pd.Series, kind: str) -> np.ndarray:
    """`(rows, features)`, with NaN in the gaps. A date also gives its place in each cycle."""
    try:
        values = _values(column, kind)[:, None]
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"The column {column.name!r} held a {kind} in `fit`, and now something else "
            f"({error}). Correct those cells, or leave them empty."
        ) from error
    if np.isinf(values).any():
        raise ValueError(f"The column {column.name!r} holds infinity. Replace it, or make it NaN.")
    if not kind.startswith("date"):
        return values
    angles = 2 * np.pi * (values % _CYCLES) / _CYCLES
    return np.hstack([values, np.sin(angles), np.cos(angles)])


def as_categories(column: pd.Series) -> np.ndarray:
    """`(rows, 1)` texts, in which a gap is the empty one."""
    try:
        codes, values = pd.factorize(column)
    except TypeError as error:
        raise ValueError(
            f"The column {column.name!r} holds lists or the like. Give each cell one value."
        ) from error
    return np.array([*map(_text, values), ""], object)[codes, None]


def _text(value: Any) -> str:
    # A gap turns the 1 of a column into 1.0.
    whole = isinstance(value, float | np.floating) and float(value).is_integer()
    return str(int(value) if whole else value).strip()


def _values(column: pd.Series, kind: str) -> np.ndarray:
    errors = "coerce" if kind.endswith("in text") else "raise"
    if column.isna().all():
        return np.full(len(column), np.nan)
    if kind.startswith("date"):
        if isinstance(column.dtype, pd.PeriodDtype):
            column = column.dt.to_timestamp()
        dates = pd.to_datetime(column, errors=errors, utc=True, format="ISO8601")
        column = (dates.dt.tz_localize(None) - np.datetime64(0, "s")).dt.total_seconds()
    elif kind == "duration":
        column = pd.to_timedelta(column.map(str, na_action="ignore")).dt.total_seconds()
    elif column.dtype.kind in "mM":
        raise TypeError("dates or durations")
    return pd.to_numeric(column, errors=errors).to_numpy(float, na_value=np.nan)
