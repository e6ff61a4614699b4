"""Decoding of ALU instructions: 16-bit selection, modifiers, SDWA, DPP and packed math."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from irlower.mc.instruction_parser import AssemblySyntaxError, Operand, parse_operand
from irlower.mc.operands import SCC
from irlower.sim.emulator.decoder import (
    SGPR,
    VGPR,
    ExecutionUnit,
    Executor,
    InstructionDecoder,
    OperandReader,
    register_decoder,
)
from irlower.sim.emulator.lanes import check_dpp_halves, decode_dpp, execute_indexed_move
from irlower.sim.emulator.vopd import check_pair
from irlower.sim.emulator.waves import WaveState
from irlower.sim.semantics import SEMANTICS, InstructionSemantics, OperandType
from irlower.sim.semantics.arrays import Array, get_bit_mask, sign_extend
from irlower.sim.semantics.definitions import OPERAND_TYPES, find_packed_semantics, find_semantics
from irlower.sim.semantics.float_instructions import pack_halves
from irlower.target import processors

type OperandWriter = Callable[[WaveState, Array, Array | None], None]
# Computation and writeback are separate, because both VOPD components read before either writes.
type Writeback = Callable[[], None]
type DeferredExecutor = Callable[[WaveState], Writeback]

# Maps an SDWA selector to (first bit, width).
_SDWA_SELECTORS = {"DWORD": (0, 32), "WORD_0": (0, 16), "WORD_1": (16, 16)}
_SDWA_SELECTORS |= {f"BYTE_{number}": (8 * number, 8) for number in range(4)}
_SDWA_MODIFIERS = ("dst_sel", "dst_unused", "src0_sel", "src1_sel")


def _parse_sdwa_selector(decoder: InstructionDecoder, modifier: str) -> tuple[int, int]:
    selector = decoder.modifiers.pop(modifier, "DWORD")
    if selector not in _SDWA_SELECTORS:
        raise AssemblySyntaxError(f"'{selector}' is not an SDWA selector")
    return _SDWA_SELECTORS[selector]


def apply_sign_modifiers(operand: Operand, operand_type: OperandType, read: OperandReader) -> OperandReader:
    if not operand.neg and not operand.abs:
        return read
    if not operand_type.has_sign_modifiers:
        raise AssemblySyntaxError(f"neg and abs apply only to floats, and '{operand.text}' is an integer here")
    sign = 1 << operand_type.width - 1
    and_mask, xor_mask = get_bit_mask(operand_type.width) - sign * operand.abs, sign * operand.neg
    if not operand.abs:
        return lambda waves: read(waves) ^ xor_mask
    return lambda waves: read(waves) & and_mask ^ xor_mask


def _make_field_reader(
    word: OperandReader, operand_type: OperandType, start: int, width: int, extends_sign: bool = False
) -> OperandReader:
    """Return a reader of `width` bits of `word` from bit `start`, in the dtype of `operand_type`."""
    if operand_type.width >= 32 and width == 32:
        return word
    if extends_sign:
        return lambda waves: sign_extend(word(waves) >> start, width).astype(operand_type.bits_dtype)
    if width >= operand_type.width:
        return lambda waves: (word(waves) >> start).astype(np.uint16)
    return lambda waves: (word(waves) >> start & get_bit_mask(width)).astype(operand_type.bits_dtype)


def _make_mask_operand(decoder: InstructionDecoder, name: str = "vcc") -> Operand:
    return parse_operand(name if decoder.target.wave_size == 64 else f"{name}_lo")


@cache
def _count_selectable_sources(semantics: InstructionSemantics) -> int:
    """Return the number of sources that have a bit in op_sel."""
    return sum(not operand_type.is_boolean for operand_type in semantics.sources) - semantics.accumulates


@cache
def _find_scc_operands(semantics: InstructionSemantics) -> list[int]:
    operand_types = semantics.results + semantics.sources
    return [index for index, operand_type in enumerate(operand_types) if operand_type.name == "scc"]


class _AluOperands:
    """The operands of one ALU instruction, paired with the types in its semantics."""

    def __init__(self, decoder: InstructionDecoder, semantics: InstructionSemantics) -> None:
        self.decoder = decoder
        self.semantics = semantics
        self.is_sdwa = not decoder.modifiers.keys().isdisjoint(_SDWA_MODIFIERS)
        self.permutation = decode_dpp(decoder)
        self.is_cmpx = decoder.name.startswith("v_cmpx")
        is_interpolation = decoder.name.startswith("v_interp")
        self.read_register = WaveState.read_enabled_quads if is_interpolation else WaveState.read_enabled_lanes
        self.results, self.sources = self._add_implicit_operands()
        selectable = _count_selectable_sources(semantics)
        op_sel = decoder.pop_integer_list("op_sel", selectable + 1)
        self.writes_high = bool(op_sel[-1]) or self.results[0].half == "h"
        self.reads_high = [*op_sel[:selectable], self.writes_high, False]
        if self.permutation is not None and (decoder.is_vop3 or any(op_sel)):
            sources = zip(self.sources, semantics.sources, self.reads_high, strict=False)
            are_high = [
                high or operand.half == "h" for operand, operand_type, high in sources if operand_type.width == 16
            ]
            check_dpp_halves(decoder, [self.writes_high, *are_high])

    def _add_implicit_operands(self) -> tuple[list[Operand], list[Operand]]:
        """Return the results and sources, including an implicit SCC, accumulator, VCC or EXEC."""
        decoder, semantics = self.decoder, self.semantics
        scc_indices = _find_scc_operands(semantics)
        explicit_count = len(semantics.results) + len(semantics.sources) - len(scc_indices) - semantics.accumulates
        if self.is_cmpx and decoder.target.generation >= processors.GFX10:
            decoder.operands.insert(0, _make_mask_operand(decoder, "exec"))
        elif len(decoder.operands) == explicit_count - 1 and semantics.sources[-1].name == "mask":
            decoder.operands.append(_make_mask_operand(decoder))
        operands = decoder.expect_operands(explicit_count).copy()
        if semantics.accumulates:
            operands.append(replace(operands[0], neg=False) if operands[0].neg else operands[0])
        for index in scc_indices:
            operands.insert(index, parse_operand("scc"))
        return operands[: len(semantics.results)], operands[len(semantics.results) :]

    def make_reader(self, index: int) -> OperandReader:
        decoder, operand, operand_type = (self.decoder, self.sources[index], self.semantics.sources[index])
        if operand_type.name == "scc":
            scc = decoder.make_implicit_reader(SCC)
            return lambda waves: scc(waves) != 0
        if operand_type.name == "mask":
            return decoder.make_mask_reader(operand)
        if self.permutation is not None and index == 0:
            word = self._make_dpp_reader(decoder.make_vgpr_reader(operand, "dpp"))
        else:
            word = decoder.make_reader(operand, operand_type, f"src{index}", read=self.read_register)
        if self.is_sdwa:
            word = _make_field_reader(
                word, operand_type, *_parse_sdwa_selector(decoder, f"src{index}_sel"), operand.sext
            )
        elif operand_type.width == 16:
            word = _make_field_reader(word, operand_type, 16 * bool(self.reads_high[index] or operand.half == "h"), 16)
        elif operand.half:  # v_alignbit_b32's shift count may be a 16-bit register
            word = _make_field_reader(word, operand_type, 16 * (operand.half == "h"), 16)
        return apply_sign_modifiers(operand, operand_type, word)

    def get_f32_sources(self) -> list[tuple[int, int]]:
        """Return (bit of `flushed_mask`, register) for each source that reads a whole VGPR as an f32."""
        if self.is_sdwa or self.permutation is not None:
            return []
        return [
            (1 << index, operand.registers[0])
            for index, operand in enumerate(self.sources)
            if self.semantics.sources[index].name == "f32" and operand.is_vector and not operand.half
        ]

    def _make_dpp_reader(self, word: OperandReader) -> OperandReader:
        permutation = self.permutation
        assert permutation is not None
        return lambda waves: permutation.gather_values(word(waves)) * permutation.get_valid_lanes(waves.exec)

    def make_writer(self, index: int) -> OperandWriter:
        decoder, operand, operand_type = (self.decoder, self.results[index], self.semantics.results[index])
        if operand.text == "null":
            return lambda waves, value, lanes: None
        if operand_type.name == "mask":
            return self._make_mask_writer(operand)
        is_vector = decoder.inst.unit is ExecutionUnit.VALU and not decoder.name.startswith("v_s_")
        first = decoder.record_write(operand, 1 + (operand_type.width == 64), VGPR if is_vector else SGPR)[0]
        if operand_type.width == 64:
            return lambda waves, value, lanes: waves.write_pair(first, value, lanes)
        if self.is_sdwa:
            return self._make_sdwa_writer(first)
        if operand_type.width == 16 and is_vector and self._is_other_half_preserved():
            return lambda waves, value, lanes: waves.write_half(first, value, self.writes_high, lanes)
        if operand_type.name == "f32":
            is_flushed = self.semantics.is_f32_result_flushed
            return lambda waves, value, lanes: waves.write_register(first, value, lanes, is_flushed(waves.mode))
        return lambda waves, value, lanes: waves.write_register(first, value.astype(np.uint32, copy=False), lanes)

    def _is_other_half_preserved(self) -> bool:
        generation = self.decoder.target.generation
        return generation >= processors.GFX10 or (generation == processors.GFX9 and self.semantics.keeps_half_on_gfx9)

    def _make_mask_writer(self, operand: Operand) -> OperandWriter:
        """Inactive lanes write 0 to the mask `operand`. Before gfx10, v_cmpx also writes EXEC."""
        operands = [operand, _make_mask_operand(self.decoder, "exec")] if self.is_cmpx else [operand]
        count = self.decoder.target.wave_size // 32
        registers = {self.decoder.record_write(mask_operand, count, SGPR)[0] for mask_operand in operands}
        self.decoder.inst.roles["mask result"] = {r for mask_operand in operands for r in mask_operand.registers}

        def write_result(waves: WaveState, value: Array, lanes: Array | None) -> None:
            bits = value & (waves.exec if lanes is None else lanes)
            for register in registers:
                waves.write_mask(register, bits)

        return write_result

    def _make_sdwa_writer(self, register: int) -> OperandWriter:
        start, width = _parse_sdwa_selector(self.decoder, "dst_sel")
        unused = self.decoder.modifiers.pop("dst_unused", "UNUSED_PRESERVE")
        preserved_mask = get_bit_mask(32) - (get_bit_mask(width) << start) if unused == "UNUSED_PRESERVE" else 0
        if preserved_mask:
            self.decoder.inst.reads.add(register)

        def write_result(waves: WaveState, value: Array, lanes: Array | None) -> None:
            dword = value.astype(np.uint32)
            field = (
                sign_extend(dword, width).astype(np.uint32) if unused == "UNUSED_SEXT" else dword & get_bit_mask(width)
            )
            waves.write_register(register, waves.read_register(register) & preserved_mask | field << start, lanes)

        return write_result


def parse_output_modifiers(decoder: InstructionDecoder) -> tuple[bool, float]:
    """Return the clamp flag and the omod factor."""
    factor, divisor = decoder.pop_integer("mul", 1), decoder.pop_integer("div", 1)
    if (factor, divisor) not in ((1, 1), (2, 1), (4, 1), (1, 2)):
        raise AssemblySyntaxError("omod is mul:2, mul:4 or div:2")
    return decoder.pop_flag("clamp"), factor / divisor


def decode_deferred(decoder: InstructionDecoder, name: str = "") -> DeferredExecutor:
    semantics = find_semantics(name or decoder.name, decoder.target.generation)
    if semantics is None:
        raise decoder.make_not_modeled_error()
    if semantics.transcendental:
        decoder.inst.traits.add("trans")
    alu_operands = _AluOperands(decoder, semantics)
    readers = [alu_operands.make_reader(index) for index in range(len(semantics.sources))]
    writers = [alu_operands.make_writer(index) for index in range(len(semantics.results))]
    clamp, omod = parse_output_modifiers(decoder)
    permutation, f32_sources = alu_operands.permutation, alu_operands.get_f32_sources()

    def compute_results(waves: WaveState) -> Writeback:
        words, flushed_mask = [read(waves) for read in readers], 0
        for bit, register in f32_sources:
            flushed_mask |= bit * waves.is_flushed(register)
        results = semantics.compute_results(words, waves.mode, clamp, omod, flushed_mask)
        lanes = (
            None
            if permutation is None
            else waves.exec & permutation.get_written_lanes(permutation.get_valid_lanes(waves.exec))
        )

        def write_back() -> None:
            for write_result, result in zip(writers, results, strict=True):
                write_result(waves, result, lanes)

        return write_back

    return compute_results


def decode_alu(decoder: InstructionDecoder, name: str = "") -> Executor:
    compute_results = decode_deferred(decoder, name)
    return lambda waves: compute_results(waves)()


def decode_vopd(first: InstructionDecoder, second: InstructionDecoder) -> Executor:
    if not first.name.startswith("v_dual_") or not second.name.startswith("v_dual_"):
        raise AssemblySyntaxError("only v_dual instructions can be paired")
    if first.target.wave_size != 32:
        first.add_violation("VOPD", "a VOPD pair cannot run in wave64", "issue two separate instructions")
    components = [decode_deferred(first), decode_deferred(second)]
    check_pair(first, second)

    def execute_instruction(waves: WaveState) -> None:
        for write_back in [compute_results(waves) for compute_results in components]:
            write_back()

    return execute_instruction


@register_decoder("v_mov_b32", ExecutionUnit.VALU)
def _decode_v_mov(decoder: InstructionDecoder) -> Executor:
    """On gfx8 and gfx9, its registers are indexed between s_set_gpr_idx_on and s_set_gpr_idx_off."""
    execute_direct = decode_alu(decoder)
    destination, source = decoder.operands

    def execute_instruction(waves: WaveState) -> None:
        if waves.indexing is None:
            return execute_direct(waves)
        index, indexed_operands = waves.indexing
        offsets = [index * (part in indexed_operands) for part in ("DST", "SRC0")]
        read = decoder.make_reader(source, OPERAND_TYPES["u32"]) if not source.is_vector else source.registers[0]
        return execute_indexed_move(waves, destination.registers[0], read, *offsets)

    return execute_instruction


@register_decoder(r"v_mad_(co_)?[ui]64_[ui]32", ExecutionUnit.VALU)
def _decode_mad64(decoder: InstructionDecoder) -> Executor:
    execute_instruction, inst = decode_alu(decoder), decoder.inst
    if decoder.target.generation == processors.GFX11 and inst.writes & (
        inst.get_role_registers("src0") | inst.get_role_registers("src1")
    ) & set(decoder.operands[0].registers):
        decoder.add_violation("64-bit mad", "the destination overlaps a 32-bit factor", "allocate disjoint registers")
    return execute_instruction


@register_decoder(r"v_dot[48]_i32_iu[48]", ExecutionUnit.VALU)
def _decode_mixed_dot(decoder: InstructionDecoder) -> Executor:
    a_is_signed, b_is_signed, *_ = decoder.pop_integer_list("neg_lo", 3)
    return decode_alu(decoder, f"{decoder.name}:{a_is_signed}{b_is_signed}")


def _is_nonzero_inline(decoder: InstructionDecoder, source: Operand, operand_type: OperandType) -> bool:
    """A hexadecimal float is taken as the 32 bits that it spells."""
    is_inline_spelling = isinstance(source.number, float) or source.number in range(-16, 65)
    return bool(source.number) and is_inline_spelling and decoder.is_inline_constant(source, operand_type)


def _read_high_half_of_constant(
    decoder: InstructionDecoder, source: Operand, high: OperandReader, low: OperandReader
) -> OperandReader:
    is_repeated = decoder.name == "v_pk_fmac_f16" and decoder.target.generation >= processors.GFX11
    extent = "both halves" if is_repeated else "only the low half"
    message = f"in {decoder.name} the inline constant {source.text} fills {extent} of the operand"
    check = decoder.make_value_check("packed inline constant", message, "use a 32-bit literal")

    def read(waves: WaveState) -> Array:
        return low(waves) if check(waves, waves.exec).any() and is_repeated else high(waves)

    return read


def _make_packed_readers(
    decoder: InstructionDecoder, sources: Sequence[Operand], operand_types: Sequence[OperandType]
) -> list[list[OperandReader]]:
    """Return source readers for the low result (op_sel, neg_lo) and the high result (op_sel_hi, neg_hi)."""
    if any(source.neg or source.abs for source in sources):
        raise AssemblySyntaxError("packed instructions take neg_lo and neg_hi, and no abs")
    halves = []
    for select, negate, default in (("op_sel", "neg_lo", 0), ("op_sel_hi", "neg_hi", 1)):
        highs, signs = (decoder.pop_integer_list(select, 3, default), decoder.pop_integer_list(negate, 3))
        half = []
        for source, operand_type, high, sign in zip(sources, operand_types, highs, signs, strict=False):
            word = decoder.make_reader(source, operand_type, read=WaveState.read_enabled_lanes)
            read = _make_field_reader(word, operand_type, 16 * bool(high), 16) if operand_type.width == 16 else word
            if high and operand_type.width == 16 and _is_nonzero_inline(decoder, source, operand_type):
                read = _read_high_half_of_constant(decoder, source, read, _make_field_reader(word, operand_type, 0, 16))
            half.append(apply_sign_modifiers(replace(source, neg=bool(sign)), operand_type, read))
        halves.append(half)
    return halves


@register_decoder("v_dot2_f32_f16", ExecutionUnit.VALU)
def _decode_packed_dot(decoder: InstructionDecoder) -> Executor:
    destination, *sources = decoder.expect_operands(4)
    operand_types = [OPERAND_TYPES["f16"], OPERAND_TYPES["f16"], OPERAND_TYPES["f32"]]
    (*low, addend), (*high, _) = _make_packed_readers(decoder, sources, operand_types)
    register, clamp = decoder.record_write(destination, 1, VGPR)[0], decoder.pop_flag("clamp")
    semantics = SEMANTICS[decoder.name]

    def execute_instruction(waves: WaveState) -> None:
        factors = [pack_halves(a(waves), b(waves)) for a, b in zip(low, high, strict=True)]
        waves.write_register(register, semantics.compute_results([*factors, addend(waves)], waves.mode, clamp)[0])

    return execute_instruction


@register_decoder(r"v_pk_\w+", ExecutionUnit.VALU)
def _decode_packed(decoder: InstructionDecoder) -> Executor:
    """Decode a v_pk instruction as its 16-bit instruction, applied to each half."""
    semantics = find_packed_semantics(decoder.name)
    if semantics is None:
        raise decoder.make_not_modeled_error()
    destination, *sources = decoder.expect_operands(1 + len(semantics.sources) - semantics.accumulates)
    sources += [destination] * semantics.accumulates
    halves = _make_packed_readers(decoder, sources, semantics.sources)
    register, clamp = decoder.record_write(destination, 1, VGPR)[0], decoder.pop_flag("clamp")

    def execute_instruction(waves: WaveState) -> None:
        results = [semantics.compute_results([read(waves) for read in half], waves.mode, clamp)[0] for half in halves]
        waves.write_register(register, pack_halves(*results))

    return execute_instruction


def _make_mix_reader(
    decoder: InstructionDecoder, operand: Operand, word: OperandReader, is_half: int, is_high: int
) -> OperandReader:
    if not is_half:
        return apply_sign_modifiers(operand, OPERAND_TYPES["f32"], word)
    half = apply_sign_modifiers(
        operand, OPERAND_TYPES["f16"], _make_field_reader(word, OPERAND_TYPES["f16"], 16 * bool(is_high), 16)
    )
    return lambda waves: SEMANTICS["v_cvt_f32_f16"].compute_results([half(waves)], waves.mode)[0]


@register_decoder(r"v_(fma|mad)_mix(_f32|lo_f16|hi_f16)", ExecutionUnit.VALU)
def _decode_mixed_precision(decoder: InstructionDecoder) -> Executor:
    """op_sel_hi marks the f16 sources. An f16 result is computed in f32 and rounded again."""
    destination, *sources = decoder.expect_operands(4)
    are_halves, are_high = (decoder.pop_integer_list("op_sel_hi", 3), decoder.pop_integer_list("op_sel", 3))
    words = [
        decoder.make_reader(source, OPERAND_TYPES["f16" if is_half else "f32"])
        for source, is_half in zip(sources, are_halves, strict=False)
    ]
    permutation, first = decode_dpp(decoder), words[0]
    if permutation is not None:
        selected = [high for high, half in zip(are_high, are_halves, strict=False) if half]
        check_dpp_halves(decoder, ["mixhi" in decoder.name, *selected])
        words[0] = lambda waves: permutation.gather_values(first(waves)) * permutation.get_valid_lanes(waves.exec)
    readers = [
        _make_mix_reader(decoder, *source_info)
        for source_info in zip(sources, words, are_halves, are_high, strict=False)
    ]
    register, clamp = decoder.record_write(destination, 1, VGPR)[0], decoder.pop_flag("clamp")
    semantics, name = SEMANTICS[decoder.name[:6] + "f32"], decoder.name

    def execute_instruction(waves: WaveState) -> None:
        result = semantics.compute_results([read(waves) for read in readers], waves.mode, clamp)[0]
        lanes = (
            None
            if permutation is None
            else waves.exec & permutation.get_written_lanes(permutation.get_valid_lanes(waves.exec))
        )
        if name.endswith("f32"):
            return waves.write_register(register, result, lanes)
        half = SEMANTICS["v_cvt_f16_f32"].compute_results([result], waves.mode)[0]
        return waves.write_half(register, half, "mixhi" in name, lanes)

    return execute_instruction
