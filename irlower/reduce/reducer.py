"""Test case reduction: edits a failing shader's IR while it still fails."""

import re
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import llvmlite.binding as llvm

from irlower.ir import types
from irlower.ir.llvm.binding import parse_module
from irlower.ir.module import Function, Value
from irlower.ir.source import Source, load
from irlower.sim.generator.builder import make_literal

MAX_INSTRUCTION_COUNT = 10_000
_MIN_WORK = 100_000
_WORK_PER_INSTRUCTION = 100
_DELETION_PHASE, _ARGUMENT_PHASE, _CONSTANT_PHASE, _FIRST_OPERAND_PHASE = range(4)
_PHASES = range(_FIRST_OPERAND_PHASE + 3)
_SIDE_EFFECT_LINE = re.compile(r"  (?:store|call void|fence|.* = .*(?:atomic|volatile|cmpxchg|asm))")
_VALUE_USE = re.compile(r'(%(?:[-\w.$]++|"[^"]*"))(?! = )')


class _Replacement(NamedTuple):
    """Replaces the uses of the value `name`."""

    function_index: int
    name: str
    replacement: str


type _Edit = _Replacement | int  # or the index of a line to delete


def count_instructions(text: str) -> int:
    """Return the instruction count of canonical IR `text`, in which only instructions have an indent of two."""
    return len(re.findall(r"(?m)^  [%\w]", text))


@cache
def _get_target_machine() -> Any:
    llvm.initialize_all_targets()
    return llvm.Target.from_triple("amdgcn").create_target_machine(codemodel="default")


def _simplify_ir(text: str, simplifies_branches: bool = False) -> str:
    """Return `text` in canonical form, without dead code."""
    with parse_module(text) as module, llvm.create_new_module_pass_manager() as passes:
        module.verify()
        if simplifies_branches:
            passes.add_simplify_cfg_pass()
        passes.add_instruction_namer_pass()
        passes.add_aggressive_dce_pass()
        passes.add_global_dead_code_eliminate_pass()
        passes.add_strip_dead_prototype_pass()
        passes.run(module, llvm.create_pass_builder(_get_target_machine(), llvm.create_pipeline_tuning_options()))
        return re.sub(r" *; (preds|Function Attrs|ModuleID).*", "", str(module))


def _apply_edits(text: str, edits: Sequence[_Edit]) -> str:
    """Apply all of `edits` in one pass over the canonical IR `text`."""
    deleted_lines = {edit for edit in edits if isinstance(edit, int)}
    replacements: dict[tuple[int, str], str] = {}
    for edit in reversed(edits):  # in program order, so that a replacement that is itself replaced is known
        if isinstance(edit, _Replacement):
            index = edit.function_index
            replacements[index, edit.name] = replacements.get((index, edit.replacement), edit.replacement)
    lines, function_index = [], -1
    for line_index, line in enumerate(text.split("\n")):
        function_index += line.startswith("define ")
        if line_index not in deleted_lines:
            parts = _VALUE_USE.split(line) if line.startswith("  ") else [line]
            parts[1::2] = [replacements.get((function_index, name), name) for name in parts[1::2]]
            lines.append("".join(parts))
    return "\n".join(lines)


def _get_replacements(function: Function, value: Value, phase: int) -> list[str]:
    """Return at most one simpler `value`: by `phase` a constant, an argument or `false`, or an operand."""
    if phase == _CONSTANT_PHASE:
        is_number = value.type.scalar_type.kind in (types.INTEGER, types.FLOAT)
        return [make_literal(1, value.type).name] if is_number else []
    if phase == _ARGUMENT_PHASE:
        return (
            ["false"]
            if value.type is types.I1
            else [argument.name for argument in function.arguments if argument.type is value.type][::-1][:1]
        )
    return [arg.name for arg in value.args if arg.type is value.type and arg.number >= 0 and value.op != "phi"][
        phase - _FIRST_OPERAND_PHASE :
    ][:1]


def _list_edits(source: Source, phase: int) -> Sequence[_Edit]:
    """Return edits in reverse program order, because removing a late instruction makes the most code dead."""
    if phase == _DELETION_PHASE:
        return [index for index, line in enumerate(source.text.split("\n")) if _SIDE_EFFECT_LINE.match(line)][::-1]
    return [
        _Replacement(function_index, value.name, replacement)
        for function_index, function in enumerate(source.module.functions)
        for block in function.blocks
        for value in block.values
        if value.name
        for replacement in _get_replacements(function, value, phase)
    ][::-1]


class _Reducer:
    """Delta debugging: each kind of edit is tried on half of the instructions at once, then on quarters, and so on."""

    def __init__(self, text: str, is_failing: Callable[[str], bool], max_attempts: int) -> None:
        self.source = load(text)
        self.is_failing = is_failing
        self.tried_hashes = {hash(text)}
        self.remaining_attempts = max_attempts
        # In instructions of all candidates together, so that the time is linear if little can be removed.
        self.remaining_work = _MIN_WORK + _WORK_PER_INSTRUCTION * count_instructions(text)

    @property
    def is_exhausted(self) -> bool:
        return self.remaining_attempts <= 0 or self.remaining_work <= 0

    def run(self) -> None:
        self.try_candidate(self.source.text)
        previous_source = None
        while previous_source is not self.source and not self.is_exhausted:
            previous_source = self.source
            chunk_size = count_instructions(self.source.text)
            while chunk_size > 1:
                chunk_size = (min(chunk_size, count_instructions(self.source.text)) + 1) // 2
                for phase in _PHASES:
                    self.run_phase(phase, chunk_size)
                self.try_candidate(self.source.text, simplifies_branches=True)

    def run_phase(self, phase: int, chunk_size: int) -> None:
        edits, start = _list_edits(self.source, phase), 0
        if phase == _DELETION_PHASE:  # side effects are few, and each keeps much code alive
            chunk_size = max(1, chunk_size * len(edits) // count_instructions(self.source.text))
        while start < len(edits) and not self.is_exhausted:
            if self.try_candidate(_apply_edits(self.source.text, edits[start : start + chunk_size])):
                edits = _list_edits(self.source, phase)
            else:
                start += chunk_size

    def try_candidate(self, candidate: str, *, simplifies_branches: bool = False) -> bool:
        """Make `candidate` the current shader if it is valid, new and failing."""
        self.remaining_work -= count_instructions(candidate)
        try:
            candidate = _simplify_ir(candidate, simplifies_branches)
        except RuntimeError:  # the edit made the IR invalid
            return False
        if hash(candidate) in self.tried_hashes or self.is_exhausted:
            return False
        self.tried_hashes.add(hash(candidate))
        self.remaining_attempts -= 1
        if not self.is_failing(candidate):
            return False
        self.source = load(candidate)
        return True


def reduce_shader(text: str, is_failing: Callable[[str], bool], max_attempts: int = 2000) -> str:
    """Return a smaller IR text for which `is_failing` holds, or `text` if there is none."""
    reducer = _Reducer(text, is_failing, max_attempts)
    reducer.run()
    return reducer.source.text
