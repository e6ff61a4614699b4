"""The execution mode (exact, WQM or strict) of each instruction, as far as the IR specifies it.

The interpreter computes every value in every lane. Only a cross-lane operation can observe which
lanes are enabled, or which lanes hold a valid value.
"""

from collections.abc import Callable
from enum import Enum, auto

from irlower.ir import types
from irlower.ir.module import INREG, Value
from irlower.sim.interpreter.function_body import FunctionBody, find_transitive_operands
from irlower.sim.interpreter.registry import get_base_name
from irlower.sim.runtime import textures
from irlower.support import cfg


class HelperLaneState(Enum):
    """Whether helper lanes are enabled."""

    OFF = auto()
    ON = auto()
    UNSPECIFIED = auto()  # other code needs WQM, so a compiler may leave them enabled


_SET_INACTIVE = "amdgcn.set.inactive"
_DUAL_SOURCE_TARGETS = (21, 22)  # their operands are computed in strict WQM
_LANE_READS = ("amdgcn.readlane", "amdgcn.readfirstlane")
_SCALAR_RESULT_INTRINSICS = (*_LANE_READS, "amdgcn.ballot", "amdgcn.icmp", "amdgcn.fcmp")
_PARAMETER_LOADS = ("amdgcn.lds.param.load", "amdgcn.lds.direct.load")


def has_implicit_derivatives(value: Value) -> bool:
    words = get_base_name(value.op).split(".")
    return words[:2] == ["amdgcn", "image"] and textures.has_implicit_derivatives(words[2], words[3:])


def _find_strict_region(markers: list[Value], is_excluded: Callable[[Value], bool]) -> set[Value]:
    def get_sources(value: Value) -> list[Value]:
        return [] if get_base_name(value.op) == _SET_INACTIVE or is_excluded(value) else value.args

    region = find_transitive_operands([arg for marker in markers for arg in marker.args], get_sources)
    return {value for value in region if not is_excluded(value)}


def _find_vgpr_results(returns: list[Value]) -> list[Value]:
    """Return the members of the values of `returns` that are returned in VGPRs."""

    def get_members(value: Value) -> list[Value]:
        is_aggregate = value.type.kind in (types.STRUCT, types.ARRAY)
        is_assembled = is_aggregate and value.op in ("insertvalue", "phi", "select", "freeze")
        return value.args if value.op == "ret" or is_assembled else []

    return [
        value
        for value in find_transitive_operands(returns, get_members)
        if not get_members(value)
        and value.op not in ("undef", "poison")
        and any(leaf.scalar_type in (types.F32, types.F16) for leaf in types.get_leaf_types(value.type))
    ]


