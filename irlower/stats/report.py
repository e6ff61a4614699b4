"""The metrics of a set of shaders, and their JSON format, which docs/stats.md specifies."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any

from irlower.emit.metrics import METRICS, Stats
from irlower.errors import Error
from irlower.support.file_io import decode_text

FORMAT_NAME = "irlower-stats"
# Increment only when a key is removed or changes meaning, and keep parsing the older versions.
FORMAT_VERSION = 1
_INTEGER_LIMIT = 2**63

_TYPE_NAMES: dict[type, str] = {str: "a string", int: "a non-negative integer", list: "a list", dict: "an object"}


@dataclass(frozen=True)
class ShaderStats:
    file: str
    function: str
    chip: str
    wave_size: int
    stats: Stats
    occupancy_limiter: str = ""  # "vgprs", "sgprs" or "hardware"; not read from a stored report
    excess_registers: int = 0  # of that kind, to remove for one more wave per SIMD

    @property
    def key(self) -> tuple[str, str]:
        """The identity by which shaders are matched between reports."""
        return self.file, self.function


@dataclass(frozen=True)
class FileFailure:
    file: str
    message: str


@dataclass
class StatsReport:
    compiler: str
    shaders: list[ShaderStats] = field(default_factory=list)
    failures: list[FileFailure] = field(default_factory=list)

    def compute_totals(self) -> Stats:
        """Return the sum of each metric that every shader has."""
        return {
            key: sum(shader.stats[key] for shader in self.shaders)
            for key, *_ in METRICS
            if all(key in shader.stats for shader in self.shaders)
        }

    def to_json(self) -> dict[str, Any]:
        header = {"format": FORMAT_NAME, "version": FORMAT_VERSION}
        return header | asdict(self) | {"totals": self.compute_totals()}


def parse_report(data: bytes, name: str) -> StatsReport:
    """Parse the `--json` output in `data`. Unknown keys are ignored."""
    try:
        document = json.loads(decode_text(data))
    except json.JSONDecodeError as error:
        raise Error(f"this is not JSON: {error.msg}", name, error.lineno) from None
    except RecursionError, ValueError:
        raise Error("this JSON is nested too deeply, or has too long a number", name) from None
    if not isinstance(document, dict) or document.get("format") != FORMAT_NAME:
        raise Error("this is not a report of 'irlower stats --json'", name)
    try:
        if _get_member(document, "version", int) > FORMAT_VERSION:
            message = f"the report has version {document['version']} of the format"
            raise Error(f"{message}; this irlower reads up to version {FORMAT_VERSION}", name)
        shaders = [_parse_shader(entry) for entry in _get_member(document, "shaders", list)]
        failures = [
            FileFailure(_get_member(entry, "file", str), _get_member(entry, "message", str))
            for entry in _get_member(document, "failures", list)
        ]
        return StatsReport(_get_member(document, "compiler", str), shaders, failures)
    except ValueError as error:
        raise Error(f"the report is malformed: {error}", name) from None


def _parse_shader(entry: object) -> ShaderStats:
    stats = _get_member(entry, "stats", dict)
    return ShaderStats(
        _get_member(entry, "file", str),
        _get_member(entry, "function", str),
        _get_member(entry, "chip", str),
        _get_member(entry, "wave_size", int),
        {key: _get_member(stats, key, int) for key, *_ in METRICS if key in stats},
    )


def _get_member[T](parent: object, key: str, expected_type: type[T]) -> T:
    value = parent.get(key) if isinstance(parent, dict) else None
    is_out_of_range = isinstance(value, int) and not 0 <= value < _INTEGER_LIMIT
    if not isinstance(value, expected_type) or isinstance(value, bool) or is_out_of_range:
        raise ValueError(f"'{key}' must be {_TYPE_NAMES[expected_type]}")
    return value
