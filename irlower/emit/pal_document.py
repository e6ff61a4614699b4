"""The PAL metadata that a driver passes in a module, and the two serializations of its tree."""

import re
import struct
from typing import Any, Final, final

from irlower.errors import UnsupportedError
from irlower.ir.llvm.limits import MAX_NESTING_DEPTH
from irlower.ir.module import MetadataNode, Module

type Tree = dict[Any, Any]  # MessagePack values, by string or integer key

_MSGPACK_NODE: Final = "amdgpu.pal.metadata.msgpack"
_LEGACY_NODE: Final = "amdgpu.pal.metadata"
_DEFAULT_VERSION: Final = [2, 6]
_YAML_WORDS: Final = ("true", "false", "yes", "no", "on", "off", "y", "n", "null", "nan", "inf")


@final
class DriverMetadata:
    """The compiler adds its own entries to a copy of this."""

    def __init__(self, packed: bytes = b"", legacy_registers: dict[int, int] | None = None) -> None:
        self.packed = packed
        self.legacy_registers = legacy_registers  # the form before MessagePack: values by key

    def unpack(self) -> Tree:
        tree: Any = {}
        if self.packed:
            import msgpack

            try:
                tree = msgpack.unpackb(self.packed, strict_map_key=False)
            except ValueError, TypeError:
                raise _make_error("it is not valid MessagePack") from None
        _check_values(tree, 0)
        return _require_map(tree, "its root")


def read_driver_metadata(module: Module) -> DriverMetadata:
    """Raises `UnsupportedError` if the metadata is malformed."""
    is_legacy = _MSGPACK_NODE not in module.named_metadata
    named = module.named_metadata.get(_LEGACY_NODE if is_legacy else _MSGPACK_NODE)
    node = named.operands[0] if named is not None and named.operands else None
    if not isinstance(node, MetadataNode):
        return DriverMetadata()
    if is_legacy:
        words = node.get_integers()
        if len(words) != len(node.operands) or len(words) % 2 or max(words, default=0) >> 32:
            raise _make_error("it must be pairs of i32 constants")
        registers: dict[int, int] = {}
        for index in range(0, len(words), 2):
            registers[words[index]] = registers.get(words[index], 0) | words[index + 1]
        return DriverMetadata(b"", registers)
    packed = node.operands[0] if node.operands else None
    if not isinstance(packed, bytes):
        raise _make_error("it must be a string")
    return DriverMetadata(packed)


def get_version(tree: Tree) -> list[int]:
    version = tree.get("amdpal.version", _DEFAULT_VERSION)
    if not isinstance(version, list) or [type(part) for part in version] != [int, int]:
        raise _make_error("amdpal.version must be an array of two integers")
    if version[0] > 3:
        raise _make_error(f"its version is {version[0]}, and the last known version is 3")
    return version


def get_pipeline(tree: Tree) -> Tree:
    """The first pipeline, which is added if there is none."""
    pipelines = tree.setdefault("amdpal.pipelines", [])
    if not isinstance(pipelines, list):
        raise _make_error("amdpal.pipelines must be an array")
    if not pipelines:
        pipelines.append({})
    return _require_map(pipelines[0], "a pipeline")


def get_map(parent: Tree, key: str) -> Tree:
    """The map under `key`, which is added if there is none."""
    return _require_map(parent.setdefault(key, {}), key)


def merge_registers(registers: Tree, additions: dict[int, int]) -> None:
    """The driver and each shader set different fields of one register."""
    for key, bits in additions.items():
        if not isinstance(registers.get(key, 0), int):
            raise _make_error(f"the value of register {key:#x} must be an integer")
        registers[key] = registers.get(key, 0) | bits


def _require_map(value: Any, description: str) -> Tree:
    if not isinstance(value, dict):
        raise _make_error(f"{description} must be a map")
    return value


def _check_values(value: Any, depth: int) -> None:
    if depth > MAX_NESTING_DEPTH:
        raise _make_error(f"it is nested more than {MAX_NESTING_DEPTH} deep, which is the limit")
    if type(value) is dict:
        if any(type(key) not in (int, str) for key in value):
            raise _make_error("a key must be a string or an integer")
        value = list(value.values())
    if type(value) is list:
        for element in value:
            _check_values(element, depth + 1)
    elif value is not None and type(value) not in (bool, int, float, str):
        raise _make_error("assembly cannot express a binary or extension value")


def _make_error(reason: str) -> UnsupportedError:
    return UnsupportedError(f"cannot compile the module's PAL metadata: {reason}")


def _sort_keys(value: Any) -> Any:
    """LLVM's order: integers, then strings."""
    if isinstance(value, list):
        return [_sort_keys(element) for element in value]
    if isinstance(value, dict):
        keys = sorted(value, key=lambda key: (isinstance(key, str), key))
        return {key: _sort_keys(value[key]) for key in keys}
    return value


def pack_tree(tree: Tree) -> bytes:
    import msgpack

    return bytes(msgpack.packb(_sort_keys(tree)))


def pack_legacy_registers(registers: dict[int, int]) -> bytes:
    return b"".join([struct.pack("<II", key, registers[key]) for key in sorted(registers)])


def format_tree(tree: Tree, register_names: dict[int, str]) -> list[str]:
    """The lines of YAML, laid out as llc does. The keys of `.registers` show their names."""
    return _format_collection(_sort_keys(tree), register_names, False)


def _format_collection(node: Any, register_names: dict[int, str], has_registers: bool) -> list[str]:
    lines = []
    for key, value in node.items() if isinstance(node, dict) else enumerate(node):
        if isinstance(node, list):
            label = "-"
        elif has_registers and key in register_names:
            label = f"'{key:#x} ({register_names[key]})':"
        elif isinstance(key, str) and re.fullmatch(r"\.[a-z_]\w*", key, re.ASCII):
            label = key + ":"
        else:
            label = _format_scalar(key).removeprefix("!str ") + ":"
        if not isinstance(value, dict | list) or not value:
            lines.append(f"{label if label == '-' else label.ljust(16)} {_format_scalar(value)}")
            continue
        nested = _format_collection(value, register_names, key == ".registers")
        lines.append(f"- {nested.pop(0)}" if label == "-" else label)
        lines += ["  " + line for line in nested]
    return lines


def _format_scalar(value: Any) -> str:
    if value is None:
        return '!nil ""'
    if isinstance(value, int) and not isinstance(value, bool):
        return hex(value) if value > 0 else str(value)
    if not isinstance(value, str):  # a boolean, a float, or an empty collection
        return str(value).lower()
    word = value.lower().removesuffix("inity")
    if re.fullmatch(r"[A-Za-z_][A-Za-z0-9_.]*", value) and word not in _YAML_WORDS:
        return value
    # The assembler sees the text before the YAML reader does, so even a `;` must be escaped.
    escaped = [c if c.isascii() and c.isalnum() else f"\\U{ord(c):08x}" for c in value]
    return '!str "' + "".join(escaped) + '"'
