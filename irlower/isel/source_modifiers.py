"""Operand functions of the rule language: source modifiers, halves and rematerialization."""

from irlower.errors import UnsupportedError
from irlower.isel.emitter import Emitter
from irlower.mir.function import Inst
from irlower.mir.operands import ABS, CONSTANT, NEG, NEG_HIGH, SWAP, UNDEFINED, Operand, make_constant
from irlower.target import instructions as isa


def _get_sign_bit(operand: Operand) -> int:
    return 1 << (16 * operand.size - 1)


def apply_neg(operand: Operand) -> Operand:
    if operand.kind == CONSTANT:
        return make_constant(operand.value ^ _get_sign_bit(operand), operand.size)
    return operand if operand.kind == UNDEFINED else operand.replace_mods(operand.mods ^ NEG)


def apply_packed_neg(operand: Operand) -> Operand:
    if operand.kind == CONSTANT:
        return make_constant(operand.value ^ 0x80008000, operand.size)
    return operand if operand.kind == UNDEFINED else operand.replace_mods(operand.mods ^ NEG ^ NEG_HIGH)


def apply_abs(operand: Operand) -> Operand:
    if operand.kind == CONSTANT:
        return make_constant(operand.value & ~_get_sign_bit(operand), operand.size)
    return operand if operand.kind == UNDEFINED else operand.replace_mods(operand.mods & ~NEG | ABS)


def swap_halves(operand: Operand) -> Operand:
    if operand.kind == CONSTANT:
        return make_constant(operand.value >> 16 | operand.value << 16, 2)
    return operand if operand.kind == UNDEFINED else operand.replace_mods(operand.mods ^ SWAP)


def extract_half(emitter: Emitter, source: Operand, is_high: bool) -> Operand:
    """Return the high or low half of `source`, with its neg and abs modifiers."""
    size = source.size // 2
    part = emitter.extract_subregister(source.replace_mods(0), size if is_high else 0, size)
    # Few instructions can address the high half of an SGPR.
    if not part.in_vgprs and part.offset & 1:
        part = emitter.ensure_low_half(part)
    part = apply_abs(part) if source.mods & ABS else part
    return apply_neg(part) if source.mods & NEG else part


def rematerialize(emitter: Emitter, operand: Operand, with_clamp: bool) -> Operand:
    """Emit the instruction that defines `operand` again. `dead-code` removes an unused original."""
    original = emitter.function.definitions.get(operand.temp)
    if original is None or original.op.unit != isa.VALU or (with_clamp and not original.op.traits & isa.CLAMPS):
        raise UnsupportedError(f"{emitter.reason} repeats an instruction that cannot be rematerialized", emitter.origin)
    temp = operand.temp
    copy = emitter.function.create_temp(temp.size, in_vgprs=temp.in_vgprs)
    copy.temp.is_low_half_only, copy.temp.is_mask = temp.is_low_half_only, temp.is_mask
    srcs = original.srcs.copy()
    if with_clamp:  # before gfx10, the encoding with a clamp bit has no literal
        emitter.legalize_operands(original.op, srcs, clamp=True)
    new_inst = Inst(original.op, [copy], srcs, emitter.origin, emitter.reason)
    new_inst.fields, new_inst.float_mode, new_inst.mode = (original.fields, original.float_mode, original.mode)
    new_inst.tied, new_inst.late_kill = original.tied, original.late_kill
    new_inst.omod = original.omod
    new_inst.clamp = original.clamp or with_clamp
    new_inst.is_convergent = emitter.is_convergent
    new_inst.cause, new_inst.rule = original, emitter.rule
    emitter.function.definitions[copy.temp] = new_inst
    copy.temp.whole_wave = temp.whole_wave
    emitter.insts.append(new_inst)
    return copy.get_subregister(operand.offset, operand.size)
