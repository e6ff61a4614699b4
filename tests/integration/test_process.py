"""Tests process termination, and the side effects of the API on the interpreter."""

import gc
import importlib
import inspect
import os
import pickle
import pkgutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import llvmlite.binding as llvm
import pytest
from paths import ROOT

import irlower
from irlower.api import pause_gc
from irlower.cli.parallel import map_in_workers, split_into_chunks

SHADER_DIRECTORY = ROOT / "tests/corpus/shaders/gfx1100-w32"
EXAMPLE_PATH = str(ROOT / "examples/triangle.ll")
COMMAND = [sys.executable, "-Pm", "irlower"]


@pytest.mark.parametrize("arguments", [[], ["explain"], ["stats"]])
def test_broken_pipe_exits_with_141_and_no_message(arguments):
    read_fd, write_fd = os.pipe()
    os.close(read_fd)
    process = subprocess.run([*COMMAND, *arguments, EXAMPLE_PATH], stdout=write_fd, stderr=subprocess.PIPE)
    os.close(write_fd)
    assert (process.returncode, process.stderr) == (141, b"")


@contextmanager
def start_blocked_command(directory, jobs):
    """Start irlower with a FIFO as its second input, and yield once it has opened the FIFO."""
    os.mkfifo(directory / "slow.ll")
    arguments = [EXAMPLE_PATH, directory / "slow.ll", SHADER_DIRECTORY / "gouraud.ll", "-o", directory / "out/"]
    process = subprocess.Popen(
        [*COMMAND, *arguments, "-j", jobs],
        stderr=subprocess.PIPE,
        process_group=0,
        # A shell starts background jobs, possibly including pytest, with SIGINT ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    with open(directory / "slow.ll", "w") as writer:
        yield process, writer


@pytest.mark.parametrize("jobs", ["1", "2"])
def test_sigint_exits_with_130_and_no_partial_files(tmp_path, jobs):
    with start_blocked_command(tmp_path, jobs) as (process, writer):
        os.killpg(process.pid, signal.SIGINT)
        if jobs == "1":
            # Ctrl-C also terminates a pipe's writer. Without the EOF, Python can block in `read`
            # after a signal that arrived just before the call.
            writer.close()
        assert process.communicate(timeout=60) == (None, b"")
    assert process.returncode == 130
    assert os.listdir(tmp_path / "out") == ["gouraud.s"]  # the smallest file is compiled first


def test_workers_exit_when_parent_is_killed(tmp_path):
    """stderr reaches EOF only after every process that inherited it has exited."""
    with start_blocked_command(tmp_path, "2") as (process, _):
        process.kill()
    assert process.communicate(timeout=60) == (None, b"")


def test_sigint_is_handled_while_waiting_for_workers():
    """`interrupt_main` simulates a signal that arrived just before a blocking wait."""
    script = """
import _thread, signal, threading, time
from irlower.cli.parallel import map_in_workers
signal.signal(signal.SIGINT, signal.default_int_handler)
outcomes = map_in_workers(time.sleep, [0, 90, 90], 2)
next(outcomes)
try:
    threading.Timer(0.3, _thread.interrupt_main).start()
    next(outcomes)
except KeyboardInterrupt:
    print("interrupted")
"""
    process = subprocess.run([sys.executable, "-Pc", script], capture_output=True, timeout=60)
    assert (process.stdout, process.stderr) == (b"interrupted\n", b"")


def test_killed_worker_raises_error():
    with pytest.raises(irlower.Error, match="worker process was killed"):
        list(map_in_workers(signal.raise_signal, [signal.SIGCONT, signal.SIGKILL], 2))


def test_chunks_isolate_expensive_items_and_shrink():
    costs = [100, 100, *[1] * 100]
    chunks = split_into_chunks(range(len(costs)), costs, 2)
    assert [index for chunk in chunks for index in chunk] == list(range(len(costs)))
    assert chunks[:2] == [[0], [1]] and len(chunks[2]) == 16 and len(chunks[-1]) == 1


def test_workers_preserve_order_and_propagate_exceptions():
    results = map_in_workers(int, [*map(str, range(50)), "x"], 3)
    assert list(islice(results, 50)) == list(range(50))
    with pytest.raises(ValueError, match="'x'"):
        next(results)


def test_internal_error_exits_with_70_and_requests_bug_report(run_irlower, monkeypatch):
    monkeypatch.setattr("irlower.api.compile_source", lambda *_: 1 // 0)
    result = run_irlower(EXAMPLE_PATH)
    assert result.exit_code == 70 and "Traceback" not in result.stderr
    assert "ZeroDivisionError" in result.stderr and "report it with the input file" in result.stderr


def test_compile_is_thread_safe():
    texts = [path.read_text() for path in sorted(SHADER_DIRECTORY.glob("[a-f]*.ll"))]
    jobs = [(text, processor) for text in texts for processor in ("gfx1100", "gfx1200")]
    jobs += [(text + "; this word makes a child process read it: token\n", processor) for text, processor in jobs]
    with ThreadPoolExecutor(6) as pool:
        threaded_results = list(pool.map(lambda job: irlower.compile(*job).assembly, jobs))
    assert threaded_results == [irlower.compile(*job).assembly for job in jobs]
    assert gc.isenabled()


@pytest.mark.parametrize("is_gc_enabled", [True, False])
def test_compile_preserves_interpreter_state(is_gc_enabled):
    def capture_state():
        handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGALRM)]
        collector = gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()
        process = os.getcwd(), dict(os.environ), os.listdir("/dev/fd"), threading.active_count()
        return handlers, collector, process, sys.getrecursionlimit()

    (gc.enable if is_gc_enabled else gc.disable)()
    try:
        before = capture_state()
        irlower.compile(Path(EXAMPLE_PATH).read_text())
        with pytest.raises(irlower.Error):
            irlower.compile("define")
        assert capture_state() == before
    finally:
        gc.enable()


