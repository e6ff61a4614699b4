"""Interpolation and exports."""

import re

import numpy as np

from irlower.mc.instruction_parser import AssemblySyntaxError, Operand
from irlower.mc.operands import EXEC, M0
from irlower.sim.emulator.arithmetic import apply_sign_modifiers, decode_alu, parse_output_modifiers
from irlower.sim.emulator.decoder import (
    VGPR,
    ExecutionUnit,
    Executor,
    InstructionDecoder,
    OperandReader,
    register_decoder,
)
from irlower.sim.emulator.waves import WaveState
from irlower.sim.errors import Violation
from irlower.sim.runtime import execution_result
from irlower.sim.runtime.parameters import MOVE_SELECTORS, distribute_to_quad_lanes, load_lds_direct
from irlower.sim.runtime.value_pools import InputKind
from irlower.sim.semantics import SEMANTICS
from irlower.sim.semantics.arrays import Array, has_any_lane
from irlower.sim.semantics.definitions import OPERAND_TYPES
from irlower.target import processors

_ATTRIBUTE = re.compile(r"attr(\d{1,2})\.([xyzw])")
_LAST_ATTRIBUTE = 32
_NO_EXPORT_WAIT = 7


class _AttributeOperand:
    def __init__(self, decoder: InstructionDecoder, operand: Operand) -> None:
        match = _ATTRIBUTE.fullmatch(operand.text)
        if not match or int(match[1]) > _LAST_ATTRIBUTE:
            raise AssemblySyntaxError(f"expected attr0.x to attr{_LAST_ATTRIBUTE}.w, not '{operand.text}'")
        self.number, self.channel = int(match[1]), "xyzw".index(match[2])
        self.m0 = decoder.make_implicit_reader(M0)

    def fetch_parameters(self, waves: WaveState) -> list[Array]:
        return waves.environment.get_interpolation_parameters(
            self.m0(waves), self.number, self.channel, InputKind.FLOAT
        )


@register_decoder("l?ds_(param|direct)_load", ExecutionUnit.LDSDIR)
def _decode_ldsdir(decoder: InstructionDecoder) -> Executor:
    """The load writes every quad that has an enabled lane. An omitted wait field is 0, a full wait."""
    destination, *attribute = decoder.expect_operands(2 if "param" in decoder.name else 1)
    register, inst = decoder.record_write(destination, 1, VGPR)[0], decoder.inst
    inst.events.append("parameter")
    inst.waits["va_vdst"] = decoder.pop_integer("wait_vdst", decoder.pop_integer("wait_va_vdst"))
    if decoder.name.startswith("ds_") and not decoder.pop_integer("wait_vm_vsrc"):
        inst.waits["vm_vsrc"] = 0
    m0 = decoder.make_implicit_reader(M0)
    source = _AttributeOperand(decoder, attribute[0]) if attribute else None

    def execute_instruction(waves: WaveState) -> None:
        loaded = (
            distribute_to_quad_lanes(source.fetch_parameters(waves))
            if source
            else load_lds_direct(waves.memory, m0(waves))[0]
        )
        waves.write_register(register, loaded, waves.exec_quads)

    return execute_instruction


@register_decoder(r"v_interp_\w+", ExecutionUnit.VALU)
def _decode_interpolation(decoder: InstructionDecoder) -> Executor:
    if not decoder.target.has_feature("vinterp"):
        return _decode_vintrp(decoder)
    for source in decoder.operands[1:]:
        decoder.record_read(source, 1, VGPR)
        if source.abs:
            raise AssemblySyntaxError("VINTERP has no abs bit; an assembler would silently drop it")
    count = decoder.pop_integer("wait_exp")
    if count < _NO_EXPORT_WAIT:
        decoder.inst.waits["expcnt"] = count
    execute_instruction, inst = decode_alu(decoder), decoder.inst
    inst.roles["quad"] = inst.get_role_registers("src0") | (
        inst.get_role_registers("src2") if "p10" in decoder.name else set()
    )
    return execute_instruction


def _check_lds_banks(decoder: InstructionDecoder, form: str) -> None:
    if not decoder.target.has_feature("lds_16_banks"):
        return
    if form == "p1_f32" and decoder.operands[0].registers == decoder.operands[1].registers:
        message = "with 16 LDS banks, v_interp_p1_f32 overwrites its coordinate before it has read it all"
        decoder.add_violation("late kill", message, "give the result another register")
    if form == "p1ll_f16":
        message = "v_interp_p1ll_f16 does not work with 16 LDS banks"
        decoder.add_violation("16 LDS banks", message, "use v_interp_mov_f32 and v_interp_p1lv_f16")


