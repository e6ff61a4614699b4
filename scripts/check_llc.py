#!/usr/bin/env python3
"""Run `irlower check` on llc's output, to validate the IR interpreter and the emulator.

Prints the first line of each diagnostic, then the totals for each GPU.
"""

import argparse
import shutil
import statistics
import subprocess
import sys
import time
from collections import Counter

from irlower.errors import Error
from irlower.ir.source import load
from irlower.options import Options
from irlower.sim import check_source
from irlower.support.file_io import find_shaders, read_input

LLC = "llc-22"
TIMEOUT_SECONDS = 10  # llc hangs on a few inputs


def check_llc_output(path: str, processor: str) -> tuple[str, str, float]:
    """Return the outcome, the message and the duration of the check in seconds."""
    source = load(read_input(path), path)
    command = [
        LLC,
        f"-mcpu={processor}",
        f"-mtriple={source.module.triple or 'amdgcn'}",
        "-amdgpu-enable-vopd=0",  # llc-22's pairs break the rules of gfx11 and gfx12
        path,
        "-o",
        "-",
    ]
    try:
        assembly = subprocess.run(command, capture_output=True, timeout=TIMEOUT_SECONDS, check=True).stdout
    except subprocess.SubprocessError:
        return "llc failed", "", 0.0
    start = time.perf_counter()
    try:
        report = check_source(source, Options(mcpu=processor), assembly, assembly_name=f"{path}.s")
    except Error as error:
        return "not valid assembly", str(error), 0.0
    if "nothing was compared" in report.message:
        return "nothing to compare", "", 0.0
    return report.verdict.value, report.message, time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", metavar="PATH", help="IR files or directories")
    parser.add_argument("--mcpu", default="gfx1100", help="comma-separated GPU names")
    args = parser.parse_args()
    if not shutil.which(LLC):
        sys.exit(f"{LLC} is not installed")
    for processor in args.mcpu.split(","):
        results = [check_llc_output(path, processor) for path, _ in find_shaders(args.paths)]
        for _, message, _ in results:
            if message:
                print(message.partition("\n")[0])
        outcome_counts = Counter(outcome for outcome, _, _ in results)
        seconds = [elapsed for _, _, elapsed in results if elapsed] or [0.0]
        print(f"{processor}: " + ", ".join(f"{count} {outcome}" for outcome, count in outcome_counts.most_common()))
        print(f"  a check takes {statistics.median(seconds):.2f} s, and at most {max(seconds):.2f} s")


if __name__ == "__main__":
    try:
        main()
    except Error as error:
        sys.exit(str(error))
