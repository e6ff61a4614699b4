"""On gfx11.5, a wave that exports must run at a raised priority and lower it after each export sequence."""

from typing import Final

from irlower.mir.function import Function, Inst
from irlower.target.instructions import EXPORT

_RAISED_PRIORITY: Final = 2
_MAX_PRIORITY: Final = 3
_RAISE_REASON: Final = "on this GPU a shader that exports must run at a raised priority"
_LOWER_REASON: Final = "on this GPU a wave must lower its priority until its exports complete"
# Inserted after a sequence of exports: (instruction, immediate, omitted before s_endpgm).
_POST_EXPORT_SEQUENCE: Final = (
    ("s_setprio", 0, False),
    ("s_waitcnt_expcnt", 0, True),
    ("s_nop", 0, False),
    ("s_nop", 0, False),
    ("s_setprio", _RAISED_PRIORITY, True),
)


def set_export_priority(function: Function) -> None:
    last_export: Inst | None = None
    existing_setprios: list[Inst] = []
    for block in function.blocks:
        output: list[Inst] = []
        for index, inst in enumerate(block.insts):
            output.append(inst)
            if inst.op.name == "s_setprio":
                existing_setprios.append(inst)
            if inst.op.unit != EXPORT:
                continue
            last_export = inst
            next_name = block.insts[index + 1].op.name if index + 1 < len(block.insts) else ""
            for name, immediate, omit_before_endpgm in _POST_EXPORT_SEQUENCE:
                if next_name != "exp" and not (omit_before_endpgm and next_name == "s_endpgm"):
                    output.append(_create_workaround(function, name, immediate, inst, _LOWER_REASON))
        block.insts = output
    if last_export is not None:
        raise_inst = _create_workaround(function, "s_setprio", _RAISED_PRIORITY, last_export, _RAISE_REASON)
        function.blocks[0].insts.insert(0, raise_inst)
        for inst in existing_setprios:  # rebase the shader's priorities on `_RAISED_PRIORITY`
            inst.set_field("imm", min(inst.get_field("imm") + _RAISED_PRIORITY, _MAX_PRIORITY))


def _create_workaround(function: Function, name: str, immediate: int, export: Inst, reason: str) -> Inst:
    inst = function.create_instruction(name, [], [], export.origin, reason)
    inst.fields = [immediate]
    inst.cause = export
    return inst
