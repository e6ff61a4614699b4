"""Inserts s_delay_alu, which lets the GPU issue from another wave during an ALU dependency.

It never changes a result. Without it, a dependent instruction issues immediately and stalls the
pipeline for every wave.
"""

from typing import Final, final

from irlower.mir.function import Block, Function, Inst
from irlower.mir.operands import REGISTER_COUNT, Operand
from irlower.passes.instruction_queries import is_valu_barrier
from irlower.target import instructions as isa

# A delay id is a base plus a distance, from 1 up to the maximum for that base.
_VALU_DEP: Final = 0
_MAX_VALU_DISTANCE: Final = 4
_TRANS_DEP: Final = 4
_MAX_TRANS_DISTANCE: Final = 3
_SALU_CYCLE: Final = 8
_MAX_SALU_CYCLES: Final = 3
_MAX_SKIP: Final = 5  # maximum distance from the instruction of id0 to that of id1
_MAX_LATENCY: Final = 16
_DELAY_REASON: Final = "a source is still in the ALU pipeline, and another wave can run in the meantime"


def insert_delays(function: Function) -> None:
    """Insert an s_delay_alu for each dependency on an ALU result that cannot be ready yet.

    Requires: the final instruction order, including clauses.
    Ensures:  no new hazard. At a join or loop header the delays serve the fallthrough edge:
              a taken branch outlasts the ALU latencies.
    Cost:     one traversal.
    """
    if function.target.has_feature("delay_alu"):
        inserter = _DelayInserter(function)
        for block in function.blocks:
            inserter.process_block(block)


@final
class _AluWrite:
    """The last ALU write of one register."""

    def __init__(self) -> None:
        self.ready_cycle = 0
        self.id_base = 0
        self.sequence_number = 0  # among the instructions with that base


_NO_WRITE: Final = _AluWrite()


@final
class _DelayInserter:
    def __init__(self, function: Function) -> None:
        self.function = function
        self.delay_op = function.ops.get_op("s_delay_alu")
        self.cycle = 0
        self.valu_count = 0  # issued VALU instructions, excluding TRANS
        self.trans_count = 0
        self.last_writes = [_NO_WRITE] * REGISTER_COUNT
        self.mergeable_delay: Inst | None = None  # the last delay, if its id1 is unused
        self.mergeable_index = 0  # index of the instruction that its id0 applies to

    def process_block(self, block: Block) -> None:
        if block.index and block not in self.function.blocks[block.index - 1].linear_succs:
            self.cycle += _MAX_LATENCY
        self.mergeable_delay = None
        output: list[Inst] = []
        for inst in block.insts:
            op = inst.op
            if op.unit == isa.VALU or op.unit == isa.SALU:
                for source in inst.srcs:
                    if source.dwords > 1 or (
                        source.dwords and self.last_writes[source.register].ready_cycle > self.cycle
                    ):
                        self.resolve_dependencies(inst, output)
                        break
                self.record_results(inst)
            elif op is self.delay_op:  # from an earlier run, so possibly stale
                continue
            elif is_valu_barrier(inst):
                self.cycle += _MAX_LATENCY
            self.cycle += op.issue_cycles
            output.append(inst)
        block.insts = output

    def record_results(self, inst: Inst) -> None:
        op = inst.op
        id_base, sequence_number = _SALU_CYCLE, 0
        if op.traits & isa.TRANS:
            self.trans_count += 1
            id_base, sequence_number = _TRANS_DEP, self.trans_count
        elif op.unit == isa.VALU:
            self.valu_count += 1
            id_base, sequence_number = _VALU_DEP, self.valu_count
        for result in inst.dsts:
            for register in range(result.register, result.register + result.dwords):
                write = self.last_writes[register]
                if write is _NO_WRITE:
                    write = self.last_writes[register] = _AluWrite()
                write.ready_cycle = self.cycle + op.latency
                write.id_base = id_base
                write.sequence_number = sequence_number

    def resolve_dependencies(self, inst: Inst, output: list[Inst]) -> None:
        """Delay `inst` for its most recent producer of each kind, since each kind completes in order."""
        valu_distance = _MAX_VALU_DISTANCE + 1
        trans_distance = _MAX_TRANS_DISTANCE + 1
        salu_cycles = 0
        issue_cycle = self.cycle
        for source in inst.srcs:
            for register in range(source.register, source.register + source.dwords):
                write = self.last_writes[register]
                if write.ready_cycle <= self.cycle:
                    continue
                issue_cycle = max(issue_cycle, write.ready_cycle)
                if write.id_base == _SALU_CYCLE:
                    salu_cycles = max(salu_cycles, min(write.ready_cycle - self.cycle, _MAX_SALU_CYCLES))
                elif inst.op.unit == isa.SALU or (not source.in_vgprs and _is_select_mask(inst, source)):
                    continue  # an SALU implicitly waits for a VALU's SGPR result, and v_cndmask gets its mask forwarded
                elif write.id_base == _VALU_DEP:
                    valu_distance = min(valu_distance, self.valu_count - write.sequence_number + 1)
                else:
                    trans_distance = min(trans_distance, self.trans_count - write.sequence_number + 1)
        self.cycle = issue_cycle
        # A delay has two ids. With three dependencies, the SALU one is the shortest and is omitted.
        first_id = _TRANS_DEP + trans_distance if trans_distance <= _MAX_TRANS_DISTANCE else 0
        second_id = _VALU_DEP + valu_distance if valu_distance <= _MAX_VALU_DISTANCE else 0
        if salu_cycles and not (first_id and second_id):
            first_id, second_id = first_id or second_id, _SALU_CYCLE + salu_cycles
        if first_id or second_id:
            self.emit_delay(inst, first_id or second_id, second_id if first_id else 0, output)

    def emit_delay(self, inst: Inst, first_id: int, second_id: int, output: list[Inst]) -> None:
        skip = len(output) - self.mergeable_index
        if self.mergeable_delay is not None and not second_id and skip <= _MAX_SKIP:
            self.mergeable_delay.fields[1] = skip
            self.mergeable_delay.fields[2] = first_id
            self.mergeable_delay = None
            return
        delay = Inst(self.delay_op, [], [], inst.origin, _DELAY_REASON)
        delay.fields = [first_id, 0, second_id]
        output.append(delay)
        self.mergeable_delay = None if second_id else delay
        self.mergeable_index = len(output)


def _is_select_mask(inst: Inst, source: Operand) -> bool:
    for component in inst.components or [inst]:
        if component.op.traits & isa.SELECT and source is component.srcs[2]:
            return True
    return False
