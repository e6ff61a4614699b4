"""Verifies ALU operations on divergent and uniform operands with `check`."""

import pytest
from shader_tools import (
    assert_compiles_correctly,
    compile_to_instructions,
    expand_template,
    filter_lines,
    make_shader,
    parametrize_targets,
)

INTEGER_TYPES = "i8 i16 i32 i64"
FLOAT_TYPES = "half float double"
FLOAT_PREDICATES = "false oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno true".split()
INTEGER_PREDICATES = "eq ne ugt uge ult ule sgt sge slt sle".split()
FLUSH_DENORMALS_ATTRIBUTE = '"denormal-fp-math-f32"="preserve-sign,preserve-sign"'


def make_compare_cases(instruction, predicates, type):
    """Return one case that tests all `predicates`, each in one bit of the result."""
    lines = [f"i32({type}, {type}) %m0 = add i32 0, 0"]
    for index, predicate in enumerate(predicates):
        lines += [
            f"%c{index} = {instruction} {predicate} {type} %a, %b",
            f"%s{index} = select i1 %c{index}, i32 {1 << index}, i32 0",
            f"%m{index + 1} = or i32 %m{index}, %s{index}",
        ]
    return expand_template("; ".join([*lines, f"freeze i32 %m{len(predicates)}"]))


def make_conversion_cases(instruction, pairs):
    type_pairs = [pair.split(">") for pair in pairs.split()]
    return [case for a, b in type_pairs for case in expand_template(f"{b}({a}) {instruction} {a} %a to {b}")]


def make_bitcast_cases(*types):
    """Return cases that cast each of `types` to the next. An operation on each side prevents folding."""
    templates = {True: "fneg {0} {1}", False: "add {0} {1}, {1}"}
    cases = []
    for source_type, result_type in zip(types, [*types[1:], types[0]], strict=True):
        before, after = [
            templates[any(float_type in type for float_type in FLOAT_TYPES.split())]
            for type in (source_type, result_type)
        ]
        cases += expand_template(
            f"{result_type}({source_type}) %x = {before.format(source_type, '%a')}; %y = "
            f"bitcast {source_type} %x to {result_type};" + after.format(result_type, "%y")
        )
    return cases


BOOLEAN_CASES = [
    *expand_template(
        "i1(i32, float) %p = icmp slt i32 %a, 0; %q = fcmp ogt float %b, 0.0; $OP i1 %p, %q",
        OP=["and", "or", "xor", "add", "sub", "mul", "icmp eq", "icmp ult", "icmp sgt"],
    ),
    *expand_template(
        "i1(i32, i32, i32) %p = trunc i32 %a to i1; %q = trunc i32 %b to i1;"
        "%r = icmp sgt i32 %c, 3; select i1 %p, i1 %q, i1 %r"
    ),
    *expand_template("$T(i32) %p = icmp sgt i32 %a, 0; $OP i1 %p to $T", OP="zext sext", T="i16 i64"),
    *expand_template("$T(i32) %p = icmp sgt i32 %a, 0; $OP i1 %p to $T", OP="uitofp sitofp", T=FLOAT_TYPES),
]

