"""Cross-lane instructions and dynamically indexed register moves."""

import re
from collections.abc import Callable, Iterable

import numpy as np

from irlower.mc.instruction_parser import AssemblySyntaxError, parse_integer
from irlower.mc.operands import FIRST_VGPR, M0
from irlower.sim.emulator.decoder import (
    SGPR,
    VGPR,
    ExecutionUnit,
    Executor,
    InstructionDecoder,
    OperandReader,
    register_decoder,
)
from irlower.sim.emulator.waves import WaveState
from irlower.sim.semantics import lane_permutations
from irlower.sim.semantics.arrays import Array, find_first_lane, gather_lanes, get_lane_ids
from irlower.sim.semantics.definitions import OPERAND_TYPES
from irlower.sim.semantics.lane_permutations import LanePermutation


def _pack_selectors(selectors: list[int], width: int) -> int:
    if any(selector >> width for selector in selectors) or len(selectors) != 1 << width:
        raise AssemblySyntaxError(f"expected {1 << width} lane numbers below {1 << width}")
    return sum(selector << width * index for index, selector in enumerate(selectors))


def _parse_dpp16_control(decoder: InstructionDecoder) -> int | None:
    if "quad_perm" in decoder.modifiers:
        return _pack_selectors(decoder.pop_integer_list("quad_perm"), 2)
    if "row_bcast" in decoder.modifiers:
        return lane_permutations.ROW_BROADCAST_CODES.get(decoder.pop_integer("row_bcast"), -1)
    for name in decoder.modifiers.keys() & lane_permutations.DPP_CODES.keys():
        count = decoder.modifiers.pop(name)
        return lane_permutations.DPP_CODES[name] + (parse_integer(count) & 15 if count else 0)
    return None


def decode_dpp(decoder: InstructionDecoder) -> LanePermutation | None:
    if not decoder.modifiers:
        return None
    if "dpp8" in decoder.modifiers:
        permutation = lane_permutations.build_dpp8(
            decoder.target, _pack_selectors(decoder.pop_integer_list("dpp8"), 3), decoder.pop_flag("fi")
        )
    elif (control := _parse_dpp16_control(decoder)) is not None:
        masks = decoder.pop_integer("row_mask", 15), decoder.pop_integer("bank_mask", 15)
        permutation = lane_permutations.build_dpp(
            decoder.target, control, *masks, decoder.pop_flag("bound_ctrl"), decoder.pop_flag("fi")
        )
    else:
        return None
    decoder.inst.traits.add("dpp")
    is_reversed_shift = "rev_" in decoder.name and "sh" in decoder.name
    if is_reversed_shift or re.fullmatch(r"v_subb?rev\w*_[ui]\d+", decoder.name):
        message = "this instruction is reported to permute its second source, not its first"
        decoder.add_violation("reversed DPP", message, "use a separate DPP move", is_warning=True)
    return permutation


def _make_permute_executor(
    decoder: InstructionDecoder, source: OperandReader, get_permutation: Callable[[WaveState], LanePermutation]
) -> Executor:
    destination = decoder.record_write(decoder.operands[0], 1, VGPR)[0]

    def execute_instruction(waves: WaveState) -> None:
        permutation = get_permutation(waves)
        valid_lanes = permutation.get_valid_lanes(waves.exec)
        waves.write_register(
            destination,
            permutation.gather_values(source(waves)) * valid_lanes,
            waves.exec & permutation.get_written_lanes(valid_lanes),
        )

    return execute_instruction


@register_decoder("v_permlanex?16_b32", ExecutionUnit.VALU)
def _decode_permlane16(decoder: InstructionDecoder) -> Executor:
    _, source, *selectors = decoder.expect_operands(4)
    low, high = map(decoder.make_sgpr_reader, selectors)
    fi, bound_ctrl = map(bool, decoder.pop_integer_list("op_sel", 2)[:2])
    crosses_rows = "x16" in decoder.name

    def get_permutation(waves: WaveState) -> LanePermutation:
        return lane_permutations.build_permlane16(waves.target, low(waves), high(waves), crosses_rows, fi, bound_ctrl)

    return _make_permute_executor(decoder, decoder.make_vgpr_reader(source), get_permutation)


