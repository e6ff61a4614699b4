"""The rule language's built-in predicates, functions, named operands and modifiers.

Each has the Python template that the matcher generator emits; `s` is the `Rewriter`, or in a tile the `Selector`.
"""

from typing import NamedTuple

from irlower.graph import opcodes
from irlower.ir import module


class Predicate(NamedTuple):
    code: str
    description: str  # completes "the value ..."
    needs_constant: bool = False


def _make_flag_predicate(bits: int, description: str) -> Predicate:
    return Predicate(f"{{0}}.flags & {bits}", description)


def _make_call_predicate(name: str, description: str, needs_constant: bool = False, arity: int = 1) -> Predicate:
    arguments = ", ".join(f"{{{index}}}" for index in range(arity))
    return Predicate(f"predicates.{name}(s, {arguments})", description, needs_constant)


def _make_offset_predicate(kind: str) -> Predicate:
    code = f"predicates.is_offset_in_range(s, {{0}}, {kind.upper()!r})"
    return Predicate(code, f"fits the offset field of a {kind.upper()} instruction", True)


PREDICATES = {
    "const": Predicate("True", "is a constant", True),
    "constant": Predicate(f"{{0}}.opcode == {opcodes.CONST}", "is a constant (use it after `not`)"),
    "plain": _make_call_predicate("is_plain", "needs no modifier"),
    "disjoint": Predicate("known_bits.is_add_like({0})", "is an `or` whose operands share no bit"),
    "packed": _make_call_predicate("is_packed", "is put together from two halves"),
    "scalar": Predicate("{0} not in s.vector_nodes", "is uniform and made of scalars"),
    "uniform": Predicate("not {0}.divergent", "is the same in all lanes"),
    "once": Predicate("s.optimize and {0}.use_count == 1", "has no other user (never true at -O0)"),
    "optimizing": Predicate("s.optimize", "is not compiled at -O0"),
    "nnan": _make_flag_predicate(module.NNAN, "has the nnan flag"),
    "ninf": _make_flag_predicate(module.NINF, "has the ninf flag"),
    "reassoc": _make_flag_predicate(module.REASSOC, "has the reassoc flag"),
    "nuw": _make_flag_predicate(module.NUW, "has the nuw flag, or comes from an inbounds getelementptr"),
    "nsz": _make_flag_predicate(module.NSZ, "has the nsz flag"),
    "arcp": _make_flag_predicate(module.ARCP, "has the arcp flag"),
    "afn": _make_flag_predicate(module.AFN, "has the afn flag"),
    "within_1_ulp": _make_flag_predicate(module.WITHIN_1_ULP | module.AFN, "may be 1 ULP out (!fpmath or afn)"),
    "within_2_5_ulp": _make_flag_predicate(module.WITHIN_2_5_ULP, "may be 2.5 ULP out (!fpmath)"),
    "contract": _make_call_predicate("may_contract", "may be fused (contract flag or -fp-contract=fast)"),
    "may_fuse": Predicate("s.fp_contract != 'off'", "is not compiled with -fp-contract=off"),
    "flushes_f32": Predicate("s.flushes_f32", "is in a function that flushes f32 denormals"),
    "flushes_only_inputs": Predicate(
        "s.flushes_only_inputs[{0}.bits == 32]",
        "is a float of a width whose denormal operands are flushed, but not results",
    ),
    "keeps_f16": Predicate("s.keeps_f16", "is in a function that keeps f16 denormals"),
    "clamp_drops_nan": Predicate("s.clamp_drops_nan", "is in a function whose clamp makes NaN 0"),
    "has_omod": Predicate(
        "s.flushes_f32 and not s.ieee_mode", "is in a function whose float mode enables omod for f32"
    ),
    "rounds_f16_to_zero": Predicate("s.rounds_f16_to_zero", "is in a function that starts with that f16 rounding"),
    "mixable": _make_call_predicate("is_mixable", "is a conversion whose operands v_fma_mix can compute"),
    "wave64": Predicate("s.target.wave_size == 64", "is compiled for waves of 64"),
    "canonical": _make_call_predicate("is_canonical", "is neither a signaling NaN nor a denormal to be flushed"),
    "clampable": _make_call_predicate("is_clampable", "comes from an instruction that has a clamp bit"),
    "invertible": Predicate(f"{{0}}.traits & {opcodes.COMPARE}", "is a compare"),
    "vector_compare": _make_call_predicate("is_vector_compare", "comes from a v_cmp in this block"),
    "whole_quads": _make_call_predicate("is_in_wqm", "is computed with whole quads enabled"),
    "after_vote": _make_call_predicate("is_after_vote", "comes after a branch on a ballot or the like"),
    "whole_wave": _make_call_predicate("is_in_whole_wave_mode", "is computed with every lane enabled"),
    "no_wrap": Predicate("known_bits.is_no_unsigned_wrap({0})", "is a sum that cannot wrap around"),
    "dword_aligned": Predicate("known_bits.compute_trailing_zeros({0}) >= 2", "is a multiple of 4"),
    "fits_u8": Predicate("known_bits.compute_active_bits({0}) <= 8", "fits in 8 unsigned bits"),
    "fits_u16": Predicate("known_bits.compute_active_bits({0}) <= 16", "fits in 16 unsigned bits"),
    "fits_u24": Predicate("known_bits.compute_active_bits({0}) <= 24", "fits in 24 unsigned bits"),
    "fits_u32": Predicate("{0}.value < 2**32", "fits in 32 unsigned bits", True),
    "fits_u31": Predicate("known_bits.compute_active_bits({0}) <= 31", "is not negative"),
    "fits_i24": _make_call_predicate("is_signed_24_bit", "fits in 24 signed bits"),
    "within_mask": _make_call_predicate("is_within_mask", "has no bit outside the mask", arity=2),
    "at_most": _make_call_predicate("is_at_most", "is an unsigned constant <= the other", arity=2),
    "at_most_signed": _make_call_predicate("is_at_most_signed", "is a signed constant <= the other", arity=2),
    "at_most_float": _make_call_predicate("is_at_most_float", "is a float constant < the other", arity=2),
    "power_of_two": Predicate("{0}.value.bit_count() == 1", "is a power of two", True),
    "low_mask": Predicate(
        "0 < {0}.value < 0xFFFFFFFF and not {0}.value & {0}.value + 1", "is 2**n - 1, below 2**32 - 1", True
    ),
    "literal": _make_call_predicate("is_literal", "is a 32-bit constant that is not inline", True),
    "splat": Predicate("{0}.value >> 16 == {0}.value & 0xFFFF", "has two equal halves", True),
    "from_32": Predicate("32 <= {0}.value < 64", "is from 32 to 63", True),
    "fits_i32": Predicate("({0}.value + 2**31) % 2**64 < 2**32", "fits in 32 signed bits", True),
    "nonzero": Predicate("{0}.value", "is not 0", True),
    "below_32": Predicate("{0}.value < 32", "is less than 32", True),
    "divisor": Predicate("s.optimize and 1 < {0}.value < 1 << 31", "is from 2 to 2**31 - 1", True),
    "short_magic": _make_call_predicate("has_32_bit_magic", "has a reciprocal that fits in 32 bits", True),
    "exact_reciprocal": _make_call_predicate("has_exact_reciprocal", "is a float power of two", True),
    "moderate": _make_call_predicate("is_mid_range_float", "is a float far from both ends of its range", True),
    "exact_half": _make_call_predicate("is_exact_half", "is an f32 that a normal f16, or zero, holds exactly", True),
    "quad_perm": Predicate("{0}.value < 0x100", "is a DPP permutation within quads", True),
    "total": Predicate(
        "not 0x100 <= {0}.value < 0x120 and not 0x130 <= {0}.value < 0x140 and {0}.value not in (0x142, 0x143)",
        "is a DPP control that gives every lane a source",
        True,
    ),
    "dpp_control": _make_call_predicate("is_dpp_control", "is a DPP control that this GPU has", True),
    "smem_offset": _make_offset_predicate("smem"),
    "mubuf_offset": _make_offset_predicate("mubuf"),
    "global_offset": _make_offset_predicate("global"),
    "flat_offset": _make_offset_predicate("flat"),
    "scratch_offset": _make_offset_predicate("scratch"),
    "ds_offset": _make_offset_predicate("ds"),
}
# These depend on divergence, register banks, tiles or EXEC, which the combine pass does not know.
SELECTION_PREDICATES = frozenset(
    ["scalar", "uniform", "mixable", "clampable", "vector_compare", "whole_quads", "after_vote", "whole_wave"]
)
NEGATED_PREDICATES = {"vector": "scalar", "divergent": "uniform"}


