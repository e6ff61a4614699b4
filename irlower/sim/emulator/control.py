"""Branches, waits, EXEC and MODE."""

import re

import numpy as np

from irlower.mc.instruction_parser import AssemblySyntaxError, parse_integer
from irlower.mc.operands import EXEC, M0, SCC, VCC
from irlower.sim.emulator.decoder import (
    SGPR,
    ExecutionUnit,
    Executor,
    InstructionDecoder,
    execute_no_op,
    register_decoder,
)
from irlower.sim.emulator.waves import WaveState
from irlower.sim.errors import NotModeledError
from irlower.sim.runtime import environment, execution_result
from irlower.sim.semantics import ModeRegister
from irlower.sim.semantics.arrays import Array, get_bit_mask, has_any_lane, make_constant
from irlower.sim.semantics.definitions import OPERAND_TYPES
from irlower.sim.semantics.scalar_instructions import BITWISE_OPERATIONS
from irlower.target import processors

# The (first bit, width) of each field of an immediate.
_DEPCTR_FIELDS = {"va_vdst": (12, 4), "va_sdst": (9, 3), "va_ssrc": (8, 1), "hold_cnt": (7, 1),
                  "vm_vsrc": (2, 3), "va_vcc": (1, 1), "sa_sdst": (0, 1)}  # fmt: skip
MODE_REGISTER = 1
_APERTURE_REGISTER = 15
_HARDWARE_REGISTERS = {
    "HW_REG_MODE": MODE_REGISTER,
    "HW_REG_WAVE_MODE": MODE_REGISTER,
    "HW_REG_SH_MEM_BASES": _APERTURE_REGISTER,
}


@register_decoder(
    "s_(delay_alu|inst_prefetch|set_inst_prefetch_distance|sleep|barrier(_signal|_wait)?|"
    "code_end|incperflevel|decperflevel|wait_event|dcache_inv|dcache_wb|icache_inv|endpgm)",
    ExecutionUnit.CONTROL,
)
def _decode_no_op(decoder: InstructionDecoder) -> Executor:
    decoder.modifiers.clear()
    return execute_no_op


@register_decoder("s_(nop|setprio|clause)", ExecutionUnit.CONTROL)
def _decode_hint_with_immediate(decoder: InstructionDecoder) -> Executor:
    decoder.inst.immediate = decoder.parse_immediate(decoder.expect_operands(1)[0])
    return execute_no_op


@register_decoder("v_nop", ExecutionUnit.VALU)
def _decode_vector_nop(decoder: InstructionDecoder) -> Executor:
    return execute_no_op


def _unpack_waitcnt(decoder: InstructionDecoder, bits: int) -> dict[str, int]:
    generation = decoder.target.generation
    if generation >= processors.GFX11:
        return {"expcnt": bits & 7, "lgkmcnt": bits >> 4 & 63, "vmcnt": bits >> 10 & 63}
    return {
        "vmcnt": bits & 15 | (bits >> 10 & 0x30 if generation >= processors.GFX9 else 0),
        "expcnt": bits >> 4 & 7,
        "lgkmcnt": bits >> 8 & (63 if generation >= processors.GFX10 else 15),
    }


@register_decoder("s_waitcnt", ExecutionUnit.CONTROL)
def _decode_waitcnt(decoder: InstructionDecoder) -> Executor:
    if decoder.operands:
        decoder.inst.waits = _unpack_waitcnt(decoder, decoder.parse_immediate(decoder.expect_operands(1)[0]))
    for counter in {"vmcnt", "expcnt", "lgkmcnt"} & decoder.modifiers.keys():
        decoder.inst.waits[counter] = decoder.pop_integer(counter)
    return execute_no_op


@register_decoder(
    r"s_waitcnt_(vm|vs|exp|lgkm)cnt|s_wait_(load|store|sample|bvh|exp|ds|km)cnt(_dscnt)?", ExecutionUnit.CONTROL
)
def _decode_named_counter_wait(decoder: InstructionDecoder) -> Executor:
    counters = decoder.name.split("_")[2:]
    *register, count = decoder.expect_operands(2 if decoder.name.startswith("s_waitcnt") else 1)
    if register and register[0].text != "null":
        raise decoder.make_not_modeled_error("waits whose count is in a register")
    bits = decoder.parse_immediate(count)
    counts = [bits >> 8 & 63, bits & 63] if len(counters) == 2 else [bits]
    decoder.inst.waits = dict(zip(counters, counts, strict=True))
    return execute_no_op


