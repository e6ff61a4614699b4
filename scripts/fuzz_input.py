"""Fuzz a parser and all later stages with mutated input. Exits with 1 on any failure.

Inputs run in child processes, so crashes and hangs are detected too. The shortest input for each
kind of failure is saved.
"""

import itertools
import multiprocessing
import re
import signal
import sys
import time
import traceback
from collections import Counter
from pathlib import Path

import click
from hypothesis import HealthCheck, Phase, given, seed, settings

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests" / "support"))
import input_fuzz

BATCH_SETTINGS = settings(
    max_examples=300, deadline=None, database=None, phases=[Phase.generate], suppress_health_check=list(HealthCheck)
)
INPUT_TIMEOUT_SECONDS = 30


def run_batch(kind, batch_seed, pipe):
    def run_case(case):
        pipe.send(case)
        signal.setitimer(signal.ITIMER_VIRTUAL, INPUT_TIMEOUT_SECONDS)
        try:
            pipe.send(input_fuzz.run_fuzz_input(kind, case))
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            message = re.sub(r"\S*[\d_]\S*", "", str(error).partition("\n")[0])[:60]
            location = f"{Path(frame.filename).name}:{frame.lineno}"
            pipe.send(f"FAILURE {type(error).__name__} at {location}: {message}")

    seed(batch_seed)(BATCH_SETTINGS(given(input_fuzz.make_input_strategy(kind))(run_case)))()


def run_batch_in_subprocess(kind, batch_seed):
    receiver, sender = multiprocessing.Pipe(False)
    child = multiprocessing.get_context("fork").Process(None, run_batch, "", (kind, batch_seed, sender))
    child.start()
    sender.close()
    case = None
    try:
        while True:
            case = receiver.recv()
            yield case, receiver.recv()
            case = None
    except EOFError:
        child.join()
        if child.exitcode:
            yield case, f"FAILURE the process ended with status {child.exitcode}"


@click.command(help=__doc__)
@click.argument("kind", type=click.Choice(list(input_fuzz.FUZZ_TARGETS)))
@click.option("--minutes", default=10.0)
@click.option("--seed", "first", default=0, help="Seed of the first batch.")
@click.option("--also", multiple=True, type=Path, help="Extra directory of .ll files to mutate.")
@click.option("--save", default="fuzz-failures", type=Path, help="Directory for failing inputs.")
def main(kind, minutes, first, also, save):
    input_fuzz.SEED_DIRECTORIES += also
    input_fuzz.load_seeds()
    outcome_counts, failures = Counter(), {}
    deadline = time.monotonic() + 60 * minutes
    for index in itertools.takewhile(lambda _: time.monotonic() < deadline, itertools.count(first)):
        for case, outcome in run_batch_in_subprocess(kind, index):
            outcome_counts[outcome.split()[0]] += 1
            if outcome.startswith("FAILURE"):
                shortest = failures.get(outcome, case)
                failures[outcome] = min(shortest, case, key=lambda case: len(case.data))
    for index, (outcome, case) in enumerate(failures.items()):
        save.mkdir(exist_ok=True)
        path = save / f"{kind}-{index}"
        path.write_bytes(case.data)
        if case.ir:
            path.with_suffix(".ll").write_text(case.ir)
        click.echo(f"{path} -mcpu={case.options.mcpu} -O{case.options.opt_level}: {outcome}")
    click.echo(f"{outcome_counts.total()} inputs: {dict(outcome_counts)}")
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
