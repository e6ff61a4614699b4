"""Prints machine IR in the format of docs/machine-ir.md, which `parser` reads.

The printer neither modifies nor validates its input, so it can show the output of a buggy pass.
"""

import json
import re
from enum import IntEnum
from typing import Final, final

from irlower.mc.inst import DPP8, Dpp
from irlower.mir import operands, syntax
from irlower.mir.function import Block, Function, Inst, Stage
from irlower.mir.operands import ABS, HIGH, NEG, Operand, Temp, get_physical_at_unit
from irlower.mir.syntax import AttributeSyntax
from irlower.target.constants import INLINE_FLOATS
from irlower.target.subtarget import MATTR_FEATURES, Target

_COMMENT_COLUMN: Final = 64


def print_function(function: Function) -> str:
    return _MirPrinter(function).format_function(function)


def print_inst(inst: Inst) -> str:
    """Return the text of `inst`, without its comment."""
    return _MirPrinter(None).format_inst(inst)


@final
class _MirPrinter:
    def __init__(self, function: Function | None) -> None:
        blocks = [] if function is None else function.blocks
        self.mask_size = 0 if function is None else function.mask_size
        self.block_indices = {block: index for index, block in enumerate(blocks)}
        # A temp with no definition is printed with its register class at every use.
        insts = [inst for block in blocks for inst in block.insts]
        self.undefined_temps = {source.temp for inst in insts for source in inst.srcs}
        if function is not None:
            values = [attribute.get_value(function) for attribute in syntax.FUNCTION_ATTRIBUTES]
            self.undefined_temps.update([value.temp for value in values if isinstance(value, Operand)])
        self.undefined_temps -= {result.temp for inst in insts for result in inst.dsts}

    def format_function(self, function: Function) -> str:
        defaults = Function(function.name, function.target)
        defaults.stage = Stage.VIRTUAL if function.stage else Stage.PHYSICAL  # the stage is always printed
        header = ["function", _quote_if_needed(function.name), *_format_target(function.target)]
        lines = [" ".join(header + self.format_attributes(function, defaults, syntax.FUNCTION_ATTRIBUTES))]
        edges = self.format_logical_edges(function.blocks)
        for block in function.blocks:
            tokens = self.format_attributes(block, Block(), syntax.BLOCK_ATTRIBUTES) + edges[block]
            lines.append(" ".join([f"{self.format_label(block)}:", *tokens]))
            lines += [_append_comment(f"  {self.format_inst(inst)}", inst) for inst in block.insts]
        return "\n".join(lines) + "\n"

    def format_logical_edges(self, blocks: list[Block]) -> dict[Block, list[str]]:
        """Format each block's `lane_preds`, and its `lane_succs` if the predecessor lists do not imply them."""
        implied_succs: dict[Block, list[Block]] = {block: [] for block in blocks}
        tokens: dict[Block, list[str]] = {block: [] for block in blocks}
        for block in blocks:
            for predecessor in block.logical_preds:
                implied_succs.setdefault(predecessor, []).append(block)
            if block.logical_preds:
                tokens[block].append(f"lane_preds:{self.format_label_list(block.logical_preds)}")
        if len(blocks) > 1 and not any(tokens.values()):
            tokens[blocks[0]].append("lane_preds:[]")  # else the parser would copy the linear CFG
        for block in blocks:
            if block.logical_succs != implied_succs[block]:
                tokens[block].append(f"lane_succs:{self.format_label_list(block.logical_succs)}")
        return tokens

    def format_label(self, block: Block) -> str:
        return f"bb.{self.block_indices.get(block, 'removed') if self.block_indices else block.index}"

    def format_label_list(self, blocks: list[Block]) -> str:
        return f"[{','.join([self.format_label(block) for block in blocks])}]"

    def format_inst(self, inst: Inst, *, is_vopd_component: bool = False) -> str:
        op = inst.op
        defaults = syntax.make_default_inst(op, is_vopd_component)
        attributes = self.format_attributes(inst, defaults, syntax.INST_ATTRIBUTES)
        if inst.components:
            components = [self.format_inst(component, is_vopd_component=True) for component in inst.components]
            return " :: ".join(components + ([" ".join(attributes)] if attributes else []))
        results = ", ".join([self.format_operand(result, 2, is_declaration=True) for result in inst.dsts])
        sources = [
            self.format_operand(source, syntax.get_implied_size(inst, index), source.temp in self.undefined_temps)
            for index, source in enumerate(inst.srcs)
        ]
        if inst.target is not None:
            sources.append(self.format_label(inst.target))
        tokens = [f"{results} =" if results else "", op.name, ", ".join(sources)]
        for name, value, default in zip(op.field_names, inst.fields, op.default_fields, strict=False):
            if value != default or name == "imm":
                tokens.append(f"{name}:{value:#x}" if value > 255 else f"{name}:{value}")
        if inst.dpp is not None:
            tokens.append(self.format_dpp(inst.dpp))
        return " ".join([token for token in tokens + attributes if token])

    def format_dpp(self, dpp: Dpp) -> str:
        control = hex(dpp.control)
        if dpp.control & DPP8 or 0 <= dpp.control <= 0xFF:
            lanes, bits = (8, 3) if dpp.control & DPP8 else (4, 2)
            selects = [str((dpp.control >> (bits * lane)) % lanes) for lane in range(lanes)]
            control = f"[{','.join(selects)}]"
        tokens = self.format_attributes(dpp, syntax.make_default_dpp(0), syntax.DPP_ATTRIBUTES)
        return f"dpp({' '.join([control, *tokens])})"

    def format_attributes(self, owner: object, defaults: object, table: tuple[AttributeSyntax, ...]) -> list[str]:
        tokens = []
        for attribute in table:
            value = attribute.get_value(owner)
            if value != attribute.get_value(defaults):
                token = attribute.keyword
                tokens.append(token if value is True else f"{token}:{self.format_attribute_value(attribute, value)}")
        return tokens

    def format_attribute_value(self, attribute: AttributeSyntax, value: object) -> str:
        if isinstance(value, Operand):
            return self.format_operand(value, 2, value.temp in self.undefined_temps)
        if not isinstance(value, int):
            return _quote_if_needed(str(value))
        if isinstance(value, IntEnum):
            return value.name.lower()
        return hex(value) if attribute.notation == syntax.HEXADECIMAL else str(int(value))

    def format_operand(self, operand: Operand, implied_size: int, is_declaration: bool) -> str:
        if operand.kind == operands.VIRTUAL:
            text = self.format_virtual_register(operand, is_declaration)
        elif operand.kind == operands.PHYSICAL:
            text = _format_register(operand)
        elif operand.kind == operands.SYMBOL:
            text = f"symbol({json.dumps(operand.name)})"
        elif operand.kind == operands.ABSENT:
            text = "off"
        else:
            text = _format_constant(operand) if operand.kind == operands.CONSTANT else "undef"
            text += "" if operand.size == implied_size else _format_width(operand.size)
        for token, modifier in syntax.MODIFIER_KEYWORDS.items():
            text = f"{token}({text})" if operand.mods & modifier else text
        text = f"|{text}|" if operand.mods & ABS else text
        return f"-{text}" if operand.mods & NEG else text

    def format_virtual_register(self, operand: Operand, is_declaration: bool) -> str:
        temp = operand.temp
        text = f"%{temp.number}"
        defaults = Temp(temp.number, temp.in_vgprs, temp.size)
        defaults.is_mask = temp.is_mask and not temp.in_vgprs and temp.size == self.mask_size
        if is_declaration and defaults.is_mask:
            text += ":mask"
        elif is_declaration:
            text += f":{'v' if temp.in_vgprs else 's'}{16 * temp.size}"
        text += _format_subregister(operand)
        if temp.physical_register >= 0:
            unit = temp.physical_register + operand.offset
            text += f"@{_format_register(get_physical_at_unit(unit, operand.size, 0))}"
        flags = self.format_attributes(temp, defaults, syntax.TEMP_ATTRIBUTES) if is_declaration else []
        return f"{text}({' '.join(flags)})" if flags else text


