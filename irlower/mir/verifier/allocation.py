"""Checks a register allocation by symbolic execution.

The state records which values each 16-bit register unit may hold, and which values may have been
clobbered. Reading a clobbered value is an error. The only input from the allocator is each temp's
`physical_register`, so the check is independent of its liveness analysis.

The analysis runs twice: on the linear CFG for SGPRs and whole-wave VGPRs, and on the logical CFG
for the other VGPRs. Every write clobbers in both runs.
"""

from typing import Final, final

from irlower.mir import operands
from irlower.mir.function import Block, ExecMode, Function, Inst
from irlower.mir.loops import LoopInfo
from irlower.mir.operands import EXEC, FIRST_VGPR, PHYSICAL, UNDEFINED, VIRTUAL, Operand, Temp
from irlower.mir.printer import print_inst
from irlower.mir.verifier.errors import VerifierError
from irlower.target import instructions as isa

_COPY_OPCODES: Final = ("p_copy", "p_collect", "p_split")


def check_allocation(function: Function) -> None:
    program = _SymbolicProgram(function)
    _run_dataflow(program, is_linear_cfg=True)
    _run_dataflow(program, is_linear_cfg=False)


@final
class _SymbolicValue:
    """One 16-bit unit of a temp, which is valid only in its assigned register `unit`."""

    def __init__(self, temp: Temp, unit: int) -> None:
        self.temp = temp
        self.unit = temp.physical_register + unit
        self.copy_root = self  # values with the same root do not clobber each other
        # The range of blocks in which the value is tracked. Dropping it elsewhere keeps the state
        # small and separates loop iterations.
        self.first_block = -2
        self.last_block = -1


@final
class _InstEffects:
    """The effects of an instruction, or of an edge's phi copies, applied in attribute order."""

    def __init__(self, inst: Inst) -> None:
        self.inst = inst
        self.reads: list[tuple[_SymbolicValue, Inst]] = []
        self.writes: dict[int, _SymbolicValue | None] = {}  # register unit: the value copied to it
        # Units whose copy source is the unit itself.
        self.identity_copies: dict[int, _SymbolicValue] = {}
        self.defines: list[_SymbolicValue] = []
        self.undefines: list[_SymbolicValue] = []


