"""Predicting, before registers are known, which two instructions can issue as a VOPD pair."""

from typing import final

from irlower.mir.function import ExecMode, Function, Inst
from irlower.mir.operands import CONSTANT
from irlower.mir.vopd import FIRST_Y_ONLY_OPCODE, PARITY_MASK, fits_scalar_limits, get_bank_mask
from irlower.passes.parity import ParityClasses


def has_dual_form(inst: Inst) -> bool:
    return inst.dpp is None and (
        inst.op.vopd_opcode >= 0 or (bool(inst.op.multiply_add_names) and inst.op.name == "v_fma_f32")
    )


def may_form_vopd(inst: Inst) -> bool:
    """Return True if `inst` may be a VOPD component, provided that `needs_accumulator` is met."""
    op = inst.op
    if not has_dual_form(inst) or inst.has_result_modifier:
        return False
    srcs = inst.srcs
    for source in srcs:
        if source.mods:
            return False
    if len(srcs) == 1:
        return True
    if not srcs[1].in_vgprs and not (op.commuted_name and srcs[0].in_vgprs):
        return False
    return not op.multiply_add_names or srcs[2].kind == CONSTANT or srcs[2].in_vgprs


def needs_accumulator(inst: Inst) -> bool:
    """An fma without a constant source has a VOPD form only as an fmac, which overwrites its addend."""
    srcs = inst.srcs
    if not inst.op.multiply_add_names:
        return False
    return srcs[0].kind != CONSTANT and srcs[1].kind != CONSTANT and srcs[2].kind != CONSTANT


def can_accumulate(inst: Inst) -> bool:
    """Return True if `inst` kills its third source, whose register the result can then reuse."""
    if len(inst.srcs) < 3:
        return False
    addend = inst.srcs[2]
    return addend.in_vgprs and addend.temp.remaining_uses == 1 and addend.temp.size == 2


@final
class VopdComponent:
    """An instruction in the 32-bit form that `shrink_instructions` is expected to give it."""

    def __init__(self, function: Function, inst: Inst, reuses_addend: bool) -> None:
        self.inst = inst
        self.op = inst.op
        self.sources = sources = inst.srcs  # shared until they are swapped
        if len(sources) > 1 and not sources[1].in_vgprs and inst.op.commuted_name:
            self.swap_sources()
        if inst.op.multiply_add_names:
            form = 0 if reuses_addend else 1 if sources[2].kind == CONSTANT else 2
            self.op = function.ops.get_op(inst.op.multiply_add_names[form])
            if form == 2:  # the literal factor is source 1
                self.swap_sources()
        self.can_swap = bool(self.op.commuted_name) and self.sources[0].in_vgprs

    def swap_sources(self) -> None:
        a, b = self.sources[0], self.sources[1]
        self.sources = [b, a] if len(self.sources) == 2 else [b, a, self.sources[2]]


def plan_pair(function: Function, x_inst: VopdComponent, y_inst: VopdComponent, classes: ParityClasses) -> bool:
    """Return True if the components can pair. If so, order their sources and record their constraints."""
    if x_inst.op.vopd_opcode >= FIRST_Y_ONLY_OPCODE and y_inst.op.vopd_opcode >= FIRST_Y_ONLY_OPCODE:
        return False
    first, second = x_inst.inst, y_inst.inst
    if first.mode is not second.mode and max(first.mode, second.mode) > ExecMode.WQM:
        return False
    if first.float_mode != second.float_mode:
        return False
    if not fits_scalar_limits(x_inst.op, x_inst.sources, y_inst.op, y_inst.sources, function.target):
        return False
    if _add_constraints(function, x_inst, y_inst, classes):
        return True
    if not x_inst.can_swap and not y_inst.can_swap:
        return False
    (x_inst if x_inst.can_swap else y_inst).swap_sources()
    return _add_constraints(function, x_inst, y_inst, classes)


def _add_constraints(function: Function, x_inst: VopdComponent, y_inst: VopdComponent, classes: ParityClasses) -> bool:
    is_solvable = (
        classes.add_constraint(x_inst.inst.result, y_inst.inst.result, 1, is_for_pair=True)
        and _add_accumulator_constraint(x_inst, classes)
        and _add_accumulator_constraint(y_inst, classes)
    )
    for index in range(min(len(x_inst.sources), len(y_inst.sources))):
        a, b = x_inst.sources[index], y_inst.sources[index]
        if is_solvable and a.in_vgprs and b.in_vgprs:
            mask = get_bank_mask(x_inst.op, y_inst.op, index, function.target)
            if mask == PARITY_MASK:
                is_solvable = classes.add_constraint(a, b, 1, is_for_pair=True)
            elif mask:  # one VGPR conflicts with itself under any assignment
                is_solvable = a.temp is not b.temp or a.offset != b.offset
    if is_solvable:
        classes.commit()
    else:
        classes.roll_back()
    return is_solvable


def _add_accumulator_constraint(component: VopdComponent, classes: ParityClasses) -> bool:
    tied = component.op.tied
    return tied < 0 or classes.add_constraint(component.inst.result, component.sources[tied], 0, is_for_pair=True)
