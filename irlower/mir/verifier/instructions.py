"""The invariants of a single instruction."""

from typing import Final

from irlower.mc.inst import DPP8, Dpp
from irlower.mir import legality, operands
from irlower.mir.function import Function, Inst, Stage
from irlower.mir.operands import ABS, FIRST_VGPR, HIGH, NEG, NEG_HIGH, SWAP, VCC, Operand
from irlower.mir.verifier.errors import VerifierError
from irlower.mir.verifier.fields import check_fields
from irlower.mir.verifier.memory import check_memory_operands
from irlower.mir.vopd import is_legal_vopd_pair
from irlower.target import instructions as isa
from irlower.target.instructions import OpcodeInfo, OperandSlot
from irlower.target.subtarget import Target

_SPECIAL_REGISTERS: Final = (
    VCC, VCC + 1, operands.M0, operands.NULL, operands.EXEC, operands.EXEC + 1,
    operands.SHARED_BASE, operands.PRIVATE_BASE,
)  # fmt: skip
# Pseudo instructions that are invalid once registers are physical.
_VIRTUAL_ONLY_PSEUDOS: Final = ("p_start", "p_phi", "p_copy", "p_collect", "p_split", "p_undef")
_PSEUDO_OPERAND_COUNTS: Final = {
    "p_start": (-1, 0),
    "p_return": (0, -1),
    "p_phi": (1, -1),
    "p_collect": (1, -1),
    "p_split": (-1, 1),
    "p_undef": (-1, 0),
    "p_use": (0, -1),
}
# DPP16 controls: (first value, last value, required feature).
_DPP_CONTROLS: Final = (
    (0x000, 0x0FF, "dpp"),  # quad_perm
    (0x101, 0x10F, "dpp"),  # row_shl
    (0x111, 0x11F, "dpp"),  # row_shr
    (0x121, 0x12F, "dpp"),  # row_ror
    (0x130, 0x130, "dpp_broadcasts"),  # wave_shl
    (0x134, 0x134, "dpp_broadcasts"),  # wave_rol
    (0x138, 0x138, "dpp_broadcasts"),  # wave_shr
    (0x13C, 0x13C, "dpp_broadcasts"),  # wave_ror
    (0x140, 0x141, "dpp"),  # row_mirror, row_half_mirror
    (0x142, 0x143, "dpp_broadcasts"),  # row_bcast
    (0x150, 0x16F, "dpp_fetch_inactive"),  # row_share, row_xmask
    (DPP8, 2 * DPP8 - 1, "dpp_fetch_inactive"),
)


def check_inst(inst: Inst, function: Function) -> None:
    try:
        _check_inst_invariants(inst, function)
    except VerifierError as error:
        error.inst = inst
        raise


def _check_inst_invariants(inst: Inst, function: Function) -> None:
    op = inst.op
    if op is not function.ops.find_op(op.name):
        raise VerifierError("its op belongs to another target")
    for operand in inst.dsts + inst.srcs:
        _check_operand(operand, function)
    for result in inst.dsts:
        if result.kind not in (operands.VIRTUAL, operands.PHYSICAL) or result.mods & ~HIGH:
            raise VerifierError("a result is a temp or a register, without modifiers")
    _check_branch_target(inst)
    check_fields(inst, function.target)
    if op.format == "VOPD" or inst.components:
        _check_vopd(inst, function)
        return
    if function.stage == Stage.ASSIGNED:
        inst = _substitute_registers(inst)
    if op.unit == isa.PSEUDO:
        _check_pseudo(inst, function)
    else:
        _check_operand_counts(inst)
        _check_slots(inst, function.target)
        _check_encoding(inst, function)
    _check_constraints(inst)


def _check_branch_target(inst: Inst) -> None:
    is_branch = inst.op.traits & isa.BRANCH
    if inst.target is None:
        if is_branch and not inst.op.sources:
            raise VerifierError("a branch must name a block")
    elif not is_branch and inst.op.name not in ("p_kill", "p_demote", "p_exact"):
        if all(source.kind != operands.SYMBOL for source in inst.srcs):
            raise VerifierError("only a branch, a kill or a long branch's address addition names a block")


