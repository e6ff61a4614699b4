"""Verifies loads, stores and atomics with `check`."""

import pytest
from shader_tools import (
    assert_compiles_correctly,
    compile_to_instructions,
    expand_template,
    filter_lines,
    make_shader,
    parametrize_targets,
)

TYPES = ["i8", "half", "float", "i64", "<3 x i32>", "<4 x float>", "<3 x i16>", "<8 x i32>"]
BUFFER_TYPES = ["i8", "i16", "float", "<2 x half>", "<2 x float>", "<3 x float>", "<4 x i32>"]
GLOBAL, LDS, SCRATCH = "ptr addrspace(1)", "ptr addrspace(3)", "ptr addrspace(5)"
# %p points to 64 bytes per lane, so that lanes do not race.
PER_LANE_GLOBAL = f"%p = getelementptr [64 x i8], {GLOBAL} %global, i32 %lane;"
PER_LANE_LDS = f"%p = getelementptr [64 x i8], {LDS} @shared, i32 %lane;"
PER_LANE_SCRATCH = "%p = alloca [64 x i8], align 16, addrspace(5);"
PER_LANE_OFFSET = "%offset = shl i32 %lane, 6;"
GLOBAL_VARIABLES = """
@shared = internal addrspace(3) global [4096 x i8] poison, align 16
@table = internal addrspace(4) constant [4 x float] [float 1.5, float -2.0, float 0.25, float 7.0]
"""
DESCRIPTORS = [("", "<4 x i32> %buffer"), (".ptr", "ptr addrspace(8) %bufferptr")]
INTEGER_ATOMICS = "xchg add sub and nand or xor max min umax umin uinc_wrap udec_wrap"


def make_buffer_cases(template, generations="gfx6-gfx12", format="", **choices):
    """Expand `$BUFFER.load($WHERE, ...)`, cycling through the equivalent intrinsic variants: raw or
    struct, with a vector or pointer descriptor. A `format` selects tbuffer intrinsics.
    """
    buffer_kind, format = ("tbuffer", f"i32 {format}, ") if format else ("buffer", "")
    forms = [
        (f"@llvm.amdgcn.{kind}{suffix}.{buffer_kind}", f"{descriptor}, {index}")
        for kind, index in [("raw", ""), ("struct", "i32 %lane, ")]
        for suffix, descriptor in DESCRIPTORS
    ]
    choices |= {"BUFFER": ["$BUFFER"], "WHERE": ["$WHERE"]}
    cases = []
    for case_index, case in enumerate(expand_template(template, **choices)):
        name, address_operands = forms[case_index % len(forms)]
        address_operands += f"i32 %offset, i32 0, {format}i32 0"
        cases += expand_template(case.text, generations, BUFFER=[name], WHERE=[address_operands])
    return cases


SCALAR_LOADS = [
    *expand_template("$T() load $T, ptr addrspace(4) %constant, align 4", T=[*TYPES, "<16 x i32>"]),
    *expand_template(
        "i32() %p = getelementptr i8, ptr addrspace(4) %constant, i64 $K;load i32, ptr addrspace(4) %p",
        K="1020 1024 1048576 4294967296 -16",
    ),
    *expand_template(
        "i32() %i = and i32 %uniform, 255;"
        "%p = getelementptr i32, ptr addrspace(4) %constant, i32 %i;"
        "load i32, ptr addrspace(4) %p"
    ),
    *expand_template("i32() %p = inttoptr i32 %uniform to ptr addrspace(6); load i32, ptr addrspace(6) %p"),
    *expand_template(
        "$T(i32) %o = and i32 $OFFSET, 1008;call $T @llvm.amdgcn.s.buffer.load(<4 x i32> %buffer, i32 %o, i32 0)",
        T=["float", "<3 x i32>", "<8 x float>"],
        OFFSET="%uniform %a",
    ),
    *expand_template(
        "float(i32) %i = and i32 $INDEX, 3;"
        "%p = getelementptr float, ptr addrspace(4) @table, i32 %i;"
        "load float, ptr addrspace(4) %p",
        INDEX="%uniform %a",
    ),
]

