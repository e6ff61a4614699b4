"""Rewrites virtual registers to physical ones, and lowers phis and copies to moves."""

from irlower.mir.function import ExecMode, Function, Inst, Stage
from irlower.mir.operands import (
    FIRST_VGPR,
    NULL,
    PHYSICAL,
    REGISTER_COUNT,
    UNDEFINED,
    VCC,
    VIRTUAL,
    Operand,
    get_physical,
)
from irlower.mir.program_info import ProgramInfo
from irlower.mir.scratch import build_descriptor_prologue
from irlower.passes.instruction_queries import get_miscounted_data
from irlower.passes.parallel_copy import sequentialize_copies
from irlower.passes.phi_elimination import build_phi_copies, remove_empty_branch_sides
from irlower.target import instructions as isa, processors


def rewrite_registers(function: Function) -> None:
    """Replace each temp with its assigned physical register.

    Requires: assigned registers.
    Ensures:  physical registers. The only remaining pseudo instructions are p_return and those
              that write EXEC or mark a mode.
    Cost:     one traversal.
    """
    copies = build_phi_copies(function)
    if len(function.blocks) > 1 and function.optimize:
        remove_empty_branch_sides(function, copies)
    has_null = function.target.generation >= processors.GFX10
    for block in function.blocks:
        insts = block.insts
        if block in copies:
            insts.insert(len(insts) - (1 if insts and insts[-1].op.traits & isa.BRANCH else 0), copies[block])
        output = build_descriptor_prologue(function) if not block.index else []
        for inst in insts:
            if inst.op.unit == isa.PSEUDO:
                _rewrite_pseudo(function, inst, output)
                continue
            dsts = inst.dsts
            if has_null and len(dsts) == 2 and not dsts[1].temp.use_count and dsts[1].temp.is_mask:
                if not inst.op.e32_format or dsts[1].temp.physical_register != 2 * VCC:
                    dsts[1] = get_physical(NULL, dsts[1].size)
            _rewrite_operands(dsts)
            _rewrite_operands(inst.srcs)
            output.append(inst)
        block.insts = output
    function.stage = Stage.PHYSICAL
    function.compute_linear_cfg()


def _rewrite_operands(operands: list[Operand]) -> None:
    for index, operand in enumerate(operands):
        if operand.kind == VIRTUAL:
            operands[index] = operand.to_physical()


def _rewrite_pseudo(function: Function, inst: Inst, output: list[Inst]) -> None:
    name = inst.op.name
    if name == "p_start" or name == "p_phi" or name == "p_undef":
        return
    _rewrite_operands(inst.srcs)
    pairs = _list_copies(inst)
    _rewrite_operands(inst.dsts)
    if pairs:
        first_move_index = len(output)
        sequentialize_copies(function, inst, pairs, output)
        for move in output[first_move_index:]:
            move.is_terminator, move.cause = inst.is_terminator, None
    if name == "p_return" and inst.mode is ExecMode.WQM:  # the moves need WQM; the epilog does not
        output.append(function.create_instruction("p_use", [], [], inst.origin, "the results are in place"))
        output[-1].mode, inst.mode = ExecMode.WQM, ExecMode.ANY
    if name not in ("p_copy", "p_collect", "p_split"):
        output.append(inst)


def _list_copies(inst: Inst) -> list[tuple[Operand, Operand]]:
    """Return the (result, source) pairs of a pseudo instruction whose sources are already physical.

    The sources of a p_return become the registers that it returns.
    """
    name = inst.op.name
    pairs: list[tuple[Operand, Operand]] = []
    offset = 0
    if name == "p_copy":
        for index, result in enumerate(inst.dsts):
            _add_copy(pairs, result.to_physical(), inst.srcs[index])
    elif name == "p_collect":
        vector = inst.result.to_physical()
        for source in inst.srcs:
            _add_copy(pairs, vector.get_subregister(offset, source.size), source)
            offset += source.size
    elif name == "p_split":
        for part in inst.dsts:
            if part.kind == PHYSICAL or part.temp.use_count > 0:
                _add_copy(pairs, part.to_physical(), inst.srcs[0].get_subregister(offset, part.size))
            offset += part.size
    elif name == "p_return":
        sgpr_count = inst.get_field("sgprs")
        for index, source in enumerate(inst.srcs):
            inst.srcs[index] = get_physical(index if index < sgpr_count else FIRST_VGPR + index - sgpr_count, 2)
            if source.kind != UNDEFINED:
                _add_copy(pairs, inst.srcs[index], source)
    return pairs


def _add_copy(pairs: list[tuple[Operand, Operand]], result: Operand, source: Operand) -> None:
    if result is not source:
        pairs.append((result, source))


def count_registers(function: Function) -> None:
    """Set `vgpr_count`, `sgpr_count` and `uses_vcc`, from which the driver allocates registers.

    Requires: physical registers.
    Ensures:  the instructions are unchanged.
    Cost:     one traversal. Every register that is read is written or is an argument.
    """
    info = function.info
    info.vgpr_count, info.uses_vcc = 0, False
    info.sgpr_count = function.frame.scratch_offset_sgpr + 1 if function.frame.scratch_descriptor is not None else 0
    for block in function.blocks:
        for inst in block.insts:
            if inst.op.unit == isa.VMEM:
                data = get_miscounted_data(inst, function.target)
                end = min(data.register + 2 * data.dwords, REGISTER_COUNT)
                info.vgpr_count = max(info.vgpr_count, end - FIRST_VGPR)
            _count_operands(info, inst.dsts)
            _count_operands(info, inst.srcs)


def _count_operands(info: ProgramInfo, operands: list[Operand]) -> None:
    for operand in operands:
        end = operand.register + operand.dwords
        if operand.in_vgprs:
            if end - FIRST_VGPR > info.vgpr_count:
                info.vgpr_count = end - FIRST_VGPR
        elif end <= VCC:
            info.sgpr_count = max(info.sgpr_count, end)
        elif operand.register == VCC:
            info.uses_vcc = True
