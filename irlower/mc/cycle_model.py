"""A cycle model of one wave. It models no other waves or caches, and the latencies are those of `target.scheduling`.

It is for comparing two listings, not for predicting frame time.
"""

from collections import defaultdict, deque

from irlower.mc.instruction_parser import Instruction, Statement, parse_integer
from irlower.mc.layouts import get_format_layout
from irlower.target import counters, instructions as isa, processors, scheduling
from irlower.target.instructions import OpcodeInfo
from irlower.target.scheduling import TimingClass
from irlower.target.subtarget import Target

# va_vdst counts the pending VALU results, and is modelled as an extra counter.
_ALU_COUNTER = counters.COUNTER_COUNT
_ALU_COUNTER_MAXIMUM = 15
_COUNTERS_BY_MODIFIER = {
    "vmcnt": counters.LOAD_COUNTER,
    "lgkmcnt": counters.LDS_COUNTER,
    **dict.fromkeys(("expcnt", "wait_exp"), counters.EXPORT_COUNTER),
    **dict.fromkeys(("va_vdst", "depctr_va_vdst", "wait_vdst", "wait_va_vdst"), _ALU_COUNTER),
}
_PAIRED_WAITS = {"s_wait_loadcnt_dscnt": counters.LOAD_COUNTER, "s_wait_storecnt_dscnt": counters.STORE_COUNTER}


def estimate_cycles(statements: list[Statement], target: Target) -> int:
    """Return the static estimate: each of `statements` executes once, and no branch is taken."""
    return estimate_path_cycles(statements, [range(len(statements))], target)


def estimate_statement_cycles(statements: list[Statement], target: Target) -> list[int]:
    """Return the part of `estimate_cycles` that each of `statements` adds, stalls included."""
    wave, cycle_counts = _WaveTimingModel(target), []
    for statement in statements:
        start_cycle = wave.cycle
        if not statement.is_hint:
            wave.execute_statement(statement)
        cycle_counts.append(wave.cycle - start_cycle)
    return cycle_counts


def estimate_path_cycles(statements: list[Statement], path: list[range], target: Target) -> int:
    """Return the cycle count until the last instruction of `path`, a list of index ranges in `statements`, issues."""
    wave, next_index = _WaveTimingModel(target), 0
    for block in path:
        wave.cycle += scheduling.TAKEN_BRANCH_LATENCY * (block.start != next_index)
        next_index = block.stop
        for statement in statements[block.start : block.stop]:
            if not statement.is_hint:
                wave.execute_statement(statement)
    return wave.cycle


def check_statement(statement: Statement, target: Target) -> None:
    """Raise `AssemblySyntaxError` if the model cannot execute `statement`."""
    _WaveTimingModel(target).execute_statement(statement)