def test_overlapping_calls_reenable_gc():
    first, second = pause_gc(), pause_gc()
    first.__enter__()
    second.__enter__()
    assert not gc.isenabled()
    first.__exit__(None, None, None)
    is_enabled_during_second = gc.isenabled()
    second.__exit__(None, None, None)
    assert is_enabled_during_second and gc.isenabled()


READ_IN_CHILD = "define amdgpu_ps void @f() { ret void } ; this word needs a child process: token"


def test_compiling_while_another_thread_is_in_llvmlite():
    is_inside, may_leave = threading.Event(), threading.Event()

    def block_once():
        if not is_inside.is_set():
            is_inside.set()
            may_leave.wait()

    callbacks = block_once, lambda: None
    llvm.ffi.register_lock_callback(*callbacks)
    try:
        with ThreadPoolExecutor(1) as pool:
            pool.submit(llvm.get_default_triple)
            is_inside.wait()
            threading.Timer(0.1, may_leave.set).start()
            assert "s_endpgm" in irlower.compile(READ_IN_CHILD).assembly
    finally:
        llvm.ffi.unregister_lock_callback(*callbacks)


def test_compiling_with_sigchld_ignored():
    handler = signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    try:
        assert "s_endpgm" in irlower.compile(READ_IN_CHILD).assembly
        with pytest.raises(irlower.Error, match="expected"):
            irlower.compile("define")
    finally:
        signal.signal(signal.SIGCHLD, handler)


def test_error_round_trips_through_pickle():
    with pytest.raises(irlower.Error) as raised:
        irlower.compile("\ndefine", filename="a.ll")
    assert str(pickle.loads(pickle.dumps(raised.value))) == str(raised.value)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("ex", "plain,explain"),
        ("-mc", "plain,-mcpu"),
        ("a.ll --mcpu gfx12", "plain,gfx1200"),
        ("check --a", "plain,--asm"),
        ("sha", "file,sha"),
    ],
)
def test_shell_completion_lists_candidates(run_irlower, monkeypatch, line, expected):
    monkeypatch.setenv("_IRLOWER_COMPLETE", "bash_complete")
    monkeypatch.setenv("COMP_WORDS", f"irlower {line}")
    monkeypatch.setenv("COMP_CWORD", str(len(line.split())))
    assert expected in run_irlower().stdout.split()


def test_help_lists_commands_and_version_reports_build_type(run_irlower):
    commands = run_irlower("--help").stdout.partition("Commands:")[2]
    names = [line.split()[0] for line in commands.strip().split("\n")]
    assert {"compile", "explain", "check", "render", "stats", "rules"} < set(names)
    assert "..." not in commands
    assert all(run_irlower(name, "--help").exit_code == 0 for name in names)
    is_pure = irlower.pipeline.__file__.endswith(".py")
    assert ("pure Python" if is_pure else "mypyc") in run_irlower("--version").stdout


@pytest.mark.filterwarnings("error")
def test_parse_error_in_thread_emits_no_warning():
    """Diagnosing the error forks, and Python warns about `fork` in a multithreaded process."""
    with ThreadPoolExecutor(1) as pool, pytest.raises(irlower.Error, match="expected"):
        pool.submit(irlower.compile, "define void @f( {").result()


def test_no_compiled_class_has_an_interpreted_base():
    """mypyc accepts one, but the garbage collector then crashes on its instances."""
    names = [module_info.name for module_info in pkgutil.walk_packages(irlower.__path__, "irlower.")]
    files = {name: importlib.import_module(name).__file__ for name in names}
    interpreted = {name for name, file in files.items() if file.endswith(".py")}
    if interpreted == set(names):
        pytest.skip("this build is plain Python")
    assert not [
        subclass
        for name in set(names) - interpreted
        for _, subclass in inspect.getmembers(sys.modules[name], inspect.isclass)
        if subclass.__module__ == name and any(base.__module__ in interpreted for base in subclass.__bases__)
    ]