LOADS_AND_STORES = [
    *expand_template(
        f"$T($T) {PER_LANE_GLOBAL} %v = load $T, {GLOBAL} %p; store $T %a, {GLOBAL} %p; freeze $T %v",
        T=TYPES,
    ),
    *expand_template(f"$T($T) {PER_LANE_LDS} store volatile $T %a, {LDS} %p; load volatile $T, {LDS} %p", T=TYPES),
    *expand_template(
        f"$T($T) {PER_LANE_SCRATCH} store volatile $T %a, {SCRATCH} %p; load volatile $T, {SCRATCH} %p",
        T=TYPES,
    ),
    *expand_template(
        f"i64(i64) {PER_LANE_GLOBAL} %q = getelementptr i8, {GLOBAL} %p, i32 $K;"
        f"%v = load i64, {GLOBAL} %q, align $K; store i64 %a, {GLOBAL} %q, align $K; freeze i64 %v",
        K="1 2",
    ),
    *expand_template(
        f"i32() {PER_LANE_GLOBAL} %q = getelementptr i8, {GLOBAL} %p, i64 $K; load i32, {GLOBAL} %q",
        K="2044 4096 -4100 8388608",
    ),
    *expand_template(f"i32({GLOBAL}) %v = load $T, {GLOBAL} %a; $EXT $T %v to i32", T="i8 i16", EXT="sext zext"),
    *expand_template(
        f"float(float) {PER_LANE_GLOBAL} %h = load half, {GLOBAL} %p; %n = fptrunc float %a "
        "to half;"
        f"store half %n, {GLOBAL} %p; fpext half %h to float"
    ),
    *expand_template(
        f"<3 x float>(<3 x float>) {PER_LANE_GLOBAL} %h = load <3 x half>, {GLOBAL} %p, align 2;"
        f"%n = fptrunc <3 x float> %a to <3 x half>; store <3 x half> %n, {GLOBAL} %p, align 2;"
        "fpext <3 x half> %h to <3 x float>"
    ),
    *expand_template(
        f"i32(i32) {PER_LANE_GLOBAL} store atomic i32 %a, {GLOBAL} %p release, align 4; fence "
        "acq_rel;"
        f"load atomic i32, {GLOBAL} %p acquire, align 4"
    ),
    *expand_template(
        f"i32(i32) {PER_LANE_GLOBAL} %q = getelementptr i8, {GLOBAL} %p, i32 32;"
        f"call void @llvm.memcpy({GLOBAL} align 4 %q, {GLOBAL} align 4 %p, i32 22, i1 false);"
        f"call void @llvm.memset({GLOBAL} align 4 %p, i8 7, i32 10, i1 false);"
        f"load i32, {GLOBAL} %q"
    ),
    # A load must not be reordered with a store that may alias it.
    *expand_template(
        f"i32(i32, i32) {PER_LANE_GLOBAL} %i = and i32 %b, 1;"
        f"%q = getelementptr i32, {GLOBAL} %p, i32 %i;"
        f"%x = load i32, {GLOBAL} %p; store i32 %a, {GLOBAL} %q; %y = load i32, {GLOBAL} %p;"
        "sub i32 %x, %y"
    ),
]

