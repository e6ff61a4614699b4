"""Shader execution without a GPU: the IR interpreter, the wave emulator, and the tools built on
them.

This package shares no code or tables with the instruction selector, the waitcnt pass or the hazard
pass.
"""

from irlower.sim.check.cases import evaluate_cases, simulate_cases
from irlower.sim.check.driver import check_source
from irlower.sim.check.report import FunctionReport, Mismatch, Report, Verdict

__all__ = ["FunctionReport", "Mismatch", "Report", "Verdict", "check_source", "evaluate_cases", "simulate_cases"]
