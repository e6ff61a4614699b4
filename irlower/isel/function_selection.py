"""Selects a lowered graph into a machine function on virtual registers."""

from irlower.errors import UnsupportedError
from irlower.graph.nodes import Node
from irlower.ir import module
from irlower.ir.llvm.lexer import decode_string
from irlower.isel.control_flow import ControlFlowLowering
from irlower.isel.emitter import ROUND_16_MASK
from irlower.isel.inactive_lane_check import check_inactive_lane_reads
from irlower.isel.m0 import insert_m0_writes
from irlower.isel.rule_set import CompiledRuleSet
from irlower.isel.selector import CannotSelectError, Selector
from irlower.isel.trace import SelectionTrace
from irlower.lowering import abi
from irlower.lowering.function_lowering import LoweredFunction
from irlower.mc.symbols import format_symbol, mangle_name
from irlower.mir.function import Function, Inst
from irlower.mir.operands import FIRST_VGPR
from irlower.mir.program_info import HIGH_BITS_FROM_PC
from irlower.options import Options
from irlower.target.subtarget import Target

_MAX_REPORTED_RULES = 4


def select_function(
    ir_module: module.Module,
    ir_function: module.Function,
    lowered: LoweredFunction,
    target: Target,
    options: Options,
    rule_set: CompiledRuleSet,
    trace: SelectionTrace | None,
) -> Function:
    function = _create_machine_function(ir_function, lowered, target)
    function.optimize = options.opt_level > 0
    graph = lowered.graph
    if len(graph.blocks) > 1:
        check_inactive_lane_reads(graph, graph.exec_infos, target.processor.name)
    matchers = rule_set.get_matchers(tracing=trace is not None)
    selector = Selector(lowered.context, options, matchers.tables, trace, function, matchers.emit_functions)
    if selector.rounds_f16_to_zero:
        function.info.float_mode |= ROUND_16_MASK
    selector.symbols = [
        (format_symbol(mangle_name(decode_string(name))), ir_module.variables[name].initializer is None)
        for name in graph.symbols
    ]
    selector.nsa_threshold = abi.get_integer_attribute(ir_function, "amdgpu-nsa-threshold")
    selector.emitter.has_wqm_outputs = abi.has_wqm_outputs(ir_function)
    control_flow = ControlFlowLowering(selector, graph.exec_infos)
    control_flow.machine_blocks[0].insts.append(_select_arguments(selector))
    try:
        selector.match_nodes()
        selector.cover_graph()
        control_flow.emit_blocks()
    except CannotSelectError as error:
        raise _diagnose_selection_failure(error, selector, rule_set) from None
    insert_m0_writes(function, selector.emitter.m0_users)
    selector.emitter.wqm.finalize_modes(control_flow.skip_targets)
    return function


def _create_machine_function(ir_function: module.Function, lowered: LoweredFunction, target: Target) -> Function:
    function = Function(ir_function.name, target, ir_function.convention)
    layout = lowered.layout
    function.info.input_ena, function.info.input_addr = layout.input_ena, layout.input_addr
    function.info.user_sgprs, function.info.input_vgprs = layout.sgpr_count, layout.vgpr_count
    if not target.has_feature("scratch_instructions"):
        function.frame.scratch_offset_sgpr = abi.get_scratch_offset_sgpr(ir_function, target, layout)
    function.info.lds_size, function.frame.scratch_size = lowered.graph.lds_size, lowered.graph.scratch_size
    function.info.float_mode = _encode_denormal_mode(ir_function, 32) << 4 | _encode_denormal_mode(ir_function, 64) << 6
    function.vgpr_limit, function.sgpr_limit = abi.get_register_limits(ir_function, target, layout)
    function.frame.table_high_bits = abi.get_integer_attribute(ir_function, "amdgpu-git-ptr-high", HIGH_BITS_FROM_PC)
    function.info.ieee_mode = ir_function.attributes.get("amdgpu-ieee") == "true"
    function.info.clamp_preserves_nan = ir_function.attributes.get("amdgpu-dx10-clamp") == "false"
    if lowered.graph.initializes_exec:
        _set_initial_exec(function, ir_function, layout)
    function.info.exports_color = abi.get_integer_attribute(ir_function, "amdgpu-color-export", 1) != 0
    function.info.exports_depth = abi.get_integer_attribute(ir_function, "amdgpu-depth-export", 0) != 0
    return function


def _set_initial_exec(function: Function, ir_function: module.Function, layout: abi.ArgumentLayout) -> None:
    call, info = abi.find_init_exec(ir_function), function.info
    assert call is not None
    full_mask = (1 << function.target.wave_size) - 1
    if len(call.args) == 2:
        info.lane_count_sgpr = layout.arguments[call.args[0].number][0].first_register
        info.lane_count_shift = call.args[1].bits & 31
    elif call.args[0].bits & full_mask == full_mask:
        info.enables_all_lanes = True
    else:
        info.initial_exec = call.args[0].bits & full_mask


def _encode_denormal_mode(ir_function: module.Function, bits: int) -> int:
    flushes_results, flushes_inputs = ir_function.get_denormal_mode(bits)
    return (0 if flushes_inputs else 1) | (0 if flushes_results else 2)


def _select_arguments(selector: Selector) -> Inst:
    function = selector.emitter.function
    start = function.create_instruction("p_start", [], [], -1, "the arguments arrive here")
    for argument in selector.graph.blocks[0].phis:
        operand = function.create_temp(argument.bits // 16, in_vgprs=argument.value >= FIRST_VGPR)
        operand.temp.physical_register, operand.temp.is_precolored = 2 * argument.value, True
        selector.emitter.function.definitions[operand.temp] = start
        start.dsts.append(operand)
        selector.bind_operand(argument, operand)
    return start


def _diagnose_selection_failure(
    error: CannotSelectError, selector: Selector, rule_set: CompiledRuleSet
) -> UnsupportedError:
    """Rerun the failed match with tracing and report the closest rules. It changed no state."""
    node = error.node
    trace = selector.trace = SelectionTrace()
    trace.begin_node(node)
    selector.find_match(rule_set.compile_tracing_matchers(node.op).tables.lowering_matchers, node)
    notes = [
        f"rule {name} ({rule_set.get_rule_location(name)}) is disabled"
        for name in rule_set.list_disabled_rules(node.op)
    ]
    for match_failure in trace.selections[0].get_closest_failures()[:_MAX_REPORTED_RULES]:
        subject = match_failure.describe_subject(node, _describe_node(match_failure.subject))
        notes.append(
            f"rule {match_failure.rule} ({rule_set.get_rule_location(match_failure.rule)}): "
            f"{subject} must {match_failure.requirement}"
        )
    notes = notes or [f"no rule matches {node.op}"]
    if error.creating_rule:
        notes.append(f"this {node.op} was built by rule {error.creating_rule}")
    message = f"cannot select {node.op} for {selector.target.processor.name}"
    return UnsupportedError(message, node.origin, notes)


def _describe_node(node: Node) -> str:
    if node.op == "const":
        return ("false", "true")[node.value] if node.bits == 1 else hex(node.value)
    return "an argument" if node.op == "argument" else node.op
