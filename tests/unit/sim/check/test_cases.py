"""The arguments and results of `evaluate_cases` and `simulate_cases`."""

import numpy as np
import pytest
from sim_tools import load_pixel_shader

from irlower import Error
from irlower.options import Options
from irlower.sim import evaluate_cases, simulate_cases

OPTIONS = Options(mcpu="gfx1030")
DIFFERENCE = load_pixel_shader(
    "<2 x float> %v, float %w",
    "%x = extractelement <2 x float> %v, i32 0 | %y = extractelement <2 x float> %v, i32 1 | %r = fsub float %x, %y",
)

pytestmark = pytest.mark.parametrize("run_cases", [evaluate_cases, simulate_cases])


@pytest.mark.parametrize(
    ("cases", "expected"),
    [
        ([[5.0, 1.0], [7.0, 2.0], [0.0, 1.0]], [4, 5, -1]),
        ([(5.0, 1.0), (7.0, 2.0)], [4, 5]),
        (np.array([[5.0, 1.0], [7.0, 2.0]]), [4, 5]),
        (([5.0, 7.0], 1.0), [4, 6]),
        ([5.0, 1.0], [4]),
        ([0x40A00000, 0x3F800000], [4]),
        (3.0, [0]),
    ],
)
def test_vector_arguments(run_cases, cases, expected):
    assert run_cases(DIFFERENCE, OPTIONS, {"v": cases})["return v0"].floats.tolist() == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"v": [[5.0, 1.0], [7.0, 2.0]], "w": [1.0, 2.0, 3.0]}, "2 for 'v', 3 for 'w'"),
        ({"v": [1.0, 2.0, 3.0]}, "has 2 elements, not 3"),
        ({"w": [[1.0, 2.0]]}, "has 1 elements, not 2"),
        ({"v": [[1.0, 2.0], [3.0]]}, "all of one length"),
        ({"w": []}, "one or more cases"),
    ],
)
def test_arguments_of_the_wrong_shape_are_rejected(run_cases, arguments, message):
    with pytest.raises(Error, match=message):
        run_cases(DIFFERENCE, OPTIONS, arguments)


@pytest.mark.parametrize("gpu", ["gfx700", "gfx1100"])
def test_half_results(run_cases, gpu):
    source = load_pixel_shader("half %a", "%r = fadd half %a, 1.0", "half")
    results = run_cases(source, Options(mcpu=gpu), {"a": [0.5, 2.0]})
    assert results["return v0"].floats.tolist() == [1.5, 3.0]


def test_packed_half_results(run_cases):
    source = load_pixel_shader("<3 x half> %a", "%r = fadd <3 x half> %a, %a", "<3 x half>")
    results = run_cases(source, OPTIONS, {"a": [1.0, 2.0, 3.0]})
    assert results["return v0"].floats.tolist() == [[2.0, 4.0]]
    assert results["return v1"].floats.tolist() == [6.0]


def test_compressed_exports(run_cases):
    source = load_pixel_shader(
        "<2 x half> %a",
        "call void @llvm.amdgcn.exp.compr(i32 0, i32 15, <2 x half> %a,"
        " <2 x half> <half 3.0, half 4.0>, i1 true, i1 true) | ret void",
        "void",
    )
    results = run_cases(source, OPTIONS, {"a": [1.0, 2.0]})
    assert [results[f"mrt0.{channel}"].floats[0] for channel in "xyzw"] == [1, 2, 3, 4]


@pytest.mark.parametrize("attribute", ["", "inreg"])
def test_stores_are_reported_per_case(run_cases, attribute):
    source = load_pixel_shader(
        f"ptr addrspace(1) {attribute} %p, i32 %a",
        "store i32 %a, ptr addrspace(1) %p | %o = atomicrmw add ptr addrspace(1) %p, i32 1 monotonic | ret void",
        "void",
    )
    stores = run_cases(source, OPTIONS, {"p": [0x2000, 0x1000], "a": [7, 20]}).stores
    assert [(s.case, s.address, s.bits, s.undefined) for s in stores] == [
        (0, 0x2000, 8, 0),
        (1, 0x1000, 21, 0),
    ]