@register_decoder("s_waitcnt_depctr|s_wait_alu", ExecutionUnit.CONTROL)
def _decode_depctr_wait(decoder: InstructionDecoder) -> Executor:
    bits = decoder.parse_immediate(decoder.expect_operands(1)[0]) if decoder.operands else 0xFFFF
    for name, (start, width) in _DEPCTR_FIELDS.items():
        count = decoder.pop_integer(f"depctr_{name}", bits >> start & get_bit_mask(width))
        if count != get_bit_mask(width):
            decoder.inst.waits[name] = count
    return execute_no_op


@register_decoder("s_branch|s_cbranch_(scc[01]|(vcc|exec)n?z)", ExecutionUnit.CONTROL)
def _decode_branch(decoder: InstructionDecoder) -> Executor:
    inst = decoder.inst
    (operand,) = decoder.expect_operands(1)
    if operand.is_name:
        inst.target = decoder.program.resolve_label(operand.text)
    else:
        inst.target = decoder.program.resolve_branch_offset(decoder.parse_immediate(operand), inst.index)
    if decoder.name == "s_branch":
        return execute_no_op
    branch_if_set = decoder.name.endswith(("1", "nz"))
    if "scc" in decoder.name:
        scc = decoder.make_implicit_reader(SCC)
        inst.condition = lambda waves: (scc(waves) != 0) == branch_if_set
    else:
        mask = VCC if "vcc" in decoder.name else EXEC
        inst.reads.update(range(mask, mask + decoder.target.wave_size // 32))
        inst.condition = lambda waves: has_any_lane(waves.read_mask(mask)) == branch_if_set
    return execute_no_op


@register_decoder("s_getpc_b64", ExecutionUnit.SALU)
def _decode_getpc(decoder: InstructionDecoder) -> Executor:
    first = decoder.record_write(decoder.expect_operands(1)[0], 2, SGPR)[0]
    next_address = make_constant(decoder.program.addresses[decoder.inst.index] + 4, 64)
    return lambda waves: waves.write_pair(first, next_address)


@register_decoder("s_setpc_b64", ExecutionUnit.CONTROL)
def _decode_far_branch(decoder: InstructionDecoder) -> Executor:
    """The target is the label of the most recent distance expression; the computed address must equal it."""
    program, line = decoder.program, decoder.inst.line
    if program.far_target is None:
        raise decoder.make_not_modeled_error("jumps to a computed address")
    decoder.inst.target = target = program.far_target
    address = decoder.make_reader(decoder.expect_operands(1)[0], OPERAND_TYPES["u64"])

    def execute_instruction(waves: WaveState) -> None:
        if (waves.running & (address(waves) != program.addresses[target])).any():
            program.add_violation("far branch", "the jump address differs from its label", (line,))

    return execute_instruction


@register_decoder(rf"s_({'|'.join(BITWISE_OPERATIONS)})_(saveexec|wrexec)_b(32|64)", ExecutionUnit.SALU)
def _decode_saveexec(decoder: InstructionDecoder) -> Executor:
    logic, form, width = decoder.name[2:].rsplit("_", 2)
    operand_type, count = OPERAND_TYPES[f"u{width[1:]}"], int(width[1:]) // 32
    destination, source = decoder.expect_operands(2)
    read, first = (decoder.make_reader(source, operand_type), decoder.record_write(destination, count, SGPR)[0])
    decoder.inst.reads.update(range(EXEC, EXEC + count))
    decoder.inst.writes.update([SCC, *range(EXEC, EXEC + count)])

    def execute_instruction(waves: WaveState) -> None:
        write = waves.write_register if count == 1 else waves.write_pair
        old = waves.read_register(EXEC) if count == 1 else waves.read_pair(EXEC)
        new = BITWISE_OPERATIONS[logic](read(waves), old)
        write(first, old if form == "saveexec" else new)
        write(EXEC, new)
        waves.write_register(SCC, (new != 0).astype(np.uint32))

    return execute_instruction


def _parse_hwreg(decoder: InstructionDecoder) -> tuple[int, int]:
    """Return the first bit and width in `hwreg(...)`, and store the register ID in `inst.immediate`."""
    name, *numbers = decoder.modifiers.pop("hwreg", "").split(",")
    register = parse_integer(name) if name.isdigit() else _HARDWARE_REGISTERS.get(name)
    if register not in _HARDWARE_REGISTERS.values():
        raise decoder.make_not_modeled_error(f"the hardware register '{name}'")
    start, width = [*map(parse_integer, numbers), 0, 32][:2] if len(numbers) != 1 else (-1, 0)
    if not 0 <= start < start + width <= 32:
        raise AssemblySyntaxError("hwreg takes a register, a first bit and a width")
    decoder.inst.immediate = register or 0
    return start, width


def _set_mode_field(waves: WaveState, start: int, width: int, value: Array) -> None:
    values = np.unique(np.broadcast_to(value & get_bit_mask(width), waves.running.shape)[waves.running])
    if len(values) > 1:
        raise NotModeledError("a MODE that depends on data is not modelled", waves.line)
    waves.mode = ModeRegister(waves.mode.bits & ~(get_bit_mask(width) << start) | int(values[0]) << start, waves.target)


@register_decoder("s_setreg(_imm32)?_b32", ExecutionUnit.SALU)
def _decode_setreg(decoder: InstructionDecoder) -> Executor:
    start, width = _parse_hwreg(decoder)
    if decoder.inst.immediate != MODE_REGISTER:
        raise decoder.make_not_modeled_error("writes to this hardware register")
    read = decoder.make_sgpr_reader(decoder.expect_operands(1)[0])
    return lambda waves: _set_mode_field(waves, start, width, read(waves))


@register_decoder("s_(round|denorm)_mode", ExecutionUnit.CONTROL)
def _decode_set_mode(decoder: InstructionDecoder) -> Executor:
    start, value = (
        0 if "round" in decoder.name else 4,
        make_constant(decoder.parse_immediate(decoder.expect_operands(1)[0])),
    )
    return lambda waves: _set_mode_field(waves, start, 4, value)


@register_decoder("s_getreg_b32", ExecutionUnit.SALU)
def _decode_getreg(decoder: InstructionDecoder) -> Executor:
    start, width = _parse_hwreg(decoder)
    register, is_mode = (
        decoder.record_write(decoder.expect_operands(1)[0], 1, SGPR)[0],
        decoder.inst.immediate == MODE_REGISTER,
    )
    apertures = environment.SHARED_APERTURE | environment.PRIVATE_APERTURE >> 16
    return lambda waves: waves.set_constant(
        register, (waves.mode.bits if is_mode else apertures) >> start & get_bit_mask(width)
    )


_MESSAGES = {
    "INTERRUPT": 1, "GS": 2, "GS_DONE": 3, "HS_TESSFACTOR": 2, "DEALLOC_VGPRS": 3, "SAVEWAVE": 4,
    "STALL_WAVE_GEN": 5, "HALT_WAVES": 6, "ORDERED_PS_DONE": 7, "EARLY_PRIM_DEALLOC": 8,
    "GS_ALLOC_REQ": 9, "OP_NOP": 0, "OP_CUT": 1, "OP_EMIT": 2, "OP_EMIT_CUT": 3,
}  # fmt: skip


def _parse_message_code(decoder: InstructionDecoder) -> int:
    if decoder.operands:
        return decoder.parse_immediate(decoder.expect_operands(1)[0])
    words = [re.sub("^(MSG_|GS_(?=OP))", "", word) for word in decoder.modifiers.pop("sendmsg", "").split(",")]
    if not all(word.isdigit() or word in _MESSAGES for word in words):
        raise decoder.make_not_modeled_error("this message")
    parts = [parse_integer(word) if word.isdigit() else _MESSAGES[word] for word in words]
    return sum(part << 4 * index for index, part in enumerate(parts))


@register_decoder("s_sendmsg(halt)?", ExecutionUnit.CONTROL)
def _decode_sendmsg(decoder: InstructionDecoder) -> Executor:
    code = _parse_message_code(decoder)
    halts = decoder.name.endswith("halt")
    if execution_result.is_dealloc_vgprs(code, decoder.target) and not halts:
        decoder.inst.traits.add("releases VGPRs")
        return execute_no_op
    decoder.inst.reads.add(M0)
    decoder.inst.events.append("message")
    return lambda waves: waves.result.record_message(code, halts, waves.read_with_writer(M0), waves.running)
