"""Compiles several files into a directory, in parallel if the input is large enough."""

import os
import sys
from contextlib import closing
from copy import copy
from functools import partial

import click

from irlower.cli.common import FileError, try_process_file
from irlower.cli.compile_job import CompileJob
from irlower.cli.parallel import choose_process_count, estimate_compile_cost, map_with_progress
from irlower.support import file_io


def compile_batch(job: CompileJob, paths: list[str], output_directory: str | None, jobs: int | None) -> int:
    """Compile `paths` into `output_directory`, continuing after failures. Return the exit code."""
    lacks_directory = output_directory in (None, file_io.STANDARD_STREAM) and job.filetype != "null"
    if lacks_directory or file_io.STANDARD_STREAM in paths:
        raise click.UsageError("several inputs, or a directory, need named files and -o DIRECTORY")
    shaders = file_io.find_shaders(paths)
    sources = [path for path, _ in shaders]
    outputs = [os.path.join(output_directory or "", os.path.splitext(name)[0] + job.suffix) for _, name in shaders]
    if job.filetype != "null":
        file_io.check_outputs([*sources, *job.options.rules], outputs)
    errors = _compile_files(job, sources, outputs, jobs)
    for _, error in sorted(errors.items()):
        click.echo(error.message, err=True)
    if errors or sys.stderr.isatty():
        click.echo(f"{len(sources) - len(errors)} of {len(sources)} files compiled, {len(errors)} failed", err=True)
    return max([error.exit_code for error in errors.values()], default=0)


def _compile_files(job: CompileJob, sources: list[str], outputs: list[str], jobs: int | None) -> dict[int, FileError]:
    """Compile each of `sources` to the same index of `outputs`. Return the errors by that index."""
    costs = list(map(estimate_compile_cost, sources))
    # The cheapest file loads the tables. The others go longest first, so that none is left running alone.
    *order, cheapest = sorted(range(len(sources)), key=costs.__getitem__, reverse=True)
    order.insert(0, cheapest)
    results = map_with_progress(
        partial(_try_compile, job),
        [sources[index] for index in order],
        jobs or choose_process_count(costs),
        [costs[index] for index in order],
    )
    errors = {}
    with closing(results):
        for (result, pass_seconds), index in zip(results, order, strict=True):
            for step, seconds in pass_seconds.items():
                job.pass_seconds[step] = job.pass_seconds.get(step, 0.0) + seconds
            if isinstance(result, FileError):
                errors[index] = result
            # Only the parent writes, because Ctrl-C kills the workers without cleanup.
            elif error := try_process_file(
                partial(job.write_output, data=result, create_directory=True), outputs[index]
            ):
                errors[index] = error
    return errors


def _try_compile(job: CompileJob, path: str) -> tuple[bytes | FileError, dict[str, float]]:
    """Return the output or the error, and the seconds spent in each step."""
    job = copy(job)
    job.pass_seconds = {}
    return try_process_file(job.compile_file, path), job.pass_seconds
