"""Tests VINTERP modifier combinations, the VINTRP instructions, and late kill."""

import itertools
import re

import llvm_tools
import mir_tools
import pytest
from paths import CORPUS
from shader_tools import (
    assert_compiles_correctly,
    compile_ir,
    compile_to_instructions,
    expand_template,
    filter_lines,
    make_options,
    make_shader,
    parametrize_targets,
    simulate_ir,
)

from irlower.errors import Error
from irlower.ir.source import load
from irlower.mc.asm_parser import parse_assembly
from irlower.mir.operands import PHYSICAL
from irlower.sim import Verdict, check_source
from irlower.target.instructions import load_instruction_table
from irlower.target.processors import PROCESSORS

# Maps an intrinsic to its instruction, its result type and the indices of its packed f16 sources.
VINTERP = {
    "interp.inreg.p10": ("v_interp_p10_f32", "float", ()),
    "interp.inreg.p2": ("v_interp_p2_f32", "float", ()),
    "interp.inreg.p10.f16": ("v_interp_p10_f16_f32", "float", (0, 2)),
    "interp.inreg.p2.f16": ("v_interp_p2_f16_f32", "half", (0,)),
    "interp.p10.rtz.f16": ("v_interp_p10_rtz_f16_f32", "float", (0, 2)),
    "interp.p2.rtz.f16": ("v_interp_p2_rtz_f16_f32", "half", (0,)),
}
INTRINSIC_VARIANTS = [
    (intrinsic, high) for intrinsic, (_, _, packed) in VINTERP.items() for high in ([False, True] if packed else [None])
]
SOURCES = {"vgpr": None, "sgpr": "%s", "constant": "0xC0083779A0000000"}
MODIFIERS = [(), ("fneg",), ("fabs",), ("fabs", "fneg"), ("fneg", "fabs")]  # innermost first
OPERAND_VARIANTS = list(itertools.product(range(3), SOURCES, MODIFIERS))


def make_interpolation_function(name, intrinsic, high, position, source, modifiers):
    """Return a function with one interpolation whose operand `position` is `source` with `modifiers`."""
    result = VINTERP[intrinsic][1]
    lines = ["%p = call float @llvm.amdgcn.lds.param.load(i32 1, i32 2, i32 %prim)"]
    operands = ["%p", "%i", "%t" if ".p2" in intrinsic else "%p"]
    value = operands[position] if source == "vgpr" else SOURCES[source]
    for modifier in modifiers:
        operation = "fneg float {}" if modifier == "fneg" else "call float @llvm.fabs(float {})"
        lines.append(f"%{modifier} = {operation.format(value)}")
        value = f"%{modifier}"
    operands[position] = value
    arguments = [f"float {operand}" for operand in operands]
    arguments += [] if high is None else [f"i1 {str(high).lower()}"]
    lines.append(f"%r = call {result} @llvm.amdgcn.{intrinsic}({', '.join(arguments)})")
    return (
        f"define amdgpu_ps {result} @{name}(i32 inreg %prim, float inreg %s, float %i, "
        f"float %t) {{\n" + "\n".join(lines) + f"\nret {result} %r\n}}\n"
    )


def assert_modifiers(code, intrinsic, high, position, source, modifiers):
    mnemonic, _, packed = VINTERP[intrinsic]
    lines = [statement.text for statement in code.statements]
    (line,) = filter_lines("v_interp", lines)
    pattern = rf"{mnemonic} v\d+, (-?)v\d+, (-?)v\d+, (-?)v\d+(?: op_sel:\[(.*)\])? wait_exp:\d"
    match = re.fullmatch(pattern, line)
    assert match, f"{code.name}: {line}"
    op_sel = [int(bool(high) and index in packed) for index in range(4)]
    assert (match[4] or "0,0,0,0") == ",".join(map(str, op_sel)), f"{code.name}: {line}"
    negated = [index for index in range(3) if match[index + 1]]
    if source == "constant":  # the modifiers may or may not be constant-folded
        assert negated in ([], [position]), f"{code.name}: {line}"
        return
    reads_sign_bit = high or position not in packed  # bit 31 is outside the low f16
    is_folded = modifiers[-1:] == ("fneg",) and reads_sign_bit
    assert negated == [position] * bool(is_folded), f"{code.name}: {line}"
    assert not filter_lines(r"\w+_xor", lines), code.name
    if reads_sign_bit:
        abs_instructions = filter_lines(r"[sv]_(and_b32.*0x7fffffff|bitset0)", lines)
        assert bool(abs_instructions) == ("fabs" in modifiers), code.name


