"""Which two instructions, X and Y, may share a VOPD encoding, and with which registers."""

from collections.abc import Iterator

from irlower.mc.instruction_parser import Operand
from irlower.mc.operands import format_register
from irlower.sim.emulator.decoder import InstructionDecoder
from irlower.target import processors

_Y_ONLY = ("v_dual_add_nc_u32", "v_dual_lshlrev_b32", "v_dual_and_b32")
_BANK_COUNT = 4
_MAX_SCALAR_SOURCES = 2


class _Component:
    """One half of a pair: its destination, and the VGPR that it reads through each port."""

    def __init__(self, decoder: InstructionDecoder) -> None:
        self.name = name = decoder.name
        destination, *self.sources = decoder.operands
        self.destination = destination.registers[0] if destination.registers else 0
        self.has_modifiers = any(source.neg or source.abs for source in self.sources)
        ports = {"src0": self.sources[0]}
        if "fmamk" in name:
            ports["src2"] = self.sources[2]
        elif len(self.sources) > 1:
            ports["src1"] = self.sources[1]
        if "fmac" in name or "dot2acc" in name:
            ports["src2"] = destination
        self.vgprs = {port: operand.registers[0] for port, operand in ports.items() if operand.is_vector}
        self.has_scalar_src1 = bool(ports.keys() - self.vgprs.keys() - {"src0"})
        constant_index = 1 if "fmamk" in name else 2 if "fmaak" in name else None
        self.literals = {
            decoder.get_constant_bits(source)
            for index, source in enumerate(self.sources)
            if not source.registers and (index == constant_index or _is_literal(decoder, source))
        }


def _is_literal(decoder: InstructionDecoder, source: Operand) -> bool:
    return source.text != "null" and not decoder.is_inline_constant(source)


def _find_operand_errors(x: _Component, y: _Component) -> Iterator[str]:
    literals = x.literals | y.literals
    sgprs = {s.registers for s in x.sources + y.sources if s.registers and not s.is_vector}
    if x.name in _Y_ONLY:
        yield f"{x.name} exists only as the second instruction of a pair"
    if (x.destination ^ y.destination) & 1 == 0:
        yield "one destination must be even and the other odd"
    if x.has_scalar_src1 or y.has_scalar_src1:
        yield "only src0 may be an SGPR or a constant"
    if x.has_modifiers or y.has_modifiers:
        yield "a pair takes neither neg nor abs"
    if len(literals) > 1:
        yield f"a pair holds one literal, not {len(literals)}"
    if len(literals) + len(sgprs) > _MAX_SCALAR_SOURCES:
        yield f"a pair reads at most {_MAX_SCALAR_SOURCES} scalar sources, with VCC and the literal"


def _check_ports(decoder: InstructionDecoder, x: _Component, y: _Component) -> None:
    is_gfx12 = decoder.target.generation >= processors.GFX12
    if is_gfx12 and x.name == y.name == "v_dual_mov_b32":  # Y's move reads through port src2
        return
    fix = "swap the sources of one instruction, use other VGPRs, or issue the two apart"
    for port in sorted(x.vgprs.keys() & y.vgprs.keys()):
        first, second = x.vgprs[port], y.vgprs[port]
        subject = f"the {port} operands {format_register(first)} and {format_register(second)}"
        shares_read = is_gfx12 and first == second and ("dot2" in x.name) == ("dot2" in y.name)
        if port == "src2":
            if (first - second) % 2 == 0:
                decoder.add_violation("VOPD bank conflict", f"{subject} have the same parity", fix)
        elif (first - second) % _BANK_COUNT == 0 and not shares_read:
            decoder.add_violation("VOPD bank conflict", f"{subject} are in the same VGPR bank", fix)
        elif (first - second) % 2 == 0 and not is_gfx12:
            message = f"{subject} have the same parity, so a recent write of one may be missed"
            decoder.add_violation("VOPD source parity", message, fix)


def check_pair(first: InstructionDecoder, second: InstructionDecoder) -> None:
    """Report every rule that the pair breaks. Both halves must have been decoded."""
    x, y = _Component(first), _Component(second)
    for message in _find_operand_errors(x, y):
        first.add_violation("VOPD operands", message, "issue the two apart")
    _check_ports(first, x, y)
    if first.target.generation >= processors.GFX12 and x.destination in y.vgprs.values():
        message = f"the first instruction writes {format_register(x.destination)}, which the second reads"
        first.add_violation("VOPD source overwrite", message, "exchange the two, or issue them apart")
