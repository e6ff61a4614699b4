"""The register state of a batch of waves.

An unwritten register holds generated bits that differ by lane and by trial. They propagate through
any instruction, so a rerun with those bits inverted shows which result bits are undefined.

Most instructions read a VGPR only in the lanes that last wrote it. So a write is merged with the old
value only when another lane is read, or when the next write covers fewer lanes.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from irlower.mc.operands import EXEC, FIRST_VGPR, SCC
from irlower.sim.emulator.scalar_monitor import ScalarLoadMonitor
from irlower.sim.errors import Violation
from irlower.sim.runtime.environment import ShaderEnvironment
from irlower.sim.runtime.execution_result import ExecutionResult, OutputDword
from irlower.sim.runtime.memory import Memory
from irlower.sim.semantics import ModeRegister
from irlower.sim.semantics.arrays import (
    Array,
    expand_to_quads,
    has_any_lane,
    join_dwords,
    make_constant,
    select_lanes,
    to_lanes,
    to_mask,
)


@dataclass(slots=True)
class _MaskedWrite:
    value: Array
    lanes: Array
    lane_bits: int  # `lanes` of all waves as one integer, for subset tests
    is_flushed: bool  # `value` holds no f32 denormal


def _is_subset(lane_bits: int, other_bits: int) -> bool:
    return lane_bits is other_bits or lane_bits & other_bits == lane_bits


class WaveState:
    def __init__(
        self, environment: ShaderEnvironment, mode: ModeRegister, *, traces_writers: bool, traces_blocks: bool
    ) -> None:
        self.environment = environment
        self.target = environment.target
        self.memory = Memory(environment)
        self.result = ExecutionResult(self.memory)
        self.mode = mode  # shared by all running waves
        self.line = 0  # of the current instruction
        self.running: Array = np.ones((environment.shape[0], 1), bool)  # waves at the current instruction
        self.scratch_size: int | None = None  # bytes per lane
        self.scratch_offset = make_constant(0)  # bytes, per wave
        self.scratch_descriptor_address: Array | None = None  # under PAL
        self.indexing: tuple[Array, frozenset[str]] | None = None  # set by s_set_gpr_idx_on
        self.done_export_counts = np.zeros_like(self.running, np.int64)
        self.mode_at_return = np.full(self.running.shape, -1)  # -1 if no lane has returned
        self.scalar_loads = ScalarLoadMonitor()
        # The waves that have broken each rule. The second kind matters only if a result differs.
        self.violations: dict[Violation, Array] = {}
        self.mismatch_causes: dict[Violation, Array] = {}
        self.traces_blocks = traces_blocks
        self.block_trace: list[tuple[int, Array]] = []  # each executed block, with `running`
        self._all_running = True
        self._registers: dict[int, Array] = {}
        self._masked_writes: dict[int, _MaskedWrite] = {}  # by VGPR; not yet merged into `_registers`
        self._writers: dict[int, Array] | None = {} if traces_writers else None

    def set_running(self, running: Array) -> None:
        if running.tobytes() != self.running.tobytes():
            self.running, self._all_running = running, bool(running.all())
            self._invalidate_exec()

    def _invalidate_exec(self) -> None:
        for name in ("exec", "exec_quads", "_exec_bits", "_exec_quad_bits"):
            vars(self).pop(name, None)

    @cached_property
    def exec(self) -> Array:
        """The enabled lanes of the running waves."""
        return to_lanes(self._read_mask_bits(EXEC) * self.running)

    @cached_property
    def exec_quads(self) -> Array:
        """All lanes of the quads that have an enabled lane."""
        return expand_to_quads(self.exec)

    @cached_property
    def _exec_bits(self) -> int:
        return self._pack_lanes(self.exec)

    @cached_property
    def _exec_quad_bits(self) -> int:
        return self._pack_lanes(self.exec_quads)

    def _pack_lanes(self, lanes: Array) -> int:
        shape = self.environment.shape
        return int.from_bytes(np.packbits(lanes if lanes.shape == shape else np.broadcast_to(lanes, shape)).tobytes())

    def record_violation(self, table: dict[Violation, Array], violation: Violation, lanes: Array) -> None:
        if (waves := has_any_lane(lanes) & self.running).any():
            table[violation] = waves | table.get(violation, False)

    def record_violations(self, violations: Iterable[tuple[Violation, Array]]) -> None:
        for violation, lanes in violations:
            self.record_violation(self.violations, violation, lanes)

    def generate_uninitialized(self, register: int) -> Array:
        if register >= FIRST_VGPR:
            return self.environment.generate_uninitialized_vgpr(register)
        return self.environment.generate_uninitialized(register) & (1 if register == SCC else 0xFFFFFFFF)

    def read_register(self, register: int) -> Array:
        if register not in self._registers:
            self._registers[register] = self.generate_uninitialized(register)
        if register in self._masked_writes:
            write = self._masked_writes.pop(register)
            self._registers[register] = select_lanes(write.lanes, write.value, self._registers[register])
        return self._registers[register]

    def read_enabled_lanes(self, register: int) -> Array:
        """Like `read_register`, but disabled lanes are arbitrary, and a VGPR may have a uniform value's shape."""
        write = self._masked_writes.get(register)
        if write is not None and _is_subset(self._exec_bits, write.lane_bits):
            return write.value
        return self.read_register(register)

    def read_enabled_quads(self, register: int) -> Array:
        """Like `read_enabled_lanes`, for the lanes of `exec_quads`."""
        write = self._masked_writes.get(register)
        if write is not None and _is_subset(self._exec_quad_bits, write.lane_bits):
            return write.value
        return self.read_register(register)

    def is_flushed(self, register: int) -> bool:
        """Return True if the value that was just read from `register` holds no f32 denormal."""
        write = self._masked_writes.get(register)
        return write is not None and write.is_flushed

    def read_pair(self, first: int) -> Array:
        return join_dwords(self.read_register(first), self.read_register(first + 1))

    def _read_mask_bits(self, first: int) -> Array:
        return self.read_register(first) if self.target.wave_size == 32 else self.read_pair(first)

    def read_mask(self, first: int) -> Array:
        return to_lanes(self._read_mask_bits(first))

    def read_with_writer(self, register: int) -> OutputDword:
        writer = self._writers.get(register, 0) if self._writers is not None else 0
        return OutputDword(self.read_register(register), 0, writer)

    def write_register(self, register: int, value: Array, lanes: Array | None = None, is_flushed: bool = False) -> None:
        """Write `value` to `register` in the running waves. A VGPR is masked by `lanes`, or EXEC by default."""
        if register >= FIRST_VGPR:
            lane_mask, lane_bits = (self.exec, self._exec_bits) if lanes is None else (lanes, self._pack_lanes(lanes))
            previous = self._masked_writes.get(register)
            if previous is not None and not _is_subset(previous.lane_bits, lane_bits):
                self.read_register(register)
            dword = value.astype(np.uint32, copy=False)
            self._masked_writes[register] = _MaskedWrite(dword, lane_mask, lane_bits, is_flushed)
        else:
            lane_mask = self.running
            self._registers[register] = (
                value if self._all_running else np.where(lane_mask, value, self.read_register(register))
            )
            if register >> 1 == EXEC >> 1:
                self._invalidate_exec()
        if self._writers is not None:
            self._writers[register] = np.where(lane_mask, self.line, self._writers.get(register, 0))

    def write_pair(self, first: int, value: Array, lanes: Array | None = None) -> None:
        self.write_register(first, value.astype(np.uint32), lanes)
        self.write_register(first + 1, (value >> 32).astype(np.uint32), lanes)

    def write_mask(self, first: int, lanes: Array) -> None:
        (self.write_register if self.target.wave_size == 32 else self.write_pair)(first, to_mask(lanes))

    def write_half(self, register: int, half: Array, is_high: bool, lanes: Array | None = None) -> None:
        preserved = self.read_register(register) & (0xFFFF if is_high else 0xFFFF0000)
        self.write_register(register, preserved | (half.astype(np.uint32) & 0xFFFF) << 16 * is_high, lanes)

    def set_constant(self, register: int, bits: int) -> None:
        self.write_register(register, make_constant(bits))