@final
class _SymbolicProgram:
    """A function reduced to the `_InstEffects` of each block."""

    def __init__(self, function: Function) -> None:
        self.function = function
        self.values: dict[Temp, list[_SymbolicValue]] = {}
        # From the end of a predecessor to the phi, the phi's register holds the incoming value.
        self.phi_incoming: dict[Temp, list[_SymbolicValue]] = {}
        # Per block: the VGPR units that it also writes in inactive lanes, each with the writing instruction.
        self.whole_wave_writes: dict[Block, dict[int, Inst]] = {}
        self.block_effects = [self._build_block_effects(block) for block in function.blocks]
        self.loop_info = LoopInfo(function)
        self._compute_block_ranges()

    def _get_values(self, operand: Operand, is_incoming: bool = False) -> list[_SymbolicValue | None]:
        if operand.kind != VIRTUAL:
            return [None] * operand.size
        temp = operand.temp
        table = self.phi_incoming if is_incoming else self.values
        if temp not in table:
            table[temp] = [_SymbolicValue(temp, unit) for unit in range(temp.size)]
        return list(table[temp][operand.offset : operand.offset + operand.size])

    def _build_block_effects(self, block: Block) -> list[_InstEffects]:
        block_effects = [self._build_effects(inst, block) for inst in block.insts]
        phis = [
            (inst, index)
            for successor in block.logical_succs
            for index, predecessor in enumerate(successor.logical_preds)
            for inst in (successor.insts if predecessor is block else [])
            if inst.op.name == "p_phi"
        ]
        if phis:
            effects = _InstEffects(phis[0][0])
            for phi, index in phis:
                self._add_parallel_copy(effects, phi, [phi.srcs[index]], block)
            branches = [inst for inst in block.insts if inst.op.traits & isa.BRANCH]
            block_effects.insert(len(block_effects) - len(branches), effects)
        return block_effects

    def _build_effects(self, inst: Inst, block: Block) -> _InstEffects:
        effects = _InstEffects(inst)
        name = inst.op.name
        if name in _COPY_OPCODES:
            self._add_parallel_copy(effects, inst, inst.srcs, block)
            return effects
        for source in inst.dsts if name == "p_phi" else inst.srcs:
            values = self._get_values(source, name == "p_phi")
            effects.reads += [(value, inst) for value in values if value is not None]
        for index, result in enumerate(inst.dsts):
            values = self._get_values(result)
            defined = effects.undefines if name == "p_undef" else effects.defines
            defined += [value for value in values if value is not None]
            if name != "p_undef" and name != "p_phi":
                for unit in self._get_written_units(inst, index):
                    self._add_write(effects, unit, None, inst, result, block)
        return effects

    def _get_written_units(self, inst: Inst, index: int) -> range:
        """Return the units that result `index` writes. Only some 16-bit ALU results preserve the other half."""
        result, op = inst.dsts[index], inst.op
        first = result.get_first_unit()
        is_16_bit = op.unit == isa.VALU and op.results[index].size == 1
        preserves_other_half = is_16_bit and self.function.target.has_feature("keeps_other_half")
        if op.unit == isa.PSEUDO or first & 1 or preserves_other_half:
            return range(first, first + result.size)
        return range(first, first + result.size + result.size % 2)

    def _add_parallel_copy(self, effects: _InstEffects, inst: Inst, sources: list[Operand], block: Block) -> None:
        """Add a parallel copy to `effects`. Identity copies and undefined sources write nothing."""
        is_phi = inst.op.name == "p_phi"
        units = [(source, unit) for source in sources for unit in range(source.size)]
        source_values = [value for source in sources for value in self._get_values(source)]
        effects.reads += [(value, inst) for value in source_values if value is not None]
        unit_index = 0
        for result in inst.dsts:
            for offset, value in enumerate(self._get_values(result, is_phi)):
                (source, unit), copied = units[unit_index], source_values[unit_index]
                unit_index += 1
                if source.kind == UNDEFINED:
                    effects.undefines += [] if value is None else [value]
                    continue
                if not _is_value_preserving_copy(source, result):
                    copied = None
                if value is not None:
                    effects.defines.append(value)
                    if copied is not None and not is_phi and not value.temp.is_non_ssa:
                        value.copy_root = copied.copy_root
                result_unit = result.get_first_unit() + offset
                if source.kind not in (VIRTUAL, PHYSICAL) or source.get_first_unit() + unit != result_unit:
                    self._add_write(effects, result_unit, copied, inst, result, block)
                elif copied is not None:
                    effects.identity_copies[result_unit] = copied.copy_root
                if (
                    result_unit in effects.identity_copies
                    and effects.writes.get(result_unit, effects.identity_copies[result_unit])
                    is not effects.identity_copies[result_unit]
                ):
                    raise VerifierError(f"two results share {_format_unit(result_unit)}", inst)

    def _add_write(
        self, effects: _InstEffects, unit: int, copied: _SymbolicValue | None, inst: Inst, result: Operand, block: Block
    ) -> None:
        written = None if copied is None else copied.copy_root
        is_duplicate = unit in effects.writes and (written is None or effects.writes[unit] is not written)
        if is_duplicate and result.register != operands.NULL:
            raise VerifierError(f"two results share {_format_unit(unit)}", inst)
        effects.writes[unit] = written
        is_strict = inst.mode == ExecMode.STRICT_WQM or inst.mode == ExecMode.WHOLE_WAVE
        is_whole_wave = result.temp.whole_wave or is_strict or inst.op.unit == isa.LDSDIR
        if is_whole_wave and unit >= 2 * FIRST_VGPR and (block.is_divergent or not block.logical_preds):
            self.whole_wave_writes.setdefault(block, {})[unit] = inst

    def _compute_block_ranges(self) -> None:
        referenced: list[_SymbolicValue] = []
        for index, block_effects in enumerate(self.block_effects):
            for effects in block_effects:
                # A non-SSA temp that is read before its first write may be carried by any loop.
                references = [(value, -1) for value, _ in effects.reads]
                for value, first in references + [
                    (defined_value, index) for defined_value in effects.defines + effects.undefines
                ]:
                    if value.last_block < 0:
                        value.first_block = first
                        referenced.append(value)
                    value.last_block = index
        for value in referenced:
            for loop in self.loop_info.get_enclosing_loops(value.last_block):
                if loop.header.index > value.first_block:
                    value.last_block = max(value.last_block, loop.last_index)

    def _get_loop_end(self, header: Block) -> int:
        return self.loop_info.get_enclosing_loops(header.index)[-1].last_index

    def is_tracked_on_edge(self, value: _SymbolicValue, block: Block, successor: Block) -> bool:
        if successor.index <= block.index and value.first_block >= successor.index:
            return value.last_block > self._get_loop_end(successor)
        return value.last_block >= successor.index

    def get_inactive_lane_writes(self, block: Block, successor: Block) -> dict[int, Inst]:
        """Return the whole-wave writes that may execute while lanes on this logical edge are inactive."""
        if not self.whole_wave_writes or not _may_deactivate_lanes(block, successor):
            return {}
        forward_indices = [other.index for other in block.linear_succs if other.index > block.index]
        first, last = min(forward_indices, default=block.index + 1), successor.index - 1
        if successor.index <= block.index:
            last = self._get_loop_end(successor)
        for loop in self.loop_info.get_enclosing_loops(block.index):
            if not loop.header.index <= successor.index <= loop.last_index:
                first = min(first, loop.header.index)  # the active lanes continue to iterate
        writes: dict[int, Inst] = {}
        for writer, units in self.whole_wave_writes.items():
            if first <= writer.index <= last:
                writes.update(units)
        return writes


