"""The selection graph's operations, parsed on demand from opcodes.txt."""

import os
from typing import Final, final

# Operation.traits.
COMMUTATIVE: Final = 1 << 0  # in its first two operands
FOLDABLE: Final = 1 << 1  # the builder tries to simplify it
CANONICAL: Final = 1 << 2  # its float result is never a signaling NaN, nor a denormal if flushed
DIVERGENT: Final = 1 << 3  # its result may differ between lanes even if its operands do not
UNIFORM: Final = 1 << 4  # its result is the same in all lanes even if its operands are not
CONVERGENT: Final = 1 << 5  # its result depends on EXEC
READS_MEMORY: Final = 1 << 6  # reads mutable memory
SIDE_EFFECTS: Final = 1 << 7  # never removed or reordered
KILLS_LANES: Final = 1 << 8  # disables lanes permanently
OPERAND_GROUP: Final = 1 << 9  # groups operands of its user; emits no code
BUILTIN: Final = 1 << 10
ZERO_COST: Final = 1 << 11  # usually needs no instruction
EXPENSIVE: Final = 1 << 12  # too slow to execute speculatively
MAY_FAULT: Final = 1 << 13  # unsafe to execute speculatively
LOAD: Final = 1 << 14  # a `load.` operation
SCALAR_LOAD: Final = 1 << 15  # of constant memory
IMAGE: Final = 1 << 16  # its last operand is an image.address
GATHER: Final = 1 << 17  # returns the one channel that dmask selects, of four texels or samples
COMPARE: Final = 1 << 18  # icmp or fcmp
NOT_MOVABLE: Final = CONVERGENT | READS_MEMORY | SIDE_EFFECTS
_TRAIT_KEYWORDS: Final = {
    "-": 0,
    "commutative": COMMUTATIVE,
    "foldable": FOLDABLE,
    "canonical": CANONICAL,
    "divergent": DIVERGENT,
    "uniform": UNIFORM,
    "convergent": CONVERGENT,
    "reads_memory": READS_MEMORY,
    "side_effects": SIDE_EFFECTS,
    "kills_lanes": KILLS_LANES,
    "operand_group": OPERAND_GROUP | ZERO_COST,
    "builtin": BUILTIN,
    "zero_cost": ZERO_COST,
    "expensive": EXPENSIVE,
    "may_fault": MAY_FAULT,
    "load": LOAD,
    "scalar_load": LOAD | SCALAR_LOAD,
    "image": IMAGE,
    "gather": IMAGE | GATHER,
    "compare": COMPARE,
}
CONST: Final = 1
LEAF_OPCODES: Final = {"const": CONST, "undef": 2, "off": 3}
# A u8 or u16 in memory occupies a dword in a register. `any` has no fixed width.
_TYPE_WIDTHS: Final = {"v2f16": 32, "v2i16": 32, "imm": 32, "u8": 32, "u16": 32, "any": 0, "-": 0}


@final
class Operation:
    def __init__(self, name: str, family: str, variant: str, fields: list[str], opcode: int) -> None:
        self.name = name
        self.opcode = opcode  # the index of its family in opcodes.txt, and then that of its variant
        self.family = family
        self.variant = variant
        first, _, second = variant.partition(".")
        type_arguments = {"T": first, "U": second}
        self.operand_types = [
            type_arguments.get(type_name, type_name) for type_name in fields[2].split(",") if type_name != "-"
        ]
        self.result_type = type_arguments.get(fields[3], fields[3])
        self.bits = get_type_width(self.result_type)
        self.traits = 0
        for word in fields[4].split(","):
            self.traits |= _TRAIT_KEYWORDS[word]
        if variant.startswith("v2"):
            self.traits &= ~FOLDABLE


def get_type_width(type: str) -> int:
    return _TYPE_WIDTHS[type] if type in _TYPE_WIDTHS else int(type[1:])


_definition_lines: Final[dict[str, str]] = {}
_family_indices: Final[dict[str, int]] = {}
_operations: Final[dict[str, Operation]] = {}


def _load_definitions() -> dict[str, str]:
    if not _definition_lines:
        path = os.path.join(os.path.dirname(__file__), "opcodes.txt")
        with open(path, encoding="utf-8") as file:
            lines = [line for line in file.read().split("\n") if line and line[0] != "#"]
        definitions = {line[: line.index(" ")]: line for line in lines}
        _family_indices.update({family: index for index, family in enumerate(definitions)})
        _definition_lines.update(definitions)
    return _definition_lines


def find_operation(name: str) -> Operation | None:
    cached = _operations.get(name)
    if cached is not None:
        return cached
    family = name
    while family:
        fields = _load_definitions().get(family, "").split()
        variant = name[len(family) + 1 :]
        variants = fields[1].split(",") if fields else []
        if (variant or "-") in variants:
            opcode = (_family_indices[family] + 1) << 8 | variants.index(variant or "-")
            return _operations.setdefault(name, Operation(name, family, variant, fields, opcode))
        family = family.rpartition(".")[0]
    return None


def get_operation(name: str) -> Operation:
    op = _operations.get(name) or find_operation(name)
    assert op is not None, f"no operation is named {name}"
    return op


def get_opcode(name: str) -> int:
    """Return the number by which the generated matchers test for the operation or leaf `name`."""
    return LEAF_OPCODES[name] if name in LEAF_OPCODES else get_operation(name).opcode


def list_variants(family: str) -> list[str]:
    """Return the operation names in `family`, or [] if it is unknown."""
    fields = _load_definitions().get(family, "").split()
    return [family if variant == "-" else f"{family}.{variant}" for variant in fields[1].split(",")] if fields else []


def list_operations() -> list[str]:
    return [name for family in _load_definitions() for name in list_variants(family)]