INTEGER_ARITHMETIC = [
    *expand_template("$T($T, $T) $OP $T %a, %b", T=INTEGER_TYPES, OP="add sub mul"),
    *expand_template(
        "<4 x i32>(<4 x i32>, <4 x i32>) %x = bitcast <4 x i32> %a to i128;"
        "%y = bitcast <4 x i32> %b to i128; %z = $OP i128 %x, %y; bitcast i128 %z to <4 x i32>",
        OP="add sub mul",
    ),
    *expand_template(
        "i1(<3 x i32>, <3 x i32>) %p = and <3 x i32> %a, <i32 1, i32 1, i32 128>;"
        "%q = and <3 x i32> %b, <i32 1, i32 1, i32 128>; %r = bitcast <3 x i32> %p to i96;"
        "%s = bitcast <3 x i32> %q to i96; %x = trunc i96 %r to i72; %y = trunc i96 %s to i72;"
        "icmp $OP i72 %x, %y",
        OP="eq ne ule sgt",
    ),
    *expand_template(
        "$T($T, $T) %n = and $T %b, 7; call $T @llvm.$OP($T %a, $T %n)",
        T=INTEGER_TYPES,
        OP="ushl.sat sshl.sat",
    ),
    *expand_template("i64(i32, i32) call i64 @llvm.amdgcn.mul.$OP(i32 %a, i32 %b)", OP="u24 i24"),
    *expand_template("$T($T, $T) %x = and $T %a, %b; %y = or $T %a, 77; xor $T %x, %y", T=INTEGER_TYPES),
    # An odd divisor is not zero, and an odd dividend does not overflow.
    *expand_template(
        "$T($T, $T) %n = or $T %a, 1; %d = or $T %b, 1; $OP $T %n, %d",
        T=INTEGER_TYPES,
        OP="udiv sdiv urem srem",
    ),
    *expand_template("i32(i32) $OP i32 %a, $K", OP="udiv sdiv urem srem", K="7 16 -5"),
    *expand_template("$T($T) $OP $T %a, 10", T="i16 i64", OP="udiv srem"),
    *expand_template(
        "$T($T, $T) call $T @llvm.$OP($T %a, $T %b)",
        T=INTEGER_TYPES,
        OP="smin umax uadd.sat usub.sat sadd.sat ssub.sat",
    ),
    *expand_template("$T($T) call $T @llvm.abs($T %a, i1 false)", T=INTEGER_TYPES),
    *expand_template("i8($T, $T) call i8 @llvm.$OP($T %a, $T %b)", T="i32 i64", OP="scmp ucmp"),
    *expand_template(
        "$T($T, $T) %o = call {$T, i1} @llvm.$OP.with.overflow($T %a, $T %b);"
        "%v = extractvalue {$T, i1} %o, 0; %f = extractvalue {$T, i1} %o, 1;"
        "%n = xor $T %v, -1; select i1 %f, $T %n, $T %v",
        T="i16 i32 i64",
        OP="uadd sadd usub ssub umul smul",
    ),
    *expand_template(
        "i64(i32, i32) %x = $EXT i32 %a to i64; %y = $EXT i32 %b to i64; mul i64 %x, %y",
        EXT="zext sext",
    ),
    # Halving adds, without and with a wider type.
    *expand_template(
        "i32(i32, i32) %x = $OP i32 %a, %b; %d = xor i32 %a, %b; %h = $SHIFT i32 %d, 1;add i32 %x, %h",
        OP="and",
        SHIFT="lshr ashr",
    ),
    *expand_template(
        "i32(i32, i32) %x = $EXT i32 %a to i64; %y = $EXT i32 %b to i64; %s = add i64 %x, %y;"
        "%u = add i64 %s, 1; %h = lshr i64 %u, 1; trunc i64 %h to i32",
        EXT="zext sext",
    ),
    *(case for type in INTEGER_TYPES.split() for case in make_compare_cases("icmp", INTEGER_PREDICATES, type)),
    *expand_template("$T($T, $T) %x = $OP $T %a, %b; lshr $T %x, 3", T="i24 i48", OP="add mul"),
]

BITWISE_CASES = [
    *expand_template("$T($T, $T) %n = and $T %b, 7; $OP $T %a, %n", T="i8 i16 i32", OP="shl lshr ashr"),
    *expand_template(
        "i64(i64, i8) %n = and i8 %b, 63; %w = zext i8 %n to i64; $OP i64 %a, %w",
        OP="shl lshr ashr",
    ),
    *expand_template("i32(i32, i64) %n = and i64 %b, 31; %w = trunc i64 %n to i32; $OP i32 %a, %w", OP="shl ashr"),
    *expand_template("i64(i64) $OP i64 %a, $K", OP="shl lshr ashr", K="5 32 47"),
    *expand_template("$T($T, $T, $T) call $T @llvm.$OP($T %a, $T %b, $T %c)", T=INTEGER_TYPES, OP="fshl fshr"),
    *expand_template("$T($T) call $T @llvm.$OP($T %a)", T=INTEGER_TYPES, OP="ctpop bitreverse"),
    *expand_template("$T($T) call $T @llvm.bswap($T %a)", T="i16 i32 i64"),
    *expand_template("$T($T) call $T @llvm.$OP($T %a, i1 false)", T=INTEGER_TYPES, OP="ctlz cttz"),
    *expand_template("i32(i32, i32, i32) call i32 @llvm.amdgcn.$OP(i32 %a, i32 %b, i32 %c)", OP="ubfe sbfe"),
    *expand_template("i32(i32) %x = shl i32 %a, 9; $OP i32 %x, 21", OP="lshr ashr"),
    *expand_template("i32(i32, i32, i32) %n = xor i32 %c, -1; %x = and i32 %a, %c; %y = and i32 %b, %n;or i32 %x, %y"),
]

