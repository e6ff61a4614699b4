"""Explains the IR values that no rule selected: lowering removed or merged them, or created no node."""

from irlower.explain.compilation_trace import CompilationTrace
from irlower.explain.model import IrEntry, IrEntryMap
from irlower.explain.names import SourceNames, format_list, get_base_opcode
from irlower.graph import opcodes
from irlower.graph.nodes import Node
from irlower.ir import module, types
from irlower.ir.module import Value
from irlower.mir.operands import FIRST_VGPR, format_register, get_physical_at_unit
from irlower.support.cfg import find_reachable

_NO_OP_CASTS = ("bitcast", "ptrtoint", "ptrtoaddr", "inttoptr", "addrspacecast")
_EXTRACT_OPS = ("extractelement", "extractvalue")
_INSERT_OPS = ("insertelement", "insertvalue", "shufflevector")
_BUILTIN_NOTES = {
    "extract": "no code: it is a subregister of {0}",
    "tuple": "{all} must be contiguous, which needs moves unless they are allocated that way",
    "leave.loop": "the loop exit is divergent, so each lane keeps the value from its last iteration",
    "symbol": "the address of a global variable is computed from the program counter",
    "aperture": "a generic address needs the aperture base of its address space",
    "scratch.descriptor": "scratch memory is accessed through a buffer descriptor",
    "fence": "a fence becomes the waits and cache operations that this GPU requires",
}


