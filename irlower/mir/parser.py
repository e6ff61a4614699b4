"""Parses machine IR text: the output of `printer`, and the abbreviated handwritten form."""

from typing import Final, final

from irlower.errors import Error, OptionError, format_suggestion
from irlower.mc.inst import DPP8, Dpp
from irlower.mir import syntax
from irlower.mir.function import Block, Function, Inst, Stage
from irlower.mir.lexer import LineLexer
from irlower.mir.migration import migrate_function
from irlower.mir.operand_parser import OperandParser, is_at_operand
from irlower.mir.operands import VIRTUAL, Operand
from irlower.mir.verifier import find_verifier_error
from irlower.options import Options
from irlower.support.file_io import decode_text
from irlower.support.text_limits import MACHINE_IR_LIMITS, split_lines
from irlower.target.instructions import PSEUDO, OpcodeInfo, load_instruction_table
from irlower.target.processors import DEFAULT_PROCESSOR
from irlower.target.subtarget import Target, make_target

_TARGET_KEYWORDS: Final = ("mcpu", "mattr", "mtriple")
_EDGE_KEYWORDS: Final = ("lane_preds", "lane_succs")


def parse_functions(text: str | bytes, filename: str, options: Options, verified: bool = True) -> list[Function]:
    """Parse the functions in `text`. Raise `Error` at the first syntax error.

    Passes assume valid input, so a verifier error is also raised as `Error` unless `verified` is False.
    """
    groups: list[list[LineLexer]] = []
    for line_number, line_text in enumerate(split_lines(decode_text(text), filename, MACHINE_IR_LIMITS), 1):
        lexer = LineLexer(filename, line_number, line_text)
        if lexer.tokens and (lexer.peek_token() == "function" or not groups):
            groups.append([])
        if lexer.tokens:
            groups[-1].append(lexer)
    if not groups:
        raise Error("this file contains no machine IR", filename, 1, 1)
    return [_FunctionParser(lexers, options).parse_function(verified) for lexers in groups]


def _parse_target(header: LineLexer, options: Options) -> Target:
    """Parse the target keywords of `header`, which override `options`, before its other attributes."""
    target_options = {"mcpu": options.mcpu, "mattr": options.mattr, "mtriple": options.mtriple}
    error_index = -1
    for token_index in range(len(header.tokens) - 1 if header.peek_token() == "function" else 0):
        keyword = header.tokens[token_index]
        if keyword in _TARGET_KEYWORDS and header.tokens[token_index + 1] == ":":
            header.token_index = token_index + 2
            error_index = token_index if error_index < 0 else error_index
            target_options[keyword] = header.parse_string("a word or a string")
    header.token_index = 0
    try:
        processor_name = target_options["mcpu"] or DEFAULT_PROCESSOR
        return make_target(processor_name, target_options["mattr"], target_options["mtriple"] or "amdgcn")
    except OptionError as error:
        if error_index < 0:
            raise
        raise header.make_error(error.message, error_index) from None


