"""Runs and validates a rule from a user's file.

The rule compiler rejects static errors. Others depend on the input, such as a constant too large
for its field. Each application is therefore verified immediately, so that
the diagnostic can name the rule. Built-in rules are verified by `irlower rules check` instead.
"""

from collections.abc import Callable

from irlower.errors import EncodingError, UnsupportedError
from irlower.graph.nodes import Node
from irlower.isel.selector import Selector
from irlower.mc.printer import format_inst
from irlower.mir.function import Function, Inst
from irlower.mir.mc_lowering import lower_unresolved
from irlower.mir.operands import FIRST_VGPR, VIRTUAL, Operand, get_physical
from irlower.mir.verifier.errors import VerifierError
from irlower.mir.verifier.instructions import check_inst
from irlower.target import instructions as isa

_FIX_HINT = "change the rule, or add a condition that excludes this case"


def emit_user_rule(selector: Selector, node: Node, emit: Callable[[Selector, Node], None], name: str) -> None:
    """Run `emit` on `node` and verify its output. `name` includes the rule's source location."""
    first_inst = len(selector.emitter.insts)
    try:
        emit(selector, node)
    except UnsupportedError as error:
        raise UnsupportedError(
            error.message, error.position, error.notes or [f"while applying {name}", _FIX_HINT]
        ) from None
    new_insts = selector.emitter.insts[first_inst:]
    for index, inst in enumerate(new_insts):
        error_message = _find_instruction_error(inst, new_insts[index + 1 :], selector.emitter.function)
        if error_message:
            raise UnsupportedError(
                f"{name} makes a {inst.op.name} that {selector.target.processor.name} cannot run: {error_message}",
                node.origin,
                [_FIX_HINT],
            )


def _find_instruction_error(inst: Inst, later_insts: list[Inst], function: Function) -> str:
    try:
        check_inst(inst, function)
        if inst.op.unit != isa.PSEUDO:
            format_inst(lower_unresolved(_assign_placeholder_registers(inst), function.target))
    except VerifierError as verifier_error:
        return verifier_error.message
    except EncodingError as error:
        return error.reason
    if any(function.definitions.get(source.temp) in later_insts for source in inst.srcs):
        return "it needs a result of the instruction that sets SCC, which must come last"
    return ""


def _assign_placeholder_registers(inst: Inst) -> Inst:
    """Return a copy of `inst` with dummy physical registers, which the printer can validate."""

    def to_physical(operand: Operand) -> Operand:
        if operand.kind != VIRTUAL:
            return operand
        return get_physical(FIRST_VGPR if operand.in_vgprs else 0, operand.size)

    dsts, srcs = ([to_physical(operand) for operand in inst.dsts], [to_physical(operand) for operand in inst.srcs])
    copy = Inst(inst.op, dsts, srcs, inst.origin, inst.reason)
    copy.fields, copy.clamp, copy.dpp, copy.tied = inst.fields, inst.clamp, inst.dpp, inst.tied
    return copy