def _format_target(target: Target) -> list[str]:
    default_features = target.processor.features
    flags = ["+wavefrontsize64"] if target.wave_size == 64 and "wave32" in default_features else []
    for flag, feature in MATTR_FEATURES.items():
        if target.has_feature(feature) != (feature in default_features):
            flags.append(f"{'+' if target.has_feature(feature) else '-'}{flag}")
    tokens = [f"mcpu:{target.processor.name}"]
    if flags:
        tokens.append(f"mattr:{_quote_if_needed(','.join(flags))}")
    if target.triple != "amdgcn":
        tokens.append(f"mtriple:{_quote_if_needed(target.triple)}")
    return tokens


def _append_comment(line: str, inst: Inst) -> str:
    parts = [inst.reason, f"(IR {inst.origin})" if inst.origin >= 0 else ""]
    comment = " ".join(" ".join(parts).split())
    return f"{line:<{_COMMENT_COLUMN}} ; {comment}" if comment else line


def _quote_if_needed(text: str) -> str:
    return text if re.fullmatch(syntax.IDENTIFIER_REGEX, text) else json.dumps(text)


def _format_width(size: int) -> str:
    return f":b{16 * size}"


def _format_subregister_suffix(is_high: bool, size: int) -> str:
    """Return the suffix for an operand that covers only part of a register."""
    if size == 1:
        return ".h" if is_high else ".l"
    return (".h" if is_high else "") + (_format_width(size) if is_high or size & 1 else "")


def _format_register(operand: Operand) -> str:
    return operand.name + _format_subregister_suffix(bool(operand.mods & HIGH), operand.size)


def _format_subregister(operand: Operand) -> str:
    if not operand.offset and operand.size == operand.temp.size:
        return ""
    first, last = operand.offset // 2, (operand.offset + operand.size - 1) // 2
    dwords = f"[{first}]" if first >= last else f"[{first}:{last}]"
    is_only_dword = last == 0 and operand.size == 1 and operand.temp.size <= 2
    return ("" if is_only_dword else dwords) + _format_subregister_suffix(bool(operand.offset & 1), operand.size)


def _format_constant(operand: Operand) -> str:
    if operand.value <= 64:
        return str(operand.value)
    negated = (1 << 16 * operand.size) - operand.value
    if negated <= 16:
        return str(-negated)
    column = syntax.FLOAT_COLUMNS.get(operand.size, 0)
    texts = [entry[0] for entry in INLINE_FLOATS.values() if entry[column] == operand.value]
    return texts[0] if texts else hex(operand.value)
