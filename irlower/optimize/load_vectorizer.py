"""Merges adjacent invariant loads, and converts those with a divergent address to vector loads."""

from typing import Final, final

from irlower.graph import opcodes
from irlower.graph.known_bits import compute_trailing_zeros, is_add_like, is_no_unsigned_wrap
from irlower.graph.nodes import ALL_DWORDS, Block, Node
from irlower.ir import module
from irlower.lowering import memory
from irlower.lowering.value_map import LoweringContext
from irlower.optimize.node_inserter import NodeInserter, mutate_node
from irlower.support.integers import to_signed
from irlower.target import memory_model, processors

_EARLY_LOAD_SGPR_BUDGET: Final = 56  # dwords that may be loaded long before their use
_EARLY_LOAD_SGPR_BUDGET_FROM_GFX10: Final = 72  # SGPRs no longer limit occupancy
_MAX_SPECULATED_DWORDS: Final = 8  # of one array element, loaded above the branch that needs them
_MAX_MERGE_DISTANCE: Final = 96  # IR instructions


@final
class _LoadAccess:
    def __init__(self, node: Node, offset: int, position: int) -> None:
        self.node = node
        self.position = position  # program order within its group
        self.offset = offset
        self.end = offset + node.bits // 8


@final
class _LoadGroup:
    """Loads at constant offsets from `base` that can all execute in `insertion_block`."""

    def __init__(self, insertion_block: Block, base: Node | None, kill_count: int) -> None:
        self.insertion_block = insertion_block
        self.base = base
        self.accesses: list[_LoadAccess] = []
        self.kill_count = kill_count
        self.speculated_dwords = 0


def vectorize_loads(context: LoweringContext) -> None:
    """Merge and legalize invariant loads. Requires and preserves use counts and divergence."""
    groups: list[_LoadGroup] = []
    open_groups: dict[tuple[Node | None, Node | None, int], _LoadGroup] = {}
    inserter = NodeInserter(context.builder)
    kill_count = 0
    is_gfx10_plus = context.target.generation >= processors.GFX10
    free_sgprs = _EARLY_LOAD_SGPR_BUDGET_FROM_GFX10 if is_gfx10_plus else _EARLY_LOAD_SGPR_BUDGET
    for block in context.graph.blocks:
        for node in block.nodes:
            if node.traits & opcodes.SCALAR_LOAD:
                base, offset = _split_address(node)
                key = (node.args[0] if len(node.args) == 3 else None, base, node.args[-1].value)
                group = open_groups.get(key)
                free_sgprs -= node.bits // 32
                if group is None or not context.optimize or not _can_join_group(group, node, free_sgprs, kill_count):
                    group = open_groups[key] = _LoadGroup(block, base, kill_count)
                    groups.append(group)
                group.speculated_dwords += 0 if block is group.insertion_block else node.bits // 32
                group.accesses.append(_LoadAccess(node, offset, len(group.accesses)))
            elif node.traits & opcodes.KILLS_LANES:
                kill_count += 1
    for group in groups:
        _merge_group(context, group, inserter)
    inserter.apply_insertions()


def _split_address(load: Node) -> tuple[Node | None, int]:
    address = load.args[-2]
    if address.op == "const":
        return None, address.value
    if is_add_like(address) and address.args[1].op == "const":
        return address.args[0], to_signed(address.args[1].value, address.bits)
    return address, 0


def _can_join_group(group: _LoadGroup, load: Node, free_sgprs: int, kill_count: int) -> bool:
    """Whether `load` can move up to `group`. It may cross a branch or kill only if it cannot fault:
    a buffer load is bounds-checked, and `group` already uses its descriptor.
    """
    first = group.accesses[0].node
    if load.divergent != first.divergent:
        return False
    is_within_budget = free_sgprs >= 0 and not load.divergent
    is_buffer = len(load.args) == 3
    cannot_fault = not load.traits & opcodes.MAY_FAULT
    if load.block is group.insertion_block:
        is_safe = is_buffer or cannot_fault or kill_count == group.kill_count
        return is_safe and (is_within_budget or load.origin - first.origin <= _MAX_MERGE_DISTANCE)
    if is_buffer and group.base is not None:  # another field of the element, probably in the same cache line
        is_cheap = group.speculated_dwords + load.bits // 32 <= _MAX_SPECULATED_DWORDS and not load.args[0].divergent
        is_same_loop = load.block.loop is group.insertion_block.loop
        return is_cheap and is_same_loop and group.insertion_block.dominates(load.block)
    is_safe = cannot_fault or is_buffer
    enters_loop = group.insertion_block.loop is not None and not group.insertion_block.loop.contains(load.block)
    return is_within_budget and is_safe and not enters_loop and group.insertion_block.dominates(load.block)