@register_decoder("v_permlane64_b32", ExecutionUnit.VALU)
def _decode_permlane64(decoder: InstructionDecoder) -> Executor:
    source = decoder.make_vgpr_reader(decoder.expect_operands(2)[1])
    move = _make_permute_executor(decoder, source, lambda waves: lane_permutations.build_permlane64(waves.target))
    if decoder.target.wave_size == 64:
        return move
    message = "v_permlane64_b32 does not write its destination in wave32"
    check = decoder.make_value_check("permlane64 in wave32", message, "use v_mov_b32")
    return lambda waves: None if check(waves, waves.exec).any() else move(waves)


def check_dpp_halves(decoder: InstructionDecoder, are_high: Iterable[object]) -> None:
    """`are_high` has an entry for the result and for each 16-bit source."""
    if len(set(map(bool, are_high))) > 1:
        message = "with DPP, a VOP3 instruction must use only low halves or only high halves"
        decoder.add_violation("DPP op_sel", message, "use a separate DPP move")


def _parse_swizzle_pattern(text: str) -> int:
    """Parse the offset of ds_swizzle_b32 from `text`: an integer or a `swizzle(...)` macro."""
    if not text.startswith("swizzle("):
        return parse_integer(text)
    mode, *words = [word.strip('" ') for word in text[len("swizzle(") : -1].split(",")]
    if mode == "BITMASK_PERM" and words:
        masks = [[letter in letters for letter in reversed(words[0])] for letters in ("pi", "1", "i")]
        return sum(
            bit << 5 * mask_index + bit_index
            for mask_index, bits in enumerate(masks)
            for bit_index, bit in enumerate(bits)
        )
    first, second, *_ = numbers = [*map(parse_integer, words), 0, 0]
    patterns = {
        "SWAP": 31 | first << 10,
        "REVERSE": 31 | first - 1 << 10,
        "BROADCAST": 32 - first | second << 5,
        "ROTATE": 0xC000 | first << 10 | second << 5,
        "FFT": 0xE000 | first,
    }
    if mode == "QUAD_PERM":
        return 0x8000 | _pack_selectors(numbers[:-2], 2)
    if mode not in patterns:
        raise AssemblySyntaxError(f"'{mode}' is not a swizzle mode")
    return patterns[mode] & 0xFFFF


@register_decoder("ds_swizzle_b32", ExecutionUnit.DS)
def _decode_swizzle(decoder: InstructionDecoder) -> Executor:
    decoder.inst.events.append("ds")
    permutation = lane_permutations.build_swizzle(
        decoder.target, _parse_swizzle_pattern(decoder.modifiers.pop("offset", "0"))
    )
    return _make_permute_executor(
        decoder, decoder.make_vgpr_reader(decoder.expect_operands(2)[1]), lambda waves: permutation
    )


@register_decoder("ds_b?permute_b32", ExecutionUnit.DS)
def _decode_permute(decoder: InstructionDecoder) -> Executor:
    decoder.inst.events.append("ds")
    address, source = map(decoder.make_vgpr_reader, decoder.expect_operands(3)[1:])
    offset, is_backward = decoder.pop_integer("offset") & 0xFFFF, "bpermute" in decoder.name

    def get_permutation(waves: WaveState) -> LanePermutation:
        if is_backward:
            return lane_permutations.build_backward_permute(waves.target, address(waves) + offset)
        return lane_permutations.build_forward_permute(waves.target, address(waves) + offset, waves.exec)

    return _make_permute_executor(decoder, source, get_permutation)


@register_decoder("v_read(first)?lane_b32", ExecutionUnit.VALU)
def _decode_read_lane(decoder: InstructionDecoder) -> Executor:
    destination, source, *lane = decoder.expect_operands(2 if "first" in decoder.name else 3)
    register, read = (decoder.record_write(destination, 1, SGPR)[0], decoder.make_vgpr_reader(source))
    read_lane_index = decoder.make_sgpr_reader(lane[0], "lane") if lane else lambda waves: find_first_lane(waves.exec)
    return lambda waves: waves.write_register(
        register, gather_lanes(read(waves), read_lane_index(waves) % waves.target.wave_size)
    )


