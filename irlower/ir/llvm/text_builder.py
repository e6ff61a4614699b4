"""Writes one function as LLVM IR text, for generated test shaders."""

from collections.abc import Iterable


def format_intrinsic_call(type: str, name: str, arguments: Iterable[object], flags: str = "") -> str:
    """Format a call of `llvm.NAME`. LLVM's parser adds the declaration and the overload suffix."""
    return f"call {flags}{type} @llvm.{name}({', '.join(map(str, arguments))})"


class TextBuilder:
    """Types and operands are strings in LLVM's syntax."""

    def __init__(self) -> None:
        self.parameters: list[str] = []
        self.lines: list[str] = []
        self.attributes: dict[str, str] = {}

    def add_parameter(self, type: str, name: str, *, is_uniform: bool = False, attributes: str = "") -> None:
        self.parameters.append(" ".join(filter(None, [type, "inreg" * is_uniform, attributes, name])))

    def append_instruction(self, text: str, name: str = "") -> None:
        """Append the instruction `text`, which defines `name` unless that is empty."""
        self.lines.append(f"  {name} = {text}" if name else f"  {text}")

    def format_definition(self, return_type: str, name: str, prefix: str = "amdgpu_ps", suffix: str = "#0") -> str:
        """`prefix` is the linkage and calling convention, and `suffix` the function attributes."""
        header = f"define {prefix} {return_type} @{name}({', '.join(self.parameters)}) {suffix} {{"
        return "\n".join([header, *self.lines, "}\n"])

    def format_attribute_group(self) -> str:
        attributes = " ".join(f'"{key}"="{value}"' for key, value in self.attributes.items())
        return f"attributes #0 = {{ {attributes} }}\n"