LOCAL_ARRAYS = [
    *expand_template(
        f"$T(<$N x $T>, $T, i32, i32) %m = alloca [$N x $T], align 16, addrspace(5);"
        f"store <$N x $T> %a, {SCRATCH} %m, align 4; %i = urem i32 %c, $N; %j = urem i32 %d, $N;"
        f"%p = getelementptr $T, {SCRATCH} %m, i32 %i; store $T %b, {SCRATCH} %p;"
        f"%q = getelementptr $T, {SCRATCH} %m, i32 %j; load $T, {SCRATCH} %q",
        T="i8 half float",
        N="4 12",
    ),
    # The offset exceeds every immediate offset field.
    *expand_template(
        f"i32(i32, i32) %m = alloca [3000 x i32], addrspace(5); %i = and i32 %b, 1;"
        f"%far = getelementptr i32, {SCRATCH} %m, i32 2990;"
        f"%p = getelementptr i32, {SCRATCH} %far, i32 %i;"
        f"store i32 5, {SCRATCH} %far; store i32 %a, {SCRATCH} %p; load i32, {SCRATCH} %far"
    ),
    *expand_template(
        f"i32(i32, i32) %x = alloca i32, addrspace(5); %y = alloca i32, addrspace(5);"
        f"store i32 1, {SCRATCH} %x; store i32 2, {SCRATCH} %y; %c = icmp slt i32 %a, 0;"
        f"%p = select i1 %c, {SCRATCH} %x, {SCRATCH} %y; store i32 %b, {SCRATCH} %p;"
        f"load i32, {SCRATCH} %x"
    ),
]

GENERIC_POINTERS = [
    *(
        case
        for own, space, generations in [
            (PER_LANE_GLOBAL, GLOBAL, "gfx7-gfx12"),
            (PER_LANE_LDS, LDS, "gfx9-gfx12"),
            (PER_LANE_SCRATCH, SCRATCH, "gfx11-gfx12"),
        ]
        for case in expand_template(
            f"$T($T) {own} %g = addrspacecast {space} %p to ptr; store volatile $T %a, ptr %g;"
            f"%back = addrspacecast ptr %g to {space}; load volatile $T, {space} %back",
            generations,
            T=["i8", "<4 x i32>"],
        )
    ),
    *expand_template(
        f"i32(i32, i32) {PER_LANE_GLOBAL} %m = alloca i32, addrspace(5);"
        f"%l = getelementptr i32, {LDS} @shared, i32 %lane; %x = addrspacecast {GLOBAL} %p to ptr;"
        f"%y = addrspacecast {LDS} %l to ptr; %z = addrspacecast {SCRATCH} %m to ptr;"
        "%c = trunc i32 %b to i1; %d = icmp slt i32 %b, 0; %xy = select i1 %c, ptr %x, ptr %y;"
        "%g = select i1 %d, ptr %xy, ptr %z; store i32 %a, ptr %g; %v = load volatile i32, ptr %g;"
        "%is = call i1 @llvm.amdgcn.is.$KIND(ptr %g); %n = zext i1 %is to i32; add i32 %v, %n",
        "gfx11-gfx12",
        KIND="shared private",
    ),
    *expand_template(
        f"i1(i32) %c = icmp slt i32 %a, 0; %p = select i1 %c, {LDS} @shared,"
        f" {LDS} addrspacecast (ptr null to {LDS}); %g = addrspacecast {LDS} %p to ptr;"
        f"icmp eq ptr %g, null",
        "gfx9-gfx12",
    ),
    *expand_template("i32(ptr) load i32, ptr %a", "gfx7-gfx12"),
]

SWAP = (
    f"$T($T) {PER_LANE_OFFSET} %v = call $T $BUFFER.load($WHERE);call void $BUFFER.store($T %a, $WHERE); freeze $T %v"
)
SWAP_FORMATTED = SWAP.replace(".load", ".load.format").replace(".store", ".store.format")
F32_TYPES = ["float", "<2 x float>", "<3 x float>", "<4 x float>"]
F16_TYPES = ["half", "<2 x half>", "<3 x half>", "<4 x half>"]
BUFFER_CASES = [
    *make_buffer_cases(SWAP, T=BUFFER_TYPES),
    *make_buffer_cases(SWAP_FORMATTED, T=F32_TYPES),
    *make_buffer_cases(SWAP_FORMATTED, "gfx8-gfx12", T=F16_TYPES),
    *make_buffer_cases(SWAP, format=63, T=F32_TYPES),
    *make_buffer_cases(SWAP, "gfx8-gfx12", format=44, T=F16_TYPES),
    *expand_template(
        "float(i32) %x = and i32 %a, 1020; %o = add i32 %x, $K; %s = and i32 %uniform, 1020;"
        "call float @llvm.amdgcn.raw.buffer.load(<4 x i32> %buffer, i32 %o, i32 $S, i32 $CACHE)",
        K="16 70000",
        S="%s 4096",
        CACHE="1",
    ),
    *expand_template(
        f"float() {PER_LANE_OFFSET} %r = call ptr addrspace(8) @llvm.amdgcn.make.buffer.rsrc("
        f"{GLOBAL} %global,"
        " i16 0, i64 65536, i32 822243244);"
        "call float @llvm.amdgcn.raw.ptr.buffer.load(ptr addrspace(8) %r, i32 %offset, i32 0, "
        "i32 0)"
    ),
]

