"""Integer arithmetic on unsigned bit patterns, for the IR builder and the graph builder."""

from typing import TYPE_CHECKING, Final

if TYPE_CHECKING:
    from mypy_extensions import i64


_HASH_MASK: Final = (1 << 42) - 1


def combine_hash(key: i64, number: int) -> int:
    """Mix `number`, of any size, into the hash `key`. With `i64`, mypyc needs no arbitrary-precision product."""
    low_bits: i64 = number & _HASH_MASK
    return (key * 1000003 + low_bits) & _HASH_MASK


def to_signed(value: int, bits: int) -> int:
    return value - (1 << bits) if value >> (bits - 1) else value


def fold_constants(family: str, a: int, b: int, bits: int) -> int:
    """Evaluate `family` on `bits`-wide `a` and `b`, without truncating. Unary ones ignore `b`.

    Where LLVM's result is undefined, as for division by zero, the value is arbitrary.
    """
    if family.startswith("icmp."):
        if family[5] == "s":
            a, b = to_signed(a, bits), to_signed(b, bits)
        relation = family[-2:]
        if a == b:
            return int(relation in ("eq", "le", "ge"))
        return int(relation == "ne" or (relation != "eq" and (a < b) == (relation[0] == "l")))
    match family:
        case "add":
            return a + b
        case "sub":
            return a - b
        case "mul":
            return a * b
        case "udiv":
            return a // max(b, 1)
        case "urem":
            return a % max(b, 1)
        case "and":
            return a & b
        case "or":
            return a | b
        case "xor":
            return a ^ b
        case "shl":
            return a << (b % bits)
        case "lshr":
            return a >> (b % bits)
        case "ashr":
            return to_signed(a, bits) >> (b % bits)
        case "ctpop":
            return a.bit_count()
        case "cttz":
            return (a & -a).bit_length() - 1 if a else -1 if b else bits  # as the instruction does
        case "fneg":
            return a ^ (1 << (bits - 1))
        case "fabs":
            return a & ~(1 << (bits - 1))
        case "sext":
            return to_signed(a, bits)
        case "high":
            return a >> (bits // 2)
        case "pack":
            return b << bits | a
    assert family in ("zext", "widen", "low"), family
    return a
