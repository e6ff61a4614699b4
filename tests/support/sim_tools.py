"""Helpers shared by the tests of the IR interpreter, the emulator and the checker."""

import atexit
import struct
from functools import cache

from hypothesis import strategies as st

from irlower.ir.source import load
from irlower.options import Options
from irlower.reference import Reference
from irlower.sim import check_source, evaluate_cases
from irlower.sim.emulator import DecodedProgram, parse_assembly
from irlower.sim.emulator.counters import check_counters
from irlower.sim.emulator.hazards import check_hazards
from irlower.sim.generator import FEATURES, generate_shader
from irlower.target.subtarget import make_target

FLUSH_DENORMALS_ATTRIBUTE = '"denormal-fp-math-f32"="preserve-sign"'


@cache
def get_shared_reference():
    """Return LLVM's back end, which uses one child process for the whole test session."""
    reference = Reference()
    atexit.register(reference.close)
    return reference


def encode_float_bits(number):
    return struct.unpack("<I", struct.pack("<f", number))[0]


def load_pixel_shader(parameters, body, result="float", attributes=""):
    """Load a pixel shader. `|` in `body` is a line break; without a `ret`, it returns %r."""
    terminator = "" if "ret " in body else f"ret {result} %r"
    lines = body.replace(" | ", "\n")
    return load(f"define amdgpu_ps {result} @f({parameters}) {attributes} {{\n{lines}\n{terminator}\n}}")


def evaluate_v0(source, processor="gfx1100", **arguments):
    """Return the bits of v0 for each case, or None if they are undefined or the lane was killed."""
    column = evaluate_cases(source, Options(mcpu=processor), arguments)["return v0"]
    return [
        int(bits) if present and not undefined else None
        for bits, undefined, present in zip(column.bits, column.undefined, column.present, strict=True)
    ]


def check_assembly(source, assembly, processor="gfx1100", wave_size=None, fp_contract="on", **settings):
    """Return the `check` report for `assembly`, in which ` | ` is a line break."""
    mattr = f"+wavefrontsize{wave_size}" if wave_size else ""
    options = Options(mcpu=processor, mattr=mattr, fp_contract=fp_contract)
    return check_source(source, options, assembly.replace(" | ", "\n"), **settings).functions[0]


def find_static_violations(assembly, processor, wave_size=64):
    """Return the wait-counter and hazard violations in `assembly`, without executing it."""
    listing = parse_assembly(assembly.replace(" | ", "\n") + "\ns_endpgm", "test.s", ["f"])
    program = DecodedProgram(listing, "f", make_target(processor, f"+wavefrontsize{wave_size}")).decode()
    check_counters(program)
    check_hazards(program)
    return list(program.violations.values())


def make_shader_strategy(processors, features=FEATURES, max_size=30):
    """Return a Hypothesis strategy for the IR of random shaders, each of which specifies its GPU."""
    targets = [
        make_target(processor, f"+wavefrontsize{size}")
        for processor in processors
        for size in (32, 64)
        if size == 64 or make_target(processor).has_feature("wave32")
    ]
    sizes = st.sampled_from(range(max_size, 4, -5))
    return st.builds(generate_shader, st.integers(0, 1 << 32), st.sampled_from(targets), sizes, st.just(features))
