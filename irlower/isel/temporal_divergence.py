"""Temporal divergence: after a divergent loop, each lane needs its own last iteration's value.

An ordinary VGPR preserves that, since lanes that have exited are not written. Any other value is
copied inside the loop.
"""

from typing import Final

from irlower.graph.nodes import Graph, Loop, Node
from irlower.isel.emitter import Emitter
from irlower.mir.function import Block, ExecMode
from irlower.mir.operands import UNDEFINED, Operand, Temp, make_virtual
from irlower.target.instructions import LDSDIR

_REASON: Final = "each lane keeps the value from its own last iteration"


def select_loop_exit_value(emitter: Emitter, node: Node, value: Operand) -> Operand:
    function = emitter.function
    emitter.set_reason(_REASON)
    if node.bits == 1:
        mask = function.create_mask()
        mask.temp.is_non_ssa = True
        emitter.preheaders[node.value].append(function.create_instruction("p_undef", [mask], [], node.origin, _REASON))
        merge_lanes(emitter, mask, value)
        return mask
    definition = emitter.function.definitions.get(value.temp)
    if definition is None:
        return value
    is_per_lane_vgpr = value.in_vgprs and value not in emitter.uniform_vgprs
    if is_per_lane_vgpr and definition.op.name != "p_collect" and definition.op.unit != LDSDIR:
        return value
    value = value if value.in_vgprs and emitter.has_16_bit_registers else emitter.widen_to_dword(value)
    copy = emitter.append_instruction("p_copy", [function.create_temp(value.size, in_vgprs=True)], [value], _REASON)
    emitter.wqm.loop_exit_copies.add(copy)
    return copy.result


def copy_strict_values(emitter: Emitter, graph: Graph, machine_blocks: list[Block]) -> None:
    """Copy strict-mode values used after a divergent loop, since those modes also write exited
    lanes. Modes are known only after selection, so this rewrites the existing uses.
    """
    definition_sites = _find_strict_values_in_loops(graph, machine_blocks)
    copies: dict[Temp, Temp] = {}
    for block in graph.blocks if definition_sites else []:
        for inst in machine_blocks[block.index].insts:
            for index, source in enumerate(inst.srcs):
                temp = source.temp
                use_block = block.preds[index] if inst.op.name == "p_phi" else block
                if temp in definition_sites and not definition_sites[temp][1].contains(use_block):
                    if temp not in copies:
                        copies[temp] = _copy_at_block_end(emitter, definition_sites[temp][0], temp)
                    inst.srcs[index] = make_virtual(copies[temp], source.offset, source.size, source.mods)


def _find_strict_values_in_loops(graph: Graph, machine_blocks: list[Block]) -> dict[Temp, tuple[Block, Loop]]:
    """Map each strict-mode temp to its block and its innermost loop with divergent exits."""
    definition_sites: dict[Temp, tuple[Block, Loop]] = {}
    for block in graph.blocks:
        machine_block, loop = machine_blocks[block.index], block.loop
        while loop is not None and not loop.divergent_exit_mask:
            loop = loop.parent
        if loop is not None:
            for inst in machine_block.insts:
                for result in inst.dsts:
                    if result.in_vgprs and result.temp.whole_wave:
                        definition_sites[result.temp] = (machine_block, loop)
    return definition_sites


def _copy_at_block_end(emitter: Emitter, machine_block: Block, temp: Temp) -> Temp:
    definition = emitter.function.definitions[temp]
    emitter.set_insertion_point(machine_block.insts)
    emitter.origin = definition.origin
    copy = emitter.function.create_temp(temp.size, in_vgprs=True)
    copy.temp.is_low_half_only = temp.is_low_half_only
    emitter.append_instruction("p_copy", [copy], [make_virtual(temp, 0, temp.size, 0)], _REASON)
    if definition.mode == ExecMode.STRICT_WQM:
        emitter.wqm.require_wqm(copy)
    return copy.temp


def merge_lanes(emitter: Emitter, mask: Operand, value: Operand) -> None:
    """Set the active lanes of `mask` from `value`, preserving the inactive lanes."""
    function = emitter.function
    if value.kind == UNDEFINED:
        return
    if emitter.function.definitions.get(value.temp) is None:  # true or false
        name = "s_or_mask" if value.value else "s_and_not1_mask"
        emitter.append_instruction(name, [mask], [mask, function.exec], emitter.reason)
        return
    inactive_bits = emitter.append_instruction(
        "s_and_not1_mask", [function.create_mask()], [mask, function.exec], emitter.reason
    )
    active_bits = emitter.append_instruction(
        "s_and_mask", [function.create_mask()], [value, function.exec], emitter.reason
    )
    emitter.append_instruction("s_or_mask", [mask], [inactive_bits.result, active_bits.result], emitter.reason)