class BuiltinFunction(NamedTuple):
    code: str
    description: str
    arity: int
    bits: int = 0  # of the result; 0: the first argument's, -1: half, -2: double


# Functions from operands to an operand. They emit an instruction only if necessary.
OPERAND_FUNCTIONS = {
    "keep": BuiltinFunction("{0}", "as an operand, so that the rule lowers and does not rewrite", 1),
    "neg": BuiltinFunction("source_modifiers.apply_neg({0})", "with the neg modifier", 1),
    "neg_both": BuiltinFunction("source_modifiers.apply_packed_neg({0})", "with both packed lanes negated", 1),
    "abs": BuiltinFunction("source_modifiers.apply_abs({0})", "with the abs modifier", 1),
    "swap": BuiltinFunction("source_modifiers.swap_halves({0})", "with its packed lanes exchanged", 1),
    "lo": BuiltinFunction("source_modifiers.extract_half(s.emitter, {0}, is_high=False)", "its lower half", 1, -1),
    "hi": BuiltinFunction(
        "source_modifiers.extract_half(s.emitter, {0}, is_high=True)", "its upper half, which sets op_sel", 1, -1
    ),
    "dword": BuiltinFunction("s.emitter.widen_to_dword({0})", "a 16-bit value with undefined bits above", 1, 32),
    "pair": BuiltinFunction("s.emitter.create_vector([{0}, {1}])", "two values side by side", 2, -2),
    "vgpr": BuiltinFunction("s.emitter.ensure_vgprs({0})", "copied to VGPRs unless it is there", 1),
    "sgpr": BuiltinFunction("s.emitter.ensure_sgprs({0})", "copied to SGPRs unless it is there", 1),
    "clamped": BuiltinFunction(
        "source_modifiers.rematerialize(s.emitter, {0}, with_clamp=True)", "its instruction again, clamped", 1
    ),
    "redone": BuiltinFunction(
        "source_modifiers.rematerialize(s.emitter, {0}, with_clamp=False)", "its instruction again, here", 1
    ),
    "wqm": BuiltinFunction("s.emitter.wqm.require_wqm({0})", "computed in helper lanes too", 1),
    "soft_wqm": BuiltinFunction("s.emitter.wqm.prefer_wqm({0})", "the same, if anything else needs them", 1),
    "strict_wqm": BuiltinFunction(
        "s.emitter.wqm.require_strict({0}, is_whole_wave=False)", "computed in whole quads", 1
    ),
    "whole_wave": BuiltinFunction("s.emitter.wqm.require_strict({0}, is_whole_wave=True)", "computed in every lane", 1),
}

