"""The instruction decoder: machine code to `McInst`, from the encoder's layouts and opcode tables.

Each result is encoded again and compared with its input, so no bit that matters can be silently dropped.
"""

from collections.abc import Callable
from functools import cache
from typing import Final, final

from irlower.errors import EncodingError
from irlower.mc import decode_alu, decode_memory
from irlower.mc.encoder import encode_inst
from irlower.mc.encoding_info import get_encoding_info
from irlower.mc.field_reader import DecodeError, FieldReader
from irlower.mc.fields_memory import FLAT_SEGMENTS
from irlower.mc.inst import McInst
from irlower.mc.layouts import FormatLayout, list_instruction_layouts
from irlower.mc.opcodes import list_opcodes
from irlower.mc.operands import make_expression
from irlower.mc.printer import format_inst
from irlower.target import instructions as isa, processors
from irlower.target.instructions import OpcodeInfo
from irlower.target.subtarget import Target, make_target

MAX_INSTRUCTION_SIZE: Final = 20  # bytes: an image instruction with three NSA dwords

_DECODERS_BY_FORMAT: dict[str, Callable[[FieldReader, McInst], None]] = {
    **dict.fromkeys(("SOP1", "SOP2", "SOPC", "SOPK"), decode_alu.decode_salu),
    "SOPP": decode_alu.decode_sopp,
    "VALU": decode_alu.decode_valu,
    "VOP3P": decode_alu.decode_vop3p,
    **dict.fromkeys(("VINTERP", "VINTRP16"), decode_alu.decode_vinterp),
    "VINTRP": decode_alu.decode_vintrp,
    "LDSDIR": decode_alu.decode_ldsdir,
    "SMEM": decode_memory.decode_smem,
    "MUBUF": decode_memory.decode_buffer,
    **dict.fromkeys(FLAT_SEGMENTS, decode_memory.decode_flat),
    "MIMG": decode_memory.decode_image,
    "DS": decode_memory.decode_ds,
    "EXP": decode_memory.decode_export,
}
# These layouts share their encoding with another one, and the opcode selects them.
_SECONDARY_LAYOUTS = ("BRANCH", "s_waitcnt", "s_waitcnt_depctr", "s_delay_alu", "VOP3SD", "VINTRP16")

type _OpcodeKey = tuple[str, int, int]  # layout name, opcode and FLAT segment


def _list_opcode_keys(op: OpcodeInfo, target: Target) -> list[_OpcodeKey]:
    is_gfx12 = target.generation >= processors.GFX12
    layout = op.format
    if op.format in FLAT_SEGMENTS:
        return [("FLAT", op.opcode, FLAT_SEGMENTS[op.format])]
    if op.format in ("VALU", "VINTRP16"):
        keys = [(op.e32_format, op.e32_opcode, 0), ("VOPD", op.vopd_opcode, 0)]
        return keys if get_encoding_info(op, target).is_e32_only else [*keys, ("VOP3", op.opcode, 0)]
    if "format" in op.field_names and not is_gfx12:
        layout = "MTBUF"
    elif op.format == "MIMG" and is_gfx12:
        layout = "VSAMPLE" if op.traits & isa.SAMPLES else "VIMAGE"
    return [(layout, op.opcode, 0)]


@final
class Decoder:
    """Decodes the instructions of one GPU. Obtain it from `get_decoder`."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self._ops = {key: op for op in reversed(list_opcodes(target)) for key in _list_opcode_keys(op, target)}
        layouts = [each for each in list_instruction_layouts(target.generation) if each.name not in _SECONDARY_LAYOUTS]
        layouts.sort(key=lambda layout: -layout.fields["encoding"].width)  # the longest matching prefix wins
        # The top 9 bits of the first dword determine the layout.
        self._layouts = [_find_layout(layouts, prefix << 23) for prefix in range(512)]

    def decode_inst(self, code: bytes, offset: int = 0) -> tuple[McInst, int] | None:
        """Return the instruction at `offset` and its size in bytes, or None if it is invalid or unknown."""
        reader = FieldReader(code[offset : offset + MAX_INSTRUCTION_SIZE], self.target)
        try:
            inst = self._read_inst(reader)
            encoding = encode_inst(inst)
            inst.unused_bits = (int.from_bytes(encoding, "little") ^ reader.bits) & ((1 << 8 * reader.size) - 1)
            if len(encoding) != reader.size or inst.unused_bits & ~reader.unused_mask:
                return None
            if inst.op.format == "SOPP" and inst.unused_bits:  # reserved bits have only a numeric syntax
                inst.srcs = [make_expression(hex(reader.bits & 0xFFFF), 0)]
            format_inst(inst)  # rejects the reserved values of a field
        except DecodeError, EncodingError:
            return None
        return inst, reader.size

    def _create_inst(self, key: _OpcodeKey) -> McInst:
        if key not in self._ops:
            raise DecodeError
        inst = McInst(self._ops[key], self.target, [], [], [])
        inst.is_decoded, inst.is_e32 = True, key[0] in ("VOP1", "VOP2", "VOPC", "VOPD")
        return inst

    def _read_inst(self, reader: FieldReader) -> McInst:
        layout = self._layouts[reader.bits >> 23 & 0x1FF]
        if layout is None:
            raise DecodeError
        reader.add_fragment(layout.name)
        if layout.name == "VOPD":
            return self._read_vopd(reader)
        inst = self._create_inst((layout.name, reader.read_field("op"), reader.read_field("segment")))
        _DECODERS_BY_FORMAT[inst.op.format](reader, inst)
        reader.read_field("op")  # again, since the layout may have been replaced
        reader.read_field("encoding")
        return inst

    def _read_vopd(self, reader: FieldReader) -> McInst:
        if self.target.wave_size != 32:
            raise DecodeError
        inst = McInst(isa.get_instruction_set(self.target).get_op("v_dual"), self.target, [], [], [])
        x_result = reader.read_field("vdstx")
        y_result = reader.read_field("vdsty") << 1 | ~x_result & 1
        inst.components = [self._create_inst(("VOPD", reader.read_field(name), 0)) for name in ("opx", "opy")]
        for component, letter, result in zip(inst.components, "xy", (x_result, y_result), strict=True):
            source_0 = reader.read_field(f"src{letter}0")
            decode_alu.decode_e32_operands(reader, component, result, source_0, f"vsrc{letter}1")
        return inst


def _find_layout(layouts: list[FormatLayout], dword: int) -> FormatLayout | None:
    fields = ((layout, layout.fields["encoding"]) for layout in layouts)
    return next((layout for layout, field in fields if field.unpack_value(dword) == field.default), None)


@cache
def get_decoder(gpu: str, wave_size: int) -> Decoder:
    """From gfx11 the hardware has 16-bit registers, whether or not the compiler used them."""
    has_true16 = processors.get_processor(gpu).generation >= processors.GFX11
    return Decoder(make_target(gpu, f"+wavefrontsize{wave_size}" + ",+real-true16" * has_true16))
