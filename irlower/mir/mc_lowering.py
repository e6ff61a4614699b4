"""Lowers machine IR to `McInst`: blocks become labels, and symbolic operands get their values."""

from typing import Final, final

from irlower.errors import InternalError
from irlower.mc import symbols
from irlower.mc.encoding_info import get_encoding_info
from irlower.mc.inst import McInst
from irlower.mc.operand_encoding import get_encoded_size
from irlower.mc.operands import SYMBOL, McOperand, make_expression
from irlower.mir.function import Block, Function, Inst
from irlower.target import instructions as isa
from irlower.target.subtarget import Target

# The low and high dwords of the offset from the preceding s_getpc_b64 to the instruction's `target`.
TARGET_LOW: Final = "target@lo"
TARGET_HIGH: Final = "target@hi"
_NO_OPERANDS: Final[list[McOperand]] = []


def lower_unresolved(inst: Inst, target: Target) -> McInst:
    """Return `inst` without a branch target or an addend. The result shares its operand lists."""
    mc_inst = McInst(inst.op, target, _NO_OPERANDS, _NO_OPERANDS, inst.fields)
    _copy_inst(inst, mc_inst)
    return mc_inst


def _copy_inst(inst: Inst, mc_inst: McInst) -> None:
    mc_inst.op = inst.op
    mc_inst.info = get_encoding_info(inst.op, mc_inst.target)
    # The cast that `list` invariance needs would cost a call for each instruction.
    mc_inst.dsts = inst.dsts  # type: ignore[assignment]
    mc_inst.srcs = inst.srcs  # type: ignore[assignment]
    mc_inst.fields = inst.fields
    mc_inst.is_e32 = inst.is_e32
    mc_inst.clamp = inst.clamp
    mc_inst.omod = inst.omod
    mc_inst.dpp = inst.dpp
    if inst.components and not mc_inst.components:
        mc_inst.components = [lower_unresolved(component, mc_inst.target) for component in inst.components]
    elif inst.components:
        _copy_inst(inst.components[0], mc_inst.components[0])
        _copy_inst(inst.components[1], mc_inst.components[1])


def get_instruction_size(inst: Inst, function: Function) -> int:
    return get_encoded_size(lower_unresolved(inst, function.target))


def format_label(block: Block, function_index: int) -> str:
    return f".LBB{function_index}_{block.index}"


@final
class McInstBuffer:
    """`lower_unresolved` into reused objects. Allocating them would add a third to the cost of printing."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._single: McInst | None = None
        self._dual: McInst | None = None

    def load_inst(self, inst: Inst) -> McInst:
        mc_inst = self._dual if inst.components else self._single
        if mc_inst is not None:
            _copy_inst(inst, mc_inst)
        elif inst.components:
            mc_inst = self._dual = lower_unresolved(inst, self._target)
        else:
            mc_inst = self._single = lower_unresolved(inst, self._target)
        return mc_inst

    def get_size(self, inst: Inst) -> int:
        return get_encoded_size(self.load_inst(inst))


@final
class McLowering:
    """Lowers the instructions of `function`. `function_index` makes the labels unique within the module.

    Branch offsets cost a pass over the function, so they are computed only `for_encoding`.
    """

    def __init__(self, function: Function, function_index: int = 0, *, for_encoding: bool) -> None:
        self.function = function
        self.function_index = function_index
        self.for_encoding = for_encoding
        self.branch_targets: set[Block] = set()  # of the instructions lowered so far
        self._addresses: dict[Block | Inst, int] = {}  # byte offsets, computed on the first query
        self._program_counters: dict[Inst, int] = {}
        self._buffer = McInstBuffer(function.target)

    def lower_inst(self, inst: Inst) -> McInst:
        """The next call may overwrite the result."""
        mc_inst = self._buffer.load_inst(inst)
        unit = inst.op.unit
        if unit == isa.CONTROL and inst.op.traits & isa.BRANCH:
            block = self._record_target(inst)
            offset = (self._get_address(block) - self._get_address(inst) - 4) // 4 if self.for_encoding else 0
            mc_inst.srcs = [make_expression(format_label(block, self.function_index), offset)]
        elif unit == isa.SALU:
            for source in inst.srcs:
                if source.kind == SYMBOL:
                    mc_inst.srcs = [self._resolve_symbol(inst, operand) for operand in mc_inst.srcs]
                    break
        return mc_inst

    def format_pc_label(self, inst: Inst) -> str:
        """Return the label that follows the s_getpc_b64 of a long branch."""
        return f".Lpost_getpc{self.function_index}_{self._get_program_counter(inst)}"

    def _resolve_symbol(self, inst: Inst, operand: McOperand) -> McOperand:
        if symbols.is_pc_relative(operand.name):
            # The linker computes from the literal's address, but the code from the result of s_getpc_b64.
            addend = 4 - self._get_program_counter(inst) + self._get_address(inst)
            return make_expression(f"{operand.name}+{addend}", addend)
        if operand.name != TARGET_LOW and operand.name != TARGET_HIGH:
            return operand
        block = self._record_target(inst)
        text = f"({format_label(block, self.function_index)}-{self.format_pc_label(inst)})"
        distance = self._get_address(block) - self._get_program_counter(inst)
        if operand.name == TARGET_LOW:
            return make_expression(text + "&4294967295", distance & 0xFFFFFFFF)
        return make_expression(text + ">>32", distance >> 32 & 0xFFFFFFFF)

    def _record_target(self, inst: Inst) -> Block:
        block = inst.target
        if block is None:
            raise InternalError(f"cannot emit {inst!r}: it has no target")
        self.branch_targets.add(block)
        return block

    def _get_address(self, item: Block | Inst) -> int:
        if not self._addresses:
            self._compute_addresses()
        if item not in self._addresses:
            raise InternalError(f"{item!r} is not in the function")
        return self._addresses[item]

    def _get_program_counter(self, inst: Inst) -> int:
        """Return the result of the last s_getpc_b64 up to `inst`: the address that follows that s_getpc_b64."""
        if not self._addresses:
            self._compute_addresses()
        if inst not in self._program_counters:
            raise InternalError(f"cannot emit {inst!r}: no s_getpc_b64 comes before it in its block")
        return self._program_counters[inst]

    def _compute_addresses(self) -> None:
        buffer = McInstBuffer(self.function.target)
        address = 0
        for block in self.function.blocks:
            self._addresses[block] = address
            program_counter = -1
            for inst in block.insts:
                if inst.op.traits & isa.BRANCH or (program_counter >= 0 and inst.op.unit == isa.SALU):
                    self._addresses[inst] = address
                address += buffer.get_size(inst)
                if inst.op.name == "s_getpc_b64":
                    program_counter = address
                if program_counter >= 0 and inst.op.unit == isa.SALU:
                    self._program_counters[inst] = program_counter
