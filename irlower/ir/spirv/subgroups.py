"""Derivatives, and the subgroup and quad operations. A subgroup is a wave."""

import math
from typing import Final

from irlower.ir import types
from irlower.ir.module import Value
from irlower.ir.spirv import grammar as spv, lanes
from irlower.ir.spirv.built_ins import is_helper_invocation
from irlower.ir.spirv.context import Context, Handler
from irlower.ir.spirv.errors import SpirvError, get_name
from irlower.ir.spirv.integer_ops import count_bits, create_shift, find_set_bit
from irlower.ir.types import I1, I32, I64, Type

# The axes whose derivatives are taken, and whether they are coarse.
_DERIVATIVES: Final = {
    spv.OpDPdx: ([0], False),
    spv.OpDPdy: ([1], False),
    spv.OpFwidth: ([0, 1], False),
    spv.OpDPdxFine: ([0], False),
    spv.OpDPdyFine: ([1], False),
    spv.OpFwidthFine: ([0, 1], False),
    spv.OpDPdxCoarse: ([0], True),
    spv.OpDPdyCoarse: ([1], True),
    spv.OpFwidthCoarse: ([0, 1], True),
}
_ARITHMETIC: Final = {
    opcode: name
    for name, opcodes in {
        "add": [spv.OpGroupNonUniformIAdd, spv.OpGroupIAdd, spv.OpGroupIAddNonUniformAMD],
        "fadd": [spv.OpGroupNonUniformFAdd, spv.OpGroupFAdd, spv.OpGroupFAddNonUniformAMD],
        "mul": [spv.OpGroupNonUniformIMul],
        "fmul": [spv.OpGroupNonUniformFMul],
        "smin": [spv.OpGroupNonUniformSMin, spv.OpGroupSMin, spv.OpGroupSMinNonUniformAMD],
        "umin": [spv.OpGroupNonUniformUMin, spv.OpGroupUMin, spv.OpGroupUMinNonUniformAMD],
        "fmin": [spv.OpGroupNonUniformFMin, spv.OpGroupFMin, spv.OpGroupFMinNonUniformAMD],
        "smax": [spv.OpGroupNonUniformSMax, spv.OpGroupSMax, spv.OpGroupSMaxNonUniformAMD],
        "umax": [spv.OpGroupNonUniformUMax, spv.OpGroupUMax, spv.OpGroupUMaxNonUniformAMD],
        "fmax": [spv.OpGroupNonUniformFMax, spv.OpGroupFMax, spv.OpGroupFMaxNonUniformAMD],
        "and": [spv.OpGroupNonUniformBitwiseAnd, spv.OpGroupNonUniformLogicalAnd],
        "or": [spv.OpGroupNonUniformBitwiseOr, spv.OpGroupNonUniformLogicalOr],
        "xor": [spv.OpGroupNonUniformBitwiseXor, spv.OpGroupNonUniformLogicalXor],
    }.items()
    for opcode in opcodes
}
_FLOAT_IDENTITIES: Final = {"fadd": -0.0, "fmul": 1.0, "fmin": math.inf, "fmax": -math.inf}
_SHUFFLE_ARITHMETIC: Final = {
    spv.OpGroupNonUniformShuffleXor: "xor",
    spv.OpGroupNonUniformShuffleUp: "sub",
    spv.OpGroupNonUniformShuffleDown: "add",
}
_ALL_VOTES: Final = (spv.OpGroupNonUniformAll, spv.OpGroupAll, spv.OpSubgroupAllKHR)


def _get_operand_ids(words: list[int]) -> list[int]:
    """The operands after the scope, which the instructions of the KHR extensions do not have."""
    has_scope = words[0] < spv.OpSubgroupBallotKHR or words[0] == spv.OpGroupNonUniformRotateKHR
    return words[4:] if has_scope else words[3:]


def _lower_derivative(context: Context, words: list[int]) -> None:
    floats = context.floats
    axes, is_coarse = _DERIVATIVES[words[0]]
    results = []
    for value in context.get_floats(words[3]):
        slopes = [lanes.create_derivative(context, value, axis, is_coarse) for axis in axes]
        if len(slopes) == 2:
            slopes = [floats.add(floats.create_abs(slopes[0]), floats.create_abs(slopes[1]))]
        results += slopes
    context.define_result(words, results)


