"""A parallel map over worker processes, with a progress bar on a terminal."""

import gc
import os
import sys
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
lazy import multiprocessing
lazy import signal
lazy import threading
lazy from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, wait

import click

from irlower.errors import Error

# Python runs signal handlers between bytecodes, so a SIGINT that arrives just before a blocking
# wait does not interrupt it. The timeout bounds that delay.
_POLL_TIMEOUT = 0.1  # seconds
_CHUNKS_PER_WORKER = 3  # fewer tasks cost the parent less; more balance the load better
_MAX_CHUNK_LENGTH = 16  # so that results and progress appear steadily
# Costs are in bytes of LLVM IR text.
_FILE_COST = 2000
_FRONT_END_COST = 200_000  # of running glslang or spirv-as
_COST_PER_BINARY_BYTE = 3
_COST_PER_PROCESS = 200_000  # starting the pool costs about half of this


def get_cpu_count() -> int:
    return os.process_cpu_count() or 1


def estimate_compile_cost(path: str) -> int:
    """Return the size of the LLVM IR text that would take as long to compile as the file at `path`."""
    if not os.path.isfile(path):  # a pipe waits for the program that writes it
        return _FRONT_END_COST
    size = os.path.getsize(path)
    if path.endswith(".ll"):
        return _FILE_COST + size
    return (_FILE_COST if path.endswith((".spv", ".bc")) else _FRONT_END_COST) + _COST_PER_BINARY_BYTE * size


def choose_process_count(costs: Sequence[int]) -> int:
    """Return how many processes pay for their start, given each file's `estimate_compile_cost`."""
    return min(get_cpu_count(), sum(costs) // _COST_PER_PROCESS)


def map_with_progress[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], process_count: int, costs: Sequence[int] = ()
) -> Generator[Result]:
    """Yield `function(item)` for `items` in order. Closing the generator stops the workers. Call
    `clear_progress_bar` before printing. `costs` estimates each item's relative time; by default all are equal.
    """
    with closing(_map_parallel(function, items, process_count, costs or [1] * len(items))) as results:
        if len(items) < 2 or not sys.stderr.isatty():
            yield from results
        else:
            with click.progressbar(results, len(items), file=sys.stderr, show_pos=True) as progress_bar:
                yield from progress_bar


def clear_progress_bar() -> None:
    if sys.stderr.isatty():
        click.echo("\r\x1b[K", err=True, nl=False)


def _map_parallel[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], process_count: int, costs: Sequence[int]
) -> Generator[Result]:
    # The workers inherit the modules and tables that the first item loads, if it is cheap enough to wait for.
    start = int(bool(items) and costs[0] * process_count * _CHUNKS_PER_WORKER <= sum(costs))
    worker_count = min(process_count, len(items) - start)
    if worker_count < 2:
        yield from map(function, items)
    else:
        yield from map(function, items[:start])
        yield from map_in_workers(function, items[start:], worker_count, costs[start:])


def split_into_chunks[Item](items: Sequence[Item], costs: Sequence[int], worker_count: int) -> list[list[Item]]:
    """Guided self-scheduling: each chunk is a fraction of the remaining cost, so the workers finish together."""
    chunks: list[list[Item]] = []
    remaining_cost, budget = sum(costs), 0
    for item, cost in zip(items, costs, strict=True):
        if not chunks or cost > budget or len(chunks[-1]) == _MAX_CHUNK_LENGTH:
            chunks.append([])
            budget = remaining_cost // (worker_count * _CHUNKS_PER_WORKER)
        chunks[-1].append(item)
        budget -= cost
        remaining_cost -= cost
    return chunks


def map_in_workers[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], worker_count: int, costs: Sequence[int] = ()
) -> Generator[Result]:
    """Like `map`, on `worker_count` processes. `function` may be killed midway, so it should write no file."""
    chunks = split_into_chunks(items, costs or [1] * len(items), worker_count)
    executor = _create_executor(worker_count)
    # The workers inherit this signal mask, so SIGINT reaches only the parent.
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        try:
            futures = [executor.submit(_map_chunk, function, chunk) for chunk in chunks][::-1]
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)
        while futures:
            if wait(futures[-1:], _POLL_TIMEOUT).done:
                yield from futures.pop().result()
    except BrokenExecutor:
        raise Error("a worker process was killed, possibly because it ran out of memory") from None
    finally:
        executor.kill_workers()


def _create_executor(worker_count: int) -> ProcessPoolExecutor:
    """The pool's modules import others, such as traceback and subprocess, that it rarely needs."""
    previous_mode = sys.get_lazy_imports()
    sys.set_lazy_imports("all")
    try:
        context = multiprocessing.get_context("fork" if sys.platform == "linux" else None)
        return ProcessPoolExecutor(worker_count, context, initializer=_initialize_worker)
    finally:
        sys.set_lazy_imports(previous_mode)


def _map_chunk[Item, Result](function: Callable[[Item], Result], chunk: Sequence[Item]) -> list[Result]:
    return list(map(function, chunk))


def _initialize_worker() -> None:
    gc.freeze()  # a collection would write to every inherited object, and so copy its page

    # A worker holds both ends of its task queue, so it would wait forever if the parent were killed.
    def wait_for_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=wait_for_parent, daemon=True).start()