def _check_operand(operand: Operand, function: Function) -> None:
    temp = operand.temp
    if operand.kind == operands.PHYSICAL:
        _check_registers(operand, function.target)
    if operand.kind != operands.VIRTUAL:
        return
    if function.stage == Stage.PHYSICAL:
        raise VerifierError(f"{temp} is left after registers have become physical")
    if not 0 <= temp.number < len(function.temps) or function.temps[temp.number] is not temp:
        raise VerifierError(f"{temp} is not one of this function's temps")
    if not 0 <= operand.offset < operand.offset + operand.size <= temp.size:
        raise VerifierError(f"an operand is out of the bounds of {temp}")
    if operand.in_vgprs != temp.in_vgprs or not (temp.in_vgprs or temp.whole_wave):
        raise VerifierError(f"the register class of {temp} is inconsistent")
    if temp.physical_register < 0:
        if temp.is_precolored or function.stage == Stage.ASSIGNED:
            raise VerifierError(f"{temp} has no assigned register")
        return
    assigned = operands.get_physical_at_unit(temp.physical_register, temp.size, 0)
    if assigned.in_vgprs != temp.in_vgprs:
        raise VerifierError(f"{temp} is assigned to the wrong register file")
    if temp.physical_register & 1 and (temp.is_low_half_only or temp.size > 1):
        raise VerifierError(f"{temp} may not begin in a high half")
    _check_registers(assigned, function.target)
    if any(assigned.has_overlap(reserved) for reserved in function.get_reserved_sgprs()):
        raise VerifierError(f"{temp} is assigned to a reserved register")


def _check_registers(operand: Operand, target: Target) -> None:
    first, last = operand.register, operand.register + operand.dwords - 1
    limit = FIRST_VGPR + target.vgpr_limit if operand.in_vgprs else target.sgpr_limit
    if last < limit:
        return
    is_pair = operand.dwords == 2 and first not in (operands.M0, VCC + 1, operands.EXEC + 1)
    if first not in _SPECIAL_REGISTERS or not (operand.dwords == 1 or is_pair):
        raise VerifierError(f"{operand.name} is outside the register file of {target.processor.name}")


def _substitute_registers(inst: Inst) -> Inst:
    """Return a copy of `inst` with each temp replaced by its assigned registers."""
    physical_inst = Inst(inst.op, [], [], inst.origin, inst.reason)
    for name in ("fields", "clamp", "omod", "dpp", "is_e32", "tied", "late_kill"):
        setattr(physical_inst, name, getattr(inst, name))
    physical_inst.dsts = [result.to_physical() for result in inst.dsts]
    physical_inst.srcs = [source.to_physical() for source in inst.srcs]
    return physical_inst


def _check_vopd(inst: Inst, function: Function) -> None:
    if inst.op.format != "VOPD" or len(inst.components) != 2 or function.stage != Stage.PHYSICAL:
        raise VerifierError("a pair is a v_dual of two instructions on physical registers")
    x_inst, y_inst = inst.components
    _check_inst_invariants(x_inst, function)
    _check_inst_invariants(y_inst, function)
    if inst.dsts != x_inst.dsts + y_inst.dsts or inst.srcs != x_inst.srcs + y_inst.srcs:
        raise VerifierError("a v_dual repeats the operands of its components, in order")
    if not is_legal_vopd_pair(x_inst, y_inst, function.target):
        raise VerifierError("these two instructions cannot be a VOPD pair")


def _check_pseudo(inst: Inst, function: Function) -> None:
    name = inst.op.name
    if function.stage == Stage.PHYSICAL and name in _VIRTUAL_ONLY_PSEUDOS:
        raise VerifierError(f"{name} cannot be on physical registers")
    results, sources = _PSEUDO_OPERAND_COUNTS.get(name, (-1, -1))
    if results not in (-1, len(inst.dsts)) or sources not in (-1, len(inst.srcs)):
        raise VerifierError(f"{name} has the wrong number of operands")
    if inst.has_result_modifier or inst.dpp is not None or any(source.mods & ~HIGH for source in inst.srcs):
        raise VerifierError("a pseudo instruction takes no modifiers")
    if name == "p_copy" or name == "p_phi":
        destinations = inst.dsts * (len(inst.srcs) if name == "p_phi" else 1)
        if [result.size for result in destinations] != [source.size for source in inst.srcs]:
            raise VerifierError("each source must have the size of its result")
        for result, source in zip(destinations, inst.srcs, strict=True):
            _check_copy([result], [source])
    elif name == "p_collect" or name == "p_split":
        if sum([result.size for result in inst.dsts]) != sum([part.size for part in inst.srcs]):
            raise VerifierError("the sizes of the parts must add up to the size of the whole")
        _check_copy(inst.dsts, inst.srcs)
    elif name == "p_return":
        if any(source.in_vgprs for source in inst.srcs[: inst.get_field("sgprs")]):
            raise VerifierError("a VGPR cannot be returned in an SGPR")