class EliminationReasons:
    def __init__(self, trace: CompilationTrace, names: SourceNames, entries: IrEntryMap) -> None:
        self.trace = trace
        self.names = names
        self.entries = entries
        self.reachable_values = _find_reachable_values(trace)
        exec_infos = trace.lowered.graph.exec_infos
        self.is_divergent_branch = {
            block.branch_origin: exec_infos[block.index].has_divergent_branch
            for block in trace.lowered.graph.blocks
            if block.condition is not None
        }
        self.phi_registers: dict[int, list[str]] = {}
        for history in trace.histories.values():
            if history.latest.op.name == "p_phi":
                temp = history.latest.dsts[0].temp
                register = (
                    get_physical_at_unit(temp.physical_register, temp.size, 0).name
                    if temp.physical_register >= 0
                    else "a spill slot"
                )
                self.phi_registers.setdefault(history.origin, []).append(register)

    def add_notes(self) -> None:
        """Add notes to the entries, whose `rule_matches` and `attributions` must be complete."""
        self._add_argument_notes()
        self._add_node_notes()
        self._add_inverted_branch_notes()
        for position, source_value in enumerate(self.names.source_values):
            entry = self.entries[position]
            value = self.names.value_by_position.get(position)
            note = _describe_inlining_or_sroa(source_value) if value is None else self._describe_value(value, entry)
            if note:
                entry.notes.insert(0, note)

    def _add_argument_notes(self) -> None:
        header = self.entries[-1]
        unused = []
        layout = self.trace.lowered.layout.arguments
        for argument, pieces in zip(self.trace.ir.arguments, layout, strict=True):
            name = self.names.get_value_name(argument)
            registers = [
                format_register(piece.first_register + FIRST_VGPR * (not piece.in_sgprs), piece.register_count)
                for piece in pieces
            ]
            if self.trace.nodes_by_value[argument]:
                header.notes.append(f"{name} is passed in {format_list(registers)}")
            else:
                unused.append(name)
        if unused:
            header.notes.append(f"unused arguments: {', '.join(unused)}")

    def _add_node_notes(self) -> None:
        """Add notes for builtin nodes, merged loads and hoisted nodes."""
        merged: dict[Node, list[Node]] = {}
        for node, args in self.trace.args.items():
            entry = self.entries[node.origin]
            # Load vectorization replaces a load with an extract from a new, higher-numbered load.
            is_piece = any(arg.number > node.number and arg.op != "leave.loop" for arg in args)
            if node.op == "extract" and is_piece:
                merged.setdefault(args[0], []).append(node)
            elif node.op == "tuple" and is_piece and ".image." in self._get_opcode(node.origin):
                entry.add_note("dmask enables only the channels that are used")
            elif node.op in _BUILTIN_NOTES:
                parts = [self.names.format_node(arg) for arg in args]
                entry.add_note(_BUILTIN_NOTES[node.op].format(*parts, all=format_list(parts)))
        for merged_load, loads in merged.items():
            self._add_merged_load_notes(merged_load, loads)
        for node in self.trace.lowered.graph.speculated_loads:
            self.entries[node.origin].add_note(
                "the load always executes, so it is hoisted to the entry block to hide its latency"
                if node.traits & opcodes.MAY_FAULT
                else "the load cannot fault, so it is speculated in the entry block to hide its latency"
            )
        for node in self.trace.lowered.graph.hoisted_nodes:
            if self.entries[node.origin].attributions and not node.traits & opcodes.ZERO_COST:
                self.entries[node.origin].add_note(
                    f"the {get_base_opcode(node)} is loop-invariant, so it is hoisted to the preheader"
                )

    def _add_inverted_branch_notes(self) -> None:
        for block in self.trace.lowered.graph.blocks:
            condition = block.condition
            branch = self.names.value_by_position.get(block.branch_origin)
            if condition is None or branch is None or branch.op != "br" or not branch.args:
                continue
            condition_nodes = self.trace.nodes_by_value.get(branch.args[0], [])
            if condition not in condition_nodes and condition.op != "leave.loop" and condition.origin >= 0:
                label = self.names.get_label(branch.position)
                self.entries[condition.origin].add_note(
                    f"the branch of {label} executes its false successor first, so the condition is inverted"
                )

    def _get_opcode(self, position: int) -> str:
        return self.names.source_values[position].op if position >= 0 else ""

    def _add_merged_load_notes(self, merged_load: Node, loads: list[Node]) -> None:
        load_entry = self.entries[merged_load.origin]
        other_loads = [load for load in loads if load.origin != merged_load.origin]
        if merged_load.divergent:
            load_entry.add_note("the address is divergent, so this is a vector load")
        if other_loads:
            other_labels = self.names.format_labels(load.origin for load in other_loads)
            load_entry.add_note(f"one load of {merged_load.bits // 8} bytes also covers {other_labels}")
        for load in other_loads:
            self.entries.add_relation(load.origin, merged_load.origin)
            self.entries[load.origin].add_note(
                f"merged into the load of {load_entry.label}, at byte {4 * load.value} of it"
            )

    def _describe_value(self, value: Value, entry: IrEntry) -> str:
        if value not in self.reachable_values:
            return "dead: its block is unreachable"
        if self._is_resolved_by_unrolling(value, entry):
            trip_count = self.trace.lowered.graph.unrolled_origins[value.position]
            return f"no code: the loop is unrolled into {trip_count} copies of its header, and this is resolved in each"
        if value.op in ("br", "switch"):
            return self._describe_branch(value, entry)
        if value.op in ("ret", "unreachable"):
            is_last = any(attribution.line.inst.is_terminator for attribution in entry.attributions)
            return "" if is_last else "no code: all exits are merged into one block"
        nodes = self.trace.nodes_by_value[value]
        if value.op == "phi" and nodes:
            return self._describe_phi(nodes, entry)
        if entry.rule_matches or entry.notes:
            return ""
        if nodes:
            return self._describe_eliminated_value(value, nodes)
        if value.type is types.VOID_TYPE:
            return "no code: it is only a compiler hint"
        users = self.names.format_users(value)
        return f"dead: only dead code uses it ({users})" if users else "dead: it has no uses"

    def _is_resolved_by_unrolling(self, value: Value, entry: IrEntry) -> bool:
        if value.position not in self.trace.lowered.graph.unrolled_origins or entry.attributions or entry.rule_matches:
            return False
        if value.op in ("br", "switch", "phi"):
            return value.position not in self.is_divergent_branch and value.position not in self.phi_registers
        return any(node.op == "const" for node in self.trace.nodes_by_value[value])

    def _describe_branch(self, branch: Value, entry: IrEntry) -> str:
        if self.is_divergent_branch.get(branch.position):
            return "a divergent branch: EXEC enables the lanes that take each successor"
        if branch.position in self.is_divergent_branch:
            return "a uniform branch: the whole wave takes one successor"
        if len(set(branch.details.blocks)) == 1:
            return "" if entry.attributions else "no code: execution falls through to the target"
        if len(_get_feasible_successors(branch, self.trace)) == 1:
            return "the condition is a constant, so only one successor is compiled"
        default_note = "if-converted: the successors are short, so all lanes execute them and the phis become selects"
        return self.trace.lowered.graph.branch_notes.get(branch.position, default_note)

    def _describe_phi(self, nodes: list[Node], entry: IrEntry) -> str:
        if entry.position in self.phi_registers:
            registers = format_list(self.phi_registers[entry.position])
            suffix = "" if entry.attributions else ", with no copy"
            return f"a phi has no instruction: each predecessor leaves its value in {registers}{suffix}"
        own_nodes = [
            candidate for candidate in nodes if candidate.origin == entry.position and candidate in self.trace.args
        ]
        if any(node.op == "phi" for node in own_nodes):
            return "a phi of lane masks: each predecessor sets the bits of its active lanes"
        if entry.rule_matches:
            return "its branch was if-converted, so the phi became a select"
        if any(node.origin == entry.position for node in nodes if node.args):
            return "dead: it has no uses after its users are simplified"
        self._relate_nodes(entry.position, nodes)
        return f"no code: the phi is trivial and simplifies to {self._format_nodes(nodes)}"

    def _describe_eliminated_value(self, value: Value, nodes: list[Node]) -> str:
        names = self.names
        if all(node.op == "undef" for node in nodes):
            return "no code: it is undefined, so any register is valid"
        if all(node.op in ("const", "undef") for node in nodes):
            return f"no code: it is the constant {self._format_nodes(nodes)}"
        self._relate_nodes(value.position, nodes)
        operand = names.get_value_name(value.args[0]) if value.args else ""
        if value.op in _NO_OP_CASTS and operand:
            return f"no code: the same bits as {operand}, and registers are untyped"
        if value.op in _INSERT_OPS:
            return "no code: the elements stay in their registers until a user needs them contiguous"
        own_nodes = [node for node in nodes if node.origin == value.position and node.args]
        if any(node.traits & opcodes.OPERAND_GROUP for node in own_nodes):
            return "no code: it is folded into its users' addressing modes"
        if own_nodes:
            users = names.format_users(value)
            return f"no code: it has no uses after its users ({users}) are simplified"
        return self._describe_equivalent_value(value, nodes)

    def _describe_equivalent_value(self, value: Value, nodes: list[Node]) -> str:
        other_nodes = [node for node in nodes if self.names.format_node(node) != self.names.get_value_name(value)]
        if not other_nodes:  # it is the first named value for part of a larger one
            aggregate = (self.names.get_value_name(value.args[0]) if value.args else "") or "another value"
            if value.op in _EXTRACT_OPS:
                return f"no code: that part of {aggregate} is already in separate registers"
            return f"no code: it was already computed for {self.names.get_label(nodes[0].origin)}"
        existing_value = self.names.value_by_position.get(nodes[0].origin)
        operands = {node for arg in value.args for node in self.trace.nodes_by_value.get(arg, [])}
        if existing_value is not None and existing_value.op == value.op and not operands.intersection(nodes):
            return f"no code: the same value as {self._format_nodes(other_nodes)}, which is computed once"
        return f"no code: it simplifies to {self._format_nodes(other_nodes)}"

    def _format_nodes(self, nodes: list[Node]) -> str:
        return format_list(map(self.names.format_node, nodes))

    def _relate_nodes(self, position: int, nodes: list[Node]) -> None:
        for node in nodes:
            self.entries.add_relation(position, node.origin)


