"""Shared by all commands: exit codes, llc's option syntax and the target options."""

import functools
import os
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import click
lazy from click.shell_completion import CompletionItem

from irlower.errors import Error, OptionError, format_suggestion
from irlower.options import Options
from irlower.support.file_io import get_display_name
from irlower.target.processors import ALL_PROCESSORS, GENERATION_NAMES
from irlower.version import VERSION
lazy from irlower.cli.llc_options import is_internal_switch, parse_code_option
lazy from irlower.support.text_table import format_table

EXIT_BAD_INPUT = 1
EXIT_BAD_USAGE = 2
EXIT_WRONG_CODE = 3
EXIT_COULD_NOT_TELL = 4
EXIT_INTERNAL = 70
EXIT_INTERRUPTED = 130  # a shell reports 130 for SIGINT and 141 for SIGPIPE
EXIT_CLOSED_PIPE = 141

MAX_JOB_COUNT = 256  # of -j

type Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


class LlcStyleCommand(click.Command):
    """A command whose long options accept one dash, as in llc, or two."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        options = {
            name: parameter
            for parameter in self.get_params(ctx)
            if isinstance(parameter, click.Option)
            for name in parameter.opts + parameter.secondary_opts
        }
        normalized: list[str] = []
        is_value = is_consumed = False
        for index, argument in enumerate(args):
            if is_consumed:
                is_consumed = False
                continue
            if argument == "--":
                normalized += args[index:]
                break
            if is_value or argument == "-" or not argument.startswith("-"):
                is_value = False
            else:
                if "--llc-option" in options and f"--{argument.lstrip('-').partition('=')[0]}" not in options:
                    # Both tables hold only long names, so -o and -O2 do not import them.
                    is_long = len(argument) > 4 and not ctx.resilient_parsing
                    if is_long and is_internal_switch(argument):
                        continue
                    if is_long and (parsed := parse_code_option(argument, next(iter(args[index + 1 :]), None))):
                        argument, is_consumed = f"--llc-option={parsed[0]}", parsed[1]
                        normalized.append(argument)
                        continue
                argument = _normalize_option(argument, options, ctx)
                name, equals, value = argument.partition("=")
                # llc allows -flag=true and -flag=false.
                if equals and options.get(name) and options[name].is_flag:
                    normalized += [name] if click.BOOL.convert(value or "true", options[name], ctx) else []
                    continue
                is_value = argument in options and not options[argument].is_flag
            normalized.append(argument)
        return super().parse_args(ctx, normalized)

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        if len(incomplete) < 2 or not incomplete.startswith("-") or incomplete.startswith("--"):
            return super().shell_complete(ctx, incomplete)
        items = super().shell_complete(ctx, "-" + incomplete)
        for item in items:
            item.value = item.value[1:]
        return items


def _normalize_option(argument: str, options: dict[str, click.Option], ctx: click.Context) -> str:
    if argument[:2] in ("-D", "-I") and argument[:2] in options:  # -DNAME=VALUE, -Idirectory
        return argument
    name, equals, value = argument.partition("=")
    bare_name = name.lstrip("-")
    if f"--{bare_name}" in options and bare_name != "llc-option":
        return f"--{bare_name}{equals}{value}"
    if f"-{bare_name}" in options:
        return f"-{bare_name}{value}"
    if f"-{bare_name[:1]}" in options and bare_name[1:].isdigit():  # -O2, -j4
        return f"-{bare_name}"
    if ctx.resilient_parsing:  # shell completion of a partial argument
        return argument
    dashes = name[: len(name) - len(bare_name)]
    choices = [dashes + option_name[2:] if option_name.startswith("--") else option_name for option_name in options]
    raise click.UsageError(f"unknown option '{name}'{format_suggestion(name, choices)}", ctx)


def _handle_mcpu_help(ctx: click.Context, _: click.Parameter, mcpu: str) -> str:
    if mcpu != "help":
        return mcpu
    rows = [("GPU", "generation", "interpolation", "also known as")]
    for processor in ALL_PROCESSORS:
        model = "VINTERP (lds.param.load)" if "vinterp" in processor.features else "VINTRP (interp.p1)"
        model += ", 16 banks" if "lds_16_banks" in processor.features else ""
        rows.append((processor.name, GENERATION_NAMES[processor.generation], model, ", ".join(processor.aliases)))
    click.echo("\n".join(format_table(rows, "<")))
    ctx.exit()


def _parse_spec_constants(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> tuple[tuple[int, str], ...]:
    matches = [re.fullmatch(r"([0-9]{1,10})=(.+)", text) for text in texts]
    if None in matches:
        raise click.BadParameter(f"expected ID=VALUE with a numeric ID, not {texts[matches.index(None)]!r}")
    return tuple([(int(match[1]), match[2]) for match in matches if match])


_TARGET_OPTIONS: list[Decorator] = [
    click.option(
        "--mcpu",
        default="",
        metavar="GPU",
        callback=_handle_mcpu_help,
        shell_complete=lambda _, __, prefix: [
            processor.name for processor in ALL_PROCESSORS if processor.name.startswith(prefix)
        ],
        help="The GPU; 'help' lists them. Default: the function's \"target-cpu\", else gfx1100.",
    ),
    click.option("--mtriple", default="", metavar="TRIPLE", help="Overrides the module's triple."),
    click.option("--mattr", multiple=True, metavar="FEATURES", help="Such as +wavefrontsize64,-real-true16."),
    click.option(
        "-O",
        "opt_level",
        type=click.IntRange(0, 3),
        default=2,
        metavar="0..3",
        help="-O0 gives the plain, readable lowering; the other levels all optimize.",
    ),
    click.option(
        "--fp-contract",
        type=click.Choice(["fast", "on", "off"]),
        default="on",
        help="Fuse multiplies and adds: always, where the IR allows it (default), or never.",
    ),
    click.option(
        "--isel",
        type=click.Choice(["optimal", "greedy"]),
        default="optimal",
        help="Choose the cheapest tiles by dynamic programming (default), or the largest by maximal munch.",
    ),
    click.option("--verify-machineinstrs", "verify", is_flag=True, help="Check the code after every pass."),
    click.option("--rules", multiple=True, metavar="FILE", help="Try these rules before the built-in ones."),
    click.option("--disable-rule", "disable_rules", multiple=True, metavar="NAME", help="Leave a rule out."),
    click.option("--entry-point", default="", metavar="NAME", help="The SPIR-V or HLSL entry point."),
    click.option(
        "--spec-constant",
        "spec_constants",
        multiple=True,
        metavar="ID=VALUE",
        callback=_parse_spec_constants,
        help="Set a specialization constant.",
    ),
    click.option(
        "--color-format",
        "color_formats",
        multiple=True,
        metavar="FORMAT[,FORMAT...]",
        callback=lambda _, __, texts: tuple([name.strip() for text in texts for name in text.split(",")]),
        help="The render targets of a SPIR-V shader, such as rgba16f. Default: rgba8, or 32-bit integers.",
    ),
    click.option("--samples", type=click.Choice([1, 2, 4, 8]), default=1, help="Samples per pixel, for SPIR-V."),
    click.option("-D", "defines", multiple=True, metavar="NAME=VALUE", help="Define a GLSL or HLSL macro."),
    click.option(
        "-I",
        "include_directories",
        multiple=True,
        type=click.Path(file_okay=False),
        metavar="DIRECTORY",
        help="Search this directory for #include files.",
    ),
    # Accepted for compatibility with llc's RUN lines. They have no effect.
    click.option("--march", type=click.Choice(["amdgcn"]), hidden=True, expose_value=False),
    click.option("--global-isel", is_flag=True, hidden=True, expose_value=False),
    click.option("--llc-option", "llc_options", multiple=True, hidden=True),  # only `LlcStyleCommand` writes it
    click.option("--global-isel-abort", type=int, hidden=True, expose_value=False),
]


def add_target_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the target options to `command`, which receives them as the keyword argument `options`."""

    @functools.wraps(command)
    def collect_options(**arguments: Any) -> Any:
        arguments["mattr"] = ",".join(arguments["mattr"])
        options = Options(**{field: arguments.pop(field) for field in Options._fields if field in arguments})
        return command(options=options, **arguments)

    wrapped: Callable[..., Any] = collect_options
    for option in reversed(_TARGET_OPTIONS):
        wrapped = option(wrapped)
    return wrapped


def format_internal_error(exception: BaseException) -> str:
    """Return the bug report message for an unexpected `exception`."""
    traceback = exception.__traceback__
    while traceback is not None and traceback.tb_next is not None:
        traceback = traceback.tb_next
    file = os.path.basename(traceback.tb_frame.f_code.co_filename) if traceback else "?"
    return (
        f"internal error: {type(exception).__name__}: {exception}\n"
        f"  This is a bug in irlower {VERSION}, at "
        f"{file}:{traceback.tb_lineno if traceback else 0}.\n"
        "  Please report it with the input file, the command line and this message."
    )


class FileError(NamedTuple):
    message: str
    exit_code: int


def try_process_file[Result](process_file: Callable[[str], Result], path: str) -> Result | FileError:
    """Call `process_file(path)` and return any error, so that it does not stop the other files."""
    try:
        return process_file(path)
    except OptionError:
        raise  # an invalid option affects every file
    except Error as error:
        return FileError(str(error), EXIT_BAD_INPUT)
    except Exception as exception:
        if os.environ.get("IRLOWER_TRACEBACK"):
            raise
        return FileError(f"{get_display_name(path)}: {format_internal_error(exception)}", EXIT_INTERNAL)
