"""Prints a module as assembly text, in the same layout as llc."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Final

from irlower.emit import settings
from irlower.emit.settings import REGISTER_ADDRESSES
from irlower.ir.module import GlobalVariable
from irlower.mc.inst import McInst
from irlower.mc.operand_encoding import get_encoded_size
from irlower.mc.printer import format_inst
from irlower.mc.symbols import escape_unprintable, format_symbol, mangle_name
from irlower.mir.function import Block, Function, Inst
from irlower.mir.mc_lowering import McLowering, format_label

if TYPE_CHECKING:
    from irlower.emit.line_table import LineTable
    from irlower.emit.pal_document import DriverMetadata

_COMMENT_COLUMN: Final = 40
_TAB_WIDTH: Final = 8


def iterate_instruction_lines(function: Function, function_index: int = 0) -> Iterator[tuple[Inst, str]]:
    """Yield each instruction with its text, as `format_module` prints it for `function_index`."""
    lowering = McLowering(function, function_index, for_encoding=False)
    for block in function.blocks:
        for inst in block.insts:
            yield inst, format_inst(lowering.lower_inst(inst))


def format_module(
    functions: list[Function],
    variables: list[GlobalVariable],
    show_encoding: bool = False,
    pal_metadata: DriverMetadata | None = None,
    line_table: LineTable | None = None,
) -> str:
    parts = []
    if line_table is not None:
        line_table.begin_module()
    for function_index, function in enumerate(functions):
        if function.target.os != "amdpal":
            parts.append(_format_config_section(function))
        parts.append(_format_function(function, function_index, show_encoding, line_table))
    if variables:
        from irlower.emit.global_data import build_initializers, format_initializer

        parts += [format_initializer(initializer) for initializer in build_initializers(variables)]
    if functions and functions[0].target.os == "amdpal":
        parts.append(_format_pal_sections(functions, pal_metadata))
    return "".join(parts)


def _format_config_section(function: Function) -> str:
    text = '\t.section\t.AMDGPU.config,"",@progbits\n'
    for name, value in settings.get_config_registers(function).items():
        text = f"{text}\t.long\t{REGISTER_ADDRESSES[name]}\n\t.long\t{value}\n"
    return text


def _format_pal_sections(functions: list[Function], driver: DriverMetadata | None) -> str:
    from irlower.emit.pal import S_CODE_END, format_metadata, get_code_end_padding
    from irlower.emit.pal_document import DriverMetadata

    metadata = format_metadata(functions, driver or DriverMetadata())
    cache_line_size, padding_dwords = get_code_end_padding(functions[0].target)
    if not padding_dwords:
        return metadata
    return (
        f"\t.text\n\t.p2alignl {cache_line_size.bit_length() - 1}, {S_CODE_END}\n"
        f"\t.fill {padding_dwords}, 4, {S_CODE_END}\n{metadata}"
    )


def _append_comment(line: str, comment: str) -> str:
    padding = max(_COMMENT_COLUMN - len(line.expandtabs(_TAB_WIDTH)), 1)
    return f"{line}{' ' * padding}; {comment}"


def _format_function(function: Function, function_index: int, show_encoding: bool, line_table: LineTable | None) -> str:
    unquoted_name = mangle_name(function.name)
    name = format_symbol(unquoted_name)
    target = function.target
    body, size = _format_body(function, function_index, show_encoding, line_table)
    declaration = _append_comment("\t.globl\t" + name, "-- Begin function " + unquoted_name)
    return (
        f"\t.text\n{declaration}\n"
        f"\t.p2align\t8\n"
        f"\t.type\t{name},@function\n"
        f"{_append_comment(name + ':', '@' + name)}\n"
        f"{body}\n"
        f".Lfunc_end{function_index}:\n"
        f"\t.size\t{name}, .Lfunc_end{function_index}-{name}\n"
        f"                                        ; -- End function\n"
        f"; Kernel info:\n"
        f"; codeLenInByte = {size}\n"
        f"; TotalNumSgprs: {settings.get_total_sgprs(function)}\n"
        f"; NumVgprs: {settings.get_total_vgprs(function)}\n"
        f"; ScratchSize: {function.frame.scratch_size}\n"
        f"; FloatMode: {function.info.float_mode}\n"
        f"; IeeeMode: {1 if function.info.ieee_mode else 0}\n"
        f"; LDSByteSize: {function.info.lds_size} bytes/workgroup (compile time only)\n"
        f"; SGPRBlocks: {settings.get_sgpr_blocks(function)}\n"
        f"; VGPRBlocks: {settings.get_vgpr_blocks(function)}\n"
        f"; Occupancy: {settings.get_occupancy(function)}\n"
        f"; Target: {target.processor.name}, "
        f"wave{target.wave_size}{target.os and ', '}{target.os}\n"
    )


def _format_body(
    function: Function, function_index: int, show_encoding: bool, line_table: LineTable | None
) -> tuple[str, int]:
    """Return the text of the blocks of `function`, and their code size in bytes."""
    lowering = McLowering(function, function_index, for_encoding=show_encoding)
    size = 0
    bodies = []
    prefix = "" if line_table is None else line_table.begin_function(function.name)
    for block in function.blocks:
        lines = [""]  # placeholder for the label, which depends on later branches
        for inst in block.insts:
            mc_inst = lowering.lower_inst(inst)
            lines.append(_format_with_encoding(mc_inst) if show_encoding else format_inst(mc_inst))
            size += get_encoded_size(mc_inst)
            if line_table is not None:
                lines[-1], prefix = prefix + line_table.format_prefix(inst.origin) + lines[-1], ""
        if block.insts and block.insts[-1].op.name == "s_setpc_b64":
            _insert_pc_label(lines, block, lowering)
        bodies.append(lines)
    for index, block in enumerate(function.blocks):
        bodies[index][0] = _format_label_line(block, lowering)
    return "\n".join(["\n\t".join(lines) for lines in bodies]), size


def _format_label_line(block: Block, lowering: McLowering) -> str:
    is_target = block in lowering.branch_targets
    line = format_label(block, lowering.function_index) + ":" if is_target else f"; %bb.{block.index}:"
    return _append_comment(line, "%" + escape_unprintable(block.name)) if block.name else line


def _insert_pc_label(lines: list[str], block: Block, lowering: McLowering) -> None:
    """Label the address after s_getpc_b64, to which the offset of a long branch is relative."""
    for index, inst in enumerate(block.insts):
        if inst.op.name == "s_getpc_b64":
            lines[index + 1] += f"\n{lowering.format_pc_label(inst)}:"


def _format_with_encoding(inst: McInst) -> str:
    from irlower.mc.encoder import encode_inst

    text, code = format_inst(inst), ",".join([f"0x{byte:02x}" for byte in encode_inst(inst)])
    return _append_comment("\t" + text, f"encoding: [{code}]")[1:] if code else text