ATOMICS = [
    *expand_template(
        f"i32(i32) {PER_LANE_GLOBAL} atomicrmw $OP {GLOBAL} %p, i32 %a monotonic",
        OP=INTEGER_ATOMICS,
    ),
    *expand_template(f"i64(i64) {PER_LANE_GLOBAL} atomicrmw $OP {GLOBAL} %p, i64 %a seq_cst", OP="xchg add umin"),
    *expand_template(f"$T($T) {PER_LANE_GLOBAL} atomicrmw add {GLOBAL} %p, $T %a monotonic", T="i8 i16"),
    *expand_template(
        f"$T($T) {PER_LANE_GLOBAL} atomicrmw $OP {GLOBAL} %p, $T %a monotonic",
        T="float double",
        OP="fadd fsub fmax",
    ),
    *expand_template(
        f"$T($T, $T) {PER_LANE_LDS} store $T %b, {LDS} %p; %v = atomicrmw $OP {LDS} %p, $T %a "
        "monotonic;"
        f"%w = load $T, {LDS} %p; xor $T %v, %w",
        T="i32 i64",
        OP="xchg sub min uinc_wrap",
    ),
    *expand_template(
        f"float(float, float) {PER_LANE_LDS} store float %b, {LDS} %p;"
        f"%v = atomicrmw $OP {LDS} %p, float %a monotonic; load float, {LDS} %p",
        OP="fadd fmin",
    ),
    *(
        case
        for own, space in [(PER_LANE_GLOBAL, GLOBAL), (PER_LANE_LDS, LDS)]
        for case in expand_template(
            f"i1($T, $T) {own} %x = and $T %a, 1; %y = and $T %b, 1; store $T %x, {space} %p;"
            f"%r = cmpxchg {space} %p, $T %y, $T %a seq_cst seq_cst; extractvalue {{$T, i1}} %r, 1",
            T="i32 i64",
        )
    ),
    *expand_template(
        f"i32(i32) {PER_LANE_GLOBAL} %g = addrspacecast {GLOBAL} %p to ptr;atomicrmw add ptr %g, i32 %a monotonic",
        "gfx7-gfx12",
    ),
    # All lanes add to one counter, and the result is unused.
    *expand_template(f"i32(i32) %v = atomicrmw add {GLOBAL} %global, i32 %a monotonic; freeze i32 %a"),
    *make_buffer_cases(
        f"i32(i32) {PER_LANE_OFFSET} call i32 $BUFFER.atomic.$OP(i32 %a, $WHERE)",
        OP="swap add sub smin umin smax umax and or xor inc dec",
    ),
    *make_buffer_cases(
        f"$T($T, $T) {PER_LANE_OFFSET} call $T $BUFFER.atomic.cmpswap($T %a, $T %b, $WHERE)",
        T="i32 i64",
    ),
    *make_buffer_cases(
        f"float(float) {PER_LANE_OFFSET} call float $BUFFER.atomic.$OP(float %a, $WHERE)",
        "gfx11-gfx12",
        OP="fadd fmin",
    ),
]


def make_shader_with_globals(snippet):
    declarations = [line for line in GLOBAL_VARIABLES.split("\n") if line and line.split()[0] in snippet]
    return "\n".join([*declarations, make_shader(snippet)])


