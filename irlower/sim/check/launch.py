"""The ABI at wave launch and return: what the driver and the hardware initialize and read back."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from irlower.ir import types
from irlower.ir.module import INREG, Function, Value
from irlower.lowering import abi
from irlower.mc.operands import EXEC, FIRST_VGPR
from irlower.sim.check.settings import check_settings, get_setting
from irlower.sim.emulator.context import GOT_ENTRY_OFFSET, get_data_address
from irlower.sim.emulator.program import DecodedProgram
from irlower.sim.emulator.waves import WaveState
from irlower.sim.interpreter import FunctionAnalysis
from irlower.sim.runtime import environment
from irlower.sim.runtime.execution_result import HELPER_LANE_SUFFIX
from irlower.sim.runtime.values import ValueElements, assign_to_registers, get_scalar_types
from irlower.sim.semantics import floats
from irlower.sim.semantics.arrays import MASK_32, Array, expand_to_quads, join_dwords, make_constant
from irlower.target import processors

# The byte addresses of the hardware registers that `.AMDGPU.config` sets.
_INPUT_ENA = 0x286CC
_INPUT_ADDR = 0x286D0
_WAVE_OFFSET = 0x3400000  # scratch wave offset, in bytes
_SCRATCH_RING_REGISTERS = (0x286E8, 0xB860)


def get_input_slots(function: Function) -> dict[Value, range]:
    """Return the pixel shader input slots of each VGPR argument of `function`."""
    slots, first = {}, 0
    for argument in function.arguments:
        if function.convention == "amdgpu_ps" and not argument.flags & INREG:
            slots[argument] = range(first, first + len(types.get_leaf_types(argument.type)))
            first = slots[argument].stop
    return slots


class WaveLauncher:
    """Initializes a wave's arguments in the layout that the assembly declares, or else the ABI's default."""

    def __init__(self, analysis: FunctionAnalysis, program: DecodedProgram) -> None:
        self.analysis = analysis
        self.function = analysis.function
        self.program = program
        self.slots = get_input_slots(analysis.function)
        self.layout = self._get_declared_layout(analysis.live_values)
        enabled = get_setting(program, [_INPUT_ENA])
        self.input_ena = self.layout.input_ena if enabled is None else enabled
        check_settings(analysis, program)

    def _lay_out_arguments(self, used: set[Value]) -> abi.ArgumentLayout:
        flags = [argument in used for argument in self.function.arguments]
        return abi.assign_argument_registers(self.function, self.program.target, flags)

    def _get_declared_layout(self, used: set[Value]) -> abi.ArgumentLayout:
        """Return the layout that matches PSInputAddr. A compiler's set of live arguments may differ from `used`."""
        default_layout, declared = (self._lay_out_arguments(used), get_setting(self.program, [_INPUT_ADDR]))
        if declared is None or declared == default_layout.input_addr:
            return default_layout
        allocated = {argument for argument, slots in self.slots.items() if slots and declared >> slots[0] & 1}
        # Slot 0 may be enabled only to prevent a GPU hang, and then holds no argument.
        without_dummy_slot = {argument for argument in allocated if argument in used or self.slots[argument][0]}
        for layout in map(self._lay_out_arguments, (without_dummy_slot, allocated)):
            if layout.input_addr == declared:
                return layout
        message = f"PSInputAddr is {declared:#x}, but the ABI requires {default_layout.input_addr:#x}"
        self.program.add_violation("input layout", message, (self.program.code.line,))
        return default_layout

    def initialize_waves(self, waves: WaveState, live: Array, arguments: Sequence[ValueElements]) -> None:
        target = self.program.target
        waves.write_mask(EXEC, live)
        # Helper lanes also get inputs.
        launched = expand_to_quads(live) | (self.analysis.init_exec is not None)
        for argument, pieces, data in zip(self.function.arguments, self.layout.arguments, arguments, strict=True):
            slots = [slot for slot in self.slots.get(argument, ()) if slot < abi.PS_INPUT_COUNT]
            if slots and not any(self.input_ena >> slot & 1 for slot in slots):
                continue
            if len(get_scalar_types(argument.type)) != sum(piece.type.count for piece in pieces):
                continue
            for in_sgpr, number, dword in assign_to_registers(pieces, data, argument.attributes):
                register = number + (0 if in_sgpr else FIRST_VGPR)
                unknown = dword.unknown_bits if dword.float_poison is not None else make_constant(0)
                bits = dword.bits & ~unknown | waves.generate_uninitialized(register) & unknown
                waves.write_register(register, bits, launched)
        if target.os == "mesa3d":
            waves.write_pair(0, make_constant(environment.get_implicit_buffer_pointer(self.function), 64))
        if not target.has_feature("scratch_instructions"):
            offset = abi.get_scratch_offset_sgpr(self.function, target, self.layout)
            if offset >= self.layout.sgpr_count:
                waves.set_constant(offset, _WAVE_OFFSET)
            waves.scratch_offset = waves.read_register(offset)
            if target.os == "amdpal":
                waves.scratch_descriptor_address = self._get_pal_scratch_entry(waves)
        self._load_data(waves)

    def _get_pal_scratch_entry(self, waves: WaveState) -> Array:
        """Return the address of the scratch descriptor in PAL's table. An SGPR holds the low dword;
        the high dword is `amdgpu-git-ptr-high`, or else that of the code address.
        """
        function, generation = self.function, self.program.target.generation
        high = abi.get_integer_attribute(function, "amdgpu-git-ptr-high", MASK_32)
        is_merged = function.convention in ("amdgpu_gs", "amdgpu_hs") and generation >= processors.GFX9
        table = join_dwords(
            waves.read_register(8 if is_merged else 0),
            make_constant(environment.CODE_BASE >> 32 if high == MASK_32 else high),
        )
        return table + (16 if function.convention == "amdgpu_cs" else 0)

    def _load_data(self, waves: WaveState) -> None:
        program = self.program
        for symbol in program.symbols:
            address = get_data_address(symbol)
            waves.memory.preload_bytes(address - GOT_ENTRY_OFFSET, address.to_bytes(8, "little"))
            waves.memory.preload_bytes(address, bytes(program.listing.data.get(symbol.strip('"'), b"")))
        ring = get_setting(program, _SCRATCH_RING_REGISTERS)
        takes_pointers = any(argument.type.address_space == types.SCRATCH for argument in self.function.arguments)
        if ring is not None and not takes_pointers:
            unit = 256 if program.target.generation >= processors.GFX11 else 1024
            waves.scratch_size = (ring >> 12) * unit // program.target.wave_size

    def record_result(self, waves: WaveState) -> None:
        for piece in abi.assign_return_registers(self.function, self.program.target):
            for number in range(piece.first_register, piece.first_register + piece.register_count):
                value = waves.read_with_writer(number + (0 if piece.in_sgprs else FIRST_VGPR))
                # The receiving shader part rounds it to f16.
                if piece.packing == abi.PACK_F16_AS_F32:
                    half = floats.round_to_format(floats.bitcast_to_float(value.bits), floats.F16)
                    value = replace(value, bits=floats.bitcast_to_bits(half.astype(np.float32)))
                name = f"return {'s' if piece.in_sgprs else 'v'}{number}"
                waves.result.record_output(name, value, waves.exec)
                if self.analysis.has_wqm_outputs and not piece.in_sgprs:
                    waves.result.record_output(name + HELPER_LANE_SUFFIX, value, waves.running)