class ExecutionModeAnalysis:
    def __init__(self, body: FunctionBody, *, require_exact_after_wqm: bool) -> None:
        """`require_exact_after_wqm`: irlower guarantees exact mode after the last WQM use; LLVM does not."""
        self._body = body
        self._values_by_name: dict[str, list[Value]] = {}
        for value in body.block_index_by_value:
            self._values_by_name.setdefault(get_base_name(value.op), []).append(value)
        self.in_wqm: set[Value] = set()
        self.blocks_with_helpers: set[int] = set()
        self._may_have_helpers: set[Value] = set()
        wwm_markers = self._get_values_named("amdgcn.wwm", "amdgcn.strict.wwm")
        strict_wqm_markers = self._get_values_named("amdgcn.strict.wqm")
        dual_source_exports = [
            export for export in self._get_values_named("amdgcn.exp") if export.args[0].bits in _DUAL_SOURCE_TARGETS
        ]
        self.in_wwm = _find_strict_region(wwm_markers, self._is_path_dependent)
        self.in_strict_wqm = _find_strict_region(strict_wqm_markers, self._is_path_dependent) | _find_strict_region(
            dual_source_exports,
            lambda value: self._is_path_dependent(value) or get_base_name(value.op) in _SCALAR_RESULT_INTRINSICS,
        )
        self.maybe_in_wwm = _find_strict_region(wwm_markers, lambda _: False)
        self.maybe_in_strict_wqm = _find_strict_region(strict_wqm_markers + dual_source_exports, lambda _: False)
        if body.is_pixel_shader:
            self._propagate_wqm(require_exact_after_wqm)
            if any(map(self._may_use_wqm, self.maybe_in_strict_wqm)):
                self._mark_helpers_possible(
                    strict_wqm_markers + dual_source_exports,
                    self._find_preceding_blocks(strict_wqm_markers + dual_source_exports),
                )
        self._valid_in_strict_lanes: set[Value] = set()
        for block in sorted(body.block_order.rank, key=body.block_order.rank.__getitem__):
            for value in body.blocks[block] if self.in_wwm or self.in_strict_wqm else ():
                if self._is_computed_in_strict_lanes(value):
                    self._valid_in_strict_lanes.add(value)

    def _is_path_dependent(self, value: Value) -> bool:
        """Return True if `value` depends on the lane's control-flow path, which an inactive lane lacks."""
        return value.op == "phi" or value in self._body.loop_live_outs

    def _may_use_wqm(self, value: Value) -> bool:
        """Return True if a compiler may use non-strict WQM to compute `value` in whole quads."""
        is_load = value.op == "load" or "buffer." in value.op or ".image." in value.op
        return is_load or self._is_path_dependent(value)

    def _get_values_named(self, *names: str) -> list[Value]:
        return [value for name in names for value in self._values_by_name.get(name, [])]

    def _propagate_wqm(self, require_exact_after_wqm: bool) -> None:
        """Mark as WQM the transitive operands of derivatives and of helper-lane results, and the
        branches that precede them.
        """
        body = self._body
        samples = [value for value in body.block_index_by_value if has_implicit_derivatives(value)]
        wqm_users = samples + self._get_values_named("amdgcn.wqm")
        results = _find_vgpr_results(self._get_values_named("ret")) if body.has_wqm_outputs else []
        if not wqm_users and not results:
            return
        wqm_users += self._get_values_named("amdgcn.softwqm")
        seeds = [arg for wqm_user in wqm_users for arg in wqm_user.args] + results
        wqm_users += self._get_values_named("ret") if results else []
        preceding_blocks = self._find_preceding_blocks(wqm_users)
        seeds += [body.blocks[block][-1] for block in preceding_blocks if body.blocks[block]]
        self.in_wqm = find_transitive_operands(seeds)

        # LLVM runs it in WQM if the shader uses WQM.
        wqm_users += self._get_values_named(_SET_INACTIVE)
        preceding_blocks = (
            self._find_preceding_blocks(wqm_users) if require_exact_after_wqm else set(body.block_order.rank)
        )
        self._mark_helpers_possible(wqm_users, preceding_blocks)

    def _mark_helpers_possible(self, wqm_users: list[Value], preceding_blocks: set[int]) -> None:
        body = self._body
        self.blocks_with_helpers |= preceding_blocks | {body.block_index_by_value[wqm_user] for wqm_user in wqm_users}
        self._may_have_helpers.update(*[body.blocks[block] for block in preceding_blocks])
        for wqm_user in wqm_users:
            values = body.blocks[body.block_index_by_value[wqm_user]]
            self._may_have_helpers.update(values[: values.index(wqm_user) + 1])

    def _find_preceding_blocks(self, values: list[Value]) -> set[int]:
        predecessors = self._body.block_order.predecessors
        direct_predecessors = [
            block for value in values for block in predecessors[self._body.block_index_by_value[value]]
        ]
        return cfg.find_reachable(predecessors, direct_predecessors)

    def _is_computed_in_strict_lanes(self, value: Value) -> bool:
        if value not in self.in_wwm and value not in self.in_strict_wqm:
            return False
        if value.op == "load":
            return False
        if get_base_name(value.op) in (_SET_INACTIVE, *_LANE_READS):
            return True
        return get_base_name(value.op) in _PARAMETER_LOADS or all(map(self.is_valid_in_strict_lanes, value.args))

    def is_valid_in_strict_lanes(self, value: Value) -> bool:
        """Return True if `value` is also valid in the lanes that a strict mode enables."""
        if value.op == "argument":
            return bool(value.flags & INREG)
        return value in self._valid_in_strict_lanes or value not in self._body.block_index_by_value

    def is_valid_in_whole_quads(self, value: Value) -> bool:
        """Return True if `value` is an LDS parameter or direct load, which writes whole quads."""
        while value.op == "bitcast":
            value = value.args[0]
        return get_base_name(value.op) in _PARAMETER_LOADS

    def get_helper_state(self, value: Value) -> HelperLaneState:
        if value in self.in_wqm:
            return HelperLaneState.ON
        return HelperLaneState.UNSPECIFIED if value in self._may_have_helpers else HelperLaneState.OFF
