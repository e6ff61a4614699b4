"""The machine code to check: the caller's, or else the compiler's output."""

from itertools import accumulate

from irlower.errors import Error, InternalError
from irlower.ir.source import Source
from irlower.mc.asm_parser import AssemblyListing, FunctionAssembly, parse_assembly
from irlower.mc.decoder import get_decoder
from irlower.mc.disassembler import Symbolizer, decode_code
from irlower.mc.instruction_parser import parse_statement
from irlower.mc.listing import load_machine_code
from irlower.mc.operands import make_register
from irlower.mc.symbols import format_relocation
from irlower.options import Options
lazy from irlower.api import CompiledFunction, compile_source  # lazy, so that --asm does not load the compiler
lazy from irlower.emit.machine_code import encode_function


def load_listing(
    source: Source,
    options: Options,
    assembly: str | bytes | None,
    name: str = "",
    errors: dict[str, Error] | None = None,
) -> AssemblyListing:
    """Load `assembly`, which may be a binary. If it is None, compile `source` and decode the resulting bytes."""
    attributes = {function.name: function.attributes for function in source.module.functions}
    if assembly is not None:
        return load_machine_code(assembly, name or "<assembly>", options, attributes)
    result = compile_source(source, options, errors=errors)
    listing = parse_assembly(result.assembly, "<compiled>", attributes)
    for function, code in zip(result.functions, listing.functions.values(), strict=True):
        _replace_with_decoded(listing, code, function)
    return listing


def _replace_with_decoded(listing: AssemblyListing, code: FunctionAssembly, function: CompiledFunction) -> None:
    """Replace each statement of `code` by the one that its bytes decode to, keeping line numbers and label names."""
    target = function.machine_function.target
    machine_code, relocations = encode_function(function.machine_function)
    items = decode_code(machine_code, get_decoder(target.processor.name, target.wave_size))
    if len(items) != len(code.statements) or not all(item.inst for item in items):
        raise InternalError(f"the machine code of {function.name} does not decode to its instructions")
    offsets = list(accumulate((len(item.code) for item in items), initial=0))
    symbolizer = Symbolizer(
        items, ".Ldecoded_", {offsets[index]: label for label, index in reversed(code.labels.items())}
    )
    symbolizer.apply_symbols({each.offset: format_relocation(*each[1:]) for each in relocations})
    index_by_offset = {offset: index for index, offset in enumerate(offsets)}
    code.labels |= {label: index_by_offset[offset] for offset, label in symbolizer.labels.items()}
    for index, (item, statement) in enumerate(zip(items, code.statements, strict=True)):
        if item.inst and item.inst.op.format == "MIMG" and not target.has_feature("image_nsa"):
            # Before gfx10 the descriptor gives the size of the address, so take it from the text.
            size = 2 * len(statement.instructions[0].operands[1].registers)
            item.inst.srcs[-1] = make_register(item.inst.srcs[-1].register, size)
        if (text := item.text) != statement.text:
            code.statements[index] = parse_statement(text, statement.line)
            listing.lines[statement.line - 1] = "\t" + text
