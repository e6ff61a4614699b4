"""Checks the invariants of machine IR. -verify-machineinstrs runs it after every pass."""

from irlower.errors import InternalError
from irlower.mir.function import Function, Stage
from irlower.mir.printer import print_inst
from irlower.mir.verifier.allocation import check_allocation
from irlower.mir.verifier.cfg import check_blocks, check_definitions
from irlower.mir.verifier.errors import VerifierError
from irlower.mir.verifier.instructions import check_inst


def verify(function: Function) -> None:
    """Raise `InternalError`, naming the instruction and the invariant, if `function` violates one.

    Requires: any stage; after register allocation, an up-to-date linear CFG.
    Ensures:  `function` is unchanged.
    Cost:     a few traversals, plus one per loop nesting level to check the allocation.
    """
    error = find_verifier_error(function)
    if error is None:
        return
    location = f"in {function.name}"
    if error.block is not None:
        location += f", bb.{function.blocks.index(error.block)}"
    lines = [f"bad machine IR {location}: {error.message}"]
    if error.inst is not None:
        lines.append(f"  {print_inst(error.inst)}")
        lines += [f"  made by: {error.inst.reason}"] if error.inst.reason else []
    raise InternalError("\n".join(lines))


def find_verifier_error(function: Function) -> VerifierError | None:
    """Return the first violated invariant, or None. Each check assumes that the earlier ones passed."""
    try:
        check_blocks(function)
        for block in function.blocks:
            for inst in block.insts:
                check_inst(inst, function)
        if function.stage != Stage.PHYSICAL:
            check_definitions(function)
        if function.stage == Stage.ASSIGNED:
            check_allocation(function)
    except VerifierError as error:
        parent_blocks = [block for block in function.blocks if error.inst in block.insts]
        error.block = parent_blocks[0] if parent_blocks else error.block
        return error
    return None