@parametrize_targets(SCALAR_LOADS + LOADS_AND_STORES + LOCAL_ARRAYS + GENERIC_POINTERS + BUFFER_CASES + ATOMICS)
def test_memory_access_compiles_correctly(text, target):
    assert_compiles_correctly(make_shader_with_globals(text), target)


@pytest.mark.parametrize("triple", ["amdgcn", "amdgcn-mesa-mesa3d", "amdgcn--amdpal"])
@pytest.mark.parametrize("processor", ["gfx600", "gfx810", "gfx900", "gfx1030", "gfx1200"])
def test_scratch_is_initialized_for_each_triple(processor, triple):
    ir = make_shader(
        f"i32(i32) {PER_LANE_SCRATCH} %x = add i32 %a, %uniform; store volatile i32 %x, "
        f"{SCRATCH} %p;"
        f"load volatile i32, {SCRATCH} %p"
    )
    assert assert_compiles_correctly(ir, processor, mtriple=triple).functions[0].settings["SCRATCH_BYTES"]


@pytest.mark.parametrize(
    ("flag", "extension", "is_folded"),
    [("nuw", "zext", True), ("nsw", "sext", True), ("", "zext", False)],
)
def test_no_wrap_index_constant_folds_into_offset(flag, extension, is_folded):
    ir = make_shader(
        f"float(i32) %i = add {flag} i32 %a, 5; %w = {extension} i32 %i to i64;"
        f"%p = getelementptr float, {GLOBAL} %global, i64 %w; load float, {GLOBAL} %p"
    )
    (load,) = filter_lines("global_load", compile_to_instructions(ir))
    assert ("offset:20" in load) == is_folded
    assert_compiles_correctly(ir)


@pytest.mark.parametrize("size", [4, 24, 48, 1024])
@pytest.mark.parametrize("intrinsic", ["memcpy", "memmove", "memset"])
def test_aligned_memory_intrinsic_uses_dword_stores(intrinsic, size):
    source = "i8 %byte" if intrinsic == "memset" else f"{GLOBAL} align 16 %from"
    distance = 16 if intrinsic == "memmove" else 1024
    ir = f"""define amdgpu_cs void @f({GLOBAL} inreg %base, i8 %byte) {{
      %lane = call i32 @llvm.amdgcn.mbcnt.lo(i32 -1, i32 0)
      %from = getelementptr [2048 x i8], {GLOBAL} %base, i32 %lane
      %to = getelementptr i8, {GLOBAL} %from, i32 {distance}
      call void @llvm.{intrinsic}({GLOBAL} align 16 %to, {source}, i32 {size}, i1 false)
      ret void
    }}"""
    assert_compiles_correctly(ir)
    assert 1 <= len(filter_lines("global_store", compile_to_instructions(ir))) <= 3
    assert not filter_lines("global_store_b8", compile_to_instructions(ir))


@pytest.mark.parametrize("target", ["gfx1100", "gfx1200", "gfx1100 -O0"])
@pytest.mark.parametrize(
    "write",
    [
        "store i64 %wide, ptr %p",
        "%old = atomicrmw add ptr %p, i64 %wide monotonic",
        "%old = atomicrmw nand ptr %p, i64 %wide monotonic",
        "call void @llvm.memset(ptr align 8 %p, i8 63, i32 8, i1 false)",
    ],
)
def test_alloca_is_writable_through_generic_pointer(target, write):
    """Helper lanes must store too, for the sample's derivative. Their atomics are unspecified."""
    ir = f"""define amdgpu_ps float @f(<8 x i32> inreg %image, <4 x i32> inreg %s, i32 %v,
        i32 %i) {{
      %array = alloca [2 x i64], addrspace(5)
      %generic = addrspacecast ptr addrspace(5) %array to ptr
      %index = and i32 %i, 1
      %p = getelementptr i64, ptr %generic, i32 %index
      %wide = zext i32 %v to i64
      store i64 5, ptr %p
      {write}
      %u = load float, ptr %p
      %r = call float @llvm.amdgcn.image.sample.1d(i32 1, float %u, <8 x i32> %image,
          <4 x i32> %s, i1 false, i32 0, i32 0)
      ret float {"%u" if "atomic" in write else "%r"}
    }}"""
    assert_compiles_correctly(ir, target)
    assert filter_lines("scratch_store_b64", compile_to_instructions(ir, target))


