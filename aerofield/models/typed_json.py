"""Rebuilding dataclasses from JSON, with every value checked against its annotation.

pydantic does the same, but importing it would add a tenth of a second to every scan.
"""

from dataclasses import is_dataclass
from functools import cache
from types import UnionType
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

T = TypeVar("T")
MAX_NUMBER = 1e12
"""Far above any real setting, and small enough that arithmetic on it does not overflow."""

_annotations = cache(get_type_hints)


def from_json(kind: type[T], value: object) -> T:
    """Return ``value``, as ``json.loads`` gave it, as an instance of the dataclass ``kind``.

    Raises:
        ValueError: naming the key that is unknown, missing or of the wrong type.
    """
    return _convert(kind, value, "")  # type: ignore[no-any-return]


def _convert(kind: Any, value: Any, key: str) -> Any:
    origin, parts = get_origin(kind), get_args(kind)
    if kind is Any or _is_scalar(kind, value):
        return value
    if origin is UnionType:  # only ever ``X | None``
        return None if value is None else _convert(parts[0], value, key)
    if is_dataclass(kind) and isinstance(value, dict):
        return _dataclass(kind, value, key)
    if origin is dict and isinstance(value, dict):
        return {name: _convert(parts[1], item, f"{key}.{name}") for name, item in value.items()}
    if origin in (list, tuple) and isinstance(value, list | tuple):
        kinds = parts[:1] * len(value) if origin is list or parts[-1] is ... else parts
        if len(kinds) == len(value):
            return origin(_convert(*pair, key) for pair in zip(kinds, value, strict=True))
    raise ValueError(f"{key.lstrip('.')[:80]!r} cannot be {value!r:.40}")


def _is_scalar(kind: Any, value: Any) -> bool:
    if kind in (int, float):
        return type(value) in (int, kind) and abs(value) <= MAX_NUMBER  # false for NaN
    return type(value) is kind


def _dataclass(kind: Any, table: dict[str, Any], key: str) -> Any:
    fields = _annotations(kind)
    if unknown := sorted(table.keys() - fields):
        raise ValueError(f"there is no setting {unknown[0]!r:.40}")
    values = {name: _convert(fields[name], item, f"{key}.{name}") for name, item in table.items()}
    try:
        return kind(**values)
    except TypeError as error:  # a required key is missing
        raise ValueError(str(error)) from error
