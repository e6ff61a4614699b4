"""Static checks of shader termination, on all CFG paths."""

from irlower.sim.emulator.decoder import filter_vgprs
from irlower.sim.emulator.program import DecodedProgram
from irlower.support.cfg import find_reachable


def check_termination(program: DecodedProgram) -> None:
    for index in program.reachable:
        inst = program.insts[index]
        if inst.name == "s_code_end":
            message = "s_code_end is only padding, and traps if it is executed"
            program.add_violation("padding", message, (inst.line,), "move it after s_endpgm")
        if "releases VGPRs" in inst.traits:
            _check_released_vgprs(program, index)


def _check_released_vgprs(program: DecodedProgram, release_index: int) -> None:
    """Report a VGPR use or a return after `release_index`; the VGPRs may be reallocated immediately."""
    for index in sorted(find_reachable(program.successors, program.successors[release_index])):
        inst = program.insts[index]
        if inst.name == "return" or filter_vgprs(inst.reads | inst.writes):
            user = "the epilog" if inst.name == "return" else inst.name
            message = f"{user} needs VGPRs after the wave has released them"
            lines = program.insts[release_index].line, inst.line
            fix = "send MSG_DEALLOC_VGPRS only just before s_endpgm"
            return program.add_violation("released VGPRs", message, lines, fix)
