"""Rule predicates and constant functions that are too long to be inlined in the matcher."""

import struct
from typing import Final

from irlower.graph import opcodes
from irlower.graph.known_bits import compute_active_bits
from irlower.graph.nodes import Node, resolve_replacement
from irlower.ir import module
from irlower.isel.match import RETURNS_INSTRUCTION
from irlower.isel.rewriter import Rewriter
from irlower.support.integers import to_signed
from irlower.target import instructions as isa
from irlower.target.constants import NOT_INLINE, encode_inline_constant
from irlower.target.offsets import is_legal_offset

# Width: (bits of fraction, bits of exponent).
_FLOAT_FIELDS: Final = {16: (10, 5), 32: (23, 8), 64: (52, 11)}
LOAD_TRAITS: Final = opcodes.LOAD | opcodes.IMAGE
# A strict mode does not extend to the operands of these.
STRICT_BOUNDARY_OPS: Final = ("amdgcn.set.inactive.i32", "amdgcn.readlane.i32", "amdgcn.readfirstlane.i32")


def _list_operations(*families: str) -> frozenset[str]:
    return frozenset([name for family in families for name in opcodes.list_variants(family)])


_SIGN_OPS: Final = _list_operations("fneg", "fabs")
_INTERPOLATION_STEP: Final = "amdgcn.interp.inreg.p2"
_MIXABLE_OPS: Final = frozenset(["fma.f32", "fmul.f32", "fadd.f32", "fsub.f32"])
_PACK_OPS: Final = _list_operations("pack")
_MIN_MAX_OPS: Final = _list_operations("minnum", "maxnum", "amdgcn.fmed3", "clamp")
_VALUE_FORWARDING_OPS: Final = _SIGN_OPS | _MIN_MAX_OPS | _list_operations("select")


def is_plain(rewriter: Rewriter, node: Node) -> bool:
    return node.op not in _SIGN_OPS


def is_packed(rewriter: Rewriter, node: Node) -> bool:
    return node.op in _PACK_OPS


def _get_result_type(node: Node) -> str:
    return opcodes.get_operation(node.op).result_type


def _get_root_type(rewriter: Rewriter) -> str:
    """Return the last type in the root's name, which for a conversion is that of its operand."""
    return opcodes.get_operation(rewriter.root.op).variant.rpartition(".")[2]


def is_transitive_operand(
    rewriter: Rewriter, node: Node, user_ops: tuple[str, ...], stop_ops: tuple[str, ...] = (), stop_traits: int = 0
) -> bool:
    """Whether an operation in `user_ops` depends on `node`, not looking through `stop_ops` and `stop_traits`."""
    if user_ops not in rewriter.transitive_operands:
        worklist = [user for block in rewriter.graph.blocks for user in block.nodes if user.op in user_ops]
        visited = rewriter.transitive_operands[user_ops] = set()
        while worklist:
            user = resolve_replacement(worklist.pop())
            if user not in visited and user.op not in stop_ops and not user.traits & stop_traits:
                visited.add(user)
                worklist += user.args
    return node in rewriter.transitive_operands[user_ops]


def may_contract(rewriter: Rewriter, node: Node) -> bool:
    return rewriter.fp_contract == "fast" or (rewriter.fp_contract == "on" and bool(node.flags & module.CONTRACT))


def _get_exponent_field(node: Node) -> tuple[int, int]:
    """Return (biased exponent, maximum biased exponent) of the float constant `node`."""
    fraction_bits, exponent_bits = _FLOAT_FIELDS[node.bits]
    max_exponent = (1 << exponent_bits) - 1
    return node.value >> fraction_bits & max_exponent, max_exponent


def is_canonical(rewriter: Rewriter, node: Node, depth: int = 3) -> bool:
    op = node.op
    if op == "const":
        exponent, max_exponent = _get_exponent_field(node)
        return 0 < exponent < max_exponent or not node.value << 1 & (1 << node.bits) - 1
    if op in _MIN_MAX_OPS and rewriter.target.has_feature("minmax_flushes"):
        return _get_result_type(node) == _get_root_type(rewriter)
    if node.traits & opcodes.CANONICAL:
        return _get_result_type(node) == _get_root_type(rewriter)
    if not depth or op not in _VALUE_FORWARDING_OPS or _get_root_type(rewriter) == "v2f16":
        return False
    return all(is_canonical(rewriter, arg, depth - 1) for arg in node.args if arg.bits > 1)


def _list_result_opcodes(rewriter: Rewriter, node: Node) -> list[isa.OpcodeInfo]:
    """Return the last instruction of each tile of `node`. Return [] unless all can be repeated at the root."""
    first = rewriter.tiles.get(node)
    if first is None or node.block is not rewriter.root.block or node.traits & opcodes.NOT_MOVABLE:
        return []
    tiles = [first, *first.competitors] if rewriter.is_optimal else [first]
    if not all(tile.traits & RETURNS_INSTRUCTION for tile in tiles):
        return []
    return [isa.get_instruction_set(rewriter.target).get_op(tile.opcodes.split()[-1]) for tile in tiles]


