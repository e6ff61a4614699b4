"""A top-down list scheduler: each cycle, it issues the ready instruction with the highest priority.

Priority is critical path length, so loads and their operands go first, subject to register
pressure. Instructions that lead to a VMEM load may use all registers of the target occupancy. The
others get slightly more than the original order needs, and are deferred to hide load latency.
"""

from typing import Final, final

from irlower.mir.function import Block, ExecMode, Function, Inst
from irlower.mir.operands import M0, VIRTUAL
from irlower.mir.vopd import supports_vopd
from irlower.passes.liveness import Liveness
from irlower.passes.parity import ParityClasses
from irlower.passes.schedule.dag import ScheduleDag, ScheduleUnit
from irlower.passes.schedule.pairing import VopdComponent, can_accumulate, may_form_vopd, needs_accumulator, plan_pair
from irlower.target import instructions as isa, processors, scheduling

_MAX_REGION_SIZE: Final = 1024  # longer blocks are split, which keeps the cost linear
_MAX_CANDIDATES: Final = 48  # ready instructions examined per selection
_INFINITY: Final = 1 << 20  # the use count of a live-out temp; also a cycle count
_HIGH_PRIORITY: Final = 1 << 24  # exceeds any critical path length
_SGPR_MARGIN: Final = 16  # for alignment, and for masks that later passes create
_MAX_SGPR_PRESSURE: Final = 74  # above it, 16-dword tuples often fragment the file
_TRANS_WINDOW: Final = 6  # in VALU instructions
_MODE_SWITCH_CYCLES: Final = 6
_MAX_SMEM_STALL_CYCLES: Final = 2  # filling such a stall would delay critical scalar loads
# Stall cycles accepted to save an issue slot, which another wave can then use: for a VOPD pair (one
# fewer if that delays the more critical instruction), and to avoid the TRANS-use workaround.
_MAX_VOPD_STALL_CYCLES: Final = scheduling.VALU_LATENCY - 1
_WORKAROUND_PENALTY_CYCLES: Final = scheduling.VALU_LATENCY
_VGPR_MARGIN: Final = 2  # for fragmentation by register tuples
_LONG_STALL_CYCLES: Final = 60  # only a VMEM wait is longer
# VGPRs allowed above the pressure of the original order: for loads, possibly at the cost of
# occupancy; for overlapping ALU chains, which is possible from gfx10; and for filling long stalls.
_VGPRS_FOR_LOADS: Final = 12
_VGPRS_FOR_LOADS_BEFORE_GFX10: Final = 8
_VGPRS_FOR_OVERLAP: Final = 12
_VGPRS_FOR_OVERLAP_ON_GFX10: Final = 1
_VGPRS_FOR_LONG_STALLS: Final = 7


def schedule_function(function: Function) -> None:
    """Schedule the instructions of each block.

    Requires: virtual registers.
    Ensures:  the same, with `is_vopd_candidate` on the first of each likely VOPD pair.
    Cost:     up to `_MAX_CANDIDATES` ready instructions examined per instruction.
    """
    liveness = Liveness(function)
    scheduler = _ListScheduler(function)
    peak_pressure = 0
    for block in function.blocks:
        peak_pressure = max(peak_pressure, scheduler.count_uses(block, liveness))
    scheduler.set_budgets(peak_pressure)
    for block in function.blocks:
        if len(block.insts) > 2:
            if len(function.blocks) > 1:
                scheduler.count_uses(block, liveness)
            scheduler.schedule_block(block)


