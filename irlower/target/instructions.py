"""The instruction tables, shared by the selector, verifier, printer and encoder.

An entry of `tables/*.txt` has these columns:

    name  format  results  sources  traits  nine opcodes  alternative mnemonics

The name is the gfx11 mnemonic, or that of the last GFX level with the instruction. The opcodes are
hexadecimal, one per GFX level, with `-` where unsupported. A VALU entry gives the VOP3 opcode, from
which the e32 opcode is derived. Entries are parsed on first use, per target.
"""

import os
import sys
from typing import Final, final

from irlower.target import processors, scheduling
from irlower.target.scheduling import TimingClass
from irlower.target.subtarget import Target

# An execution unit. Not an `Enum` or a `NewType`: every pass compares it, and mypyc inlines only literals.
type Unit = int
PSEUDO: Final = 0  # none: a later pass lowers it
SALU: Final = 1
VALU: Final = 2
SMEM: Final = 3
VMEM: Final = 4
DS: Final = 5
LDSDIR: Final = 6
EXPORT: Final = 7
CONTROL: Final = 8  # branches, waits, hints and messages

# Format: (unit, the immediate fields that its instructions carry, in order).
FORMATS: Final[dict[str, tuple[Unit, tuple[str, ...]]]] = {
    "PSEUDO": (PSEUDO, ()),
    "SOP1": (SALU, ()),
    "SOP2": (SALU, ()),
    "SOPC": (SALU, ()),
    "SOPK": (SALU, ("imm",)),
    "SOPP": (CONTROL, ("imm",)),
    "VALU": (VALU, ()),  # VOP1, VOP2, VOPC and VOP3
    "VOP3P": (VALU, ()),
    "VOPD": (VALU, ()),
    "VINTERP": (VALU, ("wait_exp",)),
    "VINTRP": (VALU, ("attr", "chan", "param")),
    "VINTRP16": (VALU, ("attr", "chan", "high")),
    "LDSDIR": (LDSDIR, ("attr", "chan", "wait_vdst", "wait_vm_vsrc")),
    # Sources: base or descriptor, SGPR offset.
    "SMEM": (SMEM, ("offset", "cache")),
    # Sources: VGPR index and offset, descriptor, SGPR offset, data. The `typed` trait adds `format`.
    "MUBUF": (VMEM, ("offset", "offen", "idxen", "addr64", "cache", "tfe")),
    # Sources: VGPR address or offset, SGPR base, data.
    "FLAT": (VMEM, ("offset", "cache")),
    "GLOBAL": (VMEM, ("offset", "cache")),
    "SCRATCH": (VMEM, ("offset", "cache")),
    # Sources: descriptor, sampler, data, and then one operand for each address field.
    "MIMG": (VMEM, ("dmask", "dim", "cache", "unorm", "tfe", "lwe", "a16", "d16")),
    "DS": (DS, ("offset",)),
    # With `compr`, the sources are (a, a, b, b).
    "EXP": (EXPORT, ("target", "done", "vm", "compr")),
}
# `cache` holds the intrinsics' cache policy: glc 1, slc 2 and dlc 4, or on gfx12 th in bits 2:0 and
# scope in 4:3. It excludes an atomic's return bit, which is set if the instruction has a result.
# `dim` indexes `IMAGE_DIMENSIONS`.
IMAGE_DIMENSIONS: Final[tuple[str, ...]] = ("1d", "2d", "3d", "cube", "1darray", "2darray", "2dmsaa", "2darraymsaa")
NO_WAIT: Final = -1  # in a field of s_waitcnt or s_waitcnt_depctr
_FIELD_DEFAULTS: Final = {"wait_exp": 7, "wait_vdst": 15, "wait_vm_vsrc": 1}