def is_clampable(rewriter: Rewriter, node: Node) -> bool:
    """Whether the instruction that defines `node` has the root's type and a clamp bit, whichever tile is chosen."""
    slot_type = _get_root_type(rewriter).replace("v2", "p")
    ops = _list_result_opcodes(rewriter, node) if node in rewriter.vector_nodes else []
    return bool(ops) and all(op.traits & isa.CLAMPS and op.results[0].type == slot_type for op in ops)


def is_mixable(rewriter: Rewriter, node: Node) -> bool:
    """Whether v_fma_mix can compute each operand of the conversion `node`, except that the last may be a constant."""
    if len(node.args) != 2:
        return False
    low, high = node.args
    is_constant = high.op == "const" and high.bits == 32 and rewriter.keeps_f16 and is_exact_half(rewriter, high)
    if low.op == _INTERPOLATION_STEP:
        return rewriter.optimize and low.use_count == 1 and (is_constant or (high.op == low.op and high.use_count == 1))
    return _fits_fma_mix(rewriter, low) and (is_constant or _fits_fma_mix(rewriter, high))


def _fits_fma_mix(rewriter: Rewriter, node: Node) -> bool:
    """v_fma_mix takes no literal, and its addend of 0.0 for a multiplication loses the sign of a zero."""
    if node.op not in _MIXABLE_OPS or node.block is not rewriter.root.block or node not in rewriter.vector_nodes:
        return False
    if not rewriter.optimize or node.use_count != 1 or (node.op == "fmul.f32" and not node.flags & module.NSZ):
        return False
    scalar_count = 0
    for arg in node.args:
        if arg.op == "const" and is_literal(rewriter, arg):
            return False
        scalar_count += arg.op != "const" and arg not in rewriter.vector_nodes
    return scalar_count <= 1 + rewriter.target.has_feature("vop3_literal")


def is_vector_compare(rewriter: Rewriter, node: Node) -> bool:
    ops = _list_result_opcodes(rewriter, node) if node.traits & opcodes.COMPARE else []
    return bool(ops) and all(op.unit == isa.VALU for op in ops)


def is_in_wqm(rewriter: Rewriter, node: Node) -> bool:
    return rewriter.has_full_quads and is_transitive_operand(
        rewriter, node, ("amdgcn.wqm.i32", "amdgcn.strict.wqm.i32")
    )


def is_after_vote(rewriter: Rewriter, node: Node) -> bool:
    """Whether `node` may execute after a branch whose condition depends on EXEC, such as a ballot."""
    if rewriter.first_block_after_vote < 0:
        visited: set[Node] = set()
        vote_blocks = (
            candidate
            for candidate in rewriter.graph.blocks
            if candidate.condition and _depends_on_exec(candidate.condition, visited)
        )
        block = next(vote_blocks, None)
        rewriter.first_block_after_vote = len(rewriter.graph.blocks) if block is None else block.index + 1
        loop = None if block is None else block.loop
        while loop is not None:
            rewriter.first_block_after_vote, loop = loop.header.index, loop.parent
    return node.block.index >= rewriter.first_block_after_vote


def _depends_on_exec(condition: Node, visited: set[Node]) -> bool:
    worklist = [condition]
    while worklist:
        node = resolve_replacement(worklist.pop())
        if node not in visited:
            visited.add(node)
            worklist += node.args
            if node.traits & opcodes.CONVERGENT and not node.traits & LOAD_TRAITS and node.op != "amdgcn.wqm.i32":
                if not any(arg.op == "amdgcn.lds.param.load" for arg in node.args):
                    return True
    return False


def is_in_whole_wave_mode(rewriter: Rewriter, node: Node) -> bool:
    return is_transitive_operand(
        rewriter, node, ("amdgcn.strict.wwm.i32",), ("phi", *STRICT_BOUNDARY_OPS), LOAD_TRAITS | opcodes.SIDE_EFFECTS
    )


def is_signed_24_bit(rewriter: Rewriter, node: Node) -> bool:
    if node.op == "const":
        return -(1 << 23) <= to_signed(node.value, 32) < 1 << 23
    if node.op == "ashr.i32" or node.op == "amdgcn.sbfe.i32":
        last = node.args[-1]
        if last.op == "const":
            return last.value & 31 >= 8 if node.op == "ashr.i32" else last.value & 31 <= 24
    return node.op == "sext.i32.i16" or compute_active_bits(node) < 24


def is_within_mask(rewriter: Rewriter, node: Node, mask: Node) -> bool:
    return mask.op == "const" and not ((1 << compute_active_bits(node)) - 1) & ~mask.value


