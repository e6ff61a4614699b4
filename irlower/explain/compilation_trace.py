"""Tracing of a compilation. Passes modify a function in place, so it is snapshotted after each pass."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from irlower import api, pipeline
from irlower.errors import Error
from irlower.explain.live_ranges import LiveRanges, compute_live_ranges
from irlower.graph.nodes import Graph, Node, resolve_replacement
from irlower.graph.printer import format_node
from irlower.ir.module import Value
from irlower.ir.source import Source
from irlower.isel.trace import SelectionTrace
from irlower.lowering.function_lowering import LoweredFunction
from irlower.mc.inst import Dpp
from irlower.mir.function import Block, Function, Inst, Stage
from irlower.mir.operands import Operand, Temp
from irlower.mir.printer import print_inst
from irlower.options import Options
from irlower.target.instructions import OpcodeInfo

MAX_INSTRUCTION_COUNT = 40_000
MAX_HTML_INSTRUCTION_COUNT = 15_000  # the page has every pass, and a second compilation
_NODES_PER_INSTRUCTION = 2  # constants and operand groups are nodes too


class InstructionSnapshot(NamedTuple):
    """The fields of an instruction that a pass may change."""

    op: OpcodeInfo
    dsts: tuple[Operand, ...]
    srcs: tuple[Operand, ...]
    fields: tuple[int, ...]
    dpp: Dpp | None
    is_e32: bool
    target: int
    flags: tuple[int, ...]


class InstructionChange(NamedTuple):
    pass_name: str
    before: InstructionSnapshot
    after: InstructionSnapshot
    cause: Inst | None


@dataclass
class InstructionHistory:
    """The history of one instruction, from the pass that created it to the pass that removed it, if any."""

    created_by: str
    initial: InstructionSnapshot
    latest: InstructionSnapshot
    origin: int
    text: str = ""
    removed_by: str = ""
    changes: list[InstructionChange] = field(default_factory=list)


class PassListing(NamedTuple):
    """The function after `pass_name`: each block's label, name and instruction texts."""

    pass_name: str
    blocks: list[tuple[str, str, list[tuple[Inst, str]]]]


class CompilationTrace:
    """The trace of one function. `listings` covers every pass only if `records_all_passes` is set."""

    def __init__(self, selection_trace: SelectionTrace, *, records_all_passes: bool) -> None:
        assert selection_trace.lowered is not None
        self.selection_trace = selection_trace
        self.lowered: LoweredFunction = selection_trace.lowered
        self.records_all_passes = records_all_passes
        self.ir = self.lowered.context.function  # after any inlining
        blocks = self.lowered.graph.blocks
        # Rewrite rules replace nodes, so copy the operands as they were before selection.
        self.args = {graph_node: graph_node.args.copy() for block in blocks for graph_node in block.phis + block.nodes}
        values = self.ir.arguments + [value for block in self.ir.blocks for value in block.values]
        self.nodes_by_value = {value: self._get_nodes(value) for value in values}
        self.users: dict[Value, list[Value]] = {}
        for value in values:
            for arg in value.args:
                self.users.setdefault(arg, []).append(value)
        self.node_texts = {node: format_node(node) for node in self.args} if records_all_passes else {}
        self.histories: dict[Inst, InstructionHistory] = {}
        self.definitions: dict[Temp, Inst] = {}
        self.listings: list[PassListing] = []
        self.ranges = LiveRanges([], [], [], [])
        self._current_insts: set[Inst] = set()
        self._phis: dict[Block, list[Inst]] = {}  # phis by predecessor block

    def _get_nodes(self, value: Value) -> list[Node]:
        packed, parts = self.lowered.context.lookup_nodes(value)
        return [resolve_replacement(node) for node in (parts if packed is None else [packed])]

    def is_dead(self, inst: Inst) -> bool:
        """Return True if the dead-code pass removed `inst`."""
        return self.histories[inst].removed_by == "dead-code"

    def record_pass(self, pass_name: str, function: Function) -> None:
        records_text = self.records_all_passes or pass_name == pipeline.SELECT
        self.definitions = function.definitions
        is_after_regalloc = function.stage == Stage.ASSIGNED
        current_insts = set()
        for block in function.blocks:
            for bundle in block.insts:
                for inst in (*bundle.components, bundle):
                    current_insts.add(inst)
                    if (self._update_history(pass_name, inst, block) or is_after_regalloc) and records_text:
                        self.histories[inst].text = print_inst(inst)
        for inst in self._current_insts - current_insts:
            self.histories[inst].removed_by = pass_name
        self._current_insts = current_insts
        if records_text:
            self.listings.append(
                PassListing(pass_name, [self._snapshot_block(listed_block) for listed_block in function.blocks])
            )
        self._phis = _group_phis_by_predecessor(function) if is_after_regalloc else {}
        if is_after_regalloc:
            self.ranges = compute_live_ranges(function)

    def _snapshot_block(self, block: Block) -> tuple[str, str, list[tuple[Inst, str]]]:
        return repr(block), block.name, [(inst, self.histories[inst].text) for inst in block.insts]

    def _update_history(self, pass_name: str, inst: Inst, block: Block) -> bool:
        """Update the history of `inst`. Return True if it is new or has changed."""
        snapshot = _take_snapshot(inst)
        history = self.histories.get(inst)
        if history is None:
            origin = _get_move_origin(inst, self._phis.get(block, []))
            self.histories[inst] = InstructionHistory(pass_name, snapshot, snapshot, origin)
            return True
        if snapshot == history.latest and not inst.components:
            return False
        history.changes.append(InstructionChange(pass_name, history.latest, snapshot, inst.cause))
        history.latest = snapshot
        return True


