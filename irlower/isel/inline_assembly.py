"""Selection of inline assembly, whose operands must be where their constraints say.

An operand that names a register gets a precolored temp, which lives only from a move to the instruction or from the
instruction to a move. The allocator gives that register to nothing else in the function.
"""

from typing import Final

from irlower.errors import UnsupportedError
from irlower.graph.encodings import (
    ANY_SGPR,
    ANY_VGPR,
    CONSTRAINT_MASK,
    IMMEDIATE,
    MODIFIER_SHIFT,
    decode_inline_instruction,
)
from irlower.graph.nodes import Node
from irlower.isel.emitter import Emitter, make_number_modifier
from irlower.mir.function import Function
from irlower.mir.operands import FIRST_VGPR, M0, OFF, Operand, format_register, get_physical
from irlower.target import instructions as isa

_MOVE_REASON: Final = "inline assembly needs its operand in this register"


def select_inline_assembly(emitter: Emitter, node: Node, args: list[Operand]) -> Operand:
    emitter.set_reason("the IR has this inline assembly")
    if node.op == "inline.nop":
        emitter.append_instruction("s_nop", [], [], emitter.reason).set_field("imm", node.value)
        return OFF
    opcode_index, fields = decode_inline_instruction(node.value, len(args))
    constraints = [field & CONSTRAINT_MASK for field in fields]
    pairs = zip(args, constraints[1:], strict=True)
    sources = [_copy_to_register_class(emitter, arg, constraint) for arg, constraint in pairs]
    group_start = len(emitter.insts)
    pinned_sources: dict[int, Operand] = {}
    for index, register in enumerate(constraints[1:]):
        if register < ANY_SGPR and register not in pinned_sources:
            pinned_sources[register] = _emit_move(emitter, sources[index], register >= FIRST_VGPR)
            _pin_register(emitter, pinned_sources[register], register)
        sources[index] = pinned_sources.get(register, sources[index])
    if node.op == "inline.use":
        result = emitter.append_instruction("p_use", [], sources, emitter.reason).result
    else:
        operands = [source.replace_mods(fields[n + 1] >> MODIFIER_SHIFT) for n, source in enumerate(sources)]
        operands.append(make_number_modifier("clamp", fields[0] >> MODIFIER_SHIFT))
        result = emitter.emit_instruction(list(isa.load_instruction_table())[opcode_index], operands).result
    if constraints[0] < ANY_SGPR:
        _pin_register(emitter, result, constraints[0])
        result = _emit_move(emitter, result, result.in_vgprs)
    for inst in emitter.insts[group_start + 1 :]:
        inst.is_glued = True
    return result


def _copy_to_register_class(emitter: Emitter, source: Operand, constraint: int) -> Operand:
    if constraint == ANY_VGPR:
        return emitter.ensure_vgprs(source)
    if constraint == IMMEDIATE or FIRST_VGPR <= constraint < ANY_SGPR:
        return source
    return emitter.ensure_sgprs(source, may_be_constant=constraint != ANY_SGPR)


def _emit_move(emitter: Emitter, source: Operand, to_vgprs: bool) -> Operand:
    """Not a `p_copy`, whose result could share the register of `source`."""
    inst = emitter.emit_alu("v_mov_b32" if to_vgprs else "s_mov_b32", [source])
    inst.reason = _MOVE_REASON
    return inst.result


def _pin_register(emitter: Emitter, operand: Operand, register: int) -> None:
    function = emitter.function
    if register not in function.pinned_registers:
        if conflict := _describe_conflict(function, register):
            name, gpu = format_register(register), emitter.target.processor.name
            raise UnsupportedError(f"cannot give {name} to inline assembly on {gpu}: {conflict}", emitter.origin)
        function.pinned_registers.append(register)
    operand.temp.physical_register, operand.temp.is_precolored = 2 * register, True


def _describe_conflict(function: Function, register: int) -> str:
    """Return why `register`, which is not pinned yet, is unavailable, or ""."""
    end = FIRST_VGPR + function.vgpr_limit if register >= FIRST_VGPR else function.sgpr_limit
    if register >= end and register != M0:
        return "it is above the function's register limit"
    if any(temp.is_precolored and 0 <= 2 * register - temp.physical_register < temp.size for temp in function.temps):
        return "it holds an argument"
    if any(get_physical(register, 2).has_overlap(reserved) for reserved in function.get_reserved_sgprs()):
        return "it is reserved"
    return ""