# `OpcodeInfo.traits`.
COMMUTATIVE: Final = 1 << 0  # sources 0 and 1 commute; see also `commuted_name`
CLAMPS: Final = 1 << 1  # the clamp bit limits its float result to [0, 1]
SATURATES: Final = 1 << 2  # the clamp bit makes its integer result saturate
TRANS: Final = 1 << 3  # runs on the transcendental unit
QUARTER_RATE: Final = 1 << 4  # issues at a quarter of the usual rate, or less
OP_SEL: Final = 1 << 5  # its 16-bit operands may be high halves, written as op_sel:[...]
E32_ONLY: Final = 1 << 6  # has no VOP3 encoding
NO_DPP: Final = 1 << 7
WRITES_SCC: Final = 1 << 8
READS_SCC: Final = 1 << 9
WRITES_EXEC: Final = 1 << 10  # as an implicit definition
READS_M0: Final = 1 << 11
SIDE_EFFECTS: Final = 1 << 12  # never removed or reordered, even if its result is unused
STORES: Final = 1 << 13
ATOMIC: Final = 1 << 14
SAMPLES: Final = 1 << 15  # goes through the texture sampler
DERIVATIVES: Final = 1 << 16  # reads its addresses from all four lanes of each quad
CROSS_LANE: Final = 1 << 17  # its result depends on which other lanes are active
BRANCH: Final = 1 << 18
NO_FALLTHROUGH: Final = 1 << 19  # control never reaches the next instruction
READS_MODE_F32: Final = 1 << 20  # obeys MODE's f32 rounding and denormal fields
READS_MODE_F16_F64: Final = 1 << 21  # obeys MODE's f16 and f64 fields
TRUE16: Final = 1 << 22  # its 16-bit operands may be high halves, written as v0.h
PHI: Final = 1 << 23
IMAGE: Final = 1 << 24  # its address operands follow the listed sources
VINTERP: Final = 1 << 25  # has a `wait_exp` field
FLAT: Final = 1 << 26  # accesses either LDS or global memory, depending on the address
WAIT: Final = 1 << 27  # waits on a memory counter
MOVE: Final = 1 << 28  # a scalar move
KILL: Final = 1 << 29  # removes lanes from the live mask
PERMLANE: Final = 1 << 30
READS_VCC: Final = 1 << 31  # its last source must be VCC, in every encoding
READS_EXEC: Final = 1 << 32  # a scalar instruction with EXEC as an implicit source
ONE_SCALAR: Final = 1 << 33  # has a constant bus limit of 1 on every GFX level
READS_DESCRIPTOR: Final = 1 << 34  # a scalar load through a buffer descriptor
FLOAT_ATOMIC: Final = 1 << 35
GATHER: Final = 1 << 36  # returns four components, whatever `dmask` is
PACKED_D16: Final = 1 << 37  # a buffer access with several 16-bit components
SCALAR_COMPARE: Final = 1 << 38  # SCC is its only result
PERMUTES_SOURCE_1: Final = 1 << 39  # DPP is reported to permute the wrong source
SELECT: Final = 1 << 40  # source 2 is a lane mask that selects one of the others
_FORMAT_TRAITS: Final = {"MIMG": IMAGE, "VINTERP": VINTERP, "FLAT": FLAT, "SOPC": SCALAR_COMPARE}
_TRAIT_KEYWORDS: Final = {
    "reversed": PERMUTES_SOURCE_1 | NO_DPP,
    "select": SELECT,
    "phi": PHI,
    "wait": WAIT,
    "move": MOVE,
    "kill": KILL,
    "permlane": PERMLANE,
    "vcc": READS_VCC,
    "reads_exec": READS_EXEC,
    "one_scalar": ONE_SCALAR,
    "descriptor": READS_DESCRIPTOR,
    "float": FLOAT_ATOMIC,
    "gather": GATHER,
    "packed_d16": PACKED_D16,
    "commutes": COMMUTATIVE,
    "clamps": CLAMPS,
    "saturates": SATURATES,
    "trans": TRANS,
    "slow": QUARTER_RATE,
    "op_sel": OP_SEL,
    "short": E32_ONLY,
    "no_dpp": NO_DPP,
    "scc": WRITES_SCC,
    "reads_scc": READS_SCC,
    "exec": WRITES_EXEC,
    "m0": READS_M0,
    "effects": SIDE_EFFECTS,
    "stores": STORES | SIDE_EFFECTS,
    "atomic": ATOMIC | STORES | SIDE_EFFECTS,
    "samples": SAMPLES,
    "derivatives": DERIVATIVES,
    "lanes": CROSS_LANE,
    "branch": BRANCH | SIDE_EFFECTS,
    "ends": NO_FALLTHROUGH | SIDE_EFFECTS,
}