def _check_copy(results: list[Operand], sources: list[Operand]) -> None:
    if any(source.in_vgprs for source in sources) and not all(part.in_vgprs for part in results):
        raise VerifierError("a copy cannot take a VGPR to an SGPR; that needs v_readfirstlane_b32")


def _check_operand_counts(inst: Inst) -> None:
    op = inst.op
    may_drop_result = op.traits & isa.ATOMIC and op.unit == isa.VMEM
    if len(inst.dsts) != len(op.results) and (inst.dsts or not may_drop_result):
        raise VerifierError(f"{op.name} has {len(op.results)} result(s), not {len(inst.dsts)}")
    extra_count = len(inst.srcs) - len(op.sources)
    if extra_count > 0 and inst.dpp is not None and inst.tied == len(op.sources):
        extra_count -= 1  # the old value
    if extra_count < 0 or (extra_count and op.format != "MIMG"):
        raise VerifierError(f"{op.name} has {len(op.sources)} source(s), not {len(inst.srcs)}")
    if any(source.kind == operands.UNDEFINED for source in inst.srcs):
        raise VerifierError("only a pseudo instruction may read undef")


def _check_slots(inst: Inst, target: Target) -> None:
    op = inst.op
    is_alu = op.unit == isa.VALU or op.unit == isa.SALU
    for index, (result, slot) in enumerate(zip(inst.dsts, op.results, strict=False)):
        _check_operand_kind(result, slot, target, f"result {index}")
        _check_size_and_alignment(result, slot, op, f"result {index}")
    for index, (source, slot) in enumerate(zip(inst.srcs, op.sources, strict=False)):
        if is_alu or source.kind != operands.ABSENT:
            _check_operand_kind(source, slot, target, f"source {index}")
            _check_size_and_alignment(source, slot, op, f"source {index}")
        # A DPP move keeps its source modifiers until the DPP folding passes have run.
        is_dpp_move = inst.dpp is not None and op.name == "v_mov_b32" and not inst.is_e32
        if source.mods & ~((NEG | ABS if is_dpp_move else _get_allowed_modifiers(op, slot)) | HIGH):
            raise VerifierError(f"source {index} cannot take these modifiers")
    if not is_alu:
        check_memory_operands(inst, target)
        return
    illegal_index = legality.find_illegal_operand(op, inst.srcs, inst.has_result_modifier, target)
    if illegal_index != legality.ALL_LEGAL:
        raise VerifierError(
            f"source {illegal_index} is a literal that no encoding allows, or exceeds the constant bus limit"
        )


def _check_operand_kind(operand: Operand, slot: OperandSlot, target: Target, operand_name: str) -> None:
    if not legality.classify_operand(operand, slot, target) & slot.allowed_kinds:
        kinds = {
            isa.VGPR: "a VGPR",
            isa.SGPR: "an SGPR",
            isa.INLINE: "an inline constant",
            isa.LITERAL: "a literal that fits",
        }
        allowed = [text for kind, text in kinds.items() if slot.allowed_kinds & kind]
        raise VerifierError(f"{operand_name} must be {' or '.join(allowed)}")


def _check_size_and_alignment(operand: Operand, slot: OperandSlot, op: OpcodeInfo, operand_name: str) -> None:
    """One register satisfies both a 16-bit and a 32-bit `slot`, except for a lane mask."""
    is_one_register = operand.size <= 2 and slot.size <= 2 and slot.type != "mask"
    if slot.size not in (0, operand.size) and not is_one_register:
        raise VerifierError(f"{operand_name} has {16 * operand.size} bits, not {16 * slot.size}")
    if legality.is_high_half(operand):
        selects_half = slot.size == 1 or slot.is_packed or slot.type == "mix"
        if operand.size != 1 or not selects_half or not legality.can_access_high_half(op):
            raise VerifierError(f"{operand_name} is in a high half, which this instruction cannot access")
    if operand.kind == operands.PHYSICAL and operand.register < VCC and operand.dwords > 1:
        if operand.register % (2 if operand.dwords == 2 else 4):
            raise VerifierError(f"{operand_name}, {operand.name}, is a misaligned SGPR tuple")


