"""The dependency DAG of a scheduling region."""

from typing import final

from irlower.mir.function import ExecMode, Inst
from irlower.mir.operands import M0, VIRTUAL, Operand, Temp
from irlower.target import instructions as isa


@final
class ScheduleUnit:
    """A node of the DAG: one instruction, or a sequence of glued instructions."""

    def __init__(self, inst: Inst, index: int) -> None:
        self.inst = inst  # the last instruction of the sequence
        self.glued_before: list[Inst] | None = None
        self.index = index
        self.sources = inst.srcs  # of all its instructions
        self.data_successors: list[ScheduleUnit] = []
        # Ordering edges without a data dependency.
        self.order_successors: list[ScheduleUnit] | None = None
        self.unscheduled_pred_count = 0
        self.latency = inst.op.latency
        self.defined_vgpr_units = 0  # in 16-bit units
        self.defined_sgpr_units = 0
        # The defined units, less those of the sources of which it is the last unscheduled use.
        self.vgpr_delta = 0
        self.sgpr_delta = 0
        self.height = 0  # critical path length to the end of the region, in cycles
        self.priority = 0
        self.queue_key = 0  # orders by priority, and then by `index`
        self.is_load_critical = False  # a VMEM load, or a transitive predecessor of one
        self.ready_cycle = 0  # the cycle at which its operands are ready
        self.smem_load_index = -1  # the latest SMEM load that it reads, from 0
        self.trans_issue_position = -1  # VALU count at the issue of its latest TRANS operand
        self.trans_index = -1
        self.mode_key = 0  # its strict mode and float mode
        self.may_form_vopd = False
        self.needs_accumulator = False
        self.is_scheduled = False

    def glue_instruction(self, inst: Inst) -> None:
        if self.glued_before is None:
            self.glued_before, self.sources = [], self.sources.copy()
        self.glued_before.append(self.inst)
        self.sources += inst.srcs
        self.inst = inst
        self.latency = max(self.latency, inst.op.latency)

    def add_killed_source(self, temp: Temp) -> None:
        if temp.in_vgprs:
            self.vgpr_delta -= temp.size
        else:
            self.sgpr_delta -= temp.size

    def add_order_edge(self, predecessor: ScheduleUnit) -> None:
        if predecessor is not self:
            if predecessor.order_successors is None:
                predecessor.order_successors = []
            predecessor.order_successors.append(self)
            self.unscheduled_pred_count += 1