@pytest.mark.parametrize(("intrinsic", "high"), INTRINSIC_VARIANTS)
def test_vinterp_modifier_combinations(intrinsic, high):
    ir = "".join(
        make_interpolation_function(
            "_".join([source, str(position), *modifiers]),
            intrinsic,
            high,
            position,
            source,
            modifiers,
        )
        for position, source, modifiers in OPERAND_VARIANTS
    )
    codes = parse_assembly(assert_compiles_correctly(ir).assembly).functions.values()
    for code, variant in zip(codes, OPERAND_VARIANTS, strict=True):
        assert_modifiers(code, intrinsic, high, *variant)


@pytest.mark.parametrize("target", ["gfx1100 -O0", "gfx1150 +wavefrontsize64", "gfx1200"])
def test_vinterp_variants_compile_on_other_targets(target):
    variants = itertools.cycle(OPERAND_VARIANTS[1::4])
    forms = [(*form, *next(variants)) for form in INTRINSIC_VARIANTS * 2]
    assert_compiles_correctly(
        "".join(make_interpolation_function(f"f{index}", *form) for index, form in enumerate(forms)),
        target,
    )


@pytest.mark.parametrize(("high", "expected"), [("false", 2.0), ("true", -6.0)])
def test_parameter_fneg_affects_only_high_16_bits(high, expected):
    ir = make_shader(
        "float(float, float) %n = fneg float %a;"
        f"call float @llvm.amdgcn.interp.inreg.p10.f16(float %n, float %b, float 0.0, i1 {high})"
    )
    packed_halves = 0x4200_3C00
    assert simulate_ir(ir, a=packed_halves, b=2.0)["return v0"].floats.tolist() == [expected]


LOAD = "%p = call float @llvm.amdgcn.lds.param.load(i32 $CHANNEL, i32 $ATTRIBUTE, i32 $MASK);"
INTERPOLATE = (
    "%t = call float @llvm.amdgcn.interp.inreg.p10(float %p, float %a, float %p);"
    "call float @llvm.amdgcn.interp.inreg.p2(float %p, float %b, float %t)"
)
P1 = "%t = call float @llvm.amdgcn.interp.p1(float $I, i32 3, i32 32, i32 %prim);"
P1_F16 = "%t = call float @llvm.amdgcn.interp.p1.f16(float $I, i32 1, i32 2, i1 $HIGH, i32 %prim);"
P2_F16 = "call half @llvm.amdgcn.interp.p2.f16(float %t, float $I, i32 1, i32 2, i1 $HIGH, i32 %prim)"
COORDINATES = "%n = fneg float %a; %m = call float @llvm.fabs(float %a); %s = uitofp i32 %uniform to float;"


@parametrize_targets(
    [
        *expand_template(
            f"float(float, float) {LOAD} {INTERPOLATE}",
            "gfx11-gfx12",
            CHANNEL="3",
            ATTRIBUTE="0 32",
            MASK="%prim 0",
        ),
        *expand_template(
            "$T() %address = and i32 %uniform, 1020; %m0 = or i32 %address, $KIND;"
            "call $T @llvm.amdgcn.lds.direct.load(i32 %m0)",
            "gfx11-gfx12",
            T="float i32",
            KIND=[kind << 16 for kind in (0, 2, 5)],
        ),
        *expand_template(
            f"float(float, float) {COORDINATES} {P1}"
            "call float @llvm.amdgcn.interp.p2(float %t, float %b, i32 3, i32 32, i32 %prim)",
            "gfx6-gfx10.3",
            I="%a %n %m %s 0.5",
        ),
        *expand_template(
            f"half(float) {COORDINATES} {P1_F16} {P2_F16}",
            "gfx8-gfx10.3",
            I="%a %n %m %s 0.5",
            HIGH="false true",
        ),
        *expand_template(
            "float() call float @llvm.amdgcn.interp.mov(i32 $WHICH, i32 2, i32 5, i32 %prim)",
            "gfx6-gfx10.3",
            WHICH="0 1 2",
        ),
        # On gfx6 to gfx8, M0 also holds the LDS limit.
        *expand_template(
            f"float(float, ptr addrspace(3)) {P1} %v = load volatile float, ptr addrspace(3) %b;"
            "call float @llvm.amdgcn.interp.p2(float %t, float %v, i32 3, i32 32, i32 %prim)",
            "gfx6-gfx8",
            I="%a",
        ),
    ],
    extra_target_count=3,
)
def test_interpolation_compiles_correctly(text, target):
    assert_compiles_correctly(make_shader(text), target)


