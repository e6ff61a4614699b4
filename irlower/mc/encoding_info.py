"""Per-opcode encoding properties, cached for the printer, the parser, the encoder and the decoder."""

from typing import Final, final

from irlower.errors import InternalError
from irlower.mc.operands import ABS, HIGH, NEG, NEG_HIGH, SWAP
from irlower.target import instructions as isa, processors
from irlower.target.instructions import OpcodeInfo, OperandSlot
from irlower.target.subtarget import Target

_32_BIT_FORMATS: Final = ("SOP1", "SOP2", "SOPC", "SOPK", "SOPP", "VINTRP", "LDSDIR")
_LITERAL_FORMATS: Final = ("VALU", "VOP3P", "SOP1", "SOP2", "SOPC", "SOPK")
_TRAILING_IMPLICIT_SOURCES: Final = {"v_swap_b32": 2, "v_div_fmas_f32": 1, "v_div_fmas_f64": 1}


@final
class EncodingInfo:
    """The encoding properties of one opcode. Obtain it from `get_encoding_info`."""

    def __init__(self, op: OpcodeInfo, target: Target) -> None:
        if op.unit == isa.PSEUDO and op.name != "p_return":
            raise InternalError(f"{op.name} was not lowered before output")
        self.is_valu = op.format == "VALU"
        self.allows_literal = op.format in _LITERAL_FORMATS
        self.has_nsa_dwords = op.format == "MIMG" and target.generation < processors.GFX12
        # The lane reads and writes of gfx6 and gfx7 also have no VOP3 encoding.
        self.is_e32_only = bool(op.e32_format and op.traits & (isa.E32_ONLY | isa.CROSS_LANE))
        # A second, lane mask result is encoded in the bits of abs and op_sel.
        self.has_scalar_result = len(op.results) == 2 and op.results[1].is_mask
        # Assembly syntax omits a tied accumulator, and the sources that the results or the opcode imply.
        self.explicit_source_count = len(op.sources) - _TRAILING_IMPLICIT_SOURCES.get(op.name, 0)
        if op.tied >= 0 and op.unit <= isa.VALU:
            self.explicit_source_count = op.tied
        self.allowed_mods = [_get_allowed_mods(op, slot, self.has_scalar_result) for slot in op.sources]
        has_e32_and_e64 = bool(op.e32_format) and not self.is_e32_only
        self.e32_prefix = op.mnemonic + ("_e32 " if has_e32_and_e64 else " ")
        self.prefix = op.mnemonic + ("_e64 " if has_e32_and_e64 else " ")
        self.dual_prefix = f"v_dual{op.mnemonic[1:]} "
        if op.format == "VINTRP" and target.generation >= processors.GFX8:
            self.prefix = op.mnemonic + "_e32 "
        # The assembler accepts this opcode only with .l or .h on its operands.
        self.needs_half_suffix = op.name == "v_mov_b16"
        self.base_size = 0 if op.unit == isa.PSEUDO else 4 if op.format in _32_BIT_FORMATS else 8  # in bytes
        if self.is_e32_only or (op.unit == isa.SMEM and target.generation < processors.GFX8):
            self.base_size = 4
        elif op.unit == isa.VMEM and target.generation >= processors.GFX12:
            self.base_size = 12

    def compute_size(self, *, is_e32: bool, has_extra_dword: bool, address_count: int) -> int:
        """Return the size in bytes. The extra dword is a literal, DPP or SDWA."""
        size = 4 if is_e32 else self.base_size
        if self.has_nsa_dwords:  # one byte for each address field after the first, padded to dwords
            return size + (address_count + 2) // 4 * 4
        return size + 4 if has_extra_dword else size


def _get_allowed_mods(op: OpcodeInfo, slot: OperandSlot, has_scalar_result: bool) -> int:
    if op.unit != isa.VALU or op.format == "VINTRP":
        return 0
    if slot.is_packed:
        return HIGH | SWAP | (NEG | NEG_HIGH if slot.has_modifiers else 0)
    if slot.type == "mix":
        return HIGH | NEG | ABS
    mods = HIGH if slot.size == 1 and op.traits & (isa.OP_SEL | isa.TRUE16) else 0
    if not slot.has_modifiers:
        return mods
    lacks_abs = has_scalar_result or op.format == "VINTERP" or op.format == "VOP3P"
    return mods | (NEG if lacks_abs else NEG | ABS)


def get_encoding_info(op: OpcodeInfo, target: Target) -> EncodingInfo:
    info = op.encoding_info
    if not isinstance(info, EncodingInfo):
        info = op.encoding_info = EncodingInfo(op, target)
    return info
