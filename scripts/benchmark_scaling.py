"""The benchmark's scaling rows: the CPU time and memory of ten times the input, without start-up.

A shape's `write_input(directory, size)` writes its input and returns the arguments of an irlower command.
That command then runs inside a new process on one core, after a tiny input has loaded every module.
"""

import os
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import benchmark_inputs as inputs
import click
import large_shaders
from benchmark_timing import COMMAND, call_in_new_process, format_failures, get_cpu_seconds, measure_usage, run_command

import irlower
from irlower import cli

_BASE_SIZES = {"instructions": 5000, "blocks": 200, "cases": 400, "functions": 200, "helpers": 1600}
_WARM_UP_DIVISOR = 20


class Shape(NamedTuple):
    name: str
    unit: str
    size: int  # of the smaller input
    write_input: Callable[[Path, int], list]


def _write_file(directory, name, text):
    (directory / name).write_text(text)
    return directory / name


def _write_spirv(directory, glsl):
    run_command("glslangValidator", "-V", _write_file(directory, "in.frag", glsl), "-o", directory / "in.spv")
    return directory / "in.spv"


def _with_ir(generate, *arguments):
    return lambda directory, size: [*arguments, _write_file(directory, "in.ll", generate(size))]


def _with_spirv(generate, *arguments):
    return lambda directory, size: [*arguments, _write_spirv(directory, generate(size))]


def _with_output(compile_option, name, *arguments):
    """The input is the file `name`, which irlower writes for a mixed shader with `compile_option`."""

    def write_input(directory, size):
        shader = _write_file(directory, "in.ll", large_shaders.generate_mixed_shader(size))
        run_command(COMMAND, shader, compile_option, "-o", directory / name)
        return [*arguments, directory / name]

    return write_input


def _with_rules(*arguments):
    return lambda directory, size: [*arguments, _write_file(directory, "in.rules", inputs.generate_rules(size))]


def _write_trials_input(directory, trial_count):
    shader = _write_file(directory, "in.ll", large_shaders.generate_mixed_shader(1700))
    return ["check", shader, f"--trials={trial_count}"]


def _write_texture_input(directory, kilotexel_count):
    scene = inputs.write_texture_scene(directory, 1000 * kilotexel_count)
    return ["render", _write_spirv(directory, inputs.TEXTURE_SHADER), "--scene", scene, "-o", os.devnull]


def _write_reduce_input(directory, size):
    shader = _write_file(directory, "in.ll", large_shaders.generate_independent_terms(size))
    return ["reduce", shader, "--rules", _write_file(directory, "in.rules", inputs.FAULTY_RULE)]


_EXAMPLE = Path(__file__).parent.parent / "examples/interpolate.ll"
_mixed, _chain = large_shaders.generate_mixed_shader, large_shaders.generate_operation_chain
SHAPES = {
    shape.name: shape
    for shape in [
        *(
            Shape(name, unit, _BASE_SIZES[unit], _with_ir(generate, "compile"))
            for name, (unit, generate) in large_shaders.SHADER_GENERATORS.items()
        ),
        Shape("SPIR-V", "statements", 500, _with_spirv(inputs.generate_glsl_statements, "compile")),
        Shape("user rules on one root", "rules", 200, _with_rules("compile", _EXAMPLE, "--rules")),
        Shape("check, chained operations", "instructions", 9000, _with_ir(_chain, "check")),
        Shape("check, trials", "trials", 1000, _write_trials_input),
        Shape("check, counted loop", "iterations", 103, _with_spirv(inputs.generate_counted_loop, "check")),
        Shape("check, linked list", "statements", 2, _with_spirv(inputs.generate_linked_list_traversal, "check")),
        Shape("render, texture", "thousand texels", 6710, _write_texture_input),
        Shape("explain", "instructions", 2000, _with_ir(_mixed, "explain")),
        Shape("explain --html", "instructions", 500, _with_ir(_mixed, "explain", "--html", os.devnull)),
        Shape("stats", "instructions", 2000, _with_ir(_mixed, "stats")),
        Shape("disassemble", "instructions", 5000, _with_output("-filetype=obj", "in.o", "disassemble")),
        Shape("-run-pass, graph", "instructions", 5000, _with_output("-stop-after=lower", "in.graph", "-run-pass=dce")),
        Shape(
            "-run-pass, machine IR",
            "instructions",
            5000,
            _with_output("-stop-after=select", "in.mir", "-run-pass=dead-code"),
        ),
        Shape("update-checks", "functions", 200, _with_ir(inputs.generate_lit_test, "update-checks")),
        Shape("rules check", "rules", 5, _with_rules("rules", "check", "--probes=6")),
        Shape("reduce", "instructions", 300, _write_reduce_input),
    ]
}


def _run_in_process(arguments):
    """Return the exit code of the irlower command with `arguments`."""
    try:
        cli.run_cli.main(list(map(str, arguments)), standalone_mode=False)
    except SystemExit as system_exit:
        return system_exit.code
    except irlower.Error:
        return cli.EXIT_BAD_INPUT
    except MemoryError:
        return cli.EXIT_INTERNAL
    return 0


def _measure_command(warm_up_arguments, arguments):
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    _run_in_process(warm_up_arguments)
    return measure_usage(partial(_run_in_process, arguments), get_cpu_seconds)


def measure_shape(shape, rounds):
    """Return the least `Usage` of `rounds` for the size of `shape`, and for ten times that size."""
    with tempfile.TemporaryDirectory() as root:
        warm_up, *commands = [
            shape.write_input(Path(tempfile.mkdtemp(dir=root)), size)
            for size in (max(1, shape.size // _WARM_UP_DIVISOR), shape.size, 10 * shape.size)
        ]
        usages = [[call_in_new_process(_measure_command, warm_up, each) for each in commands] for _ in range(rounds)]
    return [min(column) for column in zip(*usages, strict=True)]


def benchmark_scaling(settings):
    click.echo("Ten times the input, in CPU time on one core (goal: at most 13x, and under 1,024 MB)")
    for shape in SHAPES.values():
        if settings.is_selected(shape.name):
            small, large = measure_shape(shape, settings.get_rounds(1))
            click.echo(
                f"  {shape.name}, {shape.size:,} to {10 * shape.size:,} {shape.unit}: "
                f"{small.seconds:.2f} to {large.seconds:.2f} s, {large.seconds / small.seconds:.1f}x, "
                f"{large.megabytes} MB{format_failures([small, large])}"
            )