def _get_allowed_modifiers(op: OpcodeInfo, slot: OperandSlot) -> int:
    if op.unit != isa.VALU:
        return 0
    if slot.is_packed:
        return SWAP | NEG | NEG_HIGH if slot.has_modifiers else SWAP
    if not slot.has_modifiers:
        return 0
    # A second result occupies the abs bits, and VOP3P has abs only for `mix`.
    lacks_abs = len(op.results) > 1 or (op.format == "VOP3P" and slot.type != "mix")
    return NEG if lacks_abs or op.format == "VINTERP" else NEG | ABS


def _check_encoding(inst: Inst, function: Function) -> None:
    op = inst.op
    if inst.clamp and not op.traits & (isa.CLAMPS | isa.SATURATES):
        raise VerifierError(f"{op.name} has no clamp")
    if inst.omod not in (range(4) if op.format == "VALU" and op.traits & isa.CLAMPS else (0,)):
        raise VerifierError(f"{op.name} has no output modifier {inst.omod}")
    if inst.dpp is not None:
        _check_dpp(inst, inst.dpp, function.target)
        if function.stage != Stage.VIRTUAL and not inst.is_e32 and _mixes_halves(inst):
            raise VerifierError("with DPP, op_sel must not mix low and high halves")
    two_pass_sources = legality.get_two_pass_sources(inst, function.target)
    for index, source in enumerate(inst.srcs):
        if two_pass_sources >> index & 1 and source.has_overlap(inst.dsts[-1]):
            raise VerifierError(f"in wave64 the mask result must not overlap source {index}")
    if inst.is_e32 or op.traits & isa.E32_ONLY:
        if not legality.can_encode_e32(inst, op, inst.srcs):
            raise VerifierError("its operands do not fit the 32-bit encoding")
    if op.traits & isa.READS_VCC and function.stage != Stage.VIRTUAL:
        if inst.srcs[-1].register != VCC:
            raise VerifierError(f"{op.name} takes its mask from VCC only")


def _mixes_halves(inst: Inst) -> bool:
    registers = [operand for operand in inst.dsts + inst.srcs if operand.kind == operands.PHYSICAL]
    return len({legality.is_high_half(half) for half in registers if half.size == 1}) > 1


def _check_dpp(inst: Inst, dpp: Dpp, target: Target) -> None:
    required_features = [feature for first, last, feature in _DPP_CONTROLS if first <= dpp.control <= last]
    if not required_features or not target.has_feature(required_features[0]):
        raise VerifierError(f"{target.processor.name} has no DPP control {dpp.control:#x}")
    if dpp.fetch_inactive and not target.has_feature("dpp_fetch_inactive"):
        raise VerifierError(f"DPP on {target.processor.name} cannot fetch inactive lanes")
    if not (0 <= dpp.row_mask <= 0xF and 0 <= dpp.bank_mask <= 0xF):
        raise VerifierError("DPP's row and bank masks have four bits")
    if not legality.can_use_dpp(inst.op, inst.srcs, inst.has_result_modifier, dpp, target):
        raise VerifierError("no DPP encoding takes this instruction with these operands")


def _check_constraints(inst: Inst) -> None:
    """Check the `tied` and `late_kill` constraints of `inst`."""
    if inst.op.tied not in (-1, inst.tied) or inst.op.late_kill & ~inst.late_kill:
        raise VerifierError("tied or late_kill lacks a constraint that the opcode requires")
    if inst.late_kill >> len(inst.srcs) or inst.tied >= len(inst.srcs):
        raise VerifierError("a tie or a late kill names a source index that is out of range")
    if inst.tied >= 0 and inst.dsts and inst.srcs[inst.tied].kind != operands.UNDEFINED:
        result, source = inst.dsts[0], inst.srcs[inst.tied]
        is_register = source.kind in (operands.VIRTUAL, operands.PHYSICAL)
        are_physical = result.kind == operands.PHYSICAL and source.kind == operands.PHYSICAL
        registers_differ = result.register != source.register or (result.mods ^ source.mods) & HIGH
        if not is_register or result.in_vgprs != source.in_vgprs or (are_physical and registers_differ):
            raise VerifierError(f"source {inst.tied} is tied, so it must be in the result's register")
    for index, source in enumerate(inst.srcs):
        if inst.late_kill >> index & 1 and any(source.has_overlap(result) for result in inst.dsts):
            raise VerifierError(f"source {index} is killed late, so the result must not take its register")