FLOAT_ARITHMETIC = [
    *expand_template("$T($T, $T) $OP $T %a, %b", T=FLOAT_TYPES, OP="fadd fsub fmul fdiv frem"),
    *expand_template("$T($T, $T) fdiv $FLAGS $T %a, %b", T=FLOAT_TYPES, FLAGS="arcp afn"),
    *expand_template("$T($T) fdiv $T $K, %a", T=FLOAT_TYPES, K="1.0"),
    *expand_template("float(float, float) call float @llvm.amdgcn.fdiv.fast(float %a, float %b)"),
    *expand_template("$T($T) %p = fmul $T %a, $K; fadd $T %p, -1.0", T="half float", K="2.0 0.5"),
    *expand_template("$T($T) %p = fmul $T %a, 2.0; fsub $T 3.0, %p", T="half float"),
    *expand_template("$T($T) fdiv $T %a, $K", T="float", K="3.0 4.0"),
    *expand_template("float(float, float) fdiv float %a, %b, !fpmath !{float $ULP}", ULP="1.0 2.5"),
    *expand_template("float(float) call float @llvm.sqrt(float %a), !fpmath !{float $ULP}", ULP="1.0 2.0"),
    *expand_template("$T($T) call afn $T @llvm.sqrt($T %a)", T=FLOAT_TYPES),
    *expand_template("$T($T, $T, $T) call $T @llvm.$OP($T %a, $T %b, $T %c)", T=FLOAT_TYPES, OP="fma fmuladd"),
    *expand_template(
        "$T($T, $T) call $T @llvm.$OP($T %a, $T %b)",
        T=FLOAT_TYPES,
        OP="minnum maxnum minimum maximum minimumnum maximumnum copysign",
    ),
    *expand_template(
        "$T($T) call $T @llvm.$OP($T %a)",
        T=FLOAT_TYPES,
        OP="sqrt canonicalize floor ceil trunc rint nearbyint round roundeven",
    ),
    *expand_template(
        "$T($T) call $T @llvm.$OP($T %a)",
        T="half float",
        OP="exp exp2 exp10 log log2 log10 sin cos",
    ),
    *expand_template("$T($T, $T) call $T @llvm.pow($T %a, $T %b)", T="half float"),
    *expand_template("float(float) call float @llvm.powi(float %a, i32 $K)", K="3 -2"),
    *expand_template("$T($T, i32) call $T @llvm.ldexp($T %a, i32 %b)", T=FLOAT_TYPES),
    *expand_template("$T($T) %p = call {$T, i32} @llvm.frexp($T %a); extractvalue {$T, i32} %p, 0", T=FLOAT_TYPES),
    *expand_template(
        "i32($T) %p = call {$T, i32} @llvm.frexp($T %a); extractvalue {$T, i32} %p, 1",
        T=FLOAT_TYPES,
    ),
    *expand_template(
        "$T($T, $T) %m = call $T @llvm.fabs($T %a); %n = fneg $T %m; %o = fneg $T %b;"
        "%p = fmul $T %n, %o; %q = fcmp olt $T %n, %b; select i1 %q, $T %p, $T %o",
        T=FLOAT_TYPES,
    ),
    *(case for type in FLOAT_TYPES.split() for case in make_compare_cases("fcmp", FLOAT_PREDICATES, type)),
    *expand_template("i1($T) call i1 @llvm.is.fpclass($T %a, i32 $K)", T=FLOAT_TYPES, K="3 144 612"),
    # isinf and nextafter, as front ends write them on a float's bits.
    *expand_template("i1(float) %x = bitcast float %a to i32; %m = and i32 %x, 2147483647;icmp eq i32 %m, 2139095040"),
    *expand_template("i1(double) %m = call double @llvm.fabs(double %a); fcmp oeq double %m, 0x7FF0000000000000"),
    *(
        case
        for real, bits in [("half", "i16"), ("float", "i32"), ("double", "i64")]
        for case in expand_template(
            "$T($T, $T) %up = fcmp olt $T %a, %b; %x = bitcast $T %a to $I;"
            "%neg = icmp slt $I %x, 0; %grow = xor i1 %up, %neg; %d = select i1 %grow, $I 1, $I -1;"
            "%y = add $I %x, %d; bitcast $I %y to $T",
            T=real,
            I=bits,
        )
    ),
]

