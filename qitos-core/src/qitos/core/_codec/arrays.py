"""NumPy and pandas values, split into simpler ones and joined again with their dtypes."""

from __future__ import annotations

import importlib
from typing import Any

from qitos.core._codec.nodes import NotStorable

LIBRARIES = ("numpy", "pandas")


def library_of(cls: type) -> str | None:
    library = cls.__module__.partition(".")[0]
    return library if library in LIBRARIES else None


def split(library: str, value: Any) -> list[Any]:
    """What ``value`` is, and then its parts."""
    module = importlib.import_module(library)
    return _split_numpy(module, value) if library == "numpy" else _split_pandas(module, value)


def join(library: str, parts: list[Any]) -> Any:
    module = importlib.import_module(library)
    return _join_numpy(module, *parts) if library == "numpy" else _join_pandas(module, *parts)


def is_mutable(value: Any) -> bool:
    return type(value).__name__ in ("ndarray", "DataFrame", "Series")


def are_same(value: Any, copy: Any) -> bool:
    """Whether a mutable value is still as its ``copy``."""
    if type(value).__name__ == "ndarray":
        if (value.shape, value.dtype) != (copy.shape, copy.dtype):
            return False
        is_text = value.dtype.kind == "T"  # its bytes do not hold the text
        return bool((value == copy).all() if is_text else value.tobytes() == copy.tobytes())
    labels = [([axis.names for axis in v.axes], v.ndim == 1 and v.name) for v in (value, copy)]
    return bool(value.equals(copy)) and labels[0] == labels[1]


def _split_numpy(np: Any, value: Any) -> list[Any]:
    if not (type(value) is np.ndarray or isinstance(value, np.generic)):
        raise NotStorable
    array = np.asarray(value)
    dtype = array.dtype
    is_text = dtype.kind == "T"
    described = "T" if is_text else np.lib.format.dtype_to_descr(dtype)
    # Text is stored as text, so that secrets are found in it.
    is_raw = dtype.kind in "biufcmM"
    items = array.tobytes() if is_raw else array.ravel().tolist()
    return ["array" if array is value else "scalar", described, list(array.shape), items]


def _join_numpy(np: Any, what: str, described: Any, shape: list[int], items: Any) -> Any:
    dtype = np.lib.format.descr_to_dtype(described)
    if isinstance(items, bytes):
        array = np.frombuffer(items, dtype).copy()
    else:
        array = np.empty(len(items), dtype)
        for index, item in enumerate(items):
            array[index] = item
    return array.reshape(shape) if what == "array" else array[0]


def _split_pandas(pd: Any, value: Any) -> list[Any]:
    cls = type(value)
    if value is pd.NA or value is pd.NaT:
        return ["NA" if value is pd.NA else "NaT"]
    if cls is pd.DataFrame:
        columns = [_values(pd, column) for _, column in value.items()]
        return ["DataFrame", value.index, value.columns, columns, value.attrs]
    if cls is pd.Series:
        return ["Series", value.index, value.name, _values(pd, value), value.attrs]
    if cls is pd.RangeIndex:
        return ["RangeIndex", range(value.start, value.stop, value.step), value.name]
    if cls is pd.MultiIndex:
        return ["MultiIndex", list(value.levels), list(value.codes), list(value.names)]
    if isinstance(value, pd.Index):
        step = value.freqstr if cls in (pd.DatetimeIndex, pd.TimedeltaIndex) else None
        return ["Index", _values(pd, value), value.name, step]
    if cls is pd.Categorical:
        return ["Categorical", value.codes, value.categories, bool(value.ordered)]
    if cls is pd.Timestamp:
        return ["Timestamp", value.to_datetime64(), value.tzinfo]
    if cls is pd.Timedelta:
        return ["Timedelta", value.to_timedelta64()]
    if cls is pd.Period:
        return ["Period", value.ordinal, value.freqstr]
    if cls is pd.Interval:
        return ["Interval", value.left, value.right, value.closed]
    if isinstance(value, pd.api.extensions.ExtensionArray):
        if isinstance(value.dtype, pd.DatetimeTZDtype):
            return ["zoned", value.tz_convert(None).to_numpy(), value.tz]
        if pd.api.types.pandas_dtype(str(value.dtype)) == value.dtype:
            return ["array", value.tolist(), str(value.dtype)]
    raise NotStorable


def _values(pd: Any, column: Any) -> Any:
    is_extension = isinstance(column.dtype, pd.api.extensions.ExtensionDtype)
    return column.array if is_extension else column.to_numpy()


def _join_pandas(pd: Any, what: str, *parts: Any) -> Any:
    described: Any = (what, *parts)
    match described:
        case ("NA" | "NaT",):
            return getattr(pd, what)
        case "DataFrame", index, labels, columns, attrs:
            numbered = {
                n: pd.Series(values, dtype=values.dtype) for n, values in enumerate(columns)
            }
            table = pd.DataFrame(numbered, index=range(len(index)))
            table.index, table.columns, table.attrs = index, labels, attrs
            return table
        case "Series", index, name, values, attrs:
            series = pd.Series(values, index, values.dtype, name)
            series.attrs = attrs
            return series
        case "RangeIndex", steps, name:
            return pd.RangeIndex.from_range(steps, name)
        case "MultiIndex", levels, codes, names:
            return pd.MultiIndex(levels, codes, names=names)
        case "Index", values, name, step:
            index = pd.Index(values, dtype=values.dtype, name=name, tupleize_cols=False)
            return type(index)(index, freq=step) if step else index
        case "Categorical", codes, categories, ordered:
            return pd.Categorical.from_codes(codes, categories, ordered)
        case "Timestamp", moment, zone:
            stamp = pd.Timestamp(moment)
            return stamp.tz_localize("UTC").tz_convert(zone) if zone else stamp
        case "Period", ordinal, step:
            return pd.Period(ordinal=ordinal, freq=step)
        case ("Timedelta" | "Interval", *_):
            return getattr(pd, what)(*parts)
        case "zoned", moments, zone:
            return pd.array(moments).tz_localize("UTC").tz_convert(zone)
        case "array", items, dtype:
            return pd.array(items, dtype=dtype)
    raise LookupError(f"pandas has no {what}")