def _merge_group(context: LoweringContext, group: _LoadGroup, inserter: NodeInserter) -> None:
    accesses = sorted(group.accesses, key=lambda access: access.offset)
    start = 0
    while start < len(accesses):
        count, size = _find_longest_chain(context, group, accesses, start)
        chain = accesses[start : start + count]
        start += count
        load = chain[0].node
        if count > 1 or load.divergent or load.block is not group.insertion_block or load.args[-1].value:
            _replace_with_wide_load(context, group, chain, size, inserter)


def _find_longest_chain(
    context: LoweringContext, group: _LoadGroup, accesses: list[_LoadAccess], start: int
) -> tuple[int, int]:
    """Return (access count, load size in bytes) for the best merge from `accesses[start]`."""
    first = accesses[start]
    is_buffer = len(first.node.args) == 3
    sizes = [8, 12, 16] if first.node.divergent else [8, 16, 32, 64]
    if context.target.generation >= processors.GFX12 and not first.node.divergent:
        sizes.insert(1, 12)
    best = (1, first.end - first.offset)
    used_bytes, end = best[1], first.end
    last = accesses[-1]
    may_fault = (first.node.traits | last.node.traits) & opcodes.MAY_FAULT
    has_spare_sgprs = context.target.generation >= processors.GFX10  # SGPRs do not limit occupancy
    safe_end = last.end if has_spare_sgprs and not may_fault else first.offset
    for index in range(start + 1, len(accesses)):
        access = accesses[index]
        distance, length = access.offset - first.offset, access.end - access.offset
        end = max(end, access.end)
        # An SGPR tuple must be aligned to its size, or to four registers.
        if end - first.offset > sizes[-1] or distance % (16 if length > 8 else length):
            break
        if is_buffer and not _is_wrap_free_range(group, first, access):
            break
        used_bytes += length
        size = next(size for size in sizes if size >= end - first.offset)
        # A buffer load may read past the last requested byte. Other loads must stay within bytes
        # known to be dereferenceable.
        is_enclosed = first.offset + size <= safe_end
        if 3 * used_bytes > size and (is_buffer or is_enclosed or size == end - first.offset):
            best = (index - start + 1, size)
    return best


def _is_wrap_free_range(group: _LoadGroup, first: _LoadAccess, last: _LoadAccess) -> bool:
    """Whether no 32-bit wrap lies between `first` and `last`. IR offsets wrap; one load does not."""
    address = last.node.args[1]
    if group.base is None or (first.offset >= 0 and address.op == "add.i32" and is_no_unsigned_wrap(address)):
        return True
    alignment_bits = compute_trailing_zeros(group.base)
    return first.offset >> alignment_bits == last.offset >> alignment_bits


def _replace_with_wide_load(
    context: LoweringContext, group: _LoadGroup, chain: list[_LoadAccess], size: int, inserter: NodeInserter
) -> None:
    builder = context.builder
    lowest_load = chain[0].node
    local_positions = [access.position for access in chain if access.node.block is group.insertion_block]
    earliest_load = group.accesses[min(local_positions, default=0)].node
    inserter.begin_insertion(earliest_load)
    builder.origin = lowest_load.origin
    address = builder.get_constant(chain[0].offset, lowest_load.args[-2].bits)
    if group.base is not None:
        flags = lowest_load.args[-2].flags
        for access in chain if lowest_load.block is not group.insertion_block else []:
            flags &= access.node.args[-2].flags  # a flag holds only in the lanes that execute its load
        address = builder.build_int_op("add", group.base, address, flags) if address.value else group.base
    if len(lowest_load.args) == 3:
        address_mode = memory.make_buffer_address_mode(context, lowest_load.args[0], address)
        address_mode.kind = "buffer" if lowest_load.divergent else "constant.buffer"
    else:
        address_mode = (
            memory.make_global_address_mode(context, address)
            if lowest_load.divergent
            else memory.AddressMode("constant", address)
        )
    policy = lowest_load.args[-1].value
    if policy == memory_model.NONTEMPORAL:  # as in llc, scalar loads do not stream
        policy = memory_model.get_nontemporal_policy(context.target, True) if lowest_load.divergent else 0
    address_mode.cache_policy = (
        policy if lowest_load.divergent else memory_model.get_smem_policy(context.target, policy)
    )
    wide_load = memory.build_load(context, address_mode, 0, size, 4)
    for node in inserter.finish_insertion():
        if lowest_load.divergent and node.traits & opcodes.LOAD:
            node.divergent = True
            node.flags |= module.INVARIANT
    for access in chain:
        first = (access.offset - chain[0].offset) // 4
        mutate_node(access.node, "extract", [wide_load], first)
        wide_load.used_dwords |= 1 << first if access.node.bits == 32 else ALL_DWORDS
        if access.node.bits == wide_load.bits:
            wide_load.used_dwords = access.node.used_dwords
