"""Runs llvmlite's parser, verifier and printer, isolating this process from their crashes."""

import os
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, Final, NamedTuple

import llvmlite.binding as llvm

# LLVM recurses over chains of named types, metadata and aliases. Text up to this length cannot contain a
# chain that overflows the stack.
_MAX_CHAIN_LENGTH: Final = 100_000
_MAX_METADATA_SIGILS: Final = 14_000  # in longer text; a link of a chain has two or more
_MAX_IN_PROCESS_LENGTH: Final = 1_000_000  # only a child process has a timeout
# LLVM auto-upgrades old intrinsics before verifying them, and aborts on unexpected types. These
# patterns detect such an intrinsic or type. Value numbers 2**32 - 1 and 2**32 - 2 crash it too.
_UNSAFE_SUBSTRINGS: Final = 'type token metadata x86_ vscale target( @" 429496729'.split()
_NEVER_UPGRADED: Final = (
    r"amdgcn\.(?:image\.|(?!(?:\w+\.)?atomic|alignbit|ds\.f|ldexp|s?wmma))|"
    r"(f(abs|ma|muladd|loor|sh[lr])|sqrt|exp2|log2|"
    r"sin|cos|ceil|trunc|rint|m(in|ax)num|[su]m(in|ax)|canonicalize|copysign|ct(pop|[lt]z)|"
    r"bitreverse|bswap|abs|pow|exp|log|ldexp|round(even)?|m(in|ax)imum|[su](add|sub)\.sat|"
    r"fpto[su]i\.sat|is\.fpclass)\."
)
_UNSAFE_PATTERNS: Final = [
    re.compile(pattern, re.ASCII) for pattern in (r"\}[\s>]*@", r"label\s*[^\s%]", rf"@llvm\.(?!{_NEVER_UPGRADED})")
]
_TIMEOUT_SECONDS: Final = 5  # plus the same per megabyte of input
_CRASH_MESSAGE: Final = (
    "LLVM's reader crashed or hung on it\n"
    "the usual causes: damaged bitcode, an intrinsic with the wrong types, a very long chain of "
    "metadata"
)

# llvmlite holds this lock during each call into LLVM, whoever makes it. A child that was forked
# while another thread held it would deadlock on it.
_lock: Final = llvm.ffi.lib._lock
_is_initialized = False


class ParseResult(NamedTuple):
    canonical: str  # the module as LLVM prints it; empty if it did not parse
    error_message: str  # empty if it is valid


@contextmanager
def parse_module(data: str | bytes) -> Iterator[Any]:
    """Parse `data` in a fresh LLVM context; a shared context would rename struct types."""
    global _is_initialized
    with _lock:
        if not _is_initialized:
            # Without this, LLVM aborts the process on an invalid module that has debug info.
            llvm.set_option("irlower", "-disable-auto-upgrade-debug-info")
            _is_initialized = True
        parse = llvm.parse_assembly if isinstance(data, str) else llvm.parse_bitcode
        with llvm.create_context() as context, parse(data, context) as module:
            yield module


def parse_and_verify(data: str | bytes, is_trusted: bool = False) -> ParseResult:
    """Parse, upgrade, verify and print `data`. If `is_trusted`, never use a subprocess."""
    if is_trusted or not hasattr(os, "fork"):
        return _parse_in_process(data, True)
    if isinstance(data, bytes) or not _is_safe_in_process(data):
        return _parse_in_subprocess(data) or ParseResult("", _CRASH_MESSAGE)
    parse_result = _parse_in_process(data, False)
    # The printed module is needed to locate a verifier error, but printing invalid IR can crash.
    return (_parse_in_subprocess(data) or parse_result) if parse_result.error_message else parse_result


def _is_safe_in_process(text: str) -> bool:
    """Whether `text` cannot crash LLVM. A subprocess costs as much as compiling a shader."""
    return (
        (len(text) <= _MAX_CHAIN_LENGTH or _has_only_short_chains(text))
        and not any(word in text for word in _UNSAFE_SUBSTRINGS)
        and not any(pattern.search(text) for pattern in _UNSAFE_PATTERNS)
    )


def _has_only_short_chains(text: str) -> bool:
    return (
        len(text) <= _MAX_IN_PROCESS_LENGTH
        and text.count("!") <= _MAX_METADATA_SIGILS
        and text.count("alias") + text.count("ifunc") <= _MAX_METADATA_SIGILS // 10
    )


def _parse_in_process(data: str | bytes, print_if_invalid: bool) -> ParseResult:
    canonical = ""
    try:
        with parse_module(data) as module:
            canonical = str(module) if print_if_invalid else ""
            module.verify()
            canonical = canonical or str(module)
    except RuntimeError as error:
        return ParseResult(canonical, str(error))
    except UnicodeDecodeError as error:  # LLVM's message quotes bytes of the input
        return ParseResult(canonical, error.object.decode(errors="replace"))
    return ParseResult(canonical, "")


def _parse_in_subprocess(data: str | bytes) -> ParseResult | None:
    """Parse `data` in a forked child. Return None if LLVM aborts, crashes or times out."""
    # Not lazy imports: each child would have to resolve them again.
    import faulthandler
    import pickle
    import resource
    import signal

    with _lock:
        read_fd, write_fd = os.pipe()
        # Python warns that fork() with threads may deadlock. `_lock` and the alarm handle that, and
        # under `-W error` the warning would leave the child unreaped.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            child_pid = os.fork()
        if not child_pid:
            try:
                faulthandler.disable()
                if write_fd != 2:  # which it can be if the standard streams are closed
                    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
                signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGALRM])
                signal.signal(signal.SIGALRM, signal.SIG_DFL)
                signal.alarm(_TIMEOUT_SECONDS * (1 + (len(data) >> 20)))
                resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
                with open(write_fd, "wb") as pipe:
                    pickle.dump(tuple(_parse_in_process(data, True)), pipe)
            finally:
                os._exit(0)
        os.close(write_fd)
    try:
        with open(read_fd, "rb") as pipe:
            canonical, error_message = pickle.load(pipe)
        return ParseResult(canonical, error_message)
    except EOFError, pickle.UnpicklingError:
        return None
    except BaseException:  # such as KeyboardInterrupt, with the child still running
        with suppress(ProcessLookupError):
            os.kill(child_pid, signal.SIGKILL)
        raise
    finally:
        # The child is reaped already if the host ignores SIGCHLD, or waits in a handler for it.
        with suppress(ChildProcessError):
            os.waitpid(child_pid, 0)