def _describe_inlining_or_sroa(source_value: Value) -> str:
    """Describe `source_value`, which inlining or SROA removed before lowering."""
    if source_value.op == "call":
        return "inlined: the callee's instructions replace it"
    spaces = [operand.type.address_space for operand in (source_value, *source_value.args)]
    if source_value.op in ("alloca", "load", "store", "getelementptr") and types.SCRATCH in spaces:
        return "no memory access: SROA keeps this private variable in registers"
    return "no code: inlining and SROA removed it"


def _get_feasible_successors(terminator: Value, trace: CompilationTrace) -> list[module.Block]:
    """Return the successors of `terminator` that remain after folding a constant condition."""
    targets = terminator.details.blocks
    if terminator.op not in ("br", "switch") or not terminator.args:
        return targets
    if terminator.position in trace.lowered.graph.unrolled_origins:
        return targets
    condition = terminator.args[0]
    nodes = trace.nodes_by_value.get(condition)
    if nodes and nodes[0].op not in ("const", "undef"):
        return targets
    number = (nodes[0].value if nodes else condition.bits) % (1 << condition.type.bits)
    if terminator.op == "br":
        return [targets[0 if number else 1]]
    cases = zip(terminator.args[1:], targets[1:], strict=True)
    return [next((target for case, target in cases if case.bits == number), targets[0])]


def _find_reachable_values(trace: CompilationTrace) -> set[Value]:
    blocks = trace.ir.blocks
    successors = [[target.index for target in _get_feasible_successors(block.values[-1], trace)] for block in blocks]
    return {value for index in find_reachable(successors, [0]) for value in blocks[index].values}
