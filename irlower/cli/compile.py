"""`irlower FILE...`: the compile command."""

import os
import sys
from typing import Any

import click

from irlower.cli.common import MAX_JOB_COUNT, LlcStyleCommand, add_target_options
from irlower.cli.compile_job import CompileJob
from irlower.options import Options
from irlower.pipeline import PASS_NAMES, check_pass_name, check_runnable_passes
from irlower.support import file_io
lazy from irlower.cli.batch import compile_batch


@click.command(cls=LlcStyleCommand, short_help="Compile IR to assembly. This is the default command.")
@click.argument("inputs", nargs=-1, type=click.Path(), metavar="[FILE or DIRECTORY]...")
@click.option("-o", "output", type=click.Path(), help="The output file, or for several inputs a directory.")
@add_target_options
@click.option(
    "--filetype",
    type=click.Choice(["asm", "obj", "null"]),
    default="asm",
    help="Assembly (default), an ELF object, or nothing.",
)
@click.option("--emit-llvm", is_flag=True, help="Print the LLVM IR of the input instead of compiling it.")
@click.option("--show-encoding", "--show-mc-encoding", is_flag=True, help="Print each instruction's bytes.")
@click.option(
    "-j",
    "jobs",
    type=click.IntRange(1, MAX_JOB_COUNT),
    metavar="N",
    help="Processes for several inputs. Default: based on the input size.",
)
@click.option("--stop-after", metavar="PASS", help="Print the code after a step: " + ", ".join(PASS_NAMES) + ".")
@click.option(
    "--run-pass",
    multiple=True,
    metavar="PASS",
    help="Read a graph or machine IR, run just this pass (or these, with commas), and print it.",
)
@click.option("--print-after-all", is_flag=True, help="Print the code after each pass, on stderr.")
@click.option("--time-passes", is_flag=True, help="Print where the time went, on stderr.")
def run_command(
    inputs: tuple[str, ...], output: str | None, options: Options, jobs: int | None, **job_arguments: Any
) -> None:
    """Compile shaders in LLVM IR, SPIR-V, GLSL or HLSL to assembly for an AMD GPU.

    \b
    irlower shader.ll -mcpu=gfx1100           print the assembly
    irlower shader.frag -DFOG=1 -emit-llvm    print the LLVM IR of a GLSL shader
    irlower shaders/ -mcpu=gfx900 -o out/     one NAME.s for each shader

    With no FILE, or with -, the shader is read from standard input. Long options take one dash, as
    llc's do, or two.
    """
    job_arguments["run_pass"] = [name for names in job_arguments["run_pass"] for name in names.split(",")]
    check_runnable_passes(job_arguments["run_pass"])
    if job_arguments["filetype"] == "obj" and (job_arguments["stop_after"] or job_arguments["run_pass"]):
        raise click.UsageError("-stop-after and -run-pass print text, not an object file")
    if job_arguments["emit_llvm"] and (
        job_arguments["filetype"] == "obj" or job_arguments["stop_after"] or job_arguments["run_pass"]
    ):
        raise click.UsageError("-emit-llvm cannot be combined with -filetype=obj, -stop-after or -run-pass")
    if job_arguments["stop_after"] is not None:
        check_pass_name(job_arguments["stop_after"], PASS_NAMES)
    job = CompileJob(options, **job_arguments)
    if not inputs and sys.stdin.isatty():
        raise click.UsageError("no input; name a file, or pipe IR in")
    paths = list(inputs) or [file_io.STANDARD_STREAM]
    is_output_directory = output is not None and (output.endswith(("/", os.sep)) or os.path.isdir(output))
    if len(paths) == 1 and not os.path.isdir(paths[0]) and not is_output_directory:
        if job.filetype == "obj" and output in (None, file_io.STANDARD_STREAM) and sys.stdout.isatty():
            raise click.UsageError("an object file cannot be written to a terminal; name a file with -o")
        file_io.check_outputs([paths[0], *options.rules], [output or file_io.STANDARD_STREAM])
        job.write_output(output or file_io.STANDARD_STREAM, job.compile_file(paths[0]))
        exit_code = 0
    else:
        exit_code = compile_batch(job, paths, output, jobs)
    job.report_times()
    sys.exit(exit_code)
