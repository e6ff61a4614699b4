"""Checks a rule's use of an instruction: its sources, results and modifiers."""

import re

from irlower.errors import format_suggestion
from irlower.mc.encoding_info import get_encoding_info
from irlower.mir.function import Inst
from irlower.mir.operands import ABS, NEG, NEG_HIGH, SWAP
from irlower.mir.verifier.errors import VerifierError
from irlower.mir.verifier.fields import check_fields
from irlower.rules import builtins
from irlower.rules.ast import Token, format_count
from irlower.rules.expressions import MODIFIER_BITS, ModifierField, TypedExpression, check_no_named_operand
from irlower.rules.patterns import LeftSide
from irlower.rules.type_check import check_width
from irlower.target import instructions as isa, processors
from irlower.target.instructions import OpcodeInfo, OperandSlot
from irlower.target.subtarget import Target, make_target

_MASK_SLOT = OperandSlot("mask", isa.SGPR, 64)
# (results, sources) of instructions without slots in the tables. `test` copies a mask to SCC.
_PSEUDO_SIGNATURES: dict[str, tuple[list[OperandSlot], list[OperandSlot]]] = {
    "test": ([], [_MASK_SLOT]),
    "p_kill": ([], [_MASK_SLOT]),
    "p_demote": ([], [_MASK_SLOT]),
    "p_live_mask": ([_MASK_SLOT], []),
}
_RESERVED_PREFIXES = (
    "p_", "v_dual", "v_swap", "s_wait", "s_nop", "s_clause", "s_delay_alu", "s_round_mode",
    "s_denorm_mode", "s_setreg", "s_getpc", "s_movk", "s_addk", "s_mulk",
)  # fmt: skip
_SLOT_TYPES = {"pf16": "v2f16", "pi16": "v2i16", "mix": "f32", "bits": "i32", "mask": "i1", "any": "i32"}
_DPP_OPTIONS = ("row_mask", "bank_mask", "bound_ctrl", "fi", "old")
_MAX_MODIFIER_VALUES = {
    **dict.fromkeys(("clamp", "bound_ctrl", "fi"), 1),
    **dict.fromkeys(("omod", "round32", "round16"), 3),
    **dict.fromkeys(("row_mask", "bank_mask"), 15),
    "dpp": 0x16F,
    "dpp8": 0xFFFFFF,
}