def _take_snapshot(inst: Inst) -> InstructionSnapshot:
    return InstructionSnapshot(
        inst.op,
        tuple(inst.dsts),
        tuple(inst.srcs),
        tuple(inst.fields),
        inst.dpp,
        inst.is_e32,
        -1 if inst.target is None else inst.target.index,
        (inst.mode, inst.tied, inst.is_glued, inst.is_convergent, inst.is_vopd_candidate),
    )


def _group_phis_by_predecessor(function: Function) -> dict[Block, list[Inst]]:
    phis_by_predecessor: dict[Block, list[Inst]] = {}
    for block in function.blocks:
        phis = [inst for inst in block.insts if inst.op.name == "p_phi"]
        for pred in block.logical_preds:
            phis_by_predecessor.setdefault(pred, []).extend(phis)
    return phis_by_predecessor


def _get_move_origin(inst: Inst, phis: list[Inst]) -> int:
    """`phis` share one parallel copy, so attribute the move `inst` to the phi whose register it writes."""
    if any(phi.origin == inst.origin for phi in phis):
        for phi in phis:
            temp = phi.result.temp
            if temp.physical_register // 2 <= inst.result.register <= (temp.physical_register + temp.size - 1) // 2:
                return phi.origin
    return inst.origin


def trace_compilation(
    source: Source, options: Options, function: str = "", *, records_all_passes: bool
) -> list[tuple[Function, CompilationTrace | None]]:
    """Compile each shader in `source`, and return it with its trace. If `function` is given, only it has one."""
    selection_traces: dict[str, SelectionTrace] = {}
    compilation_traces: dict[str, CompilationTrace] = {}
    limit = _InstructionLimit(source.name, MAX_HTML_INSTRUCTION_COUNT if records_all_passes else MAX_INSTRUCTION_COUNT)
    for ir_function in source.module.functions:
        if function in ("", ir_function.name):
            limit.check_count(ir_function.name, sum(len(block.values) for block in ir_function.blocks))

    def record_pass(pass_name: str, code: Function | Graph) -> None:
        if function not in ("", code.name):
            selection_traces.pop(code.name, None)
        elif isinstance(code, Graph):
            limit.check_count(code.name, sum(len(block.nodes) for block in code.blocks) // _NODES_PER_INSTRUCTION)
            if pass_name == pipeline.PREPARE:
                compilation_traces[code.name] = CompilationTrace(
                    selection_traces[code.name], records_all_passes=records_all_passes
                )
        else:
            limit.check_count(code.name, sum(len(block.insts) for block in code.blocks))
            compilation_traces[code.name].record_pass(pass_name, code)

    errors: dict[str, Error] = {}
    functions = api.compile_to_machine_ir(
        source, options, "", record_pass, selection_traces, errors if function else None
    )
    if function in errors:
        raise errors[function]
    return [(machine, compilation_traces.get(machine.name)) for machine in functions]


class _InstructionLimit:
    """Limits the sum, over all functions, of the largest size that each has at any pass."""

    def __init__(self, file: str, max_count: int) -> None:
        self._file = file
        self._max_count = max_count
        self._counts: Counter[str] = Counter()
        self._total = 0

    def check_count(self, function: str, count: int) -> None:
        increase = max(0, count - self._counts[function])
        self._counts[function] += increase
        self._total += increase
        if self._total > self._max_count:
            message = (
                f"there are more than {self._max_count:,} IR or machine instructions to explain, which is the limit"
            )
            raise Error(message, self._file, notes=["--function selects one shader"] * (len(self._counts) > 1))
