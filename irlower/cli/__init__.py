"""The command line. Each command parses its arguments, calls the API and prints."""

import os
import sys
from importlib import import_module
from itertools import pairwise

import click
lazy import llvmlite
lazy from click.shell_completion import CompletionItem

from irlower.cli.common import (
    EXIT_BAD_INPUT,
    EXIT_BAD_USAGE,
    EXIT_CLOSED_PIPE,
    EXIT_INTERNAL,
    EXIT_INTERRUPTED,
    format_internal_error,
)
from irlower.cli.streams import StandardOutputError
from irlower.errors import Error, OptionError, format_suggestion
from irlower.version import VERSION
lazy from irlower import pipeline
lazy from irlower.cli.compile import run_command as compile_command

# Each has a module here with a `run_command`, imported only when it runs, since most need numpy.
_COMMANDS = ("compile", "explain", "check", "reduce", "render", "stats", "disassemble", "rules", "update-checks")
_GROUP_OPTIONS = ("-h", "--help", "--version", "-version")


class _LazyCommandGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = import_module(f"irlower.cli.{cmd_name.replace('-', '_')}").run_command
        return command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        is_completing_command = ctx.resilient_parsing and not args
        if not is_completing_command and (not args or args[0] not in (*_COMMANDS, *_GROUP_OPTIONS)):
            may_be_command = len(args) > 1 and args[0][:1].isalpha() and "." not in args[0]
            if may_be_command and not os.path.exists(args[0]) and not ctx.resilient_parsing:
                if suggestion := format_suggestion(args[0], _COMMANDS):
                    raise click.UsageError(f"'{args[0]}' is neither a file nor a command{suggestion}", ctx)
            for previous, argument in pairwise(args if not ctx.resilient_parsing else []):
                is_misplaced = argument in _COMMANDS and previous != "-o" and not os.path.exists(argument)
                if is_misplaced:
                    raise click.UsageError(f"the command comes first: irlower {argument} ...", ctx)
            args = ["compile", *args]
        return super().parse_args(ctx, args)

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        completions = super().shell_complete(ctx, incomplete)
        completions += compile_command.shell_complete(ctx, incomplete)
        return completions or [CompletionItem(incomplete, type="file")]

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            sys.exit(EXIT_INTERRUPTED)
        except BrokenPipeError:
            sys.exit(EXIT_CLOSED_PIPE)


def _show_version(ctx: click.Context, _: click.Parameter, is_requested: bool) -> None:
    if is_requested:
        build = "pure Python" if pipeline.__file__.endswith(".py") else "compiled with mypyc"
        click.echo(f"irlower {VERSION} ({build}; llvmlite {llvmlite.__version__})")
        ctx.exit()


@click.group(cls=_LazyCommandGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.option(
    "--version",
    "-version",
    is_flag=True,
    expose_value=False,
    callback=_show_version,
    help="Print the version, and which build is running.",
)
def run_cli() -> None:
    """Compile LLVM IR shaders for AMD GPUs, explain the code, and check it without a GPU.

    \b
    irlower shader.ll -mcpu=gfx1100       print the assembly (-o FILE writes it)
    irlower shaders/ -o out/              compile a directory
    irlower explain shader.ll             say why each instruction is there
    irlower check shader.ll               simulate the code and compare it with the IR
    irlower render shader.ll -o out.png   draw a triangle with it
    irlower -mcpu=help                    list the GPUs

    `irlower COMMAND --help` gives the options of a command; those for the first two lines are
    under `irlower compile --help`.

    \b
    Shell completion, for bash (zsh and fish are alike):
    eval "$(_IRLOWER_COMPLETE=bash_source irlower)"

    Exit codes: 0 done; 1 bad or unsupported input; 2 bad usage; 3 wrong code found; 4 the check
    could not tell; 70 a bug in irlower.
    """


def main() -> None:
    try:
        run_cli(prog_name="irlower")
    except Error as error:
        click.echo(str(error), err=True)
        sys.exit(EXIT_BAD_USAGE if isinstance(error, OptionError) else EXIT_BAD_INPUT)
    except StandardOutputError as failure:
        click.echo(f"error: cannot write the output: {failure.strerror}", err=True)
        sys.exit(EXIT_BAD_INPUT)
    except Exception as exception:
        if os.environ.get("IRLOWER_TRACEBACK"):
            raise
        click.echo(format_internal_error(exception), err=True)
        sys.exit(EXIT_INTERNAL)
