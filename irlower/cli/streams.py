"""The standard streams of the `irlower` process, any of which may be closed or full."""

import io
import os
import sys
from collections.abc import Buffer


class StandardOutputError(OSError):
    """A failed write to standard output, as distinct from an `OSError` that is a bug."""


class _StandardOutput(io.FileIO):
    def write(self, data: Buffer, /) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            raise
        except OSError as failure:
            raise StandardOutputError(failure.errno, failure.strerror) from None


class _StandardError(io.FileIO):
    def write(self, data: Buffer, /) -> int:
        """A diagnostic that cannot be written is dropped, so that the exit code is preserved."""
        try:
            return super().write(data)
        except OSError:
            return memoryview(data).nbytes


def open_standard_streams() -> None:
    """Replace `sys.stdout` and `sys.stderr`, and reopen any standard descriptor that is closed.

    A closed descriptor would be reused by the next `open`. Its replacement has the opposite
    access mode, so that using it still fails with EBADF.
    """
    if sys.stdin is None:
        sys.stdin = open(os.open(os.devnull, os.O_WRONLY))
    for name, descriptor, raw_class in (("stdout", 1, _StandardOutput), ("stderr", 2, _StandardError)):
        original = getattr(sys, name) or open(os.open(os.devnull, os.O_RDONLY), closefd=False)
        buffer = io.BufferedWriter(raw_class(descriptor, "w", closefd=False))
        stream = io.TextIOWrapper(buffer, original.encoding, original.errors, line_buffering=True)
        setattr(sys, name, stream)
