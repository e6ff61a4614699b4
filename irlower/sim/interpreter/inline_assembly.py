"""Inline assembly of ALU instructions, evaluated with the emulator's semantics."""

from irlower.ir.inline_assembly import AssemblyOperand, AssemblyOperation, Constant, parse_inline_assembly
from irlower.ir.module import Value
from irlower.ir.types import VOID_TYPE, get_leaf_types
from irlower.mc.instruction_parser import AssemblySyntaxError
from irlower.sim.errors import NotModeledError
from irlower.sim.interpreter.state import InterpreterState
from irlower.sim.runtime.values import ScalarValue, ValueElements, bitcast_elements, get_poison_lanes
from irlower.sim.semantics.definitions import find_packed_semantics, find_semantics


def evaluate_inline_assembly(state: InterpreterState, call: Value) -> ValueElements:
    try:
        assembly = parse_inline_assembly(call, state.target)
    except AssemblySyntaxError as error:
        raise NotModeledError(f"this inline assembly is not modelled: {error}") from None
    values = []
    for arg, register in zip(call.args, assembly.inputs, strict=True):
        (value,) = bitcast_elements(state.get_elements(arg), register.width)
        values.append(value if register.name[0] == "v" else state.to_uniform(value, call))
    for operation in assembly.operations:
        values.append(_evaluate_operation(state, operation, [_read_operand(x, values) for x in operation.sources]))
    output_types = [] if call.type is VOID_TYPE else get_leaf_types(call.type)
    return [
        element
        for number, type in zip(assembly.outputs, output_types, strict=True)
        for element in bitcast_elements([values[number]], type.scalar_type.bits)
    ]


def _read_operand(operand: AssemblyOperand, values: list[ScalarValue]) -> ScalarValue:
    width = operand.register.width
    if isinstance(operand.value, Constant):
        return ScalarValue.from_constant(operand.value.bits, width)
    value, sign_mask = values[operand.value], 1 << width - 1
    bits = value.bits & sign_mask - 1 if operand.abs else value.bits
    return ScalarValue(bits ^ sign_mask if operand.neg else bits, width).add_poison(get_poison_lanes([value]))


def _evaluate_operation(
    state: InterpreterState, operation: AssemblyOperation, sources: list[ScalarValue]
) -> ScalarValue:
    op = operation.op
    is_packed = op.name.startswith("v_pk_")
    semantics = (
        find_packed_semantics(op.mnemonic) if is_packed else find_semantics(op.mnemonic, state.target.generation)
    )
    columns = [bitcast_elements([source], 16) if is_packed else [source] for source in sources]
    if semantics is None or [type.width for type in semantics.sources] != [column[0].width for column in columns]:
        raise NotModeledError(f"{op.mnemonic} is not modelled in inline assembly")
    results = []
    for operands in zip(*columns, strict=True):
        bits = semantics.compute_results([x.bits for x in operands], state.analysis.mode, operation.clamp)[0]
        results.append(ScalarValue(bits, semantics.results[0].width).add_poison(get_poison_lanes(operands)))
    return bitcast_elements(results, operation.result.width)[0]
