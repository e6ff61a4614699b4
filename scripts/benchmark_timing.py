"""The benchmark's measurements of time and memory."""

import multiprocessing
import os
import resource
import signal
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

COMMAND = str(Path(sys.executable).with_name("irlower"))
MCPU = "gfx1100"
_ADDRESS_SPACE_LIMIT = 4 << 30  # bytes; a row that needs more fails instead of exhausting the machine
_CPU_TIME_LIMIT = 60  # seconds
_PROCESS_GROUPS = (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)


class Usage(NamedTuple):
    seconds: float
    megabytes: int  # peak resident memory
    exit_code: int


def run_command(*argv):
    subprocess.run(list(map(str, argv)), check=True, stdout=subprocess.DEVNULL)


def measure_seconds(workload, clock=time.perf_counter):
    start = clock()
    workload()
    return clock() - start


def measure_rounds(rounds, *workloads, clock=time.perf_counter):
    """Return the times of each workload. Runs are interleaved, so system load affects all equally."""
    times = [[measure_seconds(workload, clock) for workload in workloads] for _ in range(rounds)]
    return list(zip(*times, strict=True))


def get_cpu_seconds():
    """Return the CPU time of this process and its terminated children."""
    return sum(usage.ru_utime + usage.ru_stime for usage in map(resource.getrusage, _PROCESS_GROUPS))


def measure_usage(workload, clock):
    """Call `workload`, which returns an exit code. The memory is this process's peak, or a child's."""
    start = clock()
    exit_code = workload()
    seconds = clock() - start
    return Usage(seconds, max(resource.getrusage(group).ru_maxrss for group in _PROCESS_GROUPS) >> 10, exit_code)


def call_in_new_process(function, *arguments):
    """Return `function(*arguments)`, computed with no output, and with no cache or memory of an earlier call.

    A fork server's child is the only kind that does not inherit this process's peak memory.
    """
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver"), initializer=_initialize_process) as executor:
        return executor.submit(function, *arguments).result()


def _initialize_process():
    resource.setrlimit(resource.RLIMIT_AS, (_ADDRESS_SPACE_LIMIT, _ADDRESS_SPACE_LIMIT))
    resource.setrlimit(resource.RLIMIT_CPU, (_CPU_TIME_LIMIT, 2 * _CPU_TIME_LIMIT))
    signal.signal(signal.SIGXCPU, lambda number, _: sys.exit(-number))
    for stream in (sys.stdout, sys.stderr):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def format_failures(usages):
    """Return a suffix that names the nonzero exit codes of `usages`, or ""."""
    exit_codes = [usage.exit_code for usage in usages]
    return f"; EXIT CODES {', '.join(map(str, exit_codes))}" if any(exit_codes) else ""