@pytest.mark.parametrize(
    "access",
    [
        "call i32 @llvm.amdgcn.s.buffer.load(<4 x i32> %buffer, i32 %at, i32 0)",
        "%base = addrspacecast ptr addrspace(1) %global to ptr addrspace(6);"
        "%p = getelementptr i32, ptr addrspace(6) %base, i32 %at; load i32, ptr addrspace(6) %p",
    ],
)
def test_packed_add_is_not_folded_into_offset(access):
    snippet = (
        "i32(<2 x i16>) %m = and <2 x i16> %a, <i16 -4, i16 3>;"
        "%s = add <2 x i16> %m, <i16 -16, i16 0>; %at = bitcast <2 x i16> %s to i32;"
    )
    assert_compiles_correctly(make_shader(snippet + access))


def make_table_lookup(column_stride):
    """With a stride of 6, the row's address and the column's offset are each 2 modulo 4."""
    return f"""
    define amdgpu_ps float @f(ptr addrspace(4) inreg align 4 %table, i32 inreg %column) {{
      %row = getelementptr i8, ptr addrspace(4) %table, i64 {column_stride}
      %pinned = call ptr addrspace(4) @llvm.amdgcn.readfirstlane(ptr addrspace(4) %row)
      %low = and i32 %column, 254
      %odd = or i32 %low, 1
      %bytes = mul nuw i32 %odd, {column_stride}
      %offset = zext i32 %bytes to i64
      %address = getelementptr i8, ptr addrspace(4) %pinned, i64 %offset
      %value = load float, ptr addrspace(4) %address, align 4
      ret float %value
    }}"""


@pytest.mark.parametrize("target", ["gfx700", "gfx900", "gfx1100", "gfx1200"])
@pytest.mark.parametrize(("stride", "has_sgpr_offset"), [(6, False), (12, True)])
def test_scalar_load_address_components_are_aligned(target, stride, has_sgpr_offset):
    ir = make_table_lookup(stride)
    [load] = filter_lines("s_load_", compile_to_instructions(ir, target))
    assert bool(filter_lines(r".*\], s\d+", [load])) == has_sgpr_offset
    assert_compiles_correctly(ir, target)


@pytest.mark.parametrize(("failure", "invalidations"), [("monotonic", 0), ("acquire", 2), ("seq_cst", 2)])
def test_cmpxchg_failure_ordering_emits_acquire(failure, invalidations):
    ir = f"""
    define amdgpu_ps float @f(ptr addrspace(1) %flag, ptr addrspace(1) %data) {{
      %pair = cmpxchg ptr addrspace(1) %flag, i32 0, i32 1 syncscope("agent") monotonic {failure}
      %value = load float, ptr addrspace(1) %data
      ret float %value
    }}"""
    lines = filter_lines("global_|buffer_gl", compile_to_instructions(ir, "gfx1100"))
    assert len(filter_lines("buffer_gl", lines[1:-1])) == invalidations == len(lines) - 2


@pytest.mark.parametrize(
    ("target", "alignment", "count"),
    [
        ("gfx1010", 4, 8),
        ("gfx1010", 8, 4),
        ("gfx1010", 16, 2),
        ("gfx1010 +cumode", 4, 2),
        ("gfx1030", 4, 2),
    ],
)
def test_flat_accesses_are_naturally_aligned_on_gfx1010(target, alignment, count):
    ir = f"""
    define amdgpu_cs void @f(ptr %source, ptr %destination) {{
      %value = load <4 x i32>, ptr %source, align {alignment}
      store <4 x i32> %value, ptr %destination, align {alignment}
      ret void
    }}"""
    assert len(filter_lines("flat_", compile_to_instructions(ir, target))) == count