def _lower_is_helper(context: Context, words: list[int]) -> None:
    context.define_result(words, [is_helper_invocation(context)])


def _lower_elect(context: Context, words: list[int]) -> None:
    active = lanes.create_ballot(context, context.builder.get_bool(True))
    context.define_result(words, [context.builder.create_equals(lanes.count_lower_lanes(context, active), 0)])


def _is_false_everywhere(context: Context, condition: Value) -> Value:
    return context.builder.create_equals(lanes.create_ballot(context, condition), 0)


def _lower_vote(context: Context, words: list[int]) -> None:
    builder = context.builder
    condition = context.get_condition(_get_operand_ids(words)[0])
    if words[0] in _ALL_VOTES:
        context.define_result(words, [_is_false_everywhere(context, builder.create_not(condition))])
    else:
        context.define_result(words, [builder.create_not(_is_false_everywhere(context, condition))])


def _lower_all_equal(context: Context, words: list[int]) -> None:
    builder = context.builder
    differs = builder.get_bool(False)
    for value in context.get_scalars(_get_operand_ids(words)[0]):
        first = lanes.read_first_lane(builder, value)
        if value.type.kind == types.FLOAT:
            is_different = context.floats.compare("fcmp.une", value, first)
        else:
            is_different = builder.create_icmp("icmp.ne", value, first)
        differs = builder.create_binary("or", differs, is_different)
    context.define_result(words, [_is_false_everywhere(context, differs)])


def _lower_quad_vote(context: Context, words: list[int]) -> None:
    builder = context.builder
    is_all = words[0] == spv.OpGroupNonUniformQuadAllKHR
    condition = builder.create_binary("xor", context.get_condition(words[3]), builder.get_bool(is_all))
    in_any_lane = lanes.require_wqm(builder, builder.append_value("llvm.amdgcn.wqm.vote", I1, [condition]))
    context.define_result(words, [builder.create_binary("xor", in_any_lane, builder.get_bool(is_all))])


def _lower_broadcast(context: Context, words: list[int]) -> None:
    builder, ids = context.builder, _get_operand_ids(words)
    values = context.get_scalars(ids[0])
    if len(ids) == 1:
        context.define_result(words, [lanes.read_first_lane(builder, value) for value in values])
        return
    lane = builder.create_immediate("and", context.get_i32(ids[1]), context.target.wave_size - 1)
    lane = lane if lane.op == "constant" else lanes.read_first_lane(builder, lane)
    context.define_result(words, [lanes.read_lane(builder, value, lane) for value in values])


def _lower_ballot(context: Context, words: list[int]) -> None:
    builder = context.builder
    mask = lanes.create_ballot(context, context.get_condition(_get_operand_ids(words)[0]))
    if context.get_result_scalar(words) is I64:
        context.define_result(words, [builder.resize_integer(mask, I64)])
    else:
        dwords = builder.reinterpret_scalars([mask], I32) + [builder.get_i32(0)] * 3
        context.define_result(words, dwords[:4])


def _get_mask(context: Context, id: int) -> Value:
    """A ballot's vector as a mask of the wave's size."""
    return context.builder.reinterpret_scalars(context.get_integers(id), lanes.get_mask_type(context))[0]


def _test_mask_bit(context: Context, mask: Value, index: Value) -> Value:
    builder = context.builder
    return builder.resize_integer(create_shift(builder, "lshr", mask, index), I1)


def _lower_ballot_query(context: Context, words: list[int]) -> None:
    builder, mask = context.builder, _get_mask(context, words[4])
    if words[0] == spv.OpGroupNonUniformInverseBallot:
        result = _test_mask_bit(context, mask, lanes.get_lane_index(context))
    elif words[0] == spv.OpGroupNonUniformBallotBitExtract:
        result = _test_mask_bit(context, mask, context.get_i32(words[5]))
    else:
        is_highest = words[0] == spv.OpGroupNonUniformBallotFindMSB
        result = find_set_bit(builder, mask, is_highest, context.get_result_scalar(words))
    context.define_result(words, [result])


