"""Scalar float arithmetic at Vulkan's precision, with constant folding."""

import math
from collections.abc import Callable
from typing import Final, final

from irlower.ir import types
from irlower.ir.builder import IrBuilder, OperandTypeError, check_same_type
from irlower.ir.module import AFN, ARCP, CONTRACT, FAST, NINF, NNAN, NSZ, REASSOC, Value
from irlower.ir.types import F16, F32, F64, I1, Type
from irlower.support.floats import decode_float, encode_float, is_foldable
from irlower.support.integers import to_signed

# What Vulkan permits unless a decoration or an execution mode says otherwise.
DEFAULT_PERMISSIONS: Final = FAST
# nnan and ninf would turn a NaN into poison, which is undefined behavior in a branch, whereas
# Vulkan only leaves the value undefined. So those permissions are used for folding alone.
_IR_FLAGS: Final = NSZ | ARCP | CONTRACT | AFN
IGNORES_SPECIAL_VALUES: Final = NNAN | NINF | NSZ

_FOLD_FUNCTIONS: Final[dict[str, Callable[[float], float]]] = {
    "rcp": lambda x: 1 / x if x else math.nan,
    "rsq": lambda x: 1 / math.sqrt(x) if x > 0 else math.nan,
    "sqrt": lambda x: math.sqrt(x) if x >= 0 else math.nan,
    "exp2": lambda x: 2.0**x if abs(x) < 1000 else math.nan,
    "log2": lambda x: math.log2(x) if x > 0 else math.nan,
    "fract": lambda x: x - math.floor(x) if x >= 0 else math.nan,
    "sin": lambda x: math.sin(x),
    "cos": lambda x: math.cos(x),
    "floor": lambda x: math.copysign(math.floor(x), x),
    "ceil": lambda x: math.copysign(math.ceil(x), x),
    "trunc": lambda x: math.copysign(math.trunc(x), x),
    "roundeven": lambda x: math.copysign(round(x), x),
}
_HARDWARE_SQRT: Final = "llvm.amdgcn.sqrt."
# The functions that have an approximate instruction, and that instruction's intrinsic.
_HARDWARE_FUNCTIONS: Final = {
    "rcp": "llvm.amdgcn.rcp.",
    "rsq": "llvm.amdgcn.rsq.",
    "sqrt": _HARDWARE_SQRT,
    "exp2": "llvm.amdgcn.exp2.",
    "log2": "llvm.amdgcn.log.",
    "fract": "llvm.amdgcn.fract.",
}


