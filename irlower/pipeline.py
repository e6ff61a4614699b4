"""The pass pipeline, from IR to final machine code."""

from collections.abc import Callable
from typing import Final, final

from irlower.errors import InternalError, OptionError, UnsupportedError, format_suggestion
from irlower.graph.nodes import Graph, break_reference_cycles
from irlower.ir import module
from irlower.isel.combiner import combine_nodes
from irlower.isel.function_selection import select_function
from irlower.isel.rule_set import CompiledRuleSet, load_rule_set
from irlower.isel.trace import SelectionTrace
from irlower.lowering.function_lowering import LoweredFunction, create_context_for_graph, lower_function
from irlower.lowering.value_map import LoweringContext
from irlower.mir.function import Function, Stage
from irlower.optimize.canonicalize_cfg import canonicalize_cfg
from irlower.optimize.constant_propagation import propagate_constants
from irlower.optimize.dce import run_dce
from irlower.optimize.dead_channels import eliminate_dead_channels
from irlower.optimize.fix_irreducible import fix_irreducible_loops
from irlower.optimize.if_conversion import convert_ifs_to_selects
from irlower.optimize.kill_conversion import convert_kill_branches
from irlower.optimize.lcssa import insert_loop_exit_nodes
from irlower.optimize.licm import hoist_loop_invariants
from irlower.optimize.load_speculation import speculate_loads
from irlower.optimize.load_vectorizer import vectorize_loads
from irlower.optimize.loop_unrolling import unroll_loops
from irlower.optimize.range_propagation import propagate_ranges
from irlower.optimize.reassociation import reassociate_products
from irlower.optimize.simplify_cfg import simplify_cfg
from irlower.optimize.sinking import sink_nodes
from irlower.optimize.uniformity import analyze_divergence
from irlower.optimize.value_numbering import number_values
from irlower.options import Options
from irlower.passes.branch_folding import fold_branches
from irlower.passes.branch_relaxation import relax_branches
from irlower.passes.clauses import form_clauses
from irlower.passes.dead_code import eliminate_dead_code
from irlower.passes.delay_alu import insert_delays
from irlower.passes.dpp import fold_dpp, fold_dpp_late
from irlower.passes.float_modes import switch_float_modes
from irlower.passes.form_vopd import form_vopd
from irlower.passes.hazards import fix_hazards
from irlower.passes.insert_exec_mask import insert_exec_mask
from irlower.passes.literals import share_literals
from irlower.passes.loop_rotation import rotate_loops
from irlower.passes.regalloc.allocator import allocate_registers
from irlower.passes.register_rewriter import count_registers, rewrite_registers
from irlower.passes.schedule.scheduler import schedule_function
from irlower.passes.shrink_instructions import shrink_instructions
from irlower.passes.waitcnt import insert_waits
from irlower.target.subtarget import Target, get_function_target


@final
class GraphPass:
    def __init__(self, name: str, run: Callable[[LoweringContext], None], is_optimization: bool, summary: str) -> None:
        self.name = name
        self.run = run
        self.is_optimization = is_optimization
        self.summary = summary


@final
class Pass:
    def __init__(
        self, name: str, run: Callable[[Function], None], stage: Stage, is_optimization: bool, summary: str
    ) -> None:
        self.name = name
        self.run = run
        self.stage = stage  # the register stage that its input must be in
        self.is_optimization = is_optimization
        self.summary = summary