def _lower_ballot_bit_count(context: Context, words: list[int]) -> None:
    builder, mask = context.builder, _get_mask(context, words[5])
    if words[4] == spv.GroupOperationReduce:
        count = count_bits(builder, mask)
    else:
        count = lanes.count_lower_lanes(context, mask)
    if words[4] == spv.GroupOperationInclusiveScan:
        own_bit = _test_mask_bit(context, mask, lanes.get_lane_index(context))
        count = builder.create_binary("add", count, builder.resize_integer(own_bit, I32))
    context.define_result(words, [builder.resize_integer(count, context.get_result_scalar(words))])


def _lower_shuffle(context: Context, words: list[int]) -> None:
    builder, opcode = context.builder, words[0]
    values, lane = context.get_scalars(words[4]), context.get_i32(words[5])
    if opcode == spv.OpGroupNonUniformShuffleXor and lane.op == "constant" and lane.bits < 32:
        context.define_result(words, [lanes.shuffle_xor(context, value, lane.bits) for value in values])
        return
    own_lane = lanes.get_lane_index(context)
    if opcode in _SHUFFLE_ARITHMETIC:
        lane = builder.create_binary(_SHUFFLE_ARITHMETIC[opcode], own_lane, lane)
    elif opcode == spv.OpGroupNonUniformRotateKHR:
        size = context.get_constant_bits(words[6]) if len(words) > 6 else context.target.wave_size
        rotated = builder.create_immediate("and", builder.create_binary("add", own_lane, lane), size - 1)
        lane = builder.create_binary("or", builder.create_immediate("and", own_lane, -size), rotated)
    context.define_result(words, [lanes.shuffle_value(context, value, lane) for value in values])


def _lower_quad_move(context: Context, words: list[int]) -> None:
    builder, operand = context.builder, context.get_i32(words[5])
    results = []
    for value in context.get_scalars(words[4]):
        if words[0] == spv.OpGroupNonUniformQuadSwap:
            moved = lanes.shuffle_xor(context, value, context.get_constant_bits(words[5]) % 3 + 1)
        else:
            moved = lanes.swizzle_quad(context, value, [0] * 4)
            for lane in (1, 2, 3):
                candidate = lanes.swizzle_quad(context, value, [lane] * 4)
                moved = builder.create_select(builder.create_equals(operand, lane), candidate, moved)
        results.append(lanes.require_wqm(builder, moved))
    context.define_result(words, results)


def _get_identity(context: Context, name: str, type: Type) -> Value:
    if name in _FLOAT_IDENTITIES:
        return context.floats.get_constant(type, _FLOAT_IDENTITIES[name])
    sign_bit = 1 << type.bits - 1
    identities = {"mul": 1, "and": -1, "umin": -1, "smin": sign_bit - 1, "smax": sign_bit}
    return context.builder.get_constant(type, identities.get(name, 0))


def _combine_values(context: Context, name: str, a: Value, b: Value) -> Value:
    floats = context.floats
    if name == "fadd" or name == "fmul":
        return floats.add(a, b) if name == "fadd" else floats.multiply(a, b)
    if name == "fmin" or name == "fmax":
        return floats.create_min(a, b) if name == "fmin" else floats.create_max(a, b)
    if name.endswith(("min", "max")):
        return context.builder.create_min_max(name, a, b)
    return context.builder.create_binary(name, a, b)