@final
class ScheduleDag:
    """`producers` is indexed by temp number, and is shared by all blocks."""

    def __init__(self, insts: list[Inst], producers: list[ScheduleUnit | None]) -> None:
        self.nodes: list[ScheduleUnit] = []
        self._producers = producers
        self._last_side_effect: ScheduleUnit | None = None
        self._last_barrier: ScheduleUnit | None = None  # a side effect that loads must not cross
        self._last_kill: ScheduleUnit | None = None
        self._last_m0_write: ScheduleUnit | None = None
        self._last_non_ssa_access: ScheduleUnit | None = None
        self._loads: list[ScheduleUnit] = []  # since the last barrier
        self._exec_dependent_nodes: list[ScheduleUnit] = []  # since the last kill
        self._wqm_nodes: list[ScheduleUnit] = []
        for inst in insts:
            self._add_instruction(inst)

    def release_use(self, node: ScheduleUnit, temp: Temp) -> None:
        """Record that one use of `temp` by `node` is scheduled.

        `user_number_sum` adds up `index + 1` over the unscheduled uses in the region, so it identifies the last one.
        """
        temp.remaining_uses -= 1
        temp.user_number_sum -= node.index + 1
        if temp.remaining_uses == 1 and temp.user_number_sum:
            self.nodes[temp.user_number_sum - 1].add_killed_source(temp)

    def _add_instruction(self, inst: Inst) -> None:
        op = inst.op
        if self.nodes and (inst.is_glued or (op.unit == isa.VMEM and _is_address_tuple(self.nodes[-1].inst, inst))):
            node = self.nodes[-1]
            node.glue_instruction(inst)
        else:
            node = ScheduleUnit(inst, len(self.nodes))
            self.nodes.append(node)
        for source in inst.srcs:
            if source.kind == VIRTUAL:
                self._add_use(node, source.temp)
        for result in inst.dsts:
            self._add_definition(node, result)
        depends_on_exec = inst.is_convergent or inst.mode is not ExecMode.ANY
        if op.unit > isa.VALU or op.traits & (isa.SIDE_EFFECTS | isa.READS_M0) or depends_on_exec:
            self._add_order_edges(node, inst)

    def _add_use(self, node: ScheduleUnit, temp: Temp) -> None:
        temp.user_number_sum += node.index + 1
        if temp.remaining_uses == 1:
            node.add_killed_source(temp)
        producer = self._producers[temp.number]
        if producer is not None and producer is not node and not producer.is_scheduled:
            producer.data_successors.append(node)
            node.unscheduled_pred_count += 1
        if temp.is_non_ssa:
            self._order_non_ssa_access(node)

    def _add_definition(self, node: ScheduleUnit, result: Operand) -> None:
        temp = result.temp
        if result.kind != VIRTUAL:
            self._last_m0_write = node if result.register == M0 else self._last_m0_write
        elif temp.is_non_ssa:
            self._order_non_ssa_access(node)
        else:
            self._producers[temp.number] = node
            if temp.in_vgprs:
                node.defined_vgpr_units += temp.size
                node.vgpr_delta += temp.size
            else:
                node.defined_sgpr_units += temp.size
                node.sgpr_delta += temp.size

    def _order_non_ssa_access(self, node: ScheduleUnit) -> None:
        if self._last_non_ssa_access is not None:
            node.add_order_edge(self._last_non_ssa_access)
        self._last_non_ssa_access = node

    def _add_order_edges(self, node: ScheduleUnit, inst: Inst) -> None:
        op = inst.op
        if (op.traits & isa.READS_M0 or op.unit == isa.DS) and self._last_m0_write is not None and not inst.is_glued:
            node.add_order_edge(self._last_m0_write)
        if inst.mode is ExecMode.WQM:
            self._wqm_nodes.append(node)
        elif inst.mode is ExecMode.EXACT or (inst.is_convergent and op.unit != isa.VMEM):
            # WQM ends after the last WQM instruction, and `inst` must execute after that.
            for predecessor in self._wqm_nodes:
                node.add_order_edge(predecessor)
            self._wqm_nodes = [node] if self._wqm_nodes else []
        if inst.is_convergent or inst.mode is not ExecMode.ANY:
            self._exec_dependent_nodes.append(node)
            if self._last_kill is not None and (inst.is_convergent or inst.mode is not ExecMode.WQM):
                node.add_order_edge(self._last_kill)
        if op.traits & isa.SIDE_EFFECTS or inst.is_volatile:
            self._order_side_effect(node, inst)
        elif op.unit == isa.VMEM or op.unit == isa.SMEM or op.unit == isa.DS or op.name == "lds_direct_load":
            self._loads.append(node)
            if self._last_barrier is not None:
                node.add_order_edge(self._last_barrier)

    def _order_side_effect(self, node: ScheduleUnit, inst: Inst) -> None:
        if self._last_side_effect is not None:
            node.add_order_edge(self._last_side_effect)
        self._last_side_effect = node
        if inst.op.unit == isa.EXPORT or inst.op.name == "p_live_mask":
            return
        for load in self._loads:
            node.add_order_edge(load)
        self._loads = []
        self._last_barrier = node
        if inst.op.name in ("p_kill", "p_demote", "p_exact"):
            for predecessor in self._exec_dependent_nodes:
                node.add_order_edge(predecessor)
            self._exec_dependent_nodes = []
            self._last_kill = node


def _is_address_tuple(previous: Inst, inst: Inst) -> bool:
    """Return True if `previous` builds the address tuple of `inst`. Gluing them lets addresses reuse registers."""
    if previous.op.name != "p_collect" or previous.is_glued:
        return False
    address_tuple = previous.result
    return address_tuple.in_vgprs and address_tuple.temp.use_count == 1 and address_tuple in inst.srcs
