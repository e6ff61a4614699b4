"""`irlower update-checks`: rewrite a lit test's CHECK lines from its RUN lines."""

import sys
from pathlib import Path

import click

from irlower import files
from irlower.checklines.update import NOTE, updated_test
from irlower.cli.common import EXIT_BAD_INPUT, Command
from irlower.errors import Error


@click.command("update-checks", cls=Command, short_help="Rewrite the CHECK lines of lit tests.")
@click.argument("inputs", nargs=-1, required=True, metavar="TEST or FOLDER...")
@click.option(
    "--name-registers/--no-name-registers",
    default=None,
    help="Use FileCheck variables for registers, so that another allocation still passes. "
    "Default: as the test was last written.",
)
@click.option("--check", is_flag=True, help="Change nothing; exit with 1 if a test is out of date.")
@click.pass_context
def command(
    ctx: click.Context, inputs: tuple[str, ...], name_registers: bool | None, check: bool
) -> None:
    """Rewrite the CHECK lines of lit tests from what their RUN lines print.

    In a FOLDER, only the tests that this command has written before are touched.
    """
    if files.STANDARD_STREAM in inputs:
        raise click.UsageError("a test is rewritten in place, so it must be a file")
    group = ctx.find_root().command
    others = (
        set(group.list_commands(ctx)) - {"compile"} if isinstance(group, click.Group) else set()
    )
    has_failed = False
    for path in [path for name in inputs for path in _tests_in(name)]:
        try:
            has_failed |= not _update(path, name_registers, check, others)
        except Error as error:
            click.echo(str(error), err=True)
            has_failed = True
    sys.exit(EXIT_BAD_INPUT if has_failed else 0)


def _tests_in(name: str) -> list[str]:
    if not Path(name).is_dir():
        return [name]
    tests = [str(path) for path in Path(name).rglob("*") if path.suffix in (".ll", ".mir")]
    found = [test for test in sorted(tests) if NOTE.encode() in files.read_input(test)]
    if not found:
        notes = ["name a test itself the first time"]
        raise Error("update-checks has written no test in this folder", name, notes=notes)
    return found


def _update(path: str, name_registers: bool | None, check: bool, others: set[str]) -> bool:
    """Whether the test is now up to date."""
    old = files.read_input(path)
    update = updated_test(path, old, name_registers, others)
    for warning in update.warnings:
        click.echo(warning, err=True)
    is_current = update.data == old
    if not is_current and not check:
        files.write_output(path, update.data)
    click.echo(f"{path}: {'up to date' if is_current else 'out of date' if check else 'updated'}")
    return is_current or not check