class _WaveTimingModel:
    def __init__(self, target: Target) -> None:
        self.target = target
        self.counters = counters.get_wait_counters(target)
        self.cycle = 0
        self.ready_cycles: dict[int, int] = {}  # ALU results, by register
        self.pending_events: dict[int, deque[int]] = defaultdict(deque)  # completion cycles, by counter
        self.trans_ready_cycle = 0

    def execute_statement(self, statement: Statement) -> None:
        first = statement.instructions[0]
        op = first.get_op(self.target)
        for counter, max_pending in _parse_waits(first, op, self.target):
            self._wait_for_counter(counter, max_pending)
        events = self._get_memory_events(op)
        results, sources = [], []
        for instruction in statement.instructions:
            component_op = instruction.get_op(self.target)
            result_count = 0 if events else len(component_op.results)
            read_operands = instruction.operands[0 if component_op.tied >= 0 else result_count :]
            results += [register for operand in instruction.operands[:result_count] for register in operand.registers]
            sources += [register for operand in read_operands for register in operand.registers]
        self.cycle = max([self.cycle, *(self.ready_cycles.get(source, 0) for source in sources)])
        for counter, latency in events:
            self._wait_for_counter(counter, self.counters.max_values[counter] - 1)  # a full counter stalls
            self.pending_events[counter].append(self.cycle + latency)
        self._issue_instruction(first, op, results)

    def _wait_for_counter(self, counter: int, max_pending: int) -> None:
        events = self.pending_events[counter]
        while len(events) > max(max_pending, 0):
            self.cycle = max(self.cycle, events.popleft())

    def _issue_instruction(self, instruction: Instruction, op: OpcodeInfo, results: list[int]) -> None:
        issue_cycles, latency = scheduling.get_timing(_get_timing_class(op, self.target), self.target)
        if self.target.generation >= processors.GFX10:
            latency += scheduling.DPP_LATENCY * instruction.mnemonic.endswith("_dpp")
            if op.traits & isa.TRANS:
                self.cycle = max(self.cycle, self.trans_ready_cycle)
                self.trans_ready_cycle = self.cycle + scheduling.TRANS_ISSUE_INTERVAL * issue_cycles
        self.ready_cycles.update(dict.fromkeys(results, self.cycle + latency))
        if op.unit == isa.VALU:
            self.pending_events[_ALU_COUNTER].append(self.cycle + latency)
        self.cycle += issue_cycles * (1 + instruction.get_immediate() if op.name == "s_nop" else 1)

    def _get_memory_events(self, op: OpcodeInfo) -> list[tuple[int, int]]:
        """Return (counter, latency) for each counter that `op` increments."""
        if op.unit == isa.VMEM:
            counter = self.counters.sample_counter if op.traits & isa.SAMPLES else counters.LOAD_COUNTER
            counter = self.counters.store_counter if op.traits & isa.STORES and not op.results else counter
            return [(counter, op.latency)] + [(counters.LDS_COUNTER, scheduling.LDS_LATENCY)] * (op.format == "FLAT")
        counters_by_unit = {
            isa.SMEM: self.counters.smem_counter,
            isa.DS: counters.LDS_COUNTER,
            isa.LDSDIR: counters.EXPORT_COUNTER,
            isa.EXPORT: counters.EXPORT_COUNTER,
        }
        return [(counters_by_unit[op.unit], op.latency)] if op.unit in counters_by_unit else []


def _get_timing_class(op: OpcodeInfo, target: Target) -> TimingClass:
    is_slow_fma = op.name == "v_fma_f32" and not target.has_feature("fast_fma")
    if is_slow_fma or (op.name.startswith("v_cvt_") and target.generation < processors.GFX10):
        return TimingClass.QUARTER_RATE
    return TimingClass.BRANCH if op.unit == isa.CONTROL and op.traits & isa.BRANCH else op.timing_class


def _parse_waits(instruction: Instruction, op: OpcodeInfo, target: Target) -> list[tuple[int, int]]:
    """Return (counter, maximum pending events) for each counter that `instruction` waits on."""
    if op.name in counters.COUNTER_BY_WAIT_OP:
        return [(counters.COUNTER_BY_WAIT_OP[op.name], instruction.get_immediate())]
    if op.name in _PAIRED_WAITS:
        upper, lower = divmod(instruction.get_immediate(), 1 << counters.LOADCNT_SHIFT)
        return [(_PAIRED_WAITS[op.name], upper), (counters.LDS_COUNTER, lower)]
    values = {name: parse_integer(text) for name, text in instruction.modifiers if name in _COUNTERS_BY_MODIFIER}
    if instruction.operands and op.name in ("s_waitcnt", "s_waitcnt_depctr"):  # all counters as one number
        fields = get_format_layout(op.name, target.generation).fields
        names = fields.keys() & _COUNTERS_BY_MODIFIER.keys()
        values = {name: fields[name].unpack_value(instruction.get_immediate()) for name in names}
    waits = [(_COUNTERS_BY_MODIFIER[name], value) for name, value in values.items()]
    return [wait for wait in waits if wait != (_ALU_COUNTER, _ALU_COUNTER_MAXIMUM)]