def is_at_most(rewriter: Rewriter, a: Node, b: Node) -> bool:
    return a.op == "const" and b.op == "const" and a.value <= b.value


def is_at_most_signed(rewriter: Rewriter, a: Node, b: Node) -> bool:
    return a.op == "const" and b.op == "const" and to_signed(a.value, a.bits) <= to_signed(b.value, b.bits)


def _to_float(node: Node) -> float:
    struct_format = "<e" if node.bits == 16 else "<f" if node.bits == 32 else "<d"
    return float(struct.unpack(struct_format, node.value.to_bytes(node.bits // 8, "little"))[0])


def is_at_most_float(rewriter: Rewriter, a: Node, b: Node) -> bool:
    return a.op == "const" and b.op == "const" and _to_float(a) < _to_float(b)


def is_mid_range_float(rewriter: Rewriter, node: Node) -> bool:
    """Whether multiplying by `node` can neither expose denormal rounding nor undo an overflow."""
    magnitude = abs(_to_float(node))
    return 0.5 <= magnitude <= 8.0 if node.bits == 16 else 2.0**-90 <= magnitude <= 2.0**90


def is_literal(rewriter: Rewriter, node: Node) -> bool:
    slot = isa.get_instruction_set(rewriter.target).get_op("v_mov_b32").sources[0]
    return node.bits == 32 and encode_inline_constant(node.value, 2, slot, rewriter.target) == NOT_INLINE


def is_dpp_control(rewriter: Rewriter, node: Node) -> bool:
    control = node.value
    is_row_shift = 0x100 < control < 0x130 and control & 0xF != 0
    if control < 0x100 or is_row_shift or control in (0x140, 0x141):  # the last two are row mirrors
        return rewriter.target.has_feature("dpp")
    if control in (0x130, 0x134, 0x138, 0x13C, 0x142, 0x143):  # wave shifts and row broadcasts
        return rewriter.target.has_feature("dpp_broadcasts")
    # row_share, row_xmask.
    return 0x150 <= control < 0x170 and rewriter.target.has_feature("dpp_fetch_inactive")


def is_offset_in_range(rewriter: Rewriter, node: Node, format: str) -> bool:
    return is_legal_offset(rewriter.target, format, to_signed(node.value, node.bits))


def has_exact_reciprocal(rewriter: Rewriter, node: Node) -> bool:
    exponent, max_exponent = _get_exponent_field(node)
    return 0 < exponent < max_exponent - 1 and not node.value & (1 << _FLOAT_FIELDS[node.bits][0]) - 1


def compute_reciprocal(rewriter: Rewriter, node: Node) -> Node:
    exponent, max_exponent = _get_exponent_field(node)
    inverse_exponent = (max_exponent - 1 - exponent) << _FLOAT_FIELDS[node.bits][0]
    return rewriter.get_constant(node.value & 1 << (node.bits - 1) | inverse_exponent, node.bits)


def is_exact_half(rewriter: Rewriter, node: Node) -> bool:
    exponent, _ = _get_exponent_field(node)
    return not node.value & 0x7FFFFFFF or (113 <= exponent <= 142 and not node.value & 0x1FFF)


def convert_to_f16(rewriter: Rewriter, node: Node) -> Node:
    return rewriter.get_constant(int.from_bytes(struct.pack("<e", _to_float(node)), "little"), 16)


# Division by a constant d is a multiplication by ceil(2**(32 + shift) / d) (Granlund and
# Montgomery). shift = ceil(log2 d) is always exact but needs a 33-bit multiplier; for most
# divisors, one bit fewer is exact too.


def _compute_multiplier(divisor: int, shift: int) -> int:
    return -(-(1 << 32 + shift) // divisor)


def has_32_bit_magic(rewriter: Rewriter, node: Node) -> bool:
    shift = (node.value - 1).bit_length() - 1
    if node.value < 2:
        return False
    return _compute_multiplier(node.value, shift) * node.value - (1 << 32 + shift) <= 1 << shift


def compute_magic_shift(rewriter: Rewriter, node: Node) -> Node:
    return rewriter.get_constant((node.value - 1).bit_length() - 1, 32)


def compute_unsigned_magic(rewriter: Rewriter, node: Node) -> Node:
    """Return the low 32 bits of the multiplier for divisor `node`. The rule adds any 33rd bit."""
    shift = (node.value - 1).bit_length() - has_32_bit_magic(rewriter, node)
    return rewriter.get_constant(_compute_multiplier(max(node.value, 1), shift), 32)


def compute_signed_magic(rewriter: Rewriter, node: Node) -> Node:
    return rewriter.get_constant((1 << 31 + (node.value - 1).bit_length()) // max(node.value, 1) + 1, 32)
