"""Control flow, calls and local variables, simulated against the same algorithms in Python."""

import pytest
from spirv_reader_tools import assemble_function, compile_glsl, list_operations, read_shader, simulate_integer_shader

XS = [0, 1, 2, 3, 4, 5, 6, 7, 9, 12]
YS = [5, 0, 3, 1, 7, 2, 6, 4, 1, 3]


def compile_statements(statements, declarations=""):
    return compile_glsl(f"""layout(location = 0) out uint result; {declarations}
        void main() {{
            uint x = floatBitsToUint(gl_FragCoord.x), y = floatBitsToUint(gl_FragCoord.y);
            {statements}
        }}""")


def sum_until_break(x, y):
    return sum(i for i in range(min(x, 8)) if i != y)


PROGRAMS = {
    "break and continue": (
        "result = 0; for (uint i = 0; i < 8; i++) { if (i == x) break; if (i == y) continue; result += i; }",
        "",
        sum_until_break,
    ),
    "switch with fallthrough": (
        "result = 0; switch (x) { case 1: case 2: result += 1; default: result += 10; case 4: result += y; break; "
        "case 5: return; } result += 100;",
        "",
        lambda x, y: 0 if x == 5 else 100 + y + (x != 4) * 10 + (x in (1, 2)),
    ),
    "return from an unrolled loop": (
        "result = find(x) + find(y);",
        "uint find(uint n) { for (uint i = 0; i < 3; i++) if (i * i >= n) return i; return 9; }",
        lambda x, y: sum(next((i for i in range(3) if i * i >= n), 9) for n in (x, y)),
    ),
    "callee stores in a loop": (
        "uint local = 0; for (uint i = 0; i < x; i++) add_to_both(local, y); result = total * 100 + local;",
        "uint total = 0; void add_to_both(inout uint sum, uint n) { sum += n; total++; }",
        lambda x, y: 100 * x + x * y,
    ),
    "inner loop whose count depends on the outer": (
        "result = 0; for (uint i = 0; i < 40; i++) for (uint j = 0; j < i % 3; j++) result += x;",
        "",
        lambda x, y: 39 * x,
    ),
    "small array": (
        "uvec2 a[3] = uvec2[](uvec2(1, 2), uvec2(3, 4), uvec2(5, 6)); a[x % 3][y & 1] = 9; result = a[y % 3][x & 1];",
        "",
        lambda x, y: 9 if (x % 3, y & 1) == (y % 3, x & 1) else y % 3 * 2 + (x & 1) + 1,
    ),
    "array in scratch": (
        "uint a[100]; for (uint i = 0; i < 100; i++) a[i] = i + y; result = a[x * 8];",
        "",
        lambda x, y: x * 8 + y,
    ),
    "constant table": (
        f"const uint a[20] = uint[]({', '.join(str(i * i) for i in range(20))}); result = a[x + y];",
        "",
        lambda x, y: (x + y) ** 2,
    ),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_program_matches_python_reference(name):
    statements, declarations, reference = PROGRAMS[name]
    actual = simulate_integer_shader(compile_statements(statements, declarations), XS, YS)
    assert actual == [reference(x, y) for x, y in zip(XS, YS, strict=True)]


def test_phis_that_swap_in_a_loop():
    body = """
        OpBranch %header
        %header = OpLabel
        %result = OpPhi %uint %x %entry %other %latch
        %other = OpPhi %uint %y %entry %result %latch
        %count = OpPhi %uint %x %entry %next %latch
        %is_done = OpIEqual %bool %count %zero
        OpLoopMerge %exit %latch None
        OpBranchConditional %is_done %exit %latch
        %latch = OpLabel
        %next = OpISub %uint %count %one
        OpBranch %header
        %exit = OpLabel"""
    expected = [y if x % 2 else x for x, y in zip(XS, YS, strict=True)]
    assert simulate_integer_shader(assemble_function(body), XS, YS) == expected


def test_specialization_constant_decides_unrolling():
    data = compile_statements(
        "uint a[count + 1]; for (int i = 0; i < count; i++) a[i] = x << i; result = a[count - 1];",
        "layout(constant_id = 7) const int count = 4;",
    )
    assert list_operations(read_shader(data)).count("br") == 0
    assert "phi" in list_operations(read_shader(data, spec_constants=((7, "40"),)))
    assert simulate_integer_shader(data, [3], [0], spec_constants=((7, "2"),)) == [6]


@pytest.mark.parametrize(
    ("statements", "intrinsic", "is_branchless"),
    [
        ("if (x > y) discard; result = x;", "llvm.amdgcn.wqm.demote", True),
        ("for (;; x++) { if (x > y) discard; if (x == 9) break; } result = x;", "llvm.amdgcn.kill", False),
    ],
)
def test_discard_kills_expected_lanes(statements, intrinsic, is_branchless):
    operations = list_operations(read_shader(compile_statements(statements)))
    assert intrinsic in operations
    assert ("br" not in operations) == is_branchless


@pytest.mark.parametrize(
    ("processor", "mattr"), [("gfx600", ""), ("gfx900", ""), ("gfx1100", ""), ("gfx1100", "+wavefrontsize64")]
)
def test_subgroup_operations_with_inactive_lanes(processor, mattr):
    data = compile_statements("""
        result = subgroupShuffle(x, y);
        if (x % 3 != 0) result += subgroupExclusiveAdd(x) << 8 | subgroupClusteredMax(x, 16) << 24;""")
    lane_count = 32 if processor == "gfx1100" and not mattr else 64
    xs = [lane * 7 % 61 for lane in range(lane_count)]
    ys = [lane_count - 1 - lane for lane in range(lane_count)]
    active = [x if x % 3 else 0 for x in xs]
    expected = [
        xs[ys[lane]] + (sum(active[:lane]) << 8 | max(active[lane & -16 :][:16]) << 24) * (xs[lane] % 3 != 0)
        for lane in range(lane_count)
    ]
    assert simulate_integer_shader(data, xs, ys, processor=processor, mattr=mattr) == expected