def _decode_vintrp(decoder: InstructionDecoder) -> Executor:
    form = decoder.name.removeprefix("v_interp_").replace("legacy_", "")
    if form not in ("mov_f32", "p1_f32", "p2_f32", "p1ll_f16", "p1lv_f16", "p2_f16"):
        raise decoder.make_not_modeled_error()
    destination, first, attribute, *last = decoder.expect_operands(4 if form in ("p1lv_f16", "p2_f16") else 3)
    register, source = (decoder.record_write(destination, 1, VGPR)[0], _AttributeOperand(decoder, attribute))
    if form == "mov_f32":
        if first.text not in MOVE_SELECTORS:
            raise decoder.make_not_modeled_error(f"the parameter '{first.text}'")
        return lambda waves: waves.write_register(register, source.fetch_parameters(waves)[MOVE_SELECTORS[first.text]])
    _check_lds_banks(decoder, form)
    semantics = SEMANTICS["vintrp_f32" if form.endswith("f32") else f"vintrp_{form[:2]}_f16"]
    shift, modifiers = 16 * decoder.pop_flag("high"), parse_output_modifiers(decoder)
    weight = apply_sign_modifiers(first, OPERAND_TYPES["f32"], decoder.make_vgpr_reader(first))
    base = (
        _make_addend_reader(decoder, [*last, destination][0], semantics.sources[2].width, shift)
        if last or "p2" in form
        else None
    )

    def execute_instruction(waves: WaveState) -> None:
        p0, p10, p20 = [
            (parameter >> shift).astype(semantics.sources[0].bits_dtype) for parameter in source.fetch_parameters(waves)
        ]
        sources = [p20 if "p2" in form else p10, weight(waves), base(waves) if base else p0]
        (result,) = semantics.compute_results(sources, waves.mode, *modifiers)
        if form == "p2_f16":  # the high half is unspecified
            result = result | waves.generate_uninitialized(register) << 16
        waves.write_register(register, result)

    return execute_instruction


def _make_addend_reader(decoder: InstructionDecoder, operand: Operand, width: int, shift: int) -> OperandReader:
    word = decoder.make_reader(operand, OPERAND_TYPES["f32"])
    read = word if width == 32 else lambda waves: (word(waves) >> shift).astype(np.uint16)
    return apply_sign_modifiers(operand, OPERAND_TYPES[f"f{width}"], read)


@register_decoder("exp|export", ExecutionUnit.EXPORT)
def _decode_export(decoder: InstructionDecoder) -> Executor:
    name, *sources = decoder.expect_operands(5)
    if name.text not in execution_result.EXPORT_TARGETS:
        raise AssemblySyntaxError(f"'{name.text}' is not an export target")
    target, inst = execution_result.EXPORT_TARGETS[name.text], decoder.inst
    registers = [
        None if source.text == "off" else decoder.record_read(source, 1, VGPR, "held")[0] for source in sources
    ]
    inst.roles["held"] = inst.get_role_registers("held") | {EXEC, EXEC + 1}
    inst.events.append(f"export {execution_result.get_export_kind(target)}")
    bits = {"done": execution_result.DONE, "vm": execution_result.VALID_MASK, "compr": execution_result.COMPRESSED}
    flags = sum(bit for modifier, bit in bits.items() if decoder.pop_flag(modifier))
    # The export that ends a wave with no pixel left has no data, and needs EXEC = 0.
    may_hang = decoder.target.generation >= processors.GFX10 and any(register is not None for register in registers)
    message, fix = "this export runs with EXEC = 0, which can hang", "s_cbranch_execz around it"
    empty_exec = Violation("export with empty EXEC", message, (inst.line,), fix, is_warning=True)

    def execute_instruction(waves: WaveState) -> None:
        if may_hang:
            waves.record_violations([(empty_exec, ~has_any_lane(waves.exec))])
        channels = [None if register is None else waves.read_with_writer(register) for register in registers]
        waves.result.record_export(target, channels, flags, inst.line, waves.exec)
        waves.result.track_export_order(target, flags, inst.line, waves.running)
        waves.done_export_counts += waves.running * (flags & execution_result.DONE)

    return execute_instruction
