"""Differential checking of machine code against its IR."""

import math
from collections.abc import Iterable
from copy import copy

import numpy as np

from irlower.errors import Error
from irlower.ir import types
from irlower.ir.source import Source
from irlower.options import Options
from irlower.sim.check.compare import ResultComparison
from irlower.sim.check.contract import RULES_OUTSIDE_LLVM_CONTRACT, Contract, find_trials_outside_llvm_contract
from irlower.sim.check.counterexample import build_mismatch, format_mismatch
from irlower.sim.check.harness import (
    DEFAULT_STEP_LIMIT,
    MAX_RECORDED_DWORDS,
    RETRY_LIMIT_FACTOR,
    DifferentialHarness,
    enter_execution_context,
    get_shaders,
    locate_error,
)
from irlower.sim.check.listing import load_listing
from irlower.sim.check.live_mask import check_live_mask
from irlower.sim.check.memory_model import check_memory_model
from irlower.sim.check.report import FunctionReport, Report, Verdict
from irlower.sim.check.static_checks import run_static_checks
from irlower.sim.check.test_inputs import (
    DEFAULT_TRIALS,
    ArgumentCases,
    InputBatch,
    build_case_batch,
    generate_random_batch,
    get_default_trial_count,
)
from irlower.sim.check.tolerance import ToleranceFilter
from irlower.sim.emulator.hazard_names import find_rules
from irlower.sim.emulator.waves import WaveState
from irlower.sim.errors import MemoryLimitError, NotModeledError, Violation
from irlower.sim.interpreter import FunctionAnalysis
from irlower.sim.runtime.execution_result import ExecutionResult
from irlower.sim.semantics.arrays import Array, has_any_lane

NOTHING_COMPARED = "nothing was compared: no export, result or store is defined"
_MAX_LIVE_VALUE_BYTES = 200 << 20  # of one batch


def check_source(
    source: Source,
    options: Options,
    assembly: str | bytes | None = None,
    *,
    assembly_name: str = "",
    seed: int = 0,
    trials: int | None = None,
    step_limit: int = DEFAULT_STEP_LIMIT,
    arguments: ArgumentCases | None = None,
    strict: bool = False,
    ignored_hazards: Iterable[str] = (),
    contract: str = Contract.IRLOWER,
    localizes: bool = True,
) -> Report:
    """Check each shader's machine code: `assembly`, or else what irlower compiles.

    With `arguments`, the trials are those cases instead of random ones. With `strict`,
    `assembly` must be in exact mode after the last need for WQM, and must give no warning; what
    irlower compiles is always checked strictly. `ignored_hazards` names the rules to leave out.
    With `contract` "llvm", trials that depend on a guarantee which only irlower gives are not compared.
    Without `localizes`, a mismatch may lack its `first_wrong_result`, which saves time.

    Raises `Error` if no shader compiles or the assembly cannot be read.
    """
    ignored, strict = find_rules(ignored_hazards), strict or assembly is None
    contract = Contract(contract)
    if contract is Contract.LLVM:
        ignored |= RULES_OUTSIDE_LLVM_CONTRACT
    shaders = get_shaders(source)
    errors: dict[str, Error] = {}
    listing = load_listing(source, options, assembly, assembly_name, errors)
    shaders = [function for function in shaders if function.name not in errors]
    reports = [FunctionReport(function.name) for function in shaders]
    for function, report in zip(shaders, reports, strict=True):
        try:
            with enter_execution_context(source, function):
                harness = DifferentialHarness(source, function, options, listing, strict=strict, ignored_rules=ignored)
                report.gpu = harness.analysis.target.processor.name
                report.wave_size = harness.analysis.target.wave_size
                _FunctionChecker(harness, report, seed, step_limit, contract, localizes).run(trials, arguments)
        except NotModeledError as error:
            report.verdict, report.inconclusive_reason = Verdict.COULD_NOT_TELL, error.message
            report.message = locate_error(error, source, function, listing).format_diagnostic(report.verdict.value)
    reports += [FunctionReport(name, Verdict.NOT_CHECKED, message=str(error)) for name, error in errors.items()]
    return Report(reports)