@register_decoder("v_writelane_b32", ExecutionUnit.VALU)
def _decode_write_lane(decoder: InstructionDecoder) -> Executor:
    destination, source, lane = decoder.expect_operands(3)
    register = decoder.record_write(destination, 1, VGPR)[0]
    read, read_lane_index, size = (
        decoder.make_sgpr_reader(source),
        decoder.make_sgpr_reader(lane, "lane"),
        decoder.target.wave_size,
    )
    return lambda waves: waves.write_register(
        register, read(waves), (get_lane_ids(size) == read_lane_index(waves) % size) & waves.running
    )


@register_decoder("v_swap_b(16|32)", ExecutionUnit.VALU)
def _decode_swap(decoder: InstructionDecoder) -> Executor:
    operands = decoder.expect_operands(2)
    readers = [decoder.make_vgpr_reader(operand) for operand in operands]
    registers = [decoder.record_write(operand, 1, VGPR)[0] for operand in operands]
    are_high, is_32_bit = [operand.half == "h" for operand in operands], decoder.name.endswith("32")

    def execute_instruction(waves: WaveState) -> None:
        values = [read(waves) >> 16 * is_high for read, is_high in zip(readers, are_high, strict=True)]
        for register, is_high, value in zip(registers, are_high, reversed(values), strict=True):
            if is_32_bit:
                waves.write_register(register, value)
            else:
                waves.write_half(register, value, is_high)

    return execute_instruction


def execute_indexed_move(
    waves: WaveState, destination: int, source: int | OperandReader, destination_offset: Array, source_offset: Array
) -> None:
    """Move from `source + source_offset` to `destination + destination_offset`, with per-wave offsets."""
    first, end = (FIRST_VGPR, 2 * FIRST_VGPR) if destination >= FIRST_VGPR else (0, M0)
    running = waves.running
    offsets = np.hstack([np.broadcast_to(offset, running.shape) for offset in (destination_offset, source_offset)])
    for destination_index, source_index in np.unique(offsets[running[:, 0]], axis=0).tolist():
        waves.set_running(running & (offsets == (destination_index, source_index)).all(axis=1, keepdims=True))
        # Out of range, a read returns register 0 and a write is dropped.
        if isinstance(source, int):
            value = waves.read_register(source + source_index if source + source_index < end else first)
        else:
            value = source(waves)
        if destination + destination_index < end:
            waves.write_register(destination + destination_index, value)
    waves.set_running(running)


@register_decoder("[vs]_movrel(s|d|sd)_b32", ExecutionUnit.VALU)
def _decode_movrel(decoder: InstructionDecoder) -> Executor:
    is_vector, inst = decoder.name[0] == "v", decoder.inst
    inst.unit = ExecutionUnit.VALU if is_vector else ExecutionUnit.SALU
    destination, source = decoder.expect_operands(2)
    indexed_operands = decoder.name[len("v_movrel") : -len("_b32")]
    register, m0 = (
        decoder.record_write(destination, 1, VGPR if is_vector else SGPR)[0],
        decoder.make_implicit_reader(M0),
    )
    source_operand: int | OperandReader = decoder.make_reader(source, OPERAND_TYPES["u32"])
    if "s" in indexed_operands:
        source_operand = decoder.record_read(source, 1, VGPR if is_vector else SGPR)[0]
    return lambda waves: execute_indexed_move(
        waves, register, source_operand, m0(waves) * ("d" in indexed_operands), m0(waves) * ("s" in indexed_operands)
    )


@register_decoder("s_set_gpr_idx_(on|off)", ExecutionUnit.SALU)
def _decode_set_gpr_idx(decoder: InstructionDecoder) -> Executor:
    if decoder.name.endswith("off"):
        return lambda waves: setattr(waves, "indexing", None)
    index = decoder.make_sgpr_reader(decoder.expect_operands(1)[0])
    indexed_operands = frozenset(decoder.modifiers.pop("gpr_idx", "").split(","))
    decoder.inst.writes.add(M0)

    def execute_instruction(waves: WaveState) -> None:
        waves.indexing = index(waves) & 0xFF, indexed_operands
        waves.write_register(M0, waves.generate_uninitialized(M0))

    return execute_instruction