class InstructionSignature:
    """An instruction's operands on the rule's newest GPU; they are the same on all GPUs."""

    def __init__(self, token: Token, lhs: LeftSide) -> None:
        self.token = token
        self.name = name = token.text
        self.lhs = lhs
        self.target = _get_newest_target(lhs)
        self.op: OpcodeInfo = isa.get_instruction_set(self.target).get_op("s_cmp_lg_u32" if name == "test" else name)
        is_structural = self.op.traits & (isa.BRANCH | isa.NO_FALLTHROUGH | isa.WRITES_EXEC)
        if name not in _PSEUDO_SIGNATURES and (is_structural or name.startswith(_RESERVED_PREFIXES)):
            raise token.make_error(
                f"a rule cannot use {name}",
                "branches, waits, copies and changes of mode are left to the passes; drop it",
            )
        self.results, self.sources = _PSEUDO_SIGNATURES.get(name, (self.op.results, self.op.sources))
        if isa.resolve_mask_opcode(name, 64) != name:
            self.results, self.sources = ([_MASK_SLOT] * len(self.results), [_MASK_SLOT] * len(self.sources))
        self.is_alu = self.op.unit in (isa.SALU, isa.VALU)

    def get_source_type(self, index: int) -> str:
        """Return the type that a literal or untyped operation has as source `index`."""
        type = self.sources[index].type if index < len(self.sources) else "any"
        return _SLOT_TYPES.get(type, type)

    def get_result_bits(self, index: int) -> int:
        """Return the width of result `index`, or 0 if the matched operation determines it."""
        size = re.search(r"_[biu](\d+)$", self.name)
        if self.results[index].type == "any" and size:
            return max(32, int(size[1]))
        return _get_slot_bits(self.results[index])

    def check_source_count(self, count: int) -> None:
        if count != len(self.sources):
            types = ", ".join([slot.type for slot in self.sources]) or "none"
            raise self.token.make_error(
                f"{self.name} takes {format_count(len(self.sources), 'source')}, not {count}",
                f"they are: {types}; they begin on the instruction's line, without its result",
            )

    def check_source(self, token: Token, code: TypedExpression, index: int) -> None:
        slot = self.sources[index]
        is_mask_bits = slot.type == "mask" or (self.op.unit == isa.SALU and slot.type[0] == "i")
        may_be_off = not self.is_alu and self.op.unit not in (isa.PSEUDO, isa.DS)
        if any(not (may_be_off if name == "off" else is_mask_bits) for name in code.named_operands):
            check_no_named_operand(token, code, f"source {index} of {self.name}")
        self._check_presence(token, code, index)
        for bits in sorted(code.widths):
            # A 16-bit value may occupy the low half of a dword, unless that is read as an f32.
            is_padded = bits == 16 and slot.size == 2 and slot.type not in ("f32", "mask")
            is_class_mask = bits == 32 and index == 1 and "_class_" in self.name
            if not (is_padded or is_class_mask or (bits == 1 and is_mask_bits)):
                check_width(token, bits, _get_slot_bits(slot))
        if slot.allowed_kinds == isa.LITERAL and not code.is_constant:
            raise token.make_error(
                f"source {index} of {self.name} must be a constant",
                "write 'const' in front of the variable in the pattern",
            )
        self._check_source_modifiers(token, code, index)

    def _check_presence(self, token: Token, code: TypedExpression, index: int) -> None:
        """Check that a data or sampler slot is `off` exactly if the instruction does not use it."""
        op = self.op
        if op.format == "MIMG" and index == 1:
            is_used = bool(op.traits & isa.SAMPLES) and "msaa" not in op.name
        elif op.unit == isa.VMEM and index == len(self.sources) - 1:
            is_used = bool(op.traits & isa.STORES)
        else:
            return
        if is_used:
            check_no_named_operand(token, code, f"source {index} of {self.name}")
        elif code.widths or not code.named_operands:
            raise token.make_error(f"{self.name} has no use for source {index}", "write off there")

    def _check_source_modifiers(self, token: Token, code: TypedExpression, index: int) -> None:
        if not code.mods:
            return
        allowed = 0
        if self.name == "v_mov_b32":  # with DPP
            allowed = NEG | ABS
        elif self.op.unit == isa.VALU and not self.op.traits & isa.E32_ONLY:
            allowed = get_encoding_info(self.op, self.target).allowed_mods[index]
        if self.sources[index].is_packed:  # NEG alone would negate just the low lane
            allowed &= NEG_HIGH | SWAP
        for name, modifier in MODIFIER_BITS.items():
            if code.mods & modifier & ~allowed:
                allowed_names = [modifier_name for modifier_name, bit in MODIFIER_BITS.items() if allowed & bit]
                raise token.make_error(
                    f"'{token.text}' may carry {name}, which source {index} of {self.name} lacks",
                    f"that source takes {' and '.join(allowed_names) or 'no modifier'}; "
                    "use an operand matcher that makes no other",
                )

    def list_modifier_names(self) -> list[str]:
        op = self.op
        names = list(op.field_names)
        names += ["m0"] * bool(op.traits & isa.READS_M0)
        names += ["clamp"] * bool(op.traits & (isa.CLAMPS | isa.SATURATES) or op.format == "VOP3P")
        names += ["omod"] * bool(op.traits & isa.CLAMPS and op.format == "VALU")
        if op.unit == isa.VALU:
            common = [*builtins.FLAG_MODIFIERS, *builtins.NUMBER_MODIFIERS]
            names += [name for name in common if name not in ("clamp", "omod", "dpp", "dpp8", *_DPP_OPTIONS)]
        if op.format == "VALU" and not op.traits & isa.NO_DPP and op.tied < 0:
            names += ["dpp", "dpp8", *_DPP_OPTIONS]
        elif op.format == "VOP3P" and not op.traits & isa.NO_DPP:
            names += ["dpp", "bound_ctrl", "fi"]
        return [name for name in names if not name.startswith("wait_")]  # set by the `waits` pass

    def check_fields(self, fields: list[ModifierField]) -> None:
        valid_names = self.list_modifier_names()
        used_names: list[str] = []
        for field in fields:
            name = field.name.text
            if name not in valid_names:
                raise field.name.make_error(
                    f"'{name}' is not a modifier of {self.name}{format_suggestion(name, valid_names)}",
                    "its modifiers are: " + (", ".join(valid_names) or "none"),
                )
            if name in used_names or {"dpp", "dpp8"} <= {name, *used_names}:
                raise field.name.make_error(f"'{name}' sets something twice", "drop one of the two")
            used_names.append(name)
            if field.number is not None:
                self._check_range(field.name, field.number)
        for field in fields:
            name = field.name.text
            has_dpp = "dpp" in used_names or ("dpp8" in used_names and name in ("fi", "old"))
            if name in _DPP_OPTIONS and name not in self.op.field_names and not has_dpp:
                raise field.name.make_error(f"'{name}' has no effect without dpp", "add dpp:control")
        if "m0" in valid_names and "m0" not in used_names:
            raise self.token.make_error(f"{self.name} reads M0", "specify its value: m0:value")

    def _check_range(self, name: Token, number: int) -> None:
        hint = "write a number in that range"
        if name.text in self.op.field_names:
            inst = Inst(self.op, [], [], -1, "")
            inst.set_field(name.text, number)
            try:
                check_fields(inst, self.target)
            except VerifierError as error:
                raise name.make_error(f"{number} is out of range: {error.message}", hint) from None
            return
        max_value = _MAX_MODIFIER_VALUES.get(name.text, (1 << len(self.sources)) - 1 | 1)
        if not 0 <= number <= max_value:
            raise name.make_error(f"{number} is out of range: {name.text} ranges from 0 to {max_value}", hint)


def _get_slot_bits(slot: OperandSlot) -> int:
    return 1 if slot.type == "mask" else 16 * slot.size


def _get_newest_target(lhs: LeftSide) -> Target:
    processor = next(processor for processor in reversed(processors.PROCESSORS) if lhs.supports_target(processor))
    return make_target(processor.name, "+wavefrontsize64,+real-true16")
