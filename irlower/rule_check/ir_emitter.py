"""Emits LLVM IR for each operation of opcodes.txt: the inverse of lowering.

A bug here cannot make a wrong rule pass: the rule would be reported as not exercised.
"""

from irlower.graph import opcodes
from irlower.graph.opcodes import Operation, get_operation
from irlower.rule_check import memory_ir_emitter
from irlower.rule_check.builder import UNCONSTRAINED, UNIFORM, OperandDomain, PatternIrBuilder, make_constant_domain
from irlower.rule_check.pattern_expansion import ExpandedPattern, UnsatisfiablePatternError
from irlower.rule_check.shader import IrValue, make_constant, to_llvm_type

_ARITHMETIC_OPCODES = frozenset(
    "add sub mul and or xor shl lshr ashr udiv sdiv urem srem fadd fsub fmul fdiv fneg".split()
)
_CAST_OPCODES = frozenset("zext sext fpext fptrunc fptosi fptoui sitofp uitofp".split())
_ROUNDING_MODES = ("tonearest", "upward", "downward", "towardzero")
# Other intrinsics require constant i1 operands.
_CONDITION_INTRINSICS = frozenset(f"amdgcn.{name}" for name in "ballot kill wqm.demote wqm.vote div.fmas".split())
_CHANNEL, _ATTRIBUTE = make_constant_domain(range(4)), make_constant_domain([0, 1, 2, 5, 17, 32])
_PRIMITIVE_MASK = OperandDomain((0, 0x10080, 0x55550000), is_uniform=True)
_LANE = OperandDomain((0, 1, 5, 17, 31), is_uniform=True)
_DPP_MASK = make_constant_domain([15, 15, 1, 6, 10])
# Operand constraints beyond the type, by family and then by operand index.
_DOMAINS: dict[str, dict[int, OperandDomain]] = {
    "is.fpclass": {1: make_constant_domain([3, 0x60, 0x90, 0x1F8, 0x204, 0x3C, 0x3C0, 0x155])},
    "amdgcn.lds.param.load": {0: _CHANNEL, 1: _ATTRIBUTE, 2: _PRIMITIVE_MASK},
    "amdgcn.lds.direct.load": {0: OperandDomain((0x20040, 0x10), is_uniform=True, masks=(0x3FFFC,))},
    "amdgcn.interp.mov": {0: make_constant_domain(range(3)), 1: _CHANNEL, 2: _ATTRIBUTE, 3: _PRIMITIVE_MASK},
    "amdgcn.interp.p1": {1: _CHANNEL, 2: _ATTRIBUTE, 3: _PRIMITIVE_MASK},
    "amdgcn.interp.p2": {2: _CHANNEL, 3: _ATTRIBUTE, 4: _PRIMITIVE_MASK},
    "amdgcn.interp.p1.f16": {1: _CHANNEL, 2: _ATTRIBUTE, 4: _PRIMITIVE_MASK},
    "amdgcn.interp.p2.f16": {2: _CHANNEL, 3: _ATTRIBUTE, 5: _PRIMITIVE_MASK},
    "amdgcn.update.dpp": {
        2: make_constant_domain([0x1B, 0, 0x55, 0xAA, 0xB1, 0x4E, *range(0x101, 0x170, 7), 0x130, 0x141, 0x142]),
        3: _DPP_MASK,
        4: _DPP_MASK,
    },
    "amdgcn.mov.dpp8": {1: make_constant_domain([0o01234567, 0o33330000, 0o52741630])},
    "amdgcn.ds.swizzle": {1: make_constant_domain([0x801B, 0x80F5, 0x041F, 0x401F, 0x00B8])},
    "amdgcn.permlane16": {2: UNIFORM, 3: UNIFORM},
    "amdgcn.permlanex16": {2: UNIFORM, 3: UNIFORM},
    "amdgcn.readlane": {1: _LANE},
    "amdgcn.writelane": {0: UNIFORM, 1: _LANE},
    "amdgcn.inverse.ballot": {0: UNIFORM},
    "amdgcn.s.sendmsg": {0: make_constant_domain([1, 9]), 1: UNIFORM},
    "amdgcn.s.setprio": {0: make_constant_domain(range(4))},
}
_SMALL_NUMBER = make_constant_domain(range(4))
# These occur only in the expansion of the listed operations, which are emitted instead.
_PARENT_OPERATIONS = {
    "sqrt.normal": ["sqrt.f32"],
    "exp.scaled": ["exp.f32", "exp10.f32"],
    "log.scaled": ["log.f32", "log10.f32"],
    "umulh.i64": ["udiv.i64", "umul.overflow.i64"],
    "smulh.i64": ["smul.overflow.i64"],
}
# The operations that are one member of an intrinsic's result: the intrinsic, its second member's type, and the index.
_STRUCT_MEMBERS = {
    **{f"{name}.overflow": (f"{name}.with.overflow", "i1", 1) for name in "uadd usub umul sadd ssub smul".split()},
    "frexp.fraction": ("frexp", "i32", 0),
    "frexp.exponent": ("frexp", "i32", 1),
    "amdgcn.div.scale.value": ("amdgcn.div.scale", "i1", 0),
    "amdgcn.div.scale.flag": ("amdgcn.div.scale", "i1", 1),
}