# `OperandSlot.allowed_kinds`.
VGPR: Final = 1
SGPR: Final = 2
INLINE: Final = 4  # a constant encoded in the operand field
LITERAL: Final = 8  # any 32-bit constant, in an extra dword
_OPERAND_KINDS_BY_PREFIX: Final = {
    "v": VGPR,
    "s": SGPR,
    "si": SGPR | INLINE,
    "k": LITERAL,
    "vsi": VGPR | SGPR | INLINE,
    "vc": VGPR | INLINE | LITERAL,  # where assembly has no syntax for an SGPR's high half
}
_SIZES_BY_TYPE: Final = {"pf16": 2, "pi16": 2, "mix": 2, "any": 0}


@final
class OperandSlot:
    """The type and the allowed operand kinds of one result or source.

    `type` is `f16`, `i32`, `i128` and so on; `pf16` or `pi16` for a packed pair; `mix` for an f32
    or an extended f16; `mask` for a lane mask; `bits` for 32 untyped bits that allow neg and abs;
    or `any`. `size` is in 16-bit units, with 0 for any size.
    """

    def __init__(self, type: str, allowed_kinds: int, wave_size: int) -> None:
        self.type = type
        self.allowed_kinds = allowed_kinds
        self.is_mask = type == "mask"
        self.is_packed = type == "pf16" or type == "pi16"
        self.has_modifiers = type[0] == "f" or type in ("pf16", "mix", "bits")
        if self.is_mask:
            self.size = wave_size // 16
        elif type == "bits":
            self.size = 2
        else:
            self.size = _SIZES_BY_TYPE[type] if type in _SIZES_BY_TYPE else int(type[1:]) // 16


@final
class OpcodeInfo:
    """The description of one instruction on one target."""

    def __init__(self, name: str, format: str) -> None:
        self.name = name
        self.mnemonic = name  # the assembly name on this GFX level
        self.format = format
        self.unit, self.field_names = FORMATS[format]
        self.field_indices: dict[str, int] = {}  # the inverse of `field_names`
        self.default_fields: list[int] = []
        self.opcode = 0
        self.results: list[OperandSlot] = []
        self.sources: list[OperandSlot] = []
        self.traits = _FORMAT_TRAITS.get(format, 0)
        self.commuted_name = ""  # the equivalent instruction with sources 0 and 1 swapped
        self.inverse_name = ""  # the branch with the opposite condition
        self.sopk_name = ""  # the equivalent instruction with a 16-bit immediate as its last source
        # The e32 forms of a multiply-add: with a tied addend, a literal addend and a literal factor.
        self.multiply_add_names: list[str] = []
        self.tied = -1  # index of the source that shares the result's register
        self.late_kill = 0  # bit mask of the sources that the result must not overlap
        self.quad_sources: list[int] = []  # read from another lane of the quad, even if inactive
        self.e32_format = ""  # "VOP1", "VOP2" or "VOPC", if it has a 32-bit encoding
        self.e32_opcode = 0
        self.has_true16_e32 = False  # in e32, 16-bit operands are limited to v0 to v127
        self.vopd_opcode = -1  # opcodes from 16 up are valid only as the Y component
        self.timing_class = TimingClass.SALU
        self.latency = 1  # cycles until a dependent instruction can issue
        self.issue_cycles = 1
        self.encoding_info: object = None  # cached here by `mc.encoding_info`, which is a higher layer

    def __repr__(self) -> str:
        return self.name


_FIRST_OPCODE_COLUMN: Final = 5
_table_entries: Final[dict[str, str]] = {}


def load_instruction_table() -> dict[str, str]:
    """Return the unparsed table entries, keyed by instruction name."""
    if not _table_entries:
        entries = {}
        directory = os.path.join(os.path.dirname(__file__), "tables")
        for filename in sorted(os.listdir(directory)):
            with open(os.path.join(directory, filename), encoding="utf-8") as file:
                for line in file.read().split("\n"):
                    if line and line[0] != "#":
                        entries[line[: line.index(" ")]] = line
        _table_entries.update(entries)
    return _table_entries