CONVERSIONS = [
    *make_conversion_cases("trunc", "i64>i8 i64>i32 i32>i16 i16>i8"),
    *make_conversion_cases("zext", "i8>i16 i8>i64 i16>i32 i32>i64"),
    *make_conversion_cases("sext", "i8>i16 i8>i32 i16>i32 i16>i64 i32>i64"),
    *make_conversion_cases("fpext", "half>float half>double float>double"),
    *make_conversion_cases("fptrunc", "float>half double>half double>float"),
    *expand_template("$F($I) $OP $I %a to $F", OP="sitofp uitofp", I=INTEGER_TYPES, F=FLOAT_TYPES),
    *expand_template("$I($F) $OP $F %a to $I", OP="fptosi fptoui", I=INTEGER_TYPES, F=FLOAT_TYPES),
    *expand_template("$I($F) call $I @llvm.$OP.sat($F %a)", OP="fptosi fptoui", I=INTEGER_TYPES, F=FLOAT_TYPES),
    *expand_template("$I(float) call $I @llvm.$OP(float %a)", OP="lround lrint", I="i32 i64"),
    *expand_template(
        'half(float) call half @llvm.fptrunc.round(float %a, metadata !"round.$MODE")',
        MODE="upward downward towardzero tonearest",
    ),
    *expand_template(
        'float(double) call float @llvm.fptrunc.round(double %a, metadata !"round.$MODE")',
        MODE="upward towardzero",
    ),
    *expand_template("<2 x half>(float, float) call <2 x half> @llvm.amdgcn.cvt.pkrtz(float %a, float %b)"),
    *expand_template(
        "<2 x i16>(float, float) call <2 x i16> @llvm.amdgcn.cvt.pknorm.$T(float %a, float %b)",
        T="i16 u16",
    ),
]

VECTOR_CASES = [
    *expand_template("<$N x $T>(<$N x $T>, <$N x $T>) $OP <$N x $T> %a, %b", N="2 3 16", T="i8 i16", OP="mul"),
    *expand_template("<$N x $T>(<$N x $T>, <$N x $T>) fadd <$N x $T> %a, %b", N="2 3 8", T="half float"),
    *expand_template("<16 x float>(<16 x float>) fmul <16 x float> %a, %a"),
    *expand_template("<3 x i64>(<3 x i64>, <3 x i64>) sub <3 x i64> %a, %b"),
    *expand_template(
        "$V($V, $V) call $V @llvm.$OP($V %a, $V %b)",
        V=["<2 x i16>"],
        OP="smin umax sadd.sat usub.sat",
    ),
    *expand_template("$V($V, $V) call $V @llvm.$OP($V %a, $V %b)", V=["<2 x half>"], OP="minnum maximum copysign"),
    *expand_template("$V($V, $V) %n = and $V %b, splat (i16 15); $OP $V %a, %n", V=["<2 x i16>"], OP="shl ashr"),
    *expand_template(
        "$V($V, $V, $V) %n = fneg $V %a; %s = shufflevector $V %b, $V %c, <2 x i32> <i32 1, i32 2>;"
        "call $V @llvm.fma($V %n, $V %s, $V <half 1.0, half 3.0>)",
        V=["<2 x half>"],
    ),
    *expand_template(
        "<4 x $T>(<4 x $T>, <4 x $T>) %c = icmp slt <4 x $T> %a, %b;select <4 x i1> %c, <4 x $T> %a, <4 x $T> %b",
        T="i8 i16 i64",
    ),
    *expand_template(
        "<5 x $T>(<3 x $T>, <3 x $T>) shufflevector <3 x $T> %a, <3 x $T> %b,"
        " <5 x i32> <i32 5, i32 0, i32 1, i32 3, i32 0>",
        T="i8 half double",
    ),
    *expand_template(
        "$T(<8 x $T>, i32) %i = and i32 %b, 7; extractelement <8 x $T> %a, i32 %i",
        T="i8 half float i64",
    ),
    *expand_template(
        "<4 x $T>(<4 x $T>, $T, i32) %i = and i32 %c, 3; insertelement <4 x $T> %a, $T %b, i32 %i",
        T="i8 half float i64",
    ),
    *expand_template("i32(<4 x i32>) call i32 @llvm.vector.reduce.$OP(<4 x i32> %a)", OP="add umin xor"),
    *expand_template("float(<4 x float>) call float @llvm.vector.reduce.fadd(float -0.0, <4 x float> %a)"),
    *expand_template("i4(<4 x float>) %c = fcmp olt <4 x float> %a, zeroinitializer; bitcast <4 x i1> %c to i4"),
    *make_bitcast_cases("i16", "<2 x i8>", "half"),
    *make_bitcast_cases("i24", "<3 x i8>"),
    *make_bitcast_cases("i32", "<4 x i8>", "<2 x half>", "float", "<2 x i16>"),
    *make_bitcast_cases("<3 x i16>", "<6 x i8>"),
    *make_bitcast_cases("i64", "<8 x i8>", "double", "<4 x i16>", "<2 x float>", "<4 x half>"),
    *make_bitcast_cases("<16 x i8>", "<2 x i64>", "<8 x half>", "<4 x i32>", "<2 x double>"),
]


