"""Finds an instruction's table entry by mnemonic or by opcode, including those that irlower never selects."""

from functools import cache
from pathlib import Path

from irlower.target import instructions as isa
from irlower.target.instructions import OpcodeInfo
from irlower.target.subtarget import Target

_EXTRA_TABLE = Path(__file__).with_name("extra_opcodes.txt")


@cache
def list_opcodes(target: Target) -> list[OpcodeInfo]:
    """Return every instruction of `target`. Of two with the same mnemonic or opcode, the first has priority."""
    ops = list(map(isa.get_instruction_set(target).find_op, isa.load_instruction_table()))
    lines = _EXTRA_TABLE.read_text(encoding="utf-8").splitlines()
    ops += [isa.parse_table_entry(line.split(), target) for line in lines if line[0] != "#"]
    return [op for op in ops if op and op.unit != isa.PSEUDO and op.format != "VOPD"]


@cache
def index_by_mnemonic(target: Target) -> dict[str, OpcodeInfo]:
    """The assembler also accepts the gfx11 name of an instruction that a later GFX level renames."""
    ops = list_opcodes(target)[::-1]
    return {op.name: op for op in ops} | {op.mnemonic: op for op in ops}