REQUIRED: Final = False
OPTIMIZATION: Final = True  # skipped at -O0
LOWER: Final = "lower"
PREPARE: Final = "prepare"  # lowering and all graph passes
SELECT: Final = "select"
DCE: Final = GraphPass("dce", run_dce, REQUIRED, "Remove the nodes that no side effect depends on, and count uses.")
# It needs exact use counts, and the rules, which `_run_graph_pass` supplies.
COMBINE: Final = GraphPass("combine", run_dce, REQUIRED, "Apply the algebraic rules until none applies.")
# The passes that accept any CFG, ending with the one that makes it canonical.
EARLY_GRAPH_PASSES: Final = [
    COMBINE,
    GraphPass("simplify-cfg", simplify_cfg, REQUIRED,
              "Fold constant branches, remove trivial phis and merge chains of blocks."),
    GraphPass("propagate-constants", propagate_constants, OPTIMIZATION,
              "Fold the nodes, phis and branches whose operands have become constant."),
    GraphPass("convert-kills", convert_kill_branches, OPTIMIZATION,
              "Replace a branch to an unconditional kill with a conditional kill."),
    DCE,
    GraphPass("unroll", unroll_loops, OPTIMIZATION,
              "Fully unroll loops that have a small constant trip count."),
    GraphPass("if-convert", convert_ifs_to_selects, OPTIMIZATION,
              "Replace short branches with selects."),
    GraphPass("fix-irreducible", fix_irreducible_loops, REQUIRED,
              "Give each cycle that has several entries one header."),
    GraphPass("canonicalize-cfg", canonicalize_cfg, REQUIRED,
              "Split critical edges, give each loop one preheader and one latch, and order the blocks."),
]  # fmt: skip
GRAPH_PASSES: Final = [
    *EARLY_GRAPH_PASSES,
    GraphPass("gvn", number_values, OPTIMIZATION,
              "Replace a node with an equal one that dominates it."),
    COMBINE,
    GraphPass("speculate-loads", speculate_loads, OPTIMIZATION,
              "Hoist scalar loads that cannot fault, or that always execute, to the entry block."),
    GraphPass("licm", hoist_loop_invariants, OPTIMIZATION,
              "Hoist loop-invariant nodes to the preheader."),
    GraphPass("propagate-ranges", propagate_ranges, OPTIMIZATION,
              "Bound loop counters, to remove clamps and prove that offsets do not wrap."),
    DCE,
    GraphPass("reassociate", reassociate_products, OPTIMIZATION,
              "Apply a factor that several float products share once, where `reassoc` allows."),
    GraphPass("uniformity", analyze_divergence, REQUIRED,
              "Find the divergent values and branches, and how each block gets its EXEC mask."),
    GraphPass("sink", sink_nodes, OPTIMIZATION,
              "Move arithmetic into the side of a uniform branch that uses it."),
    GraphPass("lcssa", insert_loop_exit_nodes, REQUIRED,
              "Mark the values that are used after a loop with divergent exits."),
    GraphPass("vectorize-loads", vectorize_loads, REQUIRED,
              "Merge adjacent constant loads (not at -O0), and make those with a divergent address vector loads."),
    GraphPass("dead-channels", eliminate_dead_channels, OPTIMIZATION,
              "Remove the unused channels of image loads."),
]  # fmt: skip
PASSES: Final = (
    Pass("dead-code", eliminate_dead_code, Stage.VIRTUAL, REQUIRED,
         "Remove instructions whose results are unused after folding."),
    Pass("fold-dpp", fold_dpp, Stage.VIRTUAL, OPTIMIZATION,
         "Fold a DPP move into its only user."),
    Pass("schedule", schedule_function, Stage.VIRTUAL, OPTIMIZATION,
         "Reorder each block to hide latency, within a register budget."),
    Pass("allocate", allocate_registers, Stage.VIRTUAL, REQUIRED,
         "Assign a physical register to every value, spilling if necessary."),
    Pass("rewrite", rewrite_registers, Stage.ASSIGNED, REQUIRED,
         "Substitute physical registers, and lower phis and pseudo instructions to moves."),
    Pass("exec-modes", insert_exec_mask, Stage.PHYSICAL, REQUIRED,
         "Enable helper lanes for derivatives, and disable them for side effects."),
    Pass("float-modes", switch_float_modes, Stage.PHYSICAL, REQUIRED,
         "Switch the rounding or denormal mode where an instruction requires it."),
    Pass("tidy-branches", fold_branches, Stage.PHYSICAL, OPTIMIZATION,
         "Remove empty blocks, and branches that cost more than the code they skip."),
    Pass("fold-dpp-late", fold_dpp_late, Stage.PHYSICAL, REQUIRED,
         "Fold the DPP moves that only now have one user."),
    Pass("polish", shrink_instructions, Stage.PHYSICAL, REQUIRED,
         "Select each instruction's shortest encoding, and remove redundant ones."),
    Pass("count-registers", count_registers, Stage.PHYSICAL, REQUIRED,
         "Record the register counts that the driver must allocate."),
    Pass("pair", form_vopd, Stage.PHYSICAL, OPTIMIZATION,
         "Combine two VALU instructions into one v_dual, where their registers allow."),
    Pass("share-literals", share_literals, Stage.PHYSICAL, OPTIMIZATION,
         "Materialize a frequently used literal in an SGPR, and shorten moves of a literal."),
    Pass("waits", insert_waits, Stage.PHYSICAL, REQUIRED,
         "Insert memory waits, as late and with counts as high as is safe."),
    Pass("rotate-loops", rotate_loops, Stage.PHYSICAL, OPTIMIZATION,
         "Move a loop's exit test to its end, which saves a branch in each iteration."),
    Pass("hazards", fix_hazards, Stage.PHYSICAL, REQUIRED,
         "Insert wait states and workarounds for hardware hazards."),
    Pass("clauses", form_clauses, Stage.PHYSICAL, OPTIMIZATION,
         "Group consecutive loads into clauses."),
    Pass("delay-alu", insert_delays, Stage.PHYSICAL, OPTIMIZATION,
         "Insert s_delay_alu, so that other waves can issue during ALU stalls."),
    Pass("far-branches", relax_branches, Stage.PHYSICAL, REQUIRED,
         "Relax branches whose targets are out of range."),
)  # fmt: skip
PASS_SUMMARIES: Final = {
    PREPARE: "Lower the IR to a selection graph of register-sized values.",
    SELECT: "Assign register banks, cover the graph with the rules' tiles, and emit their instructions.",
    **{machine_pass.name: machine_pass.summary for machine_pass in PASSES},
}
GRAPH_PASS_NAMES: Final = list(dict.fromkeys([graph_pass.name for graph_pass in GRAPH_PASSES]))
GRAPH_STEP_NAMES: Final = [LOWER, *GRAPH_PASS_NAMES, PREPARE]
PASS_NAMES: Final = [LOWER, *GRAPH_PASS_NAMES, *PASS_SUMMARIES]

