"""Custom selection of nodes that have no rules: tuples, returns, symbols and fences."""

from irlower.graph.encodings import FENCE_ACQUIRE, FENCE_RELEASE
from irlower.graph.nodes import Node
from irlower.ir import types
from irlower.isel.emitter import Emitter
from irlower.isel.inline_assembly import select_inline_assembly
from irlower.isel.temporal_divergence import select_loop_exit_value
from irlower.mir.function import ExecMode
from irlower.mir.operands import OFF, PRIVATE_BASE, SHARED_BASE, Operand, get_physical, make_constant, make_symbol
from irlower.mir.scratch import reserve_scratch_descriptor
from irlower.mir.waits import build_memory_waits
from irlower.target import memory_model, processors


def select_builtin(emitter: Emitter, node: Node, args: list[Operand], symbols: list[tuple[str, bool]]) -> Operand:
    op = node.op
    if op == "extract":
        return emitter.extract_subregister(args[0], 2 * node.value, node.bits >> 4)
    if op == "tuple":
        return emitter.create_vector(args)
    if op == "leave.loop":
        return select_loop_exit_value(emitter, node, args[0])
    if op == "always":
        return make_constant(-1, emitter.function.mask_size)
    if op == "symbol":
        return _emit_symbol_address(emitter, *symbols[node.value])
    if op == "program.counter":
        return emitter.create_vector(_emit_program_counter(emitter, "the address of this code"))
    if op == "scratch.descriptor":
        return reserve_scratch_descriptor(emitter.function)
    if op == "aperture":
        base = get_physical(SHARED_BASE if node.value == types.LDS else PRIVATE_BASE, 4)
        pair = emitter.function.create_temp(4, in_vgprs=False)
        emitter.append_instruction("s_mov_b64", [pair], [base], "the aperture base of this address space")
        return pair.get_subregister(2, 2)
    if op.startswith("inline."):
        return select_inline_assembly(emitter, node, args)
    if op == "fence":
        _emit_fence(emitter, node.value)
    else:
        _emit_return(emitter, node, args)
    return OFF


def split_tuple(emitter: Emitter, vector: Operand) -> Operand:
    """Split `vector` into one temp per dword, so that each has its own live range."""
    parts = [emitter.function.create_temp(2, in_vgprs=vector.in_vgprs) for _ in range(vector.size // 2)]
    emitter.append_instruction("p_split", parts, [vector], "its dwords are used separately")
    return emitter.create_vector(parts.copy())


def _emit_program_counter(emitter: Emitter, reason: str) -> list[Operand]:
    function = emitter.function
    program_counter = emitter.append_instruction(
        "s_getpc_b64", [function.create_temp(4, in_vgprs=False)], [], reason
    ).result
    high = program_counter.get_subregister(2, 2)
    if function.target.generation >= processors.GFX12:  # s_getpc_b64 does not sign-extend
        high = emitter.append_instruction(
            "s_sext_i32_i16", [function.create_temp(2, in_vgprs=False)], [high], reason
        ).result
    return [program_counter.get_subregister(0, 2), high]


def _emit_symbol_address(emitter: Emitter, name: str, is_external: bool) -> Operand:
    function = emitter.function
    reason = f"the address of {name}, relative to this code"
    relocation = f"{name}@{'gotpcrel32' if is_external else 'rel32'}"
    first_glued_index = len(emitter.insts) + 1
    low, high = _emit_program_counter(emitter, reason)
    address_dwords = [function.create_temp(2, in_vgprs=False), function.create_temp(2, in_vgprs=False)]
    emitter.append_instruction("s_add_u32", address_dwords[:1], [low, make_symbol(relocation + "@lo")], reason)
    emitter.append_instruction("s_addc_u32", address_dwords[1:], [high, make_symbol(relocation + "@hi")], reason)
    for inst in emitter.insts[first_glued_index:]:
        inst.is_glued = True
    address = emitter.create_vector(address_dwords)
    if is_external:
        return emitter.append_instruction(
            "s_load_b64", [function.create_temp(4, in_vgprs=False)], [address, OFF], reason
        ).result
    return address


def _emit_fence(emitter: Emitter, value: int) -> None:
    scope = value & 3
    reason = "the IR orders memory accesses here"
    release_ops = memory_model.get_cache_maintenance_ops(emitter.target, scope, False) if value & FENCE_RELEASE else []
    acquire_ops = memory_model.get_cache_maintenance_ops(emitter.target, scope, True) if value & FENCE_ACQUIRE else []
    for names in (release_ops, acquire_ops):
        for name in names:
            inst = emitter.append_instruction(name, [], [], reason)
            inst.set_field("cache", memory_model.get_cache_policy(emitter.target, scope, False))
        if names is release_ops:
            emitter.insts += build_memory_waits(emitter.function, emitter.origin, reason)


def _emit_return(emitter: Emitter, node: Node, values: list[Operand]) -> None:
    if not values:
        emitter.append_instruction("s_endpgm", [], [], "the shader ends").is_terminator = True
        return
    for index in range(node.value):
        if values[index].in_vgprs:
            sgpr = emitter.function.create_temp(2, in_vgprs=False)
            reason = "integers are returned in SGPRs"
            emitter.append_instruction("v_readfirstlane_b32", [sgpr], [values[index]], reason).is_convergent = True
            values[index] = sgpr
    inst = emitter.append_instruction("p_return", [], values, "the epilog expects the results here")
    inst.is_terminator = True
    inst.set_field("sgprs", node.value)
    if emitter.has_wqm_outputs and len(values) > node.value:
        inst.mode, emitter.wqm.needs_wqm = ExecMode.WQM, True
