"""Live ranges and register pressure after register allocation."""

from itertools import takewhile
from typing import NamedTuple

from irlower.mir.function import Block, Function, Inst
from irlower.mir.operands import VIRTUAL, Temp
from irlower.passes.liveness import Liveness


class LiveSegment(NamedTuple):
    """`temp` is live from after instruction `start` until its use at instruction `end`."""

    temp: Temp
    start: int
    end: int


class LiveRanges(NamedTuple):
    insts: list[Inst]  # indexed by the segments
    segments: list[LiveSegment]
    vgpr_pressure: list[int]  # live registers after each instruction
    sgpr_pressure: list[int]  # VCC included


def compute_live_ranges(function: Function) -> LiveRanges:
    liveness = Liveness(function)
    insts: list[Inst] = []
    segments: list[LiveSegment] = []
    last_segment_index: dict[Temp, int] = {}
    bypassing_edges = _BypassingEdges(liveness)
    for block in function.blocks:
        block_segments = _get_block_segments(block, len(insts), liveness)
        if block.index and not block.logical_preds:
            live_through = bypassing_edges.list_temps(block)
            block_segments += _create_block_segments(live_through, block_segments, len(insts), len(block.insts))
        for segment in block_segments:
            index = last_segment_index.get(segment.temp)
            if index is not None and segments[index].end >= segment.start:
                segments[index] = segments[index]._replace(end=segment.end)
            else:
                last_segment_index[segment.temp] = len(segments)
                segments.append(segment)
        insts += block.insts
        bypassing_edges.add_edges(block)
    segments = [segment for segment in segments if segment.start < segment.end]
    vgpr_pressure, sgpr_pressure = [
        _compute_pressure([segment for segment in segments if segment.temp.in_vgprs == in_vgprs], len(insts))
        for in_vgprs in (True, False)
    ]
    return LiveRanges(insts, segments, vgpr_pressure, sgpr_pressure)


def _get_block_segments(block: Block, first_index: int, liveness: Liveness) -> list[LiveSegment]:
    starts = dict.fromkeys(liveness.blocks[block.index].live_in, first_index)
    ends = dict(starts)
    for index, inst in enumerate(block.insts, first_index):
        if inst.op.name != "p_phi":  # phi operands are used at the end of the predecessors
            ends.update({source.temp: index for source in inst.srcs if source.kind == VIRTUAL})
        for result in inst.dsts:
            if result.kind == VIRTUAL:
                starts.setdefault(result.temp, index)
                ends[result.temp] = index
    ends.update(dict.fromkeys(liveness.blocks[block.index].live_out, first_index + len(block.insts)))
    return [LiveSegment(temp, start, ends[temp]) for temp, start in starts.items()]


class _BypassingEdges:
    """The logical edges that bypass a block which is only in the linear CFG, as the blocks are visited in order.

    `liveness` follows the logical CFG, so it does not report their temps as live in such a block.
    """

    def __init__(self, liveness: Liveness) -> None:
        self._liveness = liveness
        # By successor, and by register and size: the temp on the latest edge so far, and that edge's predecessor.
        self._temps: dict[Block, dict[tuple[int, int], tuple[int, Temp]]] = {}
        self._forward_succs: set[Block] = set()
        self._operand_indices: dict[Block, dict[Block, int]] = {}

    def add_edges(self, pred: Block) -> None:
        self._forward_succs.discard(pred)
        for succ in pred.logical_succs:
            if succ not in self._operand_indices:
                self._operand_indices[succ] = {block: index for index, block in enumerate(succ.logical_preds)}
            phis = takewhile(lambda inst: inst.op.name == "p_phi", succ.insts)
            sources = [phi.srcs[self._operand_indices[succ][pred]] for phi in phis]
            temps = [
                *self._liveness.blocks[succ.index].live_in,
                *[each.temp for each in sources if each.kind == VIRTUAL],
            ]
            entries = {(temp.physical_register, temp.size): (pred.index, temp) for temp in reversed(temps)}
            self._temps.setdefault(succ, {}).update(reversed(entries.items()))
            if succ.index > pred.index:
                self._forward_succs.add(succ)

    def list_temps(self, block: Block) -> list[Temp]:
        """Return the temps that are live through `block`, those of the nearest edge first."""
        succs = sorted(self._forward_succs.union(block.linear_succs), key=lambda succ: succ.index)
        entries = [entry for succ in succs for entry in self._temps.get(succ, {}).values()]
        return [temp for _, temp in sorted(entries, key=lambda entry: -entry[0])]


def _create_block_segments(
    temps: list[Temp], segments: list[LiveSegment], first_index: int, inst_count: int
) -> list[LiveSegment]:
    """A register may hold different temps for different lanes; only the first of them is shown."""
    occupied = {segment.temp.physical_register + half for segment in segments for half in range(segment.temp.size)}
    added = []
    for temp in temps:
        halves = range(temp.physical_register, temp.physical_register + temp.size)
        if occupied.isdisjoint(halves):
            occupied.update(halves)
            added.append(LiveSegment(temp, first_index, first_index + inst_count))
    return added


def _compute_pressure(segments: list[LiveSegment], inst_count: int) -> list[int]:
    """Return the live register count after each instruction. Two halves of one register count once."""
    events: list[list[tuple[int, int]]] = [[] for _ in range(inst_count + 1)]
    for temp, start, end in segments:
        for register in range(temp.physical_register // 2, (temp.physical_register + temp.size + 1) // 2):
            events[start].append((register, 1))
            events[end].append((register, -1))
    occupant_counts: dict[int, int] = {}
    counts = []
    for changes in events[:inst_count]:
        for register, delta in changes:
            occupant_counts[register] = occupant_counts.get(register, 0) + delta
            if not occupant_counts[register]:
                del occupant_counts[register]
        counts.append(len(occupant_counts))
    return counts
