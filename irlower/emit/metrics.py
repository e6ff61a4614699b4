"""The metrics of one function. They are computed from assembly text, so every compiler is measured alike."""

import re
from typing import NamedTuple

from irlower.emit import asm_printer
from irlower.emit.settings import REGISTER_ADDRESSES, get_total_sgprs
from irlower.mc.asm_parser import FunctionAssembly, parse_assembly
from irlower.mc.cycle_model import estimate_cycles
from irlower.mc.instruction_parser import Instruction
from irlower.mc.operands import EXEC, FIRST_VGPR, M0, VCC
from irlower.mir.function import Function
from irlower.target.subtarget import Target

type Stats = dict[str, int]  # by `Metric.key`; unknown metrics are omitted


class Metric(NamedTuple):
    key: str  # stable: it appears in JSON and in the API
    title: str
    is_higher_better: bool = False


METRICS = (
    Metric("instructions", "Instrs"),
    Metric("overhead", "Overhead"),
    Metric("hints", "Hints"),
    Metric("code_size", "CodeSize"),
    Metric("sgprs", "SGPRs"),
    Metric("vgprs", "VGPRs"),
    Metric("waves", "Waves", is_higher_better=True),
    Metric("spills", "Spills"),
    Metric("cycles", "Cycles"),
    Metric("executed_cycles", "Executed"),  # needs the emulator, so it is measured only on request
)

_STALL_PATTERN = re.compile(r"s_wait|[sv]_nop")
_MOVE_PATTERN = re.compile(r"(?:s|v|v_dual)_mov_b\d+(?:_e32|_e64)?")
_WQM_PATTERN = re.compile(r"s_wqm_b\d+")
_SPILL_SETTINGS = [REGISTER_ADDRESSES[name] for name in ("SPILLED_SGPRS", "SPILLED_VGPRS")]


def compute_metrics(code: FunctionAssembly, target: Target) -> Stats:
    non_hints = [statement for statement in code.statements if not statement.is_hint]
    operands = [operand for statement in non_hints for each in statement.instructions for operand in each.operands]
    registers = {register for operand in operands for register in operand.registers}
    vgpr_count = max(0, max(registers, default=0) + 1 - FIRST_VGPR)
    sgpr_count = _count_allocated_sgprs(registers, target)
    stats = {
        "instructions": len(non_hints),
        "overhead": sum(all(map(_is_overhead, statement.instructions)) for statement in non_hints),
        "hints": len(code.statements) - len(non_hints),
        "code_size": sum(statement.compute_size(target) for statement in code.statements),
        "sgprs": sgpr_count,
        "vgprs": vgpr_count,
        "waves": target.get_occupancy(vgpr_count, sgpr_count),
        "cycles": estimate_cycles(code.statements, target),
    }
    if all(address in code.settings for address in _SPILL_SETTINGS):
        stats["spills"] = sum(code.settings[address] for address in _SPILL_SETTINGS)
    return stats


def build_asm_function(function: Function) -> FunctionAssembly:
    """Print and parse `function`. Spill counts are added directly, since PAL metadata has no field for them."""
    (code,) = parse_assembly(asm_printer.format_module([function], [])).functions.values()
    spills = (function.frame.spilled_sgprs, function.frame.spilled_vgprs)
    code.settings |= dict(zip(_SPILL_SETTINGS, spills, strict=True))
    return code


def _count_allocated_sgprs(registers: set[int], target: Target) -> int:
    """Return the SGPR allocation for `registers`, as computed by `get_total_sgprs`."""
    usage = Function("", target)
    usage.info.sgpr_count = max((register + 1 for register in registers if register < VCC), default=0)
    usage.info.uses_vcc = VCC in registers or VCC + 1 in registers
    return get_total_sgprs(usage)


def _is_overhead(instruction: Instruction) -> bool:
    """Return True if `instruction` only waits, copies a register, or sets M0 or the EXEC mode."""
    mnemonic, registers = instruction.mnemonic, [operand.registers[:1] for operand in instruction.operands]
    if _STALL_PATTERN.match(mnemonic):
        return True
    writes_exec = bool({(EXEC,), (EXEC + 1,)} & set(registers[:1]))
    if _MOVE_PATTERN.fullmatch(mnemonic):
        return writes_exec or registers[:1] == [(M0,)] or (any(registers[1:]) and not instruction.modifiers)
    leaves_wqm = mnemonic in ("s_and_b32", "s_and_b64") and writes_exec and registers[0] in registers[1:]
    return writes_exec and (leaves_wqm or bool(_WQM_PATTERN.fullmatch(mnemonic)))
