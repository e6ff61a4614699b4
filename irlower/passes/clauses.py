"""Clause formation: s_clause prevents other waves from issuing within a sequence of loads."""

from typing import Final

from irlower.mir.function import Function, Inst
from irlower.passes.instruction_queries import count_image_addresses
from irlower.target import instructions as isa, processors

_CLAUSE_REASON: Final = "these loads are likely to share cache lines, so they should issue together"


def form_clauses(function: Function) -> None:
    """Insert an s_clause before each sequence of two or more loads of the same type.

    Requires: waits and hazard workarounds inserted, since a clause must not be interrupted.
    Ensures:  no new hazard, since distances between instructions only grow.
    Cost:     one traversal.
    """
    target = function.target
    if not target.has_feature("clauses"):
        return
    max_length = 32 if target.generation >= processors.GFX11 else 63
    for block in function.blocks:
        output: list[Inst] = []
        clause: Inst | None = None
        clause_type = ""
        length = 0
        for inst in block.insts:
            unit = inst.op.unit
            is_memory = unit == isa.VMEM or unit == isa.SMEM
            load_type = _get_clause_type(inst, target.generation) if is_memory else ""
            length = length + 1 if load_type and load_type == clause_type and length < max_length else 1
            clause_type = load_type
            if length == 2:
                clause = function.create_instruction("s_clause", [], [], output[-1].origin, _CLAUSE_REASON)
                output.insert(len(output) - 1, clause)
            if length > 1 and clause is not None:
                clause.fields = [length - 1]
            output.append(inst)
        block.insts = output


def _get_clause_type(inst: Inst, generation: int) -> str:
    """Return the type that all members of a clause share, or an empty string if `inst` cannot be in one."""
    op = inst.op
    if not inst.dsts or op.traits & isa.ATOMIC:
        return ""
    if op.traits & isa.IMAGE:
        if generation == processors.GFX10 and count_image_addresses(inst) > 1:
            return ""  # an NSA instruction in a clause is a hazard on gfx10.1
        return "sample" if op.traits & isa.SAMPLES else "image"
    return "MUBUF" if op.format == "GLOBAL" or op.format == "SCRATCH" else op.format
