"""Known-bits analysis, computed on demand by a depth-limited traversal of a node's operands."""

from typing import Final

from irlower.graph.nodes import Node
from irlower.graph.opcodes import LOAD
from irlower.ir.module import DISJOINT, NSW, NUW
from irlower.support.integers import fold_constants

_MAX_DEPTH: Final = 5


def compute_active_bits(node: Node, depth: int = _MAX_DEPTH) -> int:
    """Return an upper bound on the bit length of `node` as an unsigned value."""
    op = node.op
    if op == "const":
        return node.value.bit_length()
    if op == "zext.i32.i16":
        return 16
    if node.traits & LOAD and op.endswith((".u8", ".u16")):
        return 8 if op.endswith("8") else 16
    if op == "ctpop.i32" or op == "ctpop.i64":
        return 7
    if not depth or node.bits != 32 or len(node.args) < 2:
        return node.bits
    first, last = node.args[0], node.args[-1]
    if op == "amdgcn.ubfe.i32":
        return last.value & 31 if last.op == "const" else 31
    if op == "select.i32":
        return max(compute_active_bits(node.args[1], depth - 1), compute_active_bits(last, depth - 1))
    if op == "amdgcn.mbcnt.lo" or op == "amdgcn.mbcnt.hi":
        return min(32, max(6, compute_active_bits(last, depth - 1)) + 1)
    if op == "lshr.i32" or op == "udiv.i32":
        shift = last.value & 31 if last.op == "const" and op == "lshr.i32" else 0
        return max(0, compute_active_bits(first, depth - 1) - shift)
    if op == "shl.i32" and last.op == "const":
        return min(32, compute_active_bits(first, depth - 1) + (last.value & 31))
    if op not in ("and.i32", "umin.i32", "urem.i32", "or.i32", "xor.i32", "add.i32", "mul.i32"):
        return 32
    a, b = compute_active_bits(first, depth - 1), compute_active_bits(last, depth - 1)
    if op == "add.i32" or op == "mul.i32":
        return min(32, max(a, b) + 1 if op == "add.i32" else a + b)
    return max(a, b) if op == "or.i32" or op == "xor.i32" else min(a, b)


def compute_trailing_zeros(node: Node, depth: int = _MAX_DEPTH) -> int:
    """Return a lower bound on the number of trailing zero bits of `node`."""
    op = node.op
    if op == "const":
        return fold_constants("cttz", node.value, 0, node.bits)
    if not depth or op not in ("shl.i32", "mul.i32", "add.i32", "or.i32", "and.i32"):
        return 0
    a = compute_trailing_zeros(node.args[0], depth - 1)
    if op == "shl.i32":
        return min(32, a + (node.args[1].value & 31 if node.args[1].op == "const" else 0))
    b = compute_trailing_zeros(node.args[1], depth - 1)
    return min(32, a + b) if op == "mul.i32" else max(a, b) if op == "and.i32" else min(a, b)


def is_add_like(node: Node) -> bool:
    """Whether `node` is an add, or an `or` whose operands have no set bits in common."""
    if node.op not in ("or.i1", "or.i16", "or.i32", "or.i64"):
        return node.op in ("add.i16", "add.i32", "add.i64")
    a, b = node.args
    return bool(node.flags & DISJOINT) or compute_active_bits(b) <= compute_trailing_zeros(a)


def is_no_unsigned_wrap(addition: Node) -> bool:
    """Whether the 32-bit `addition` is known to have no unsigned overflow.

    Only then can it fold into an addressing mode, whose adder is wider than 32 bits.
    """
    if addition.flags & NUW:
        return True
    a, b = addition.args
    if compute_active_bits(b) < 32 and (compute_active_bits(a) < 32 or (addition.flags & NSW and _is_non_negative(a))):
        return True
    return b.op == "const" and b.value.bit_length() <= compute_trailing_zeros(a)


def _is_non_negative(node: Node) -> bool:
    """Whether `node` is an `nsw` add, mul or shl of non-negative operands."""
    if not node.flags & NSW or node.op not in ("add.i32", "mul.i32", "shl.i32"):
        return False
    return all(compute_active_bits(arg) < 32 for arg in node.args)
