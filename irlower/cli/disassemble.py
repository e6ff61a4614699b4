"""`irlower disassemble`: prints machine code as assembly."""

import click

from irlower.cli.common import LlcStyleCommand
from irlower.errors import Error
from irlower.mc.listing import Disassembly, read_code_object
from irlower.options import Options
from irlower.support import file_io


@click.command("disassemble", cls=LlcStyleCommand, short_help="Print an object file or raw code as assembly.")
@click.argument("path", default=file_io.STANDARD_STREAM, type=click.Path(), metavar="FILE")
@click.option("-o", "output", default=file_io.STANDARD_STREAM, type=click.Path(), metavar="FILE", help="Output file.")
@click.option("--mcpu", default="", metavar="GPU", help="The GPU. An ELF object names its own.")
@click.option("--mattr", multiple=True, metavar="FEATURES", help="+wavefrontsize32 or 64. Default: inferred.")
@click.option("--show-encoding", is_flag=True, help="Add each instruction's offset and bytes.")
def run_command(path: str, output: str, mcpu: str, mattr: tuple[str, ...], show_encoding: bool) -> None:
    """Disassemble FILE: an ELF object, raw machine code, or a listing of llvm-objdump or RADV."""
    name = file_io.get_display_name(path)
    file_io.check_outputs([path], [output])
    code_object = read_code_object(file_io.read_input(path), name)
    if code_object is None:
        raise Error("this is text without encodings; expected an ELF object, raw code or a listing", name)
    disassembly = Disassembly(code_object, name, Options(mcpu, mattr=",".join(mattr)), shows_encoding=show_encoding)
    file_io.write_output(output, disassembly.format_text().encode())
    if disassembly.unknown_count:
        click.echo(f"{name}: warning: dwords that are not known instructions: {disassembly.unknown_count}", err=True)
