"""Validation of the values in a scene file. Each function raises ValueError, which `load_scene` locates."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

type Number = int | float
type Vector = tuple[float, ...]


@contextmanager
def prefix_errors(key: str) -> Iterator[None]:
    """Add `key` to the path of keys at the start of a ValueError's message."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{key:.80}: {error}") from None


def parse_number(value: Any) -> Number:
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    if not is_number or (isinstance(value, int) and not -(1 << 63) <= value < 1 << 64):
        raise ValueError(f"{value!r:.40} is not a number that fits a register")
    return value if isinstance(value, int) else float(value)


def parse_list(value: Any, min_length: int, max_length: int, description: str) -> list[Any]:
    if not isinstance(value, list | tuple) or not min_length <= len(value) <= max_length:
        length = f"{min_length} to {max_length}" if max_length > min_length else min_length
        raise ValueError(f"expected a list of {length} {description}")
    return list(value)


def parse_vector(value: Any, min_length: int, defaults: Vector) -> Vector:
    provided = [float(parse_number(item)) for item in parse_list(value, min_length, len(defaults), "numbers")]
    if not all(map(math.isfinite, provided)):
        raise ValueError("the numbers must be finite")
    return (*provided, *defaults[len(provided) :])


def parse_choice(value: Any, choices: Sequence[str]) -> str:
    if value not in choices:
        raise ValueError(f"expected one of {', '.join(choices)}")
    return str(value)


def parse_boolean(value: Any) -> bool:
    return bool(require_type(bool, "true or false", value))


def require_type(expected_type: type, description: str, value: Any) -> Any:
    if not isinstance(value, expected_type):
        raise ValueError(f"expected {description}")
    return value
