"""The benchmark's rows for whole processes: `check` beside another version, and every other command."""

import os
import shlex
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

import click
from benchmark_inputs import FAULTY_RULE
from benchmark_timing import COMMAND, call_in_new_process, format_failures, get_cpu_seconds, measure_usage, run_command

_RULE_FILE = Path(__file__).parent.parent / "examples/mine.rules"
_CHECK_SAMPLE_SIZE = 24


def _call_command(*argv):
    return subprocess.call(list(map(str, argv)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def _measure_process(*argv):
    return call_in_new_process(measure_usage, partial(_call_command, *argv), time.perf_counter)


def benchmark_check(settings):
    """Time one `check` process on all the files, so that start-up is shared, and then with one job per core."""
    files = settings.ir_files
    files = files if settings.has_directories else files[:: max(1, len(files) // _CHECK_SAMPLE_SIZE)]
    commands = {"check": [COMMAND]} | ({"baseline": shlex.split(settings.baseline)} if settings.baseline else {})
    usages = {name: [] for name in commands}
    for _ in range(settings.get_rounds(1)):
        for name, command in commands.items():
            # A version without -j checks in one process too.
            jobs = ["-j1"] * (b"-j N" in subprocess.check_output([*command, "check", "--help"]))
            workload = partial(_call_command, *command, "check", *jobs, *files)
            usages[name].append(call_in_new_process(measure_usage, workload, get_cpu_seconds))
    least = {name: min(column) for name, column in usages.items()}
    for name, usage in least.items():
        click.echo(
            f"{name}, {len(files)} files in one process: {usage.seconds / len(files):.3f} s of CPU time for each, "
            f"{usage.megabytes} MB{format_failures([usage])}"
        )
    if settings.baseline:
        click.echo(f"check: {least['baseline'].seconds / least['check'].seconds:.1f}x the baseline's speed (goal: 3x)")
    core_count = os.process_cpu_count()
    usage = _measure_process(COMMAND, "check", f"-j{core_count}", *files)
    click.echo(f"check -j{core_count}: {usage.seconds / len(files):.3f} s for each{format_failures([usage])}")


def _list_commands(shader, directory):
    """Return the arguments of each command by its row's name, after writing the files that they read."""
    code, test, rules = directory / "in.o", directory / "test.ll", directory / "faulty.rules"
    run_command(COMMAND, shader, "-filetype=obj", "-o", code)
    test.write_text("; RUN: irlower %s | FileCheck %s\n" + shader.read_text())
    rules.write_text(FAULTY_RULE)
    return {
        "compile": [shader],
        "-filetype=obj": [shader, "-filetype=obj", "-o", directory / "out.o"],
        "stats": ["stats", shader],
        "explain": ["explain", shader],
        "explain --html": ["explain", shader, "--html", directory / "out.html"],
        "check": ["check", shader],
        "render, 256x256": ["render", shader, "-o", directory / "out.png"],
        "render, 1024x1024": ["render", shader, "--size=1024", "-o", directory / "out.png"],
        "disassemble": ["disassemble", code],
        "update-checks": ["update-checks", test],
        "reduce": ["reduce", shader, "--rules", rules],
    }


def _print_command_row(name, commands, rounds):
    usages = [min(_measure_process(COMMAND, *arguments) for _ in range(rounds)) for arguments in commands]
    times = ", ".join(f"{usage.seconds:.2f}" for usage in usages)
    click.echo(f"  {name}: {times} s, {max(usage.megabytes for usage in usages)} MB{format_failures(usages)}")


def benchmark_commands(settings):
    click.echo("The whole process, for the smallest, the median and the largest file")
    # FAULTY_RULE needs an fmul to give `reduce` a failure.
    files = sorted([file for file in settings.ir_files if " fmul " in file.read_text()], key=os.path.getsize)
    with tempfile.TemporaryDirectory() as root:
        columns = [
            _list_commands(shader, Path(tempfile.mkdtemp(dir=root)))
            for shader in (files[0], files[len(files) // 2], files[-1])
        ]
        rows = {name: [column[name] for column in columns] for name in columns[0]}
        rows["rules list"] = [["rules", "list", "fadd"]]
        rows[f"rules check {_RULE_FILE.name}"] = [["rules", "check", _RULE_FILE]]
        for name, commands in rows.items():
            if settings.is_selected(name):
                _print_command_row(name, commands, settings.get_rounds(2))
