"""Rules about memory instructions that need the IR's orderings and alignments.

A simulated wave has no caches and its generic pointers are seldom in LDS, so no trial would show
a violation.
"""

from irlower.ir import types
from irlower.ir.module import Value
from irlower.sim.emulator.decoder import DecodedInstruction, ExecutionUnit
from irlower.sim.emulator.hazards.memory import is_vector_load
from irlower.sim.emulator.hazards.search import SearchPoint
from irlower.sim.emulator.memory import get_lds_alignment
from irlower.sim.emulator.program import DecodedProgram
from irlower.sim.interpreter import FunctionAnalysis
from irlower.target import processors

_ACQUIRING = ("acquire", "acq_rel", "seq_cst")
_DEVICE_SCOPES = ("", "agent", "one-as", "agent-one-as")
# A part of the mnemonic of the instructions that perform each IR operation.
_MNEMONIC_PARTS = {"load": "_load_", "atomicrmw": "_atomic_", "cmpxchg": "_atomic_cmpswap"}


def _get_address_spaces(value: Value) -> list[int]:
    pointers = value.args[1:] if value.op == "store" else value.args
    return [arg.type.address_space for arg in pointers if arg.type.kind == types.POINTER]


def _invalidates_cache(inst: DecodedInstruction) -> bool:
    return inst.unit is ExecutionUnit.VMEM and "inv" in inst.name


def _is_followed_by_invalidation(site: SearchPoint) -> bool:
    """Another atomic may come first: one that a loop repeats, or the other side of a branch. So may a load from
    scratch, which no other wave writes.
    """

    def is_plain_load(inst: DecodedInstruction) -> bool:
        if inst.name.startswith("scratch_") or inst.get_role_registers("resource") & site.program.scratch_descriptors:
            return False
        return is_vector_load(inst) and inst.name != site.inst.name and "store" not in inst.traits

    return any(site.find_nearest(_invalidates_cache, is_plain_load, forward=True))


def _check_acquires(analysis: FunctionAnalysis, program: DecodedProgram) -> None:
    operations = {
        value.op.partition(".")[0]
        for value in analysis.block_index_by_value
        if (value.details.ordering in _ACQUIRING or value.details.failure_ordering in _ACQUIRING)
        and value.details.scope in _DEVICE_SCOPES
        and _get_address_spaces(value)[:1] in ([types.GLOBAL], [types.FLAT])
    }
    for operation in sorted(operations & _MNEMONIC_PARTS.keys()):
        sites = [
            SearchPoint(program, index)
            for index in program.reachable
            if (inst := program.insts[index]).unit is ExecutionUnit.VMEM and _MNEMONIC_PARTS[operation] in inst.name
        ]
        if sites and not any(map(_is_followed_by_invalidation, sites)):
            message = (
                f"the IR has an acquiring {operation}, but no instruction of this kind is "
                "followed by a cache invalidation, so a later load may return stale data"
            )
            fix = "invalidate the vector caches after the access has finished"
            program.add_violation("missing cache invalidation", message, (sites[0].inst.line,), fix)


def _check_flat_alignment(analysis: FunctionAnalysis, program: DecodedProgram) -> None:
    """A generic pointer may address LDS, so a flat access must meet LDS's alignment too."""
    alignments = [
        value.details.alignment
        for value in analysis.block_index_by_value
        if types.FLAT in _get_address_spaces(value)
        and value.op.startswith(("load", "store", "atomicrmw", "cmpxchg", "llvm.mem"))
    ]
    if not alignments or any("align" in argument.attributes for argument in analysis.function.arguments):
        return
    for inst in map(program.insts.__getitem__, program.reachable):
        if inst.name.startswith(("flat_load", "flat_store")):
            size = 4 * len(inst.get_role_registers("data") or inst.writes)
            required = get_lds_alignment(program.target, size)
            if required > max(alignments):
                message = (
                    f"in LDS this access needs an alignment of {required}, "
                    f"but no generic pointer in the IR has more than {max(alignments)}"
                )
                program.add_violation("misaligned LDS access", message, (inst.line,), "split the access")


def check_memory_model(analysis: FunctionAnalysis, program: DecodedProgram) -> None:
    """Call this after the trials, which identify the scratch descriptor."""
    _check_acquires(analysis, program)
    if program.target.generation == processors.GFX10:
        _check_flat_alignment(analysis, program)