def _is_export_required(analysis: FunctionAnalysis) -> bool:
    """Return True if the hardware requires a `done` export even when all pixels are killed."""
    color = analysis.function.attributes.get("amdgpu-color-export", "1")
    depth = analysis.function.attributes.get("amdgpu-depth-export", "0")
    if not analysis.is_pixel_shader or (color == depth == "0" and analysis.target.has_feature("optional_export")):
        return False
    return any(
        value.op.startswith("llvm.amdgcn.exp.") and value.args[-2].bits for value in analysis.block_index_by_value
    )


class _FunctionChecker:
    def __init__(
        self,
        harness: DifferentialHarness,
        report: FunctionReport,
        seed: int,
        step_limit: int,
        contract: Contract,
        localizes: bool,
    ) -> None:
        self.contract = contract
        self.localizes = localizes
        self.harness = harness
        self.program = harness.program
        self.report = report
        self.seed = seed
        self.step_limit = step_limit
        # The wave count of a batch. A live element takes up to 16 bytes per lane: its bits and its unknown bits.
        wave_bytes = 16 * harness.analysis.max_live_element_count * harness.analysis.target.wave_size
        self.batch_size = max(1, min(DEFAULT_TRIALS, _MAX_LIVE_VALUE_BYTES // wave_bytes))
        self.has_kills = False
        self.has_long_trial: bool | None = None  # whether a retried trial finished; None before the first retry
        self.exceeded_machine_limit = 0  # the step limit that the machine code hit in a trial without UB, if any

    def run(self, trial_count: int | None, arguments: ArgumentCases | None) -> None:
        error = None
        try:
            if arguments is None:
                self._check_random_trials(trial_count or get_default_trial_count(self.harness.analysis))
            else:
                self._check_batch(build_case_batch(self.harness.analysis, self.seed, arguments)[0])
            self._raise_if_inconclusive()
        except NotModeledError as exception:  # the static checks can still run
            error = exception
        check_memory_model(self.harness.analysis, self.program)
        run_static_checks(self.program, self.report, strict=self.harness.strict)
        if error is not None and self.report.verdict is not Verdict.WRONG:
            raise error

    def _check_random_trials(self, trial_count: int) -> None:
        """Check the trials in batches, up to the first mismatch. A batch that needs too much memory is split."""
        start = 0
        while start < trial_count and not self.report.mismatch:
            trials = range(start, min(start + self.batch_size, trial_count))
            batch = generate_random_batch(self.harness.analysis, self.seed, trials)
            batch.environment.dword_limit = MAX_RECORDED_DWORDS
            previous_report = copy(self.report)
            try:
                self._check_batch(batch)
                start = trials.stop
            except MemoryLimitError:
                if len(trials) == 1:
                    raise
                vars(self.report).update(vars(previous_report))  # the batch's trials will be counted again
                self.batch_size = max(1, len(trials) // 4)

    def _check_batch(self, batch: InputBatch) -> None:
        expected = self.harness.interpret_ir(batch, self.step_limit)
        retried_batch = self.harness.select_trials_to_retry(batch, expected)
        self._compare_results(batch, expected, self.step_limit)
        self.report.trials_abandoned += int(expected.hit_step_limit.sum())
        if retried_batch and not self.report.mismatch and self.has_long_trial is not False:
            step_limit = RETRY_LIMIT_FACTOR * self.step_limit
            expected = self.harness.interpret_ir(retried_batch, step_limit)
            self._compare_results(retried_batch, expected, step_limit)
            self.report.trials_abandoned -= int((~expected.hit_step_limit).sum())
            self.has_long_trial = self.has_long_trial or not expected.hit_step_limit.all()

    def _compare_results(self, batch: InputBatch, expected: ExecutionResult, step_limit: int) -> None:
        harness, report = self.harness, self.report
        if self.contract is Contract.LLVM:
            expected.ub_lanes[find_trials_outside_llvm_contract(harness, batch, self.step_limit)] = True
        limits = harness.get_machine_step_limits(expected)
        waves = harness.emulate_assembly(batch, limits)
        batch.environment.dword_limit = math.inf  # the reruns below are sized by `batch_size`
        is_defined = ~expected.ub_lanes.any(axis=1)
        report.trials += int((~expected.hit_step_limit).sum())
        report.executed = report.executed + waves.result.step_counts.tolist()
        self.has_kills |= bool((batch.live & ~expected.live).any())
        if (waves.result.hit_step_limit & is_defined).any():
            self.exceeded_machine_limit = int(limits[is_defined].max())
        self._check_termination(expected, waves)
        self._report_violations(waves.violations, is_defined)
        comparison = ResultComparison(expected, waves.result)
        report.compared += comparison.compared_count
        if not comparison.compared_count and self.has_kills:  # the live mask is then the only output
            report.compared += comparison.exporting_lane_count or check_live_mask(harness, expected, waves)
        tolerance = ToleranceFilter(harness, comparison, batch, step_limit, self.seed)
        difference = tolerance.find_first_mismatch(self.batch_size)
        report.within_tolerance += tolerance.permitted_count
        if difference:
            localizes = self.localizes or bool(waves.mismatch_causes)
            report.mismatch = build_mismatch(harness, batch, limits, comparison, difference, localizes=localizes)
            report.message = format_mismatch(report.mismatch, harness)
            # A candidate instruction after a rounding error is not the cause.
            first_wrong = report.mismatch.first_wrong_result
            last_line = first_wrong.line if first_wrong and first_wrong.is_rounding_error else math.inf
            causes = {cause: mask for cause, mask in waves.mismatch_causes.items() if cause.lines[-1] <= last_line}
            self._report_violations(causes, np.arange(len(limits)) == difference.wave)

    def _raise_if_inconclusive(self) -> None:
        abandoned_count = self.report.trials_abandoned
        if abandoned_count > self.report.trials and not self.has_long_trial:
            raise NotModeledError(f"the IR hit the limit of {self.step_limit} steps in {abandoned_count} trials")
        if self.exceeded_machine_limit:
            raise NotModeledError(
                f"the machine code hit the limit of {self.exceeded_machine_limit} steps; the IR did not"
            )
        if not self.report.compared:
            raise NotModeledError(NOTHING_COMPARED + "; a kill left no trace to compare" * self.has_kills)

    def _report_violations(self, violations: dict[Violation, Array], counted: Array) -> None:
        """Report the run-time `violations` that occurred in one of the `counted` trials."""
        for violation, waves in violations.items():
            if (waves[:, 0] & counted).any():
                self.program.add_violation(
                    violation.rule, violation.message, violation.lines, violation.fix, is_warning=violation.is_warning
                )

    def _check_termination(self, expected: ExecutionResult, waves: WaveState) -> None:
        analysis, program = self.harness.analysis, self.program
        is_defined = ~has_any_lane(expected.ub_lanes) & ~waves.result.hit_step_limit[:, None]
        end = (program.insts[-1].line,)
        for mode in set(waves.mode_at_return[is_defined].tolist()) - {-1}:
            if analysis.function.return_type is types.VOID_TYPE:
                program.add_violation("no end", "execution runs off the end", end, "add s_endpgm")
            elif mode != analysis.mode.bits:
                message = f"MODE is {mode:#x} at the return, and was {analysis.mode.bits:#x} at the entry"
                program.add_violation("MODE at return", message, end, "restore it for the epilog")
        is_fully_killed = is_defined & ~has_any_lane(expected.live)
        if _is_export_required(analysis) and (is_fully_killed & (waves.done_export_counts == 0)).any():
            message = "a wave whose pixels have all been killed ends with no export that has 'done'"
            program.add_violation("last export", message, end, "export nothing, with done")
        # A fully killed wave exports `done` again if the IR kills after its last export.
        is_in_order = is_defined & ~is_fully_killed & (expected.export_after_done < 0)
        for line in set(waves.result.export_after_done[is_in_order].tolist()) - {-1}:
            message = "this export follows the one that has 'done'"
            program.add_violation("export order", message, (line,), "keep the order of the IR")