@final
class InstructionSet:
    """The instructions of one target. Obtain it from `get_instruction_set`."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self._ops: dict[str, OpcodeInfo] = {}
        self._unsupported_names: set[str] = set()

    def get_op(self, name: str) -> OpcodeInfo:
        """Return the instruction `name`, which the target must support."""
        op = self._ops.get(name)
        if op is None:
            op = self.find_op(name)
            assert op is not None, f"{self.target.processor.name} has no {name}"
        return op

    def find_op(self, name: str) -> OpcodeInfo | None:
        op = self._ops.get(name)
        if op is None and name not in self._unsupported_names:
            entry = load_instruction_table().get(resolve_mask_opcode(name, self.target.wave_size))
            op = None if entry is None else parse_table_entry(entry.split(), self.target)
            if op is not None:
                op = self._ops.setdefault(sys.intern(name), self._ops.setdefault(op.name, op))
            elif entry is not None:
                self._unsupported_names.add(name)
        return op


def resolve_mask_opcode(name: str, wave_size: int) -> str:
    """Resolve a `name` such as `s_and_mask` to `s_and_b32` in wave32 or `s_and_b64` in wave64."""
    return f"{name[:-5]}_b{wave_size}" if name.startswith("s_") and name.endswith("_mask") else name


_instruction_sets: Final[dict[Target, InstructionSet]] = {}


def get_instruction_set(target: Target) -> InstructionSet:
    return _instruction_sets.get(target) or _instruction_sets.setdefault(target, InstructionSet(target))


def get_supported_generations(name: str) -> tuple[list[int], str]:
    """Return the GFX levels that have instruction `name`, and its required feature or an empty string."""
    return _get_requirements(load_instruction_table()[name].split())


def _get_requirements(columns: list[str]) -> tuple[list[int], str]:
    opcodes = columns[_FIRST_OPCODE_COLUMN : _FIRST_OPCODE_COLUMN + len(processors.GENERATION_NAMES)]
    features = [trait.removeprefix("needs=") for trait in columns[4].split(",") if trait.startswith("needs=")]
    return [generation for generation, opcode in enumerate(opcodes) if opcode != "-"], "".join(features)


def parse_table_entry(columns: list[str], target: Target) -> OpcodeInfo | None:
    name, format, results, sources, traits = columns[:_FIRST_OPCODE_COLUMN]
    op = OpcodeInfo(sys.intern(name), sys.intern(format))  # interned strings compare by identity
    if op.unit != PSEUDO and format != "VOPD":
        generations, feature = _get_requirements(columns)
        if target.generation not in generations or (feature and not target.has_feature(feature)):
            return None
        op.opcode = int(columns[_FIRST_OPCODE_COLUMN + target.generation], 16)
    for alias in columns[_FIRST_OPCODE_COLUMN + len(processors.GENERATION_NAMES) :]:
        range_text, _, mnemonic = alias.partition("=")
        if processors.is_generation_in_range(target.generation, range_text):
            op.mnemonic = mnemonic
    is_scalar = op.unit == SALU or op.unit == SMEM or op.unit == CONTROL
    default_source_kinds = SGPR | INLINE | LITERAL | (0 if is_scalar else VGPR)
    op.results = _parse_slots(results, SGPR if is_scalar else VGPR, target)
    op.sources = _parse_slots(sources, default_source_kinds if op.unit <= VALU else VGPR, target)
    for trait in traits.split(","):
        _apply_trait(op, trait, target)
    op.field_indices = {field: index for index, field in enumerate(op.field_names)}
    is_waitcnt = name == "s_waitcnt" or name == "s_waitcnt_depctr"
    op.default_fields = [NO_WAIT if is_waitcnt else _FIELD_DEFAULTS.get(field, 0) for field in op.field_names]
    if op.unit == VALU:
        _derive_valu_traits(op, target)
    _set_timing(op, target)
    return op


def _parse_slots(column: str, default_kinds: int, target: Target) -> list[OperandSlot]:
    slots = []
    for spec in column.split(",") if column != "-" else []:
        prefix, _, type = spec.rpartition(":")
        allowed_kinds = _OPERAND_KINDS_BY_PREFIX[prefix] if prefix else SGPR if type == "mask" else default_kinds
        slots.append(OperandSlot(type, allowed_kinds, target.wave_size))
    return slots


def _apply_trait(op: OpcodeInfo, trait: str, target: Target) -> None:
    keyword, _, value = trait.partition("=")
    if keyword == "swap":
        op.commuted_name = sys.intern(value)
    elif keyword == "inverse":
        op.inverse_name = value
    elif keyword == "sopk":
        op.sopk_name = value
    elif keyword == "e32":
        op.multiply_add_names = [sys.intern(name) for name in value.split("+")]
    elif keyword == "tied":
        op.tied = int(value)
    elif keyword == "quad":
        op.quad_sources = [int(index) for index in value.split("+")]
    elif keyword == "dual":
        op.vopd_opcode = int(value)
    elif keyword == "fields":
        op.field_names = tuple(map(sys.intern, value.split("+"))) if value else ()
    elif keyword == "typed":
        op.field_names += ("format",)
    elif keyword == "late":  # `late=0+1@feature`: sources 0 and 1, if the target has `feature`
        indices, _, feature = value.partition("@")
        if not feature or target.has_feature(feature):
            op.late_kill = sum([1 << int(index) for index in indices.split("+")])
    elif keyword == "op_sel":  # `op_sel=gfx10-gfx10.3`: only on those generations
        op.traits |= OP_SEL if processors.is_generation_in_range(target.generation, value or "gfx9-gfx12") else 0
    elif keyword != "-" and keyword != "needs":
        op.traits |= _TRAIT_KEYWORDS[keyword]
    if keyword == "commutes":
        op.commuted_name = op.name


def _derive_valu_traits(op: OpcodeInfo, target: Target) -> None:
    slots = op.results + op.sources
    for slot in slots:
        if slot.type == "f32" or slot.type == "mix":
            op.traits |= READS_MODE_F32
        elif slot.type == "f16" or slot.type == "pf16" or slot.type == "f64":
            op.traits |= READS_MODE_F16_F64
        if slot.size > 2 and slot.type != "mask":
            op.traits |= NO_DPP
    if op.format != "VALU":
        return
    has_16_bit_operand = any(slot.size == 1 for slot in slots)
    if has_16_bit_operand and target.has_feature("real_true16") and not op.traits & OP_SEL:
        op.traits |= TRUE16
    op.has_true16_e32 = has_16_bit_operand and target.generation >= processors.GFX11
    # The VOP3 opcode space begins with the instructions that also have a 32-bit encoding.
    vop1_start = 0x140 if processors.GFX8 <= target.generation <= processors.GFX9 else 0x180
    if op.opcode < 0x100:
        op.e32_format, op.e32_opcode = "VOPC", op.opcode
    elif op.opcode < 0x140:
        op.e32_format, op.e32_opcode = "VOP2", op.opcode - 0x100
    elif vop1_start <= op.opcode < vop1_start + 0x80:
        op.e32_format, op.e32_opcode = "VOP1", op.opcode - vop1_start


_MEMORY_LATENCIES: Final = {
    SMEM: scheduling.SMEM_LATENCY,
    VMEM: scheduling.VMEM_LATENCY,
    DS: scheduling.LDS_LATENCY,
    LDSDIR: scheduling.LDS_LATENCY,
    EXPORT: scheduling.EXPORT_LATENCY,
}


def _set_timing(op: OpcodeInfo, target: Target) -> None:
    if op.unit == PSEUDO:
        op.latency = op.issue_cycles = 0
        return
    timing_class = TimingClass.SALU
    if op.unit == VALU:
        timing_class = TimingClass.QUARTER_RATE if op.traits & QUARTER_RATE else TimingClass.VALU
        timing_class = TimingClass.TRANS if op.traits & TRANS else timing_class
    elif op.unit == SALU and any(slot.has_modifiers for slot in op.sources + op.results):
        timing_class = TimingClass.SALU_FLOAT
    op.timing_class = timing_class
    op.issue_cycles, latency = scheduling.get_timing(timing_class, target)
    op.latency = _MEMORY_LATENCIES.get(op.unit, latency)