def emit_operation(builder: PatternIrBuilder, pattern: ExpandedPattern) -> IrValue:
    op = get_operation(pattern.op)
    if memory_ir_emitter.is_memory_operation(op):
        return memory_ir_emitter.emit_memory_operation(builder, pattern, op)
    if op.traits & opcodes.OPERAND_GROUP:
        raise UnsatisfiablePatternError(f"{op.name} is not valid here")
    if op.name in _PARENT_OPERATIONS:
        return _emit_as_operation(
            builder, pattern, builder.chooser.choose_option(_PARENT_OPERATIONS[op.name]), pattern.args
        )
    if op.family in ("umul.wide", "smul.wide", "umulh", "smulh"):
        return _emit_wide_multiply(builder, pattern, op)
    if op.family == "clamp":
        one = {"f16": 0x3C00, "v2f16": 0x3C003C00, "f32": 0x3F800000, "f64": 0x3FF << 52}[op.variant]
        bounds = [ExpandedPattern(op.variant, "const", value=bits) for bits in (0, one)]
        floor = ExpandedPattern(op.variant, f"maxnum.{op.variant}", [pattern.args[0], bounds[0]])
        return _emit_as_operation(builder, pattern, f"minnum.{op.variant}", [floor, bounds[1]])
    if op.family == "fptrunc.round":
        mode = IrValue(
            "metadata", f'!"round.{_ROUNDING_MODES[builder.choose_immediate(pattern.args[1], range(4)) & 3]}"'
        )
        source = builder.emit_operand(pattern.args[0], to_llvm_type(op.operand_types[0]))
        return builder.shader.emit_call(to_llvm_type(op.result_type), op.family, [source, mode], op.bits)
    args = _emit_operands(builder, pattern, op)
    if op.family in ("low", "high", "pack", "widen"):
        return _emit_pack_or_extract(builder, op, args)
    if op.family in _STRUCT_MEMBERS:
        return _emit_struct_result(builder, op, args)
    return _emit_instruction(builder, pattern, op, args)


def _emit_as_operation(
    builder: PatternIrBuilder, pattern: ExpandedPattern, name: str, args: list[ExpandedPattern]
) -> IrValue:
    substitute = get_operation(name)
    operands = args[: len(substitute.operand_types)]
    return emit_operation(builder, ExpandedPattern(substitute.result_type, name, operands, tests=pattern.tests))


