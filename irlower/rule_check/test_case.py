"""A rule test case (a probe): a shader intended to fire one rule, and its compile options."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType

from irlower.graph.opcodes import KILLS_LANES, get_operation
from irlower.options import Options
from irlower.rule_check.builder import REVERSE_QUAD_SWIZZLE, PatternIrBuilder, RandomChooser
from irlower.rule_check.ir_emitter import emit_operation
from irlower.rule_check.pattern_expansion import RuleExpansion, UnsatisfiablePatternError
from irlower.rule_check.shader import IrValue, format_vector_type, make_constant
from irlower.rules.patterns import LeftSide
from irlower.target import processors
from irlower.target.attributes import F16_ROUND_TO_ZERO
from irlower.target.subtarget import Target, make_target

_FLUSH_DENORMAL_MODE = "preserve-sign,preserve-sign"
# Operations whose result matters in helper or inactive lanes, and a mode that enables those.
_OBSERVING_MODES = {
    "amdgcn.live.mask": "amdgcn.wqm",
    "amdgcn.wqm.vote": "amdgcn.wqm",
    "amdgcn.set.inactive": "amdgcn.strict.wwm",
}


@dataclass(frozen=True)
class RuleTestCase:
    text: str  # includes the GPU and float mode attributes
    options: Options
    expansion: RuleExpansion
    builder: PatternIrBuilder
    root_positions: frozenset[int]  # IR instructions of the pattern's root
    result_bits: int  # of the root if it is returned unchanged, or else 0

    @property
    def target(self) -> Target:
        return self.builder.target


def make_test_case(
    expansion: RuleExpansion,
    candidates: Sequence[processors.Processor],
    chooser: RandomChooser,
    fixed_attributes: Mapping[str, str] = MappingProxyType({}),
) -> RuleTestCase:
    """`fixed_attributes` are function attributes that replace the random ones."""
    processor = _choose_processor(expansion.left_sides, candidates, chooser)
    features = fixed_attributes.get("target-features", _choose_features(expansion.left_sides, processor, chooser))
    builder = PatternIrBuilder(make_target(processor.name, features), chooser, emit_operation)
    builder.shader.attributes["target-cpu"] = processor.name
    attributes = {
        "target-features": features,
        "denormal-fp-math-f32": _FLUSH_DENORMAL_MODE * chooser.sample_bool(0.35),
        "denormal-fp-math": _FLUSH_DENORMAL_MODE * chooser.sample_bool(0.1),
        "amdgpu-dx10-clamp": "false" * chooser.sample_bool(0.05),
        F16_ROUND_TO_ZERO: "true" * chooser.sample_bool(0.3),
    }
    if expansion.left_sides[0].pattern.has_predicate("flushes_only_inputs"):
        attributes |= dict.fromkeys(("denormal-fp-math-f32", "denormal-fp-math"), "ieee,preserve-sign")
    builder.shader.attributes |= {name: value for name, value in {**attributes, **fixed_attributes}.items() if value}
    op = get_operation(expansion.root.op)
    # softwqm has no effect unless something else in the shader needs WQM.
    helper_value = (
        _emit_helper_lane_read(builder) if op.family == "amdgcn.softwqm" and chooser.sample_bool(0.5) else None
    )
    root = builder.emit_operand(expansion.root)
    observed = builder.observed_value or root
    if helper_value:
        observed = _emit_xor(builder, observed, helper_value)
    # A demoted lane must continue as a helper.
    elif op.traits & KILLS_LANES and chooser.sample_bool(0.5):
        observed = _emit_xor(builder, observed, _emit_helper_lane_read(builder))
    elif op.family in _OBSERVING_MODES and chooser.sample_bool(0.5):
        observed = _emit_quad_swizzle(builder, observed, _OBSERVING_MODES[op.family])
    returned = _emit_random_use(builder, observed) if observed.bits else observed
    text = builder.shader.format_function(_emit_float_cast(builder, returned) if observed.bits else None)
    options = Options(
        opt_level=0 if chooser.sample_bool(0.15) else 2, fp_contract=chooser.choose_option(["on"] * 8 + ["fast", "off"])
    )
    positions = [index for index, owner in enumerate(builder.line_owners) if owner is expansion.root]
    if op.family in ("pack", "widen"):  # halves are packed only by their user
        positions += range(len(builder.line_owners), len(builder.shader.lines))
    bits = root.bits if returned is root else 0
    return RuleTestCase(text, options, expansion, builder, frozenset(positions), bits)


def _choose_processor(
    left_sides: list[LeftSide], candidates: Sequence[processors.Processor], chooser: RandomChooser
) -> processors.Processor:
    """Choose from `candidates`, weighting all GFX levels equally."""
    for generation in chooser.random.sample(range(processors.GFX12 + 1), processors.GFX12 + 1):
        generation_processors = [processor for processor in candidates if processor.generation == generation]
        suitable = [
            processor
            for processor in generation_processors
            if all(lhs.supports_target(processor) for lhs in left_sides)
        ]
        if suitable:
            return chooser.choose_option(suitable)
    raise UnsatisfiablePatternError("none of the GPUs meets its conditions")


def _choose_features(left_sides: list[LeftSide], processor: processors.Processor, chooser: RandomChooser) -> str:
    features = []
    if processor.generation >= processors.GFX10 and chooser.sample_bool(0.4):
        features.append("+wavefrontsize64")
    if processor.generation >= processors.GFX11:
        is_default_on = "real_true16" in processor.features
        required_states = [
            is_required for lhs in left_sides for name, is_required in lhs.features if name == "real_true16"
        ]
        is_on = required_states[0] if required_states else is_default_on != chooser.sample_bool(0.3)
        features += [f"{'+' if is_on else '-'}real-true16"] * (is_on != is_default_on)
    return ",".join(features)


def _emit_dword_cast(builder: PatternIrBuilder, value: IrValue) -> IrValue:
    if value.bits == 1:
        return builder.shader.emit_conversion("zext", value, "i32", 32)
    return builder.shader.emit_bitcast(value, "i32")


def _emit_xor(builder: PatternIrBuilder, value: IrValue, other: IrValue) -> IrValue:
    return builder.shader.emit_instruction("i32", f"xor {_emit_dword_cast(builder, value)}, {other.text}", 32)


def _emit_quad_swizzle(builder: PatternIrBuilder, value: IrValue, mode: str) -> IrValue:
    """Read `value` from another lane of the quad in `mode`, as a derivative would."""
    operands = [_emit_dword_cast(builder, value), make_constant(REVERSE_QUAD_SWIZZLE)]
    return builder.shader.emit_call(
        "i32", mode, [builder.shader.emit_call("i32", "amdgcn.ds.swizzle", operands, 32)], 32
    )


def _emit_helper_lane_read(builder: PatternIrBuilder) -> IrValue:
    """Emit a value that is correct only if helper lanes are active here."""
    lane = builder.shader.emit_call("i32", "amdgcn.mbcnt.lo", [make_constant(-1), make_constant(2)], 32)
    return _emit_quad_swizzle(builder, lane, "amdgcn.wqm")


def _emit_random_use(builder: PatternIrBuilder, value: IrValue) -> IrValue:
    """Return `value` or a random use of it. Some operations are folded away without a user, and
    some rules depend on their user.
    """
    shader = builder.shader
    if value.bits <= 16 and builder.chooser.sample_bool(0.3):
        type = f"i{value.bits}"
        other = shader.add_argument("other", type, False, True, "i32" if value.bits == 1 else "")
        other = shader.emit_conversion("trunc", other, type) if value.bits == 1 else other
        return shader.emit_instruction(type, f"xor {shader.emit_bitcast(value, type)}, {other.text}", value.bits)
    if value.bits == 32 and builder.chooser.sample_bool(0.2):
        mode = builder.chooser.choose_option(["amdgcn.wqm", "amdgcn.wqm", "amdgcn.strict.wwm"])
        return shader.emit_call(value.type, mode, [value], 32)
    if value.bits == 64 and builder.chooser.sample_bool(0.2):
        bits = shader.emit_bitcast(value, "i64")
        count = shader.emit_instruction("i64", f"and {shader.add_argument('shift', 'i64', False, True)}, 1")
        return shader.emit_instruction("i64", f"lshr {bits}, {count.text}", 64)
    return value


def _emit_float_cast(builder: PatternIrBuilder, value: IrValue) -> IrValue:
    """Cast `value` to floats, which are returned in VGPRs, so that every lane is compared."""
    shader = builder.shader
    if value.bits == 1:
        value = shader.emit_conversion("zext", value, "i32", 32)
    elif value.bits == 16:
        text = f"insertelement <2 x i16> zeroinitializer, {shader.emit_bitcast(value, 'i16')}, i32 0"
        value = shader.emit_instruction("<2 x i16>", text, 32)
    return shader.emit_bitcast(value, format_vector_type(value.bits // 32, "float"))