@final
class FloatBuilder:
    def __init__(self, builder: IrBuilder, has_16_bit_alu: bool) -> None:
        self.builder = builder
        self.has_16_bit_alu = has_16_bit_alu
        self.preserves_f32_denormals = False
        # Fast-math flags for 16, 32 and 64 bits, for the current SPIR-V instruction.
        self.permissions = [DEFAULT_PERMISSIONS] * 3
        self._numbers: dict[Value, float] = {}

    def is_permitted(self, type: Type, flags: int) -> bool:
        return self.permissions[type.bits >> 5] & flags == flags

    def get_constant(self, type: Type, number: float) -> Value:
        if type.kind != types.FLOAT:
            raise OperandTypeError(f"expected a float, found {type.text}")
        return self.builder.get_constant(type, encode_float(number, type.bits))

    def get_number(self, a: Value) -> float:
        """The value of a constant that may be folded, and NaN for anything else."""
        if a.op != "constant":
            return math.nan
        number = self._numbers.get(a)
        if number is None:
            number = decode_float(a.bits, a.type.bits)
            number = self._numbers[a] = number if is_foldable(number, a.type.bits) else math.nan
        return number

    def _create_operation(self, op: str, args: list[Value]) -> Value:
        type = args[0].type
        flags = self.permissions[type.bits >> 5] & (_IR_FLAGS if op in ("fadd", "fsub") else _IR_FLAGS | REASSOC)
        return self.builder.create_value(op, type, args, flags)

    def _fold_or_create(self, number: float, op: str, args: list[Value]) -> Value:
        if is_foldable(number, args[0].type.bits):
            return self.get_constant(args[0].type, number)
        return self._create_operation(op, args)

    def negate(self, a: Value) -> Value:
        check_same_type(a, a, types.FLOAT)
        if a.op == "constant":
            return self.builder.get_constant(a.type, a.bits ^ 1 << a.type.bits - 1)
        return a.args[0] if a.op == "fneg" else self.builder.create_value("fneg", a.type, [a])

    def create_abs(self, a: Value) -> Value:
        check_same_type(a, a, types.FLOAT)
        if a.op == "constant":
            return self.builder.get_constant(a.type, a.bits & ~(1 << a.type.bits - 1))
        return self.builder.create_value("llvm.fabs." + a.type.suffix, a.type, [a])

    def copy_sign(self, magnitude: Value, sign: Value) -> Value:
        check_same_type(magnitude, sign, types.FLOAT)
        return self.builder.create_value("llvm.copysign." + sign.type.suffix, sign.type, [magnitude, sign])

    def add(self, a: Value, b: Value) -> Value:
        check_same_type(a, b, types.FLOAT)
        if a.op == "constant":
            a, b = b, a
        if b.op != "constant":
            return self._create_operation("fadd", [a, b])
        if self.get_number(b) == 0.0 and self.is_permitted(a.type, IGNORES_SPECIAL_VALUES):
            return a
        return self._fold_or_create(self.get_number(a) + self.get_number(b), "fadd", [a, b])

    def subtract(self, a: Value, b: Value) -> Value:
        check_same_type(a, b, types.FLOAT)
        if b.op == "constant":
            return self.add(a, self.negate(b))
        if self.get_number(a) == 0.0 and self.is_permitted(a.type, IGNORES_SPECIAL_VALUES):
            return self.negate(b)
        return self._create_operation("fsub", [a, b])

    def multiply(self, a: Value, b: Value) -> Value:
        check_same_type(a, b, types.FLOAT)
        if a.op == "constant":
            a, b = b, a
        if a is b and a.op.startswith(_HARDWARE_SQRT) and self.is_permitted(a.type, FAST):
            return a.args[0]
        if b.op != "constant":
            return self._create_operation("fmul", [a, b])
        factor = self.get_number(b)
        if a.op != "constant" and self.is_permitted(a.type, IGNORES_SPECIAL_VALUES):
            if factor == 0.0:
                return b
            if abs(factor) == 1.0:
                return a if factor > 0 else self.negate(a)
            if a.op == "fmul" and a.flags & CONTRACT and self.is_permitted(a.type, FAST):
                product = self.get_number(a.args[1]) * factor
                if product != 0.0 and is_foldable(product, a.type.bits):
                    return self.scale(a.args[0], product)
        return self._fold_or_create(self.get_number(a) * factor, "fmul", [a, b])

    def scale(self, a: Value, factor: float) -> Value:
        return self.multiply(a, self.get_constant(a.type, factor))

    def add_constant(self, a: Value, addend: float) -> Value:
        return self.add(a, self.get_constant(a.type, addend))

    def multiply_add(self, a: Value, b: Value, c: Value) -> Value:
        """`a * b + c`, which the back end may fuse if contraction is permitted."""
        check_same_type(a, b, types.FLOAT)
        check_same_type(a, c, types.FLOAT)
        if a.op == "constant":
            a, b = b, a
        simplifies = a.op == "constant" or abs(self.get_number(b)) in (0.0, 1.0)
        if simplifies or self.get_number(c) == 0.0 or not self.is_permitted(a.type, CONTRACT):
            return self.add(self.multiply(a, b), c)
        return self._create_operation("llvm.fmuladd." + a.type.suffix, [a, b, c])

    def create_fma(self, a: Value, b: Value, c: Value) -> Value:
        check_same_type(a, b, types.FLOAT)
        check_same_type(a, c, types.FLOAT)
        return self.builder.create_value("llvm.fma." + a.type.suffix, a.type, [a, b, c])

    def divide(self, a: Value, b: Value) -> Value:
        """Vulkan allows 2.5 ULP, which a reciprocal and a multiplication meet."""
        check_same_type(a, b, types.FLOAT)
        divisor = self.get_number(b)
        if divisor != 0.0 and is_foldable(self.get_number(a) / divisor, a.type.bits):
            return self.get_constant(a.type, self.get_number(a) / divisor)
        if self._needs_exact_function(a.type):
            return self.builder.create_value("fdiv", a.type, [a, b])
        if a.type is F16:  # the reciprocal alone could overflow
            return self.convert(self.divide(self.convert(a, F32), self.convert(b, F32)), F16)
        return self.multiply(a, self.apply_function("rcp", b))

    def _needs_exact_function(self, type: Type) -> bool:
        """The f64 instructions are too coarse, and the f32 ones flush denormals."""
        return type is F64 or (type is F32 and self.preserves_f32_denormals)

    def apply_function(self, name: str, a: Value) -> Value:
        """`name` is a key of `_FOLD_FUNCTIONS`."""
        check_same_type(a, a, types.FLOAT)
        type = a.type
        if not math.isnan(self.get_number(a)):
            number = _FOLD_FUNCTIONS[name](self.get_number(a))
            if is_foldable(number, type.bits):
                return self.get_constant(type, number)
        if name == "rcp" and a.op.startswith(_HARDWARE_SQRT) and self.is_permitted(type, AFN):
            return self.apply_function("rsq", a.args[0])
        if type is F16 and not self.has_16_bit_alu:
            return self.convert(self.apply_function(name, self.convert(a, F32)), F16)
        if name in _HARDWARE_FUNCTIONS and not self._needs_exact_function(type):
            return self.builder.create_value(_HARDWARE_FUNCTIONS[name] + type.suffix, type, [a])
        if name == "rcp" or name == "rsq":
            divisor = a if name == "rcp" else self.apply_function("sqrt", a)
            return self.divide(self.get_constant(type, 1.0), divisor)
        if name == "fract":
            return self.subtract(a, self.apply_function("floor", a))
        return self.builder.create_value(f"llvm.{name}.{type.suffix}", type, [a])

    def create_min(self, a: Value, b: Value) -> Value:
        return self._create_min_max("llvm.minnum.", a, b, self.get_number(a) < self.get_number(b))

    def create_max(self, a: Value, b: Value) -> Value:
        return self._create_min_max("llvm.maxnum.", a, b, self.get_number(a) > self.get_number(b))

    def _create_min_max(self, prefix: str, a: Value, b: Value, prefers_a: bool) -> Value:
        check_same_type(a, b, types.FLOAT)
        if not math.isnan(self.get_number(a) * self.get_number(b)):
            return a if prefers_a else b
        args = [b, a] if a.op == "constant" else [a, b]
        return self.builder.create_value(prefix + a.type.suffix, a.type, args)

    def clamp(self, a: Value, low: float, high: float) -> Value:
        raised = self.create_max(a, self.get_constant(a.type, low))
        return self.create_min(raised, self.get_constant(a.type, high))

    def compare(self, op: str, a: Value, b: Value) -> Value:
        """`op` includes the predicate: `fcmp.olt`."""
        check_same_type(a, b, types.FLOAT)
        x, y = self.get_number(a), self.get_number(b)
        if math.isnan(x) or math.isnan(y) or op in ("fcmp.ord", "fcmp.uno"):
            return self.builder.create_value(op, I1, [a, b])
        true_relations = ("eq", "le", "ge") if x == y else ("ne", "lt", "le") if x < y else ("ne", "gt", "ge")
        return self.builder.get_bool(op[-2:] in true_relations)

    def compare_constant(self, op: str, a: Value, number: float) -> Value:
        return self.compare(op, a, self.get_constant(a.type, number))

    def convert(self, a: Value, type: Type) -> Value:
        """From one float type to another, rounding to nearest even."""
        if a.type.kind != types.FLOAT or type.kind != types.FLOAT:
            raise OperandTypeError(f"expected floats, found {a.type.text} and {type.text}")
        if a.type is type:
            return a
        if is_foldable(self.get_number(a), type.bits):
            return self.get_constant(type, self.get_number(a))
        return self.builder.create_value("fpext" if type.bits > a.type.bits else "fptrunc", type, [a])

    def convert_from_integer(self, a: Value, type: Type, is_signed: bool) -> Value:
        if a.type.kind != types.INTEGER or type.kind != types.FLOAT:
            raise OperandTypeError(f"cannot convert {a.type.text} to {type.text} as an integer")
        if a.op == "constant" and a.type.bits <= 32:
            number = float(to_signed(a.bits, a.type.bits) if is_signed else a.bits)
            if is_foldable(number, type.bits):
                return self.get_constant(type, number)
        return self.builder.create_value("sitofp" if is_signed else "uitofp", type, [a])

    def convert_to_integer(self, a: Value, type: Type, is_signed: bool) -> Value:
        if a.type.kind != types.FLOAT or type.kind != types.INTEGER or type is I1:
            raise OperandTypeError(f"cannot convert {a.type.text} to {type.text} as a float")
        number = self.get_number(a)
        if (is_signed or number >= 0) and abs(number) < 2.0 ** (type.bits - 1):
            return self.builder.get_constant(type, int(number))
        return self.builder.create_value("fptosi" if is_signed else "fptoui", type, [a])

    def create_dot(self, a: list[Value], b: list[Value]) -> Value:
        """Last component first: where that is 1.0, as in a position, every product fuses."""
        if len(a) != len(b):
            raise OperandTypeError(f"the vectors have {len(a)} and {len(b)} components")
        total = self.multiply(a[-1], b[-1])
        for index in range(len(a) - 2, -1, -1):
            total = self.multiply_add(a[index], b[index], total)
        return total