def _emit_operands(builder: PatternIrBuilder, pattern: ExpandedPattern, op: Operation) -> list[IrValue]:
    args = []
    for index, (arg, type) in enumerate(zip(pattern.args, op.operand_types, strict=True)):
        domain = _DOMAINS.get(op.family, {}).get(index, UNCONSTRAINED)
        is_intrinsic = op.family not in _ARITHMETIC_OPCODES and op.family != "select"
        if type == "i1" and is_intrinsic and op.family not in _CONDITION_INTRINSICS:
            domain = make_constant_domain([0, 1])
        elif type == "imm" and domain is UNCONSTRAINED:
            domain = _SMALL_NUMBER
        args.append(builder.emit_operand(arg, to_llvm_type(type), domain))
    if op.traits & opcodes.COMMUTATIVE and builder.chooser.sample_bool(0.5):
        args[:2] = args[1::-1]
    return args


def _emit_instruction(
    builder: PatternIrBuilder, pattern: ExpandedPattern, op: Operation, args: list[IrValue]
) -> IrValue:
    shader, family, type = builder.shader, op.family, to_llvm_type(op.result_type)
    flags, metadata = builder.choose_flags(pattern)
    opcode, _, relation = family.partition(".")
    if family in _CAST_OPCODES:
        value = shader.emit_conversion(family, args[0], type, op.bits)
    elif family == "select":
        value = shader.emit_instruction(type, f"select {', '.join(map(str, args))}", op.bits)
    elif family in _ARITHMETIC_OPCODES or opcode in ("icmp", "fcmp"):
        operand_text = ", ".join(arg.text for arg in args)
        opcode_text = f"{opcode} {flags}{relation}".strip()
        value = shader.emit_instruction(type, f"{opcode_text} {args[0].type} {operand_text}", op.bits)
    else:
        value = shader.emit_call(type, family, args, op.bits, flags)
    shader.lines[-1] += metadata
    if op.traits & opcodes.KILLS_LANES:
        builder.observed_value = shader.emit_call("i1", "amdgcn.live.mask", [], 1)
    return value


def _emit_wide_multiply(builder: PatternIrBuilder, pattern: ExpandedPattern, op: Operation) -> IrValue:
    """Emit a 64-bit multiply of extended values, which rules rewrite to mul.wide and then mulh."""
    extension = "zext" if op.family[0] == "u" else "sext"
    left, right = [
        builder.shader.emit_conversion(extension, operand, "i64") for operand in _emit_operands(builder, pattern, op)
    ]
    product = builder.shader.emit_instruction("i64", f"mul {left}, {right.text}", 64)
    if op.bits == 64:
        return product
    builder.required_rewrites.append((f"{op.family[0]}mul.wide", op.family))
    return _emit_pack_or_extract(builder, get_operation("high.i32.i64"), [product])


def _emit_pack_or_extract(builder: PatternIrBuilder, op: Operation, args: list[IrValue]) -> IrValue:
    shader = builder.shader
    half_type = "i16" if "i16" in op.variant else "i32"
    pair = IrValue(f"<2 x {half_type}>", "undef", 2 * int(half_type[1:]))
    if op.family in ("low", "high"):
        vector = shader.emit_bitcast(args[0], pair.type)
        return shader.emit_instruction(half_type, f"extractelement {vector}, i32 {int(op.family == 'high')}", op.bits)
    for index, arg in enumerate(args):
        text = f"insertelement {pair}, {arg}, {make_constant(index)}"
        pair = shader.emit_instruction(pair.type, text, op.bits)
    return pair


def _emit_struct_result(builder: PatternIrBuilder, op: Operation, args: list[IrValue]) -> IrValue:
    family, second_type, index = _STRUCT_MEMBERS[op.family]
    struct_type = f"{{ {args[0].type}, {second_type} }}"
    text = f"extractvalue {builder.shader.emit_call(struct_type, family, args)}, {index}"
    return builder.shader.emit_instruction(to_llvm_type(op.result_type), text, op.bits)