@final
class _ListScheduler:
    def __init__(self, function: Function) -> None:
        target = function.target
        self.target = target
        self.max_vgprs = function.vgpr_limit
        self.producers: list[ScheduleUnit | None] = [None] * len(function.temps)
        self.function = function
        self.parities = ParityClasses(function) if supports_vopd(target) else None
        self.has_pipelined_alu = target.generation >= processors.GFX10
        self.has_trans_hazard = target.has_feature("trans_use_hazard")
        self.vgpr_limit = 0  # limits, budgets and pressure are in 16-bit units
        self.sgpr_limit = 2 * min(function.sgpr_limit - _SGPR_MARGIN, _MAX_SGPR_PRESSURE)
        self.vgpr_budget = 0
        self.stall_vgpr_budget = 0  # the budget during a long stall
        self.vgpr_pressure = 0
        self.sgpr_pressure = 0
        # What the budgets leave for the next instruction, or 0.
        self.free_vgpr_units = 0
        self.free_load_vgpr_units = 0
        self.free_sgpr_units = 0
        self.ready_queue: list[ScheduleUnit] = []  # highest priority first
        self.scheduled_insts: list[Inst] = []
        self.cycle = 0
        self.trans_ready_cycle = 0  # when the TRANS unit can accept another instruction
        self.valu_count = 0
        self.trans_count = 0
        self.completed_trans_count = 0  # TRANS results known to be complete
        self.smem_load_count = 0
        self.awaited_smem_count = 0
        self.smem_ready_cycle = 0  # when all issued SMEM loads have completed
        self.mode_key = 0  # strict mode and float mode of the last VALU instruction

    def schedule_block(self, block: Block) -> None:
        insts = block.insts
        start, end = 0, len(insts)
        while start < end and _is_block_prologue(insts[start]):
            start += 1
        while end > start and insts[end - 1].is_terminator:
            end -= 1
        self.scheduled_insts = insts[:start]
        while start < end:
            region_end = min(end, start + _MAX_REGION_SIZE)
            while region_end < end and insts[region_end].is_glued:
                region_end += 1
            self._schedule_region(ScheduleDag(insts[start:region_end], self.producers))
            start = region_end
        block.insts = self.scheduled_insts + insts[end:]

    def count_uses(self, block: Block, liveness: Liveness) -> int:
        """Set `Temp.remaining_uses`, and the register pressure after the phis of `block`.

        Return the peak VGPR pressure of the original order, in 16-bit units.
        """
        for temp in liveness.blocks[block.index].live_in:
            temp.remaining_uses = 0
        for inst in block.insts:
            for result in inst.dsts:
                if result.kind == VIRTUAL:
                    result.temp.remaining_uses = 0
        vgpr_units = sgpr_units = 0
        for temp in liveness.blocks[block.index].live_out:
            temp.remaining_uses = _INFINITY
            vgpr_units += temp.size if temp.in_vgprs else 0
            sgpr_units += 0 if temp.in_vgprs else temp.size
        peak_pressure = vgpr_units
        for inst in reversed(block.insts):
            if _is_block_prologue(inst):
                break
            for result in inst.dsts:
                if result.temp.remaining_uses and not result.temp.is_non_ssa:
                    vgpr_units -= result.size if result.in_vgprs else 0
                    sgpr_units -= 0 if result.in_vgprs else result.size
            for source in inst.srcs:
                if source.kind == VIRTUAL:
                    temp = source.temp
                    if not temp.remaining_uses:
                        vgpr_units += temp.size if temp.in_vgprs else 0
                        sgpr_units += 0 if temp.in_vgprs else temp.size
                    temp.remaining_uses += 1
            peak_pressure = max(peak_pressure, vgpr_units)
        self.vgpr_pressure, self.sgpr_pressure = vgpr_units, sgpr_units
        return peak_pressure

    def set_budgets(self, peak_pressure: int) -> None:
        """Derive the budgets from `peak_pressure` in the original order. Loads get headroom above
        it, rounded up to the VGPR limit of the resulting occupancy.
        """
        target = self.target
        headroom = _VGPRS_FOR_LOADS if self.has_pipelined_alu else _VGPRS_FOR_LOADS_BEFORE_GFX10
        occupancy = target.get_occupancy(min(peak_pressure // 2 + headroom, self.max_vgprs))
        self.vgpr_limit = 2 * (target.get_max_vgprs(occupancy) - _VGPR_MARGIN)
        overlap = _VGPRS_FOR_OVERLAP_ON_GFX10 if self.has_pipelined_alu else 0
        overlap = _VGPRS_FOR_OVERLAP if target.generation >= processors.GFX11 else overlap
        self.vgpr_budget = min(peak_pressure + 2 * overlap, self.vgpr_limit)
        self.stall_vgpr_budget = min(self.vgpr_budget + 2 * _VGPRS_FOR_LONG_STALLS, self.vgpr_limit)

    def _schedule_region(self, dag: ScheduleDag) -> None:
        nodes = dag.nodes
        self._compute_priorities(nodes)
        for node in nodes:
            inst = node.inst
            if inst.op.unit == isa.VALU:
                is_strict = inst.mode is not ExecMode.ANY and inst.mode is not ExecMode.WQM
                node.mode_key = inst.float_mode << 3 | (inst.mode.value if is_strict else 0)
                node.may_form_vopd = self.parities is not None and may_form_vopd(inst)
                node.needs_accumulator = node.may_form_vopd and needs_accumulator(inst)
            node.queue_key = node.priority * 4096 - node.index
            if not node.unscheduled_pred_count:
                self.ready_queue.insert(self._find_queue_index(node), node)
        oldest_index = 0
        while self.ready_queue:
            while nodes[oldest_index].is_scheduled:
                oldest_index += 1
            self.free_vgpr_units = max(self.vgpr_budget - self.vgpr_pressure, 0)
            self.free_load_vgpr_units = max(self.vgpr_limit - self.vgpr_pressure, 0)
            self.free_sgpr_units = max(self.sgpr_limit - self.sgpr_pressure, 0)
            node = self._pick_node(nodes[oldest_index], self.free_vgpr_units)
            paired_node = self._find_vopd_candidate(node)
            if paired_node is None and self._is_pairable(node):
                critical_node = self._find_stalled_critical_node(node)
                if critical_node is not None:
                    node, paired_node = critical_node, self._find_vopd_candidate(critical_node)
            self._issue_node(dag, node, paired_node)

    def _find_queue_index(self, node: ScheduleUnit) -> int:
        """Return the index in `ready_queue` at which `node` is or belongs. `bisect` is slower, for its key function."""
        low, high = 0, len(self.ready_queue)
        while low < high:
            middle = (low + high) >> 1
            if self.ready_queue[middle].queue_key > node.queue_key:
                low = middle + 1
            else:
                high = middle
        return low

    def _is_pairable(self, node: ScheduleUnit) -> bool:
        return node.may_form_vopd and (not node.needs_accumulator or can_accumulate(node.inst))

    def _find_stalled_critical_node(self, filler: ScheduleUnit) -> ScheduleUnit | None:
        """Return a more critical node to issue instead of `filler`, which may then pair with a later one."""
        for index, node in enumerate(self.ready_queue):
            if node.priority <= filler.priority or index == _MAX_CANDIDATES:
                return None
            is_within_budget = self._is_within_register_budget(node, self.free_vgpr_units)
            if is_within_budget and self._get_stall_cycles(node) <= _MAX_VOPD_STALL_CYCLES:
                return node
        return None

    def _compute_priorities(self, nodes: list[ScheduleUnit]) -> None:
        for node in reversed(nodes):
            unit = node.inst.op.unit
            if unit == isa.PSEUDO and node.inst.op.name == "p_collect":
                if any(source.kind != VIRTUAL for source in node.inst.srcs):
                    # It is lowered to moves.
                    node.latency = scheduling.VALU_LATENCY if node.defined_vgpr_units else scheduling.SALU_LATENCY
            max_height = 0
            node.is_load_critical = unit == isa.VMEM and bool(node.data_successors)
            feeds_scalar_load = unit == isa.SMEM
            for user in node.data_successors:
                max_height = max(max_height, user.height)
                feeds_scalar_load = feeds_scalar_load or (user.priority >= _HIGH_PRIORITY and unit < isa.VALU)
                node.is_load_critical = node.is_load_critical or user.is_load_critical
            node.height = max_height + node.latency
            if node.order_successors is not None:
                for successor in node.order_successors:
                    node.height = max(node.height, successor.height + 1)
                    node.is_load_critical = node.is_load_critical or successor.is_load_critical
            if unit == isa.EXPORT:
                node.priority = -_HIGH_PRIORITY  # reusing its source registers would need a wait
            elif node.inst.result.register == M0:  # this frees the argument register that it copies
                node.priority = 2 * _HIGH_PRIORITY
            elif feeds_scalar_load:  # so that one wait covers all scalar loads
                node.priority = _HIGH_PRIORITY + node.height
            elif self.has_pipelined_alu:
                node.priority = node.height
            else:  # interleaving gains nothing, so complete one address at a time
                node.priority = 1 + node.height // scheduling.VMEM_LATENCY if node.is_load_critical else 0

    def _pick_node(self, oldest: ScheduleUnit, free_vgpr_units: int) -> ScheduleUnit:
        """Pick the next node within the budget. `oldest` is always eligible, so the fallback is the original order."""
        best = oldest
        min_stall = _INFINITY + 1
        for index, node in enumerate(self.ready_queue):
            if index == _MAX_CANDIDATES:
                break
            if min_stall <= _LONG_STALL_CYCLES and best.is_load_critical and not node.is_load_critical:
                continue  # it would add pressure and delay the load, whose latency can hide it
            if node is not oldest and not self._is_within_register_budget(node, free_vgpr_units):
                continue
            stall = self._get_stall_cycles(node)
            if stall < min_stall:
                if stall <= (_MAX_SMEM_STALL_CYCLES if node.priority >= _HIGH_PRIORITY else 0):
                    return node
                best, min_stall = node, stall
        if _LONG_STALL_CYCLES < min_stall < _INFINITY and free_vgpr_units < self.stall_vgpr_budget - self.vgpr_pressure:
            return self._pick_node(oldest, self.stall_vgpr_budget - self.vgpr_pressure)
        return best

    def _get_stall_cycles(self, node: ScheduleUnit) -> int:
        """Return the number of stall cycles if `node` issues next."""
        op = node.inst.op
        start = node.ready_cycle
        if node.smem_load_index >= self.awaited_smem_count:  # SMEM loads return out of order
            start = max(start, self.smem_ready_cycle)
        stall = start - self.cycle
        if op.unit == isa.VALU:
            if op.traits & isa.TRANS:
                stall = max(stall, self.trans_ready_cycle - self.cycle)
            if node.trans_index >= self.completed_trans_count and self._has_trans_use_hazard(node):
                stall = max(stall, self._get_valu_drain_cycle() - self.cycle) + _WORKAROUND_PENALTY_CYCLES
            if node.mode_key != self.mode_key:
                stall = max(stall, _MODE_SWITCH_CYCLES)
        elif op.unit == isa.EXPORT:
            return _INFINITY
        return stall

    def _has_trans_use_hazard(self, node: ScheduleUnit) -> bool:
        is_recent = self.valu_count - node.trans_issue_position < _TRANS_WINDOW
        return is_recent and self.trans_count - node.trans_index <= 2

    def _get_valu_drain_cycle(self) -> int:
        """Return the cycle at which the TRANS-use workaround, a wait for all VALU results, would end."""
        last_trans_cycle = self.trans_ready_cycle - scheduling.TRANS_ISSUE_INTERVAL
        return max(self.cycle - 1 + scheduling.VALU_LATENCY, last_trans_cycle + scheduling.TRANS_LATENCY)

    def _is_within_register_budget(self, node: ScheduleUnit, free_vgpr_units: int) -> bool:
        if node.vgpr_delta > (self.free_load_vgpr_units if node.is_load_critical else free_vgpr_units):
            return False
        return node.sgpr_delta <= self.free_sgpr_units

    def _find_vopd_candidate(self, first: ScheduleUnit) -> ScheduleUnit | None:
        parities = self.parities
        if parities is None or not self._is_pairable(first):
            return None
        max_stall = max(self._get_stall_cycles(first), 0) + _MAX_VOPD_STALL_CYCLES
        for index, node in enumerate(self.ready_queue):
            if index == _MAX_CANDIDATES:
                break
            if not node.may_form_vopd or node is first or node.glued_before is not None:
                continue
            if (
                self._is_within_register_budget(node, self.free_vgpr_units)
                and self._is_pairable(node)
                and self._get_stall_cycles(node) <= max_stall - (node.height < first.height)
            ):
                x = VopdComponent(self.function, first.inst, can_accumulate(first.inst))
                y = VopdComponent(self.function, node.inst, can_accumulate(node.inst))
                if plan_pair(self.function, x, y, parities):
                    return node
        return None

    def _issue_node(self, dag: ScheduleDag, node: ScheduleUnit, paired_node: ScheduleUnit | None) -> None:
        self._advance_until_ready(node)
        if paired_node is not None:
            self._advance_until_ready(paired_node)
            node.inst.is_vopd_candidate = True
        op = node.inst.op
        if op.unit == isa.VALU:
            self.valu_count += 1
            self.mode_key = node.mode_key
            if op.traits & isa.TRANS:
                interval = scheduling.TRANS_ISSUE_INTERVAL * op.issue_cycles
                self.trans_ready_cycle = self.cycle + interval if self.has_pipelined_alu else 0
                self.trans_count += 1
        elif op.unit == isa.SMEM:
            self.smem_load_count += 1
            self.smem_ready_cycle = self.cycle + op.latency
        elif op.unit == isa.VMEM or op.unit == isa.DS:
            self.completed_trans_count = self.trans_count
        self._commit_node(dag, node)
        if paired_node is not None:
            self._commit_node(dag, paired_node)
        self.vgpr_budget = max(self.vgpr_budget, min(self.vgpr_pressure, self.vgpr_limit))
        self.cycle += op.issue_cycles

    def _advance_until_ready(self, node: ScheduleUnit) -> None:
        self.cycle = max(self.cycle, node.ready_cycle)
        op = node.inst.op
        if op.unit == isa.PSEUDO:
            return
        if node.smem_load_index >= self.awaited_smem_count:
            self.cycle = max(self.cycle, self.smem_ready_cycle) + 1
            self.awaited_smem_count = self.smem_load_count
        if op.unit == isa.VALU:
            if op.traits & isa.TRANS:
                self.cycle = max(self.cycle, self.trans_ready_cycle)
            if node.trans_index >= self.completed_trans_count and self._has_trans_use_hazard(node):
                self.cycle = self._get_valu_drain_cycle() + 1
                self.completed_trans_count = self.trans_count

    def _commit_node(self, dag: ScheduleDag, node: ScheduleUnit) -> None:
        inst = node.inst
        node.is_scheduled = True
        self.ready_queue.pop(0 if self.ready_queue[0] is node else self._find_queue_index(node))
        if node.glued_before is not None:
            self.scheduled_insts += node.glued_before
            self.cycle += len(node.glued_before)
        self.scheduled_insts.append(inst)
        self.vgpr_pressure += node.defined_vgpr_units
        self.sgpr_pressure += node.defined_sgpr_units
        for source in node.sources:
            if source.kind == VIRTUAL:
                dag.release_use(node, source.temp)
                if not source.temp.remaining_uses:
                    self._decrease_pressure(source.in_vgprs, source.temp.size)
        for result in inst.dsts:
            if not result.temp.remaining_uses and result.kind == VIRTUAL:
                self._decrease_pressure(result.in_vgprs, result.size)
        unit = inst.op.unit
        result_cycle = self.cycle + node.latency
        for user in node.data_successors:
            user.ready_cycle = max(user.ready_cycle, result_cycle)
            if unit == isa.SMEM or unit == isa.PSEUDO:
                load_index = self.smem_load_count - 1 if unit == isa.SMEM else node.smem_load_index
                user.smem_load_index = max(user.smem_load_index, load_index)
            elif self.has_trans_hazard and inst.op.traits & isa.TRANS:
                user.trans_issue_position, user.trans_index = self.valu_count, self.trans_count - 1
            self._release_successor(user)
        if node.order_successors is not None:
            for successor in node.order_successors:
                self._release_successor(successor)

    def _decrease_pressure(self, in_vgprs: bool, size: int) -> None:
        if in_vgprs:
            self.vgpr_pressure -= size
        else:
            self.sgpr_pressure -= size

    def _release_successor(self, node: ScheduleUnit) -> None:
        node.unscheduled_pred_count -= 1
        if not node.unscheduled_pred_count:
            self.ready_queue.insert(self._find_queue_index(node), node)


def _is_block_prologue(inst: Inst) -> bool:
    return inst.op.unit == isa.PSEUDO and (inst.op.traits & isa.PHI != 0 or inst.op.name == "p_start")