# Functions from a constant to a constant.
CONSTANT_FUNCTIONS = {
    "magic": BuiltinFunction("predicates.compute_unsigned_magic(s, {0})", "the multiplier for unsigned division", 1),
    "magic_shift": BuiltinFunction("predicates.compute_magic_shift(s, {0})", "the shift that goes with it", 1),
    "signed_magic": BuiltinFunction("predicates.compute_signed_magic(s, {0})", "the signed multiplier", 1),
    "log2_ceil": BuiltinFunction("s.get_constant(({0}.value - 1).bit_length(), 32)", "log2, rounded up", 1),
    "reciprocal": BuiltinFunction("predicates.compute_reciprocal(s, {0})", "1/x of a float power of two", 1),
    "as_half": BuiltinFunction("predicates.convert_to_f16(s, {0})", "the f16 equal to an f32", 1, 16),
}

# Operands that need no variable.
NAMED_OPERANDS = {"off": "OFF", "exec": "s.emitter.function.exec", "outer_exec": "s.emitter.wqm.reserve_saved_exec()"}

# Modifiers that may follow an instruction's operands, besides its encoding fields.
FLAG_MODIFIERS = {
    "clamp": "set the clamp bit",
    "in_all_lanes": "run in every lane of the wave, and so does what computes its first source",
    "keep_denormals": "run with f32 denormals kept",
}
NUMBER_MODIFIERS = {
    "clamp": "set the clamp bit if this is not 0",
    "omod": "multiply the result by 2 (1), 4 (2) or 0.5 (3), if `has_omod`; -0.0 becomes 0.0",
    "round32": "run with this rounding for f32 results",
    "round16": "run with this rounding for f16 and f64 results",
    "dpp": "permute the first source with this DPP16 control",
    "dpp8": "permute the first source with these eight lane numbers",
    "row_mask": "with dpp: the rows to write",
    "bank_mask": "with dpp: the banks to write",
    "bound_ctrl": "with dpp: read an invalid lane as 0",
    "fi": "with dpp: read disabled lanes too",
    "late_kill": "a bit for each source whose register the result must not take",
}
OPERAND_MODIFIERS = {"m0": "the value that M0 must hold", "old": "with dpp: the result in lanes that are not written"}
