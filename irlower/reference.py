"""LLVM's AMDGPU back end, used only as a reference for tests and statistics.

llvmlite contains it, so LLVM need not be installed. It aborts or hangs on IR that it cannot select,
so it runs in a reusable worker process with a timeout.
"""

import json
import queue
import re
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from typing import IO, Self

lazy import llvmlite.binding as llvm

from irlower.errors import Error
from irlower.ir.source import Source
from irlower.options import Options
from irlower.target.subtarget import get_function_target
lazy from irlower.ir.llvm.binding import parse_module

DEFAULT_TIMEOUT = 20.0
# llvmlite has no assembly parser, and LLVM needs one for any inline asm that is not empty.
_COMMENT_ONLY_ASM = re.compile(r'(\basm (?:\w+ )*)"\s*;(?:(?!\\0A)[^"])*"')
_CONTRACTIBLE = re.compile(r"^(  \S+ = f(?:add|sub|mul)) ", re.MULTILINE)
_TARGET_CPU = re.compile(r'"target-cpu"="[^"]*"')


class ReferenceCompileError(Error):
    """LLVM rejected the input, crashed or timed out."""


def _build_request(source: Source, options: Options) -> dict[str, str | int]:
    module = source.module
    attributes = module.functions[0].attributes if module.functions else {}
    target = get_function_target(attributes, module.triple, options.mcpu, options.mtriple, options.mattr)
    text = _COMMENT_ONLY_ASM.sub(r'\1""', source.llvm_ir)
    if options.mcpu:  # -mcpu overrides the attribute, as in irlower
        text = _TARGET_CPU.sub("", text)
    if options.fp_contract == "fast":
        text = _CONTRACTIBLE.sub(r"\1 contract ", text)
    return {
        "text": text,
        "triple": target.triple,
        "cpu": target.processor.name.replace("gfx1154", "gfx1153"),  # LLVM 22 lacks it; the code is the same
        "features": options.mattr,
        "opt": options.opt_level,
    }


class Reference:
    """A handle to the worker process. Use it as a context manager, or call `close`."""

    def __init__(self, timeout: float = DEFAULT_TIMEOUT) -> None:
        self.timeout = timeout
        self._worker: _WorkerProcess | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def compile(self, source: Source, options: Options) -> str:
        """Return LLVM's assembly for `source`, or raise `ReferenceCompileError`."""
        request = json.dumps(_build_request(source, options))
        self._worker = self._worker or _WorkerProcess()
        reply = self._worker.send_request(request, self.timeout)
        if reply:
            return str(json.loads(reply))
        diagnostics = self._worker.stop_process()
        self._worker = None
        reason = f"took more than {self.timeout:g} s" if reply is None else "failed"
        raise ReferenceCompileError(f"LLVM's back end {reason}", source.name, notes=diagnostics[:3])

    def close(self) -> None:
        if self._worker is not None:
            self._worker.stop_process()
            self._worker = None


class _WorkerProcess:
    def __init__(self) -> None:
        self._stderr_file: IO[bytes] = tempfile.TemporaryFile()
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"import sys; sys.path[:] = {sys.path!r}; {_WORKER_COMMAND}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._stderr_file,
        )
        self._replies: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._reader_thread = threading.Thread(target=self._read_replies, daemon=True)
        self._reader_thread.start()

    def _read_replies(self) -> None:
        assert self._process.stdout
        with self._process.stdout as replies:
            for line in replies:
                self._replies.put(line)
        self._replies.put(b"")

    def send_request(self, request: str, timeout: float) -> bytes | None:
        """Return the reply to `request`: empty if the worker has exited, None after `timeout`."""
        assert self._process.stdin
        self._stderr_file.seek(0)
        self._stderr_file.truncate()
        try:
            self._process.stdin.write(request.encode() + b"\n")
            self._process.stdin.flush()
            return self._replies.get(timeout=timeout)
        except BrokenPipeError:
            return b""
        except queue.Empty:
            return None

    def stop_process(self) -> list[str]:
        """Kill the worker, and return its stderr lines for the last request."""
        assert self._process.stdin
        self._process.kill()
        self._process.wait()
        self._reader_thread.join()
        with suppress(BrokenPipeError):
            self._process.stdin.close()
        with self._stderr_file as stderr_file:
            stderr_file.seek(0)
            return [line[:200] for line in stderr_file.read().decode(errors="replace").splitlines() if line]


_WORKER_COMMAND = "from irlower.reference import serve_requests; serve_requests()"


def serve_requests() -> None:
    """The worker's main loop: read one JSON request per line and write one JSON reply."""
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    for line in sys.stdin:
        request = json.loads(line)
        target_machine = llvm.Target.from_triple(request["triple"]).create_target_machine(
            request["cpu"], request["features"], request["opt"], codemodel="default"
        )
        with target_machine, parse_module(request["text"]) as module:
            module.triple, module.data_layout = request["triple"], str(target_machine.target_data)
            print(json.dumps(target_machine.emit_assembly(module)), flush=True)