# Called after each pass with the pass name and its output.
type PassObserver = Callable[[str, Function | Graph], None]


def check_pass_name(name: str, names: list[str]) -> None:
    if name not in names:
        message = f"no pass is named '{name}'{format_suggestion(name, names)}"
        raise OptionError(message, notes=["the passes: " + ", ".join(names)])


def check_runnable_passes(names: list[str]) -> None:
    """Check the `names` given to -run-pass, whose input is either a graph or machine IR."""
    for name in names:
        check_pass_name(name, GRAPH_PASS_NAMES + [machine_pass.name for machine_pass in PASSES])
    if len({name in GRAPH_PASS_NAMES for name in names}) > 1:
        raise OptionError("-run-pass cannot mix graph passes and machine passes")


def find_pass(name: str) -> Pass:
    return next(machine_pass for machine_pass in PASSES if machine_pass.name == name)


def prepare_function(
    ir_module: module.Module,
    ir_function: module.Function,
    target: Target,
    options: Options,
    rule_set: CompiledRuleSet,
    stop_after: str = "",
    observer: PassObserver | None = None,
    trace: SelectionTrace | None = None,
) -> LoweredFunction:
    """Lower `ir_function` and run the graph passes, up to the first that is named `stop_after`."""
    lowered = lower_function(ir_module, ir_function, target, optimize=options.opt_level > 0)
    run_post_pass_hooks(LOWER, lowered.graph, options, observer)
    for graph_pass in GRAPH_PASSES if stop_after != LOWER else []:
        if lowered.context.optimize or not graph_pass.is_optimization:
            _run_graph_pass(graph_pass, lowered.context, options, rule_set, trace)
            run_post_pass_hooks(graph_pass.name, lowered.graph, options, observer)
        if graph_pass.name == stop_after:
            break
    return lowered


def _run_graph_pass(
    graph_pass: GraphPass,
    context: LoweringContext,
    options: Options,
    rule_set: CompiledRuleSet,
    trace: SelectionTrace | None,
) -> None:
    graph_pass.run(context)
    if graph_pass is COMBINE:
        combine_nodes(context, options, rule_set.get_matchers(tracing=trace is not None).tables, trace)


def run_graph_passes(names: list[str], graph: Graph, options: Options, observer: PassObserver | None) -> None:
    """Run the passes `names` on a parsed graph, each after the analyses that it relies on."""
    context = create_context_for_graph(graph, get_function_target({}, "", options.mcpu, options.mtriple, options.mattr))
    rule_set = load_rule_set(options.rules, options.disable_rules, options.rule_sources)
    passes = {graph_pass.name: graph_pass for graph_pass in GRAPH_PASSES}
    for name in names:
        run_dce(context)
        if passes[name] not in EARLY_GRAPH_PASSES:
            if not graph.has_canonical_cfg:
                raise UnsupportedError(f"'{name}' needs a canonical CFG; run canonicalize-cfg on {graph.name} first")
            analyze_divergence(context)
        _run_graph_pass(passes[name], context, options, rule_set, None)
        run_post_pass_hooks(name, graph, options, observer)


def compile_function(
    ir_module: module.Module,
    ir_function: module.Function,
    target: Target,
    options: Options,
    rule_set: CompiledRuleSet,
    stop_after: str = "",
    observer: PassObserver | None = None,
    trace: SelectionTrace | None = None,
) -> Function:
    lowered = prepare_function(ir_module, ir_function, target, options, rule_set, "", observer, trace)
    if trace is not None:
        trace.lowered = lowered
    if observer is not None:
        observer(PREPARE, lowered.graph)
    function = select_function(ir_module, ir_function, lowered, target, options, rule_set, trace)
    if trace is None:
        break_reference_cycles(lowered.graph)
    del lowered
    run_post_pass_hooks(SELECT, function, options, observer)
    for machine_pass in PASSES if stop_after != SELECT else ():
        if function.optimize or not machine_pass.is_optimization:
            machine_pass.run(function)
            run_post_pass_hooks(machine_pass.name, function, options, observer)
        if machine_pass.name == stop_after:
            break
    return function


def run_post_pass_hooks(name: str, code: Function | Graph, options: Options, observer: PassObserver | None) -> None:
    if observer is not None:
        observer(name, code)
    if options.verify:
        from irlower.graph.verifier import verify_graph
        from irlower.mir.verifier import verify

        try:
            if isinstance(code, Graph):
                verify_graph(code)
            else:
                verify(code)
        except InternalError as error:
            raise InternalError(f"after the pass '{name}': {error}") from None