@final
class _FunctionParser:
    def __init__(self, lexers: list[LineLexer], options: Options) -> None:
        self.lexers = lexers
        self.function = Function("main", _parse_target(lexers[0], options))
        self.function.optimize = options.opt_level > 0
        self.has_explicit_stage = False
        self.operand_parser = OperandParser(self.function)
        self.blocks: dict[str, Block] = {}
        self.unresolved_labels: dict[str, tuple[LineLexer, int]] = {}  # with the first reference
        self.source_lines: dict[Inst | Block, LineLexer] = {}
        self.has_explicit_preds = False
        self.blocks_with_explicit_succs: set[Block] = set()

    def parse_function(self, verified: bool) -> Function:
        function = self.function
        for lexer in self.lexers:
            if lexer.accept_token("function"):
                self.parse_header(lexer)
            elif lexer.peek_token().startswith("bb."):
                self.parse_block_header(lexer)
            else:
                block = self.get_current_block()
                block.insts.append(self.parse_statement(lexer))
                self.source_lines[block.insts[-1]] = lexer
            lexer.expect_token("")
        self.get_current_block()
        for label, (lexer, token_index) in self.unresolved_labels.items():
            raise lexer.make_error(f"there is no block {label}", token_index)
        self.operand_parser.resolve_references()
        self.build_cfg()
        self.count_uses()
        if not self.has_explicit_stage:
            function.stage = self.infer_stage()
        if not verified:
            return function
        self.migrate_instructions()
        if error := find_verifier_error(function):
            error_source = error.inst or error.block or function.blocks[0]
            raise self.source_lines.get(error_source, self.lexers[0]).make_error(error.message, 0)
        return function

    def migrate_instructions(self) -> None:
        for old_inst, new_insts in migrate_function(self.function).items():
            self.source_lines.update(dict.fromkeys(new_insts, self.source_lines[old_inst]))

    def parse_header(self, lexer: LineLexer) -> None:
        self.function.name = lexer.parse_string("the function's name")
        while lexer.peek_token():
            if lexer.peek_token() in _TARGET_KEYWORDS:
                lexer.consume_token()
                lexer.expect_token(":")
                lexer.consume_token()
            else:
                self.has_explicit_stage |= lexer.peek_token() == syntax.STAGE.keyword
                table = syntax.FUNCTION_ATTRIBUTES
                self.operand_parser.parse_attribute(lexer, self.function, table, _TARGET_KEYWORDS)

    def get_current_block(self) -> Block:
        """Return the last block. An unlabelled first block is created as bb.0."""
        if not self.function.blocks:
            self.function.blocks.append(self.blocks.setdefault("bb.0", Block()))
        return self.function.blocks[-1]

    def parse_label(self, lexer: LineLexer) -> Block:
        if not lexer.peek_token().startswith("bb."):
            raise lexer.make_expected_error("a block, such as bb.1")
        label = lexer.consume_token()
        if label not in self.blocks:
            self.blocks[label] = Block()
            self.unresolved_labels[label] = (lexer, lexer.token_index - 1)
        return self.blocks[label]

    def parse_block_header(self, lexer: LineLexer) -> None:
        block = self.parse_label(lexer)
        if self.unresolved_labels.pop(lexer.tokens[0], None) is None:
            raise lexer.make_error(f"there is already a block {lexer.tokens[0]}", 0)
        self.function.blocks.append(block)
        self.source_lines[block] = lexer
        lexer.expect_token(":")
        while lexer.peek_token():
            if lexer.accept_token("lane_preds"):
                block.logical_preds = self.parse_label_list(lexer)
                self.has_explicit_preds = True
            elif lexer.accept_token("lane_succs"):
                block.logical_succs = self.parse_label_list(lexer)
                self.blocks_with_explicit_succs.add(block)
            else:
                self.operand_parser.parse_attribute(lexer, block, syntax.BLOCK_ATTRIBUTES, _EDGE_KEYWORDS)

    def parse_label_list(self, lexer: LineLexer) -> list[Block]:
        lexer.expect_token(":")
        lexer.expect_token("[")
        blocks: list[Block] = []
        while not lexer.accept_token("]"):
            if blocks:
                lexer.expect_token(",")
            blocks.append(self.parse_label(lexer))
        return blocks

    def parse_statement(self, lexer: LineLexer) -> Inst:
        if "::" not in lexer.tokens:
            return self.parse_inst(lexer)
        first = self.parse_inst(lexer, is_vopd_component=True)
        lexer.expect_token("::")
        second = self.parse_inst(lexer, is_vopd_component=True)
        dual = self.function.create_instruction("v_dual", first.dsts + second.dsts, first.srcs + second.srcs, -1, "")
        dual.components = [first, second]
        if lexer.accept_token("::"):
            while lexer.peek_token():
                self.operand_parser.parse_attribute(lexer, dual, syntax.INST_ATTRIBUTES, ())
        return dual

    def parse_inst(self, lexer: LineLexer, *, is_vopd_component: bool = False) -> Inst:
        results: list[Operand] = []
        if is_at_operand(lexer):
            while not results or lexer.accept_token(","):
                results.append(self.operand_parser.parse_result(lexer))
            lexer.expect_token("=")
        op = self.parse_opcode(lexer)
        inst = syntax.make_default_inst(op, is_vopd_component)
        for index, result in enumerate(results):
            slot = op.results[index] if index < len(op.results) else None
            inst.dsts.append(self.operand_parser.complete_result(result, slot))
        has_source = is_at_operand(lexer)
        while has_source:
            if lexer.peek_token().startswith("bb.") and inst.target is None:
                inst.target = self.parse_label(lexer)
            else:
                size = syntax.get_implied_size(inst, len(inst.srcs))
                inst.srcs.append(self.operand_parser.parse_source(lexer, size))
            has_source = lexer.accept_token(",")
        while lexer.peek_token() not in ("", "::"):
            self.parse_inst_attribute(lexer, inst)
        return inst

    def parse_opcode(self, lexer: LineLexer) -> OpcodeInfo:
        name = lexer.parse_identifier("an instruction")
        op = self.function.ops.find_op(name)
        if op is None and name in load_instruction_table():
            raise lexer.make_error(f"{self.function.target.processor.name} has no {name}", lexer.token_index - 1)
        if op is None:
            known_names = [other for other in load_instruction_table() if self.function.ops.find_op(other) is not None]
            message = f"unknown instruction '{name}'{format_suggestion(name, known_names)}"
            raise lexer.make_error(message, lexer.token_index - 1)
        return op

    def parse_inst_attribute(self, lexer: LineLexer, inst: Inst) -> None:
        fields = inst.op.field_names
        if lexer.peek_token() in fields:
            name = lexer.consume_token()
            inst.set_field(name, lexer.parse_integer() if lexer.accept_token(":") else 1)
        elif lexer.accept_token("dpp"):
            inst.dpp = self.parse_dpp(lexer)
        elif is_at_operand(lexer):
            raise lexer.make_expected_error("',' or an attribute")
        else:
            self.operand_parser.parse_attribute(lexer, inst, syntax.INST_ATTRIBUTES, (*fields, "dpp"))

    def parse_dpp(self, lexer: LineLexer) -> Dpp:
        lexer.expect_token("(")
        is_list = lexer.peek_token() == "["
        dpp = syntax.make_default_dpp(
            _parse_lane_selects(lexer) if is_list else lexer.parse_integer_in_range(0, 2 * DPP8 - 1)
        )
        while not lexer.accept_token(")"):
            self.operand_parser.parse_attribute(lexer, dpp, syntax.DPP_ATTRIBUTES, ())
        return dpp

    def build_cfg(self) -> None:
        """Build both CFGs. If the text specifies no logical edges, the logical CFG equals the linear CFG."""
        self.function.compute_linear_cfg()
        for block in self.function.blocks:
            if not self.has_explicit_preds:
                block.logical_preds = block.linear_preds.copy()
            for predecessor in block.logical_preds:
                if predecessor not in self.blocks_with_explicit_succs:
                    predecessor.logical_succs.append(block)

    def count_uses(self) -> None:
        for block in self.function.blocks:
            for inst in block.insts:
                for result in inst.dsts:
                    if result.kind == VIRTUAL:
                        self.function.definitions.setdefault(result.temp, inst)
                    if result.temp.is_precolored and inst.op.name != "p_start":
                        first = result.temp.physical_register >> 1
                        self.function.pinned_registers += range(first, first + (result.temp.size + 1) // 2)
                for source in inst.srcs:
                    if source.kind == VIRTUAL:
                        source.temp.use_count += 1

    def infer_stage(self) -> Stage:
        temps = self.operand_parser.temps.values()
        ops = [inst.op for block in self.function.blocks for inst in block.insts]
        if not temps and all(op.unit != PSEUDO or op.name == "p_return" for op in ops):
            return Stage.PHYSICAL
        has_allocated_temp = any(temp.physical_register >= 0 and not temp.is_precolored for temp in temps)
        is_assigned = has_allocated_temp and all(temp.physical_register >= 0 for temp in temps)
        return Stage.ASSIGNED if is_assigned else Stage.VIRTUAL


def _parse_lane_selects(lexer: LineLexer) -> int:
    """Parse a quad permutation such as `[1,0,3,2]`, or eight DPP8 lane selects, into a DPP control."""
    start = lexer.token_index
    lexer.expect_token("[")
    selects = [lexer.parse_integer_in_range(0, 7)]
    while lexer.accept_token(","):
        selects.append(lexer.parse_integer_in_range(0, 7))
    lexer.expect_token("]")
    if len(selects) not in (4, 8) or max(selects) >= len(selects):
        raise lexer.make_error("expected four lanes from 0 to 3, or eight from 0 to 7", start)
    bits = 3 if len(selects) == 8 else 2
    control = sum([select << (bits * lane) for lane, select in enumerate(selects)])
    return control | DPP8 if len(selects) == 8 else control