def _format_unit(unit: int) -> str:
    return operands.format_register(unit >> 1, 1) + (".h" if unit & 1 else ".l")


def _is_value_preserving_copy(source: Operand, result: Operand) -> bool:
    """Return True if all copies of `source` to temps of the class of `result` are equal.

    A lane retains the value that an SGPR had when the lane exited a loop (temporal divergence), so
    copies between the linear and logical CFGs may differ.
    """
    is_same_cfg = source.temp.whole_wave == result.temp.whole_wave
    return source.kind == VIRTUAL and not source.temp.is_non_ssa and is_same_cfg


def _may_deactivate_lanes(block: Block, successor: Block) -> bool:
    """Return False if all active lanes take the edge from `block` to `successor` together."""
    if successor not in block.linear_succs or not set(block.linear_succs) <= set(block.logical_succs):
        return True
    return len(block.logical_succs) > 1 and any(
        inst.op.traits & isa.WRITES_EXEC or any(result.register == EXEC for result in inst.dsts) for inst in block.insts
    )


@final
class _CheckerState:
    def __init__(self) -> None:
        self.contents: dict[int, set[_SymbolicValue]] = {}  # by register unit
        self.clobbered: dict[_SymbolicValue, str | Inst] = {}  # with the clobbering instruction

    def clobber_unit(self, unit: int, written: _SymbolicValue | None, clobberer: str | Inst) -> None:
        for value in self.contents.pop(unit, ()):
            if value.copy_root is written:
                self.contents.setdefault(unit, set()).add(value)
            else:
                self.clobbered[value] = clobberer

    def apply_effects(self, effects: _InstEffects, is_linear_cfg: bool) -> None:
        for value, reader in effects.reads:
            clobberer = self.clobbered.get(value)
            if clobberer is not None:
                text = clobberer if isinstance(clobberer, str) else f"`{print_inst(clobberer)}`"
                unit_name = _format_unit(value.unit)
                raise VerifierError(f"{value.temp} is no longer in {unit_name}: {text} overwrote it", reader)
        for value in effects.undefines:
            self.clobbered.pop(value, None)
            self.contents.get(value.unit, set()).discard(value)
        defined = [value for value in effects.defines if value.temp.whole_wave == is_linear_cfg]
        for unit, written in effects.writes.items():
            self.clobber_unit(unit, written, effects.inst)
        for value in defined:
            self.clobbered.pop(value, None)
            self.contents.setdefault(value.unit, set()).add(value)

    def join_edge(self, other: _CheckerState, program: _SymbolicProgram, block: Block, successor: Block) -> bool:
        """Join `other` into this state along the edge to `successor`. Return True if the state changed."""
        changed = False
        for unit, values in other.contents.items():
            for value in values:
                if program.is_tracked_on_edge(value, block, successor):
                    unit_values = self.contents.setdefault(unit, set())
                    changed = changed or value not in unit_values
                    unit_values.add(value)
        for value, clobberer in other.clobbered.items():
            if value not in self.clobbered and program.is_tracked_on_edge(value, block, successor):
                self.clobbered[value] = clobberer
                changed = True
        return changed

    def copy(self) -> _CheckerState:
        state = _CheckerState()
        state.contents = {unit: values.copy() for unit, values in self.contents.items()}
        state.clobbered = self.clobbered.copy()
        return state


def _run_dataflow(program: _SymbolicProgram, *, is_linear_cfg: bool) -> None:
    blocks = program.function.blocks
    entry_states = {blocks[0]: _CheckerState()}
    worklist = {blocks[0]}
    while worklist:
        for block in blocks:
            if block not in worklist:
                continue
            worklist.remove(block)
            state = entry_states[block].copy()
            for effects in program.block_effects[block.index]:
                state.apply_effects(effects, is_linear_cfg)
            for successor in block.linear_succs if is_linear_cfg else block.logical_succs:
                edge_state = state if is_linear_cfg else _apply_inactive_lane_writes(state, program, block, successor)
                if successor not in entry_states:
                    entry_states[successor] = _CheckerState()
                    worklist.add(successor)
                if entry_states[successor].join_edge(edge_state, program, block, successor):
                    worklist.add(successor)


def _apply_inactive_lane_writes(
    state: _CheckerState, program: _SymbolicProgram, block: Block, successor: Block
) -> _CheckerState:
    writes = program.get_inactive_lane_writes(block, successor)
    state = state.copy() if writes else state
    for unit, inst in writes.items():
        if unit in state.contents:
            state.clobber_unit(unit, None, f"while lanes were inactive until {successor}, `{print_inst(inst)}`")
    return state
