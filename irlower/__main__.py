"""The entry point of the `irlower` process."""

import gc
import os
import signal
import sys


def run_cli() -> None:
    gc.set_threshold(100_000)  # imports allocate many objects, which all stay reachable
    status: object = 0
    try:
        from irlower.cli import main
        from irlower.cli.streams import open_standard_streams

        open_standard_streams()
        # An ignored SIGCHLD is inherited, and would discard the exit codes of child processes.
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        main()
    except SystemExit as system_exit:
        status = system_exit.code
    except KeyboardInterrupt:  # during the imports
        status = 130
    # All files are closed and flushed. Skip LLVM and interpreter finalization, which takes longer
    # than compiling a shader.
    if not isinstance(status, int):
        sys.exit(str(status))
    os._exit(status)


if __name__ == "__main__":
    run_cli()
