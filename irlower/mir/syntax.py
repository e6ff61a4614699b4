"""The keywords and defaults shared by the machine IR printer and parser.

To serialize a new attribute, add an entry to a table here. Its default is the value in a newly
constructed object, and is never printed.
"""

from collections.abc import Callable
from enum import IntEnum
from functools import reduce
from operator import attrgetter
from typing import Final, final

from irlower.mc.inst import Dpp
from irlower.mir.function import ExecMode, Inst, Stage
from irlower.mir.operands import NEG_HIGH, SWAP
from irlower.target.instructions import OpcodeInfo

# Attribute.notation.
FLAG: Final = 0  # `keyword`, or `keyword:0` if the default is True
DECIMAL: Final = 1
HEXADECIMAL: Final = 2
TEXT: Final = 3  # quoted, unless it is an identifier
CHOICE: Final = 4  # a member of an enumeration, written as its name in lower case
OPERAND: Final = 5


@final
class AttributeSyntax:
    """Maps the Python attribute at the dotted `path` to `keyword:value` in machine IR text."""

    def __init__(self, keyword: str, path: str, notation: int, choices: type[IntEnum] | None = None) -> None:
        self.keyword = keyword
        self.path = path
        self.notation = notation
        self.get_value: Callable[[object], object] = attrgetter(path)
        self.choices = {member.name.lower(): member for member in choices or ()}

    def set_value(self, owner: object, value: object) -> None:
        *parents, name = self.path.split(".")
        setattr(reduce(getattr, parents, owner), name, value)


STAGE: Final = AttributeSyntax("stage", "stage", CHOICE, Stage)
FUNCTION_ATTRIBUTES: Final = (
    STAGE,
    AttributeSyntax("convention", "convention", TEXT),
    AttributeSyntax("optimize", "optimize", FLAG),
    AttributeSyntax("vgpr_limit", "vgpr_limit", DECIMAL),
    AttributeSyntax("sgpr_limit", "sgpr_limit", DECIMAL),
    AttributeSyntax("table_high_bits", "frame.table_high_bits", HEXADECIMAL),
    AttributeSyntax("float_mode", "info.float_mode", HEXADECIMAL),
    AttributeSyntax("ieee_mode", "info.ieee_mode", FLAG),
    AttributeSyntax("clamp_keeps_nan", "info.clamp_preserves_nan", FLAG),
    AttributeSyntax("enables_all_lanes", "info.enables_all_lanes", FLAG),
    AttributeSyntax("initial_exec", "info.initial_exec", DECIMAL),
    AttributeSyntax("lane_count_sgpr", "info.lane_count_sgpr", DECIMAL),
    AttributeSyntax("lane_count_shift", "info.lane_count_shift", DECIMAL),
    AttributeSyntax("input_ena", "info.input_ena", HEXADECIMAL),
    AttributeSyntax("input_addr", "info.input_addr", HEXADECIMAL),
    AttributeSyntax("user_sgprs", "info.user_sgprs", DECIMAL),
    AttributeSyntax("input_vgprs", "info.input_vgprs", DECIMAL),
    AttributeSyntax("lds_size", "info.lds_size", DECIMAL),
    AttributeSyntax("scratch_size", "frame.scratch_size", DECIMAL),
    AttributeSyntax("vgpr_count", "info.vgpr_count", DECIMAL),
    AttributeSyntax("sgpr_count", "info.sgpr_count", DECIMAL),
    AttributeSyntax("uses_vcc", "info.uses_vcc", FLAG),
    AttributeSyntax("spilled_vgprs", "frame.spilled_vgprs", DECIMAL),
    AttributeSyntax("spilled_sgprs", "frame.spilled_sgprs", DECIMAL),
    AttributeSyntax("exports_color", "info.exports_color", FLAG),
    AttributeSyntax("exports_depth", "info.exports_depth", FLAG),
    AttributeSyntax("live_mask", "live_mask", OPERAND),
    AttributeSyntax("saved_exec", "saved_exec", OPERAND),
    AttributeSyntax("scratch_descriptor", "frame.scratch_descriptor", OPERAND),
    AttributeSyntax("scratch_offset_sgpr", "frame.scratch_offset_sgpr", DECIMAL),
)
BLOCK_ATTRIBUTES: Final = (
    AttributeSyntax("name", "name", TEXT),
    AttributeSyntax("loop_depth", "loop_depth", DECIMAL),
    AttributeSyntax("divergent", "is_divergent", FLAG),
    AttributeSyntax("top_level", "is_top_level", FLAG),
)
INST_ATTRIBUTES: Final = (
    AttributeSyntax("clamp", "clamp", FLAG),
    AttributeSyntax("omod", "omod", DECIMAL),
    AttributeSyntax("short", "is_e32", FLAG),
    AttributeSyntax("tied", "tied", DECIMAL),
    AttributeSyntax("late_kill", "late_kill", HEXADECIMAL),
    AttributeSyntax("mode", "mode", CHOICE, ExecMode),
    AttributeSyntax("float_mode", "float_mode", HEXADECIMAL),
    AttributeSyntax("glued", "is_glued", FLAG),
    AttributeSyntax("convergent", "is_convergent", FLAG),
    AttributeSyntax("control", "is_terminator", FLAG),
    AttributeSyntax("volatile", "is_volatile", FLAG),
    AttributeSyntax("wants_pair", "is_vopd_candidate", FLAG),
)
DPP_ATTRIBUTES: Final = (
    AttributeSyntax("row_mask", "row_mask", HEXADECIMAL),
    AttributeSyntax("bank_mask", "bank_mask", HEXADECIMAL),
    AttributeSyntax("bound_ctrl", "bound_ctrl", FLAG),
    AttributeSyntax("fetch_inactive", "fetch_inactive", FLAG),
)
TEMP_ATTRIBUTES: Final = (
    AttributeSyntax("fixed", "is_precolored", FLAG),
    AttributeSyntax("whole_wave", "whole_wave", FLAG),
    AttributeSyntax("mask", "is_mask", FLAG),
    AttributeSyntax("variable", "is_non_ssa", FLAG),
    AttributeSyntax("low_only", "is_low_half_only", FLAG),
)

# Operand modifiers that are written as calls. NEG is `-x` and ABS is `|x|`.
MODIFIER_KEYWORDS: Final = {"swap": SWAP, "neg_hi": NEG_HIGH}
IDENTIFIER_REGEX: Final = r"[A-Za-z_][A-Za-z0-9_]*"
FLOAT_COLUMNS: Final = {1: 1, 2: 2, 4: 3}  # operand size: column in `INLINE_FLOATS`


def make_default_inst(op: OpcodeInfo, is_vopd_component: bool) -> Inst:
    inst = Inst(op, [], [], -1, "")
    inst.is_e32 = is_vopd_component
    return inst


def make_default_dpp(control: int) -> Dpp:
    return Dpp(control, 0xF, 0xF, bound_ctrl=False, fetch_inactive=False)


def get_implied_size(inst: Inst, index: int) -> int:
    """Return the size of a constant or `undef` at source `index` of `inst` that has no explicit width."""
    op = inst.op
    if index < len(op.sources):
        return op.sources[index].size or 2
    if op.name == "p_phi" and inst.dsts:
        return inst.dsts[0].size
    if op.name == "p_copy" and index < len(inst.dsts):
        return inst.dsts[index].size
    return 2