@pytest.mark.parametrize("target", ["gfx810", "gfx900", "gfx1030"])
def test_rounding_mode_is_correct_on_all_paths(target):
    assert_compiles_correctly(
        """define amdgpu_ps half @main(i32 inreg %prim, float %i, half %h, i32 %count) {
        entry:
          %n = and i32 %count, 3
          br label %loop
        loop:
          %k = phi i32 [0, %entry], [%k1, %latch]
          %v = phi half [%h, %entry], [%w, %latch]
          %sum = fmul half %v, 0xH3555
          %odd = trunc i32 %k to i1
          br i1 %odd, label %latch, label %fetch
        fetch:
          %j = fpext half %sum to float
          %t = call float @llvm.amdgcn.interp.p1.f16(float %i, i32 0, i32 0, i1 false, i32 %prim)
          %u = call half @llvm.amdgcn.interp.p2.f16(float %t, float %j, i32 0, i32 0, i1 false,
                                                    i32 %prim)
          br label %latch
        latch:
          %w = phi half [%sum, %loop], [%u, %fetch]
          %k1 = add i32 %k, 1
          %again = icmp ult i32 %k, %n
          br i1 %again, label %loop, label %out
        out:
          ret half %w
        }""",
        target,
    )


VINTRP_PROCESSORS = [processor.name for processor in PROCESSORS if "vintrp" in processor.features]
LAST_USE_OF_I = make_shader(f"float(float) {P1.replace('$I', '%a')} freeze float %t")


def get_p1_registers(lines):
    (line,) = filter_lines("v_interp_p1_f32", lines)
    return re.findall(r"\bv\d+", line)


def test_p1_destination_overlap_matches_llc():
    """The coordinate and the result are both in v0, so overlapping them saves a move."""
    for processor in VINTRP_PROCESSORS:
        llc_registers = get_p1_registers(llvm_tools.run_llc(LAST_USE_OF_I, processor).replace("\t", "").split("\n"))
        irlower_registers = get_p1_registers(compile_to_instructions(LAST_USE_OF_I, processor))
        assert len(set(irlower_registers)) == len(set(llc_registers)), processor


@pytest.mark.parametrize(
    ("processor", "is_late_kill"),
    [
        ("gfx702", True),
        ("kabini", True),
        ("mullins", True),
        ("stoney", True),
        ("hawaii", False),
        ("fiji", False),
    ],
)
def test_late_kill_is_enforced_by_allocator_verifier_and_simulator(processor, is_late_kill):
    assert len(set(get_p1_registers(compile_to_instructions(LAST_USE_OF_I, processor)))) == 1 + is_late_kill
    overlapping = "m0 = s_mov_b32 s0\nv0 = v_interp_p1_f32 v0 attr:32 chan:3"
    if is_late_kill:
        with pytest.raises(Error, match="late"):
            mir_tools.parse_mir(overlapping, processor)
    assembly = "s_mov_b32 m0, s0\ns_nop 0\nv_interp_p1_f32 v0, v0, attr32.w"
    report = check_source(load(LAST_USE_OF_I), make_options(processor), assembly, trials=4)
    assert report.verdict is (Verdict.WRONG if is_late_kill else Verdict.PASS), report.message


# An opcode predicate and a bit mask of its sources. A sample has four sources on gfx810.
LATE_KILL_GROUPS = {
    "scalar buffer loads": (lambda op: op.name.startswith("s_buffer_load"), 0b11),
    "two-source VALU": (lambda op: op.e32_format == "VOP2" and len(op.sources) == 2, 0b11),
    "samples": (lambda op: op.name.startswith("image_sample"), 0b1111),
}


def count_overlaps(result, is_selected, source_mask):
    """Count the sources in `source_mask` that overlap the result of an `is_selected` instruction."""
    blocks = result.functions[0].machine_function.blocks
    insts = [component for block in blocks for inst in block.insts for component in inst.components or [inst]]
    return sum(
        source.kind == PHYSICAL and source.has_overlap(inst.dsts[0])
        for inst in insts
        for source in inst.srcs[: source_mask.bit_length()]
        if is_selected(inst.op)
    )


@pytest.mark.parametrize(
    ("directory", "group"),
    [*(("gfx810", group) for group in LATE_KILL_GROUPS), ("gfx1100-w32", "two-source VALU")],
)
def test_forced_late_kill_prevents_overlap(monkeypatch, directory, group):
    processor = directory.partition("-")[0]
    is_selected, source_mask = LATE_KILL_GROUPS[group]
    names = ("forward-light-loop", "terrain-splat", "foliage-alpha-test")
    shaders = [(CORPUS / "shaders" / directory / f"{name}.ll").read_text() for name in names]
    ops = compile_ir(shaders[0], processor, verify=False).functions[0].machine_function.ops
    for op in filter(is_selected, filter(None, map(ops.find_op, load_instruction_table()))):
        monkeypatch.setattr(op, "late_kill", source_mask)
    for ir in shaders:
        result = assert_compiles_correctly(ir, processor)
        assert result.functions[0].machine_function.ops is ops
        assert not count_overlaps(result, is_selected, source_mask)