def _reduce_or_scan(context: Context, name: str, value: Value, operation: int, size: int) -> Value:
    """A butterfly over all lanes, in which the inactive ones hold the identity. Each step doubles
    the clusters; for a scan, the lanes of the upper cluster add the lower cluster's total."""
    builder, type = context.builder, value.type
    if type is I1:
        wide = _reduce_or_scan(context, name, builder.resize_integer(value, I32), operation, size)
        return builder.resize_integer(wide, I1)
    identity = _get_identity(context, name, type)
    pairs = zip(lanes.split_into_dwords(builder, value), lanes.split_into_dwords(builder, identity), strict=True)
    dwords = [builder.append_value("llvm.amdgcn.set.inactive.i32", I32, [a, b]) for a, b in pairs]
    total = lanes.join_dwords(builder, dwords, type)
    is_scan = operation in (spv.GroupOperationInclusiveScan, spv.GroupOperationExclusiveScan)
    prefix = total if operation == spv.GroupOperationInclusiveScan else identity
    cluster_size = 1
    while cluster_size < size:
        other = lanes.read_adjacent_cluster(context, total, cluster_size)
        if is_scan:
            is_upper = lanes.has_lane_index_bit(context, cluster_size)
            prefix = builder.create_select(is_upper, _combine_values(context, name, other, prefix), prefix)
        total = _combine_values(context, name, other, total)
        cluster_size *= 2
    result = lanes.apply_to_dwords(builder, "llvm.amdgcn.strict.wwm.i32", prefix if is_scan else total, [])
    is_uniform = not is_scan and size == context.target.wave_size
    return lanes.read_first_lane(builder, result) if is_uniform else result


def _lower_arithmetic(context: Context, words: list[int]) -> None:
    operation, size = words[4], context.target.wave_size
    if operation > spv.GroupOperationClusteredReduce:
        raise SpirvError(f"the group operation {get_name('GroupOperation', operation)} is not supported")
    if operation == spv.GroupOperationClusteredReduce:
        size = min(size, context.get_constant_bits(words[6]))
    name = _ARITHMETIC[words[0]]
    values = context.get_floats(words[5]) if name in _FLOAT_IDENTITIES else context.get_integers(words[5])
    context.define_result(words, [_reduce_or_scan(context, name, v, operation, size) for v in values])


HANDLERS: Final[dict[int, Handler]] = {
    **dict.fromkeys(_DERIVATIVES, _lower_derivative),
    **dict.fromkeys(_ARITHMETIC, _lower_arithmetic),
    **dict.fromkeys(_SHUFFLE_ARITHMETIC, _lower_shuffle),
    **dict.fromkeys(_ALL_VOTES, _lower_vote),
    spv.OpIsHelperInvocationEXT: _lower_is_helper,
    spv.OpGroupNonUniformElect: _lower_elect,
    spv.OpGroupNonUniformAny: _lower_vote,
    spv.OpGroupAny: _lower_vote,
    spv.OpSubgroupAnyKHR: _lower_vote,
    spv.OpGroupNonUniformAllEqual: _lower_all_equal,
    spv.OpSubgroupAllEqualKHR: _lower_all_equal,
    spv.OpGroupNonUniformQuadAllKHR: _lower_quad_vote,
    spv.OpGroupNonUniformQuadAnyKHR: _lower_quad_vote,
    spv.OpGroupNonUniformBroadcast: _lower_broadcast,
    spv.OpGroupNonUniformBroadcastFirst: _lower_broadcast,
    spv.OpGroupBroadcast: _lower_broadcast,
    spv.OpSubgroupReadInvocationKHR: _lower_broadcast,
    spv.OpSubgroupFirstInvocationKHR: _lower_broadcast,
    spv.OpGroupNonUniformBallot: _lower_ballot,
    spv.OpSubgroupBallotKHR: _lower_ballot,
    spv.OpGroupNonUniformInverseBallot: _lower_ballot_query,
    spv.OpGroupNonUniformBallotBitExtract: _lower_ballot_query,
    spv.OpGroupNonUniformBallotFindLSB: _lower_ballot_query,
    spv.OpGroupNonUniformBallotFindMSB: _lower_ballot_query,
    spv.OpGroupNonUniformBallotBitCount: _lower_ballot_bit_count,
    spv.OpGroupNonUniformShuffle: _lower_shuffle,
    spv.OpGroupNonUniformRotateKHR: _lower_shuffle,
    spv.OpGroupNonUniformQuadBroadcast: _lower_quad_move,
    spv.OpGroupNonUniformQuadSwap: _lower_quad_move,
}
