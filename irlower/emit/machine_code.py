"""The machine code of a function, and the relocations that a linker or loader must apply to it."""

from typing import NamedTuple

from irlower.mc import symbols
from irlower.mc.encoder import append_encoding
from irlower.mc.fields import FieldBuilder
from irlower.mir.function import Function
from irlower.mir.mc_lowering import McLowering
from irlower.mir.operands import SYMBOL


class Relocation(NamedTuple):
    offset: int  # of the dword to patch, in bytes from the start of the function
    type: str  # the ELF name, such as `R_AMDGPU_REL32_LO`
    symbol: str
    addend: int  # also stored in the dword


def encode_function(function: Function) -> tuple[bytes, list[Relocation]]:
    lowering = McLowering(function, for_encoding=True)
    builder = FieldBuilder(function.target)
    relocations = []
    for block in function.blocks:
        for inst in block.insts:
            mc_inst = lowering.lower_inst(inst)
            append_encoding(builder, mc_inst)
            for source in inst.srcs:
                if source.kind == SYMBOL and inst.target is None:
                    name, specifier = symbols.split_expression(source.name)
                    type = symbols.RELOCATION_TYPES.get("@abs32@lo" if name in symbols.SCRATCH_SYMBOLS else specifier)
                    if type is None:
                        mc_inst.raise_error(f"no relocation computes {source.name}")
                    literal_index = len(builder.dwords) - 1
                    relocations.append(Relocation(4 * literal_index, type, name, builder.dwords[literal_index]))
                    break
    return builder.to_bytes(), relocations