@parametrize_targets(BOOLEAN_CASES + INTEGER_ARITHMETIC + BITWISE_CASES + FLOAT_ARITHMETIC + CONVERSIONS + VECTOR_CASES)
def test_operation_compiles_correctly(text, target):
    assert_compiles_correctly(make_shader(text, also_uniform=True), target)


@parametrize_targets(
    expand_template("float(float, float) $OP float %a, %b", OP="fadd fdiv")
    + expand_template("float(float, float) fdiv float %a, %b, !fpmath !{float 2.5}")
    + expand_template("float(float) call float @llvm.$OP(float %a)", OP="sqrt exp log2 canonicalize")
    + expand_template("float(float, float) call float @llvm.minnum(float %a, float %b)")
    + expand_template("float(float, float, float) call float @llvm.fmuladd(float %a, float %b, float %c)")
)
def test_operation_with_flushed_denormals(text, target):
    assert_compiles_correctly(make_shader(text, also_uniform=True, attributes=FLUSH_DENORMALS_ATTRIBUTE), target)


@pytest.mark.parametrize(
    ("flags", "fp_contract", "fma_count"),
    [
        ("", "on", 0),
        ("contract", "on", 2),
        ("fast", "on", 2),
        ("", "fast", 2),
        ("contract", "off", 0),
    ],
)
def test_dot_product_is_fused_only_if_contraction_is_allowed(flags, fp_contract, fma_count):
    ir = make_shader(
        f"float(float, float, float, float, float, float) %x = fmul {flags} float %a, %d;"
        f"%y = fmul {flags} float %b, %e; %z = fmul {flags} float %c, %f;"
        f"%s = fadd {flags} float %x, %y; fadd {flags} float %s, %z"
    )
    assert len(filter_lines("v_fma", compile_to_instructions(ir, fp_contract=fp_contract))) == fma_count
    assert_compiles_correctly(ir, fp_contract=fp_contract)


@pytest.mark.parametrize(("extension", "expected"), [("zext", "v_mad_u64_u32"), ("sext", "v_mad_i64_i32")])
def test_widening_multiply_selects_one_instruction(extension, expected):
    ir = make_shader(f"i64(i32, i32) %x = {extension} i32 %a to i64; %y = {extension} i32 %b to i64;mul i64 %x, %y")
    assert [line.split()[0] for line in filter_lines("v_m(ul|ad)", compile_to_instructions(ir))] == [expected]


@pytest.mark.parametrize(
    ("operation", "is_refined"),
    [
        ("fdiv float %a, %b", True),
        ("fdiv afn float %a, %b", False),
        ("fdiv float %a, %b, !fpmath !{float 2.5}", False),
        ("call float @llvm.sqrt(float %a)", True),
        ("call afn float @llvm.sqrt(float %a)", False),
        ("call float @llvm.sqrt(float %a), !fpmath !{float 2.0}", False),
    ],
)
def test_fdiv_and_sqrt_are_refined_only_if_required(operation, is_refined):
    lines = compile_to_instructions(make_shader(f"float(float, float) {operation}"))
    assert bool(filter_lines("v_fma", lines)) == is_refined


def test_uniform_integer_operations_select_salu():
    lines = compile_to_instructions(
        "define amdgpu_ps i32 @main(i32 inreg %a, i32 inreg %b) {\n"
        "  %p = mul i32 %a, %b\n  %c = icmp ult i32 %p, 9\n  %s = lshr i32 %a, 3\n"
        "  %r = select i1 %c, i32 %p, i32 %s\n  ret i32 %r\n}"
    )
    assert filter_lines("s_mul_i32", lines) and not filter_lines("v_", lines)
