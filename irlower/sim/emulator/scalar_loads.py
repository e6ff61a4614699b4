"""Scalar loads. The scalar cache misses the wave's own vector stores."""

import numpy as np

from irlower.mc.instruction_parser import Operand
from irlower.sim.emulator.decoder import SGPR, ExecutionUnit, Executor, InstructionDecoder, register_decoder
from irlower.sim.emulator.memory import ADD_LANE_ID, AddressFunction, DataShape, parse_cache_policy
from irlower.sim.emulator.waves import WaveState
from irlower.sim.runtime import environment
from irlower.sim.runtime.environment import Address
from irlower.sim.semantics.arrays import MASK_32, Array, join_dwords, make_constant
from irlower.target import processors

_NEGATIVE_OFFSET = "the immediate plus the SGPR offset of a scalar load must not be negative"
_ADD_FIRST = "add the offset to a register first"


def _make_pal_scratch_descriptor(waves: WaveState) -> list[Array]:
    stride_64 = 3 << 21
    return [make_constant(word) for word in (0, environment.SCRATCH_BASE >> 32, MASK_32, ADD_LANE_ID | stride_64)]


def _decode_immediate(decoder: InstructionDecoder, offset: Operand) -> int:
    """Return the immediate offset in bytes. Before gfx8 the field counts dwords."""
    unit = 4 if decoder.target.generation < processors.GFX8 else 1
    immediate = decoder.pop_integer("offset")
    immediate += 0 if offset.number is None else decoder.parse_immediate(offset) * unit
    if immediate < 0 and (not offset.registers or "buffer" in decoder.name):
        decoder.add_violation("negative scalar offset", _NEGATIVE_OFFSET, _ADD_FIRST)
    return immediate


def _decode_address(
    decoder: InstructionDecoder, sources: tuple[int, ...], offset: Operand, size: int
) -> AddressFunction:
    is_buffer, low_bits = "buffer" in decoder.name, min(size, 4) - 1
    scalar = decoder.make_sgpr_reader(offset) if offset.number is None else lambda waves: make_constant(0)
    immediate = make_constant(_decode_immediate(decoder, offset), 64)
    check_parts = decoder.make_value_check(
        "unaligned scalar address part",
        "a scalar load drops the low bits of its base, SGPR offset and immediate separately",
        "add the unaligned parts in a register first",
    )
    check_range = decoder.make_value_check(
        "scalar offset overflow" if is_buffer else "negative scalar offset",
        "the SGPR offset and the immediate are added without 32-bit wraparound" if is_buffer else _NEGATIVE_OFFSET,
        _ADD_FIRST,
    )

    def compute_address(waves: WaveState) -> Address:
        words = [waves.read_register(register) for register in sources]
        parts = [make_constant(0, 64) if is_buffer else join_dwords(*words), scalar(waves), immediate]
        total = parts[0] + parts[1] + parts[2]
        dropped = sum((part & low_bits for part in parts), make_constant(0, 64))
        total = total - np.where(check_parts(waves, dropped > low_bits), dropped, total & low_bits)
        is_outside = check_range(waves, parts[1] + immediate >> (32 if is_buffer else 63) != 0)
        if is_buffer:
            address = waves.environment.get_buffer_address(words, make_constant(0), total.astype(np.uint32))
        else:
            address = waves.environment.get_global_address(total)
        # An out-of-range load reads uninitialized scratch memory, so its result is undefined.
        uninitialized_key = make_constant(environment.PRIVATE_KEY_BIT | 1 << 40, 64)
        return Address(np.where(is_outside, uninitialized_key, address.base), address.offset)

    return compute_address


@register_decoder(r"s_(buffer_)?load_\w+", ExecutionUnit.SMEM)
def _decode_scalar_load(decoder: InstructionDecoder) -> Executor:
    data_shape = DataShape(decoder, decoder.name.partition("load_")[2])
    is_buffer, inst = "buffer" in decoder.name, decoder.inst
    destination, base, offset = decoder.expect_operands(3)
    registers = decoder.record_write(destination, data_shape.registers, SGPR)
    sources = decoder.record_read(base, 4 if is_buffer else 2, SGPR, "descriptor" if is_buffer else "")
    compute_address = _decode_address(decoder, sources, offset, data_shape.size)
    parse_cache_policy(decoder)
    inst.events.append("scalar")
    unchecked = set(sources) if is_buffer else inst.reads  # a buffer's offset is range-checked

    def execute_instruction(waves: WaveState) -> None:
        address, monitor = compute_address(waves), waves.scalar_loads
        if monitor.taint:
            waves.record_violations(monitor.check_address(inst.line, unchecked, waves.running))
        if not is_buffer:  # s.buffer.load guarantees that nothing stores to its memory
            monitor.record_load(inst.line, address.start, data_shape.size, waves.running)
        loaded = list(waves.memory.load_bytes(address, data_shape.size, includes_stores=False)[0])
        if not is_buffer and data_shape.size == 16 and waves.scratch_descriptor_address is not None:
            entry = waves.environment.get_global_address(waves.scratch_descriptor_address & make_constant(-4, 64))
            if (address.start == entry.start).all():
                loaded = _make_pal_scratch_descriptor(waves)
        for register, word in zip(registers, loaded, strict=True):
            waves.write_register(register, data_shape.extend_dword(word))

    return execute_instruction
