"""The outputs of one execution. The interpreter and the emulator each produce one for comparison."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from irlower.sim.runtime.memory import Memory
from irlower.sim.semantics.arrays import Array, expand_to_quads, make_constant
from irlower.target import processors
from irlower.target.subtarget import Target

EXPORT_TARGETS = {
    **{f"mrt{number}": number for number in range(8)},
    "mrtz": 8,
    "null": 9,
    **{f"pos{number}": 12 + number for number in range(5)},
    "prim": 20,
    "dual_src_blend0": 21,
    "dual_src_blend1": 22,
    **{f"param{number}": 32 + number for number in range(32)},
}
_TARGET_NAMES = {number: name for name, number in EXPORT_TARGETS.items()}
FLAGS_CHANNEL = "flags"  # the pseudo-channel that holds an export's done, vm and compr bits
HELPER_LANE_SUFFIX = " of a helper"  # output name suffix for a returned VGPR in helper lanes
DONE, VALID_MASK, COMPRESSED = 1, 2, 4


def get_export_kind(target: int) -> str:
    """Return the ordering class of export `target`. `done` marks the last export of a class."""
    return "pos" if 12 <= target <= 16 else "param" if target >= 32 else "colour"


def is_dealloc_vgprs(message: int, target: Target) -> bool:
    """Return True if `message` is DEALLOC_VGPRS, which reuses GS_DONE's code from gfx11 and is optional."""
    return message == 3 and target.generation >= processors.GFX11


@dataclass
class ShaderOutput:
    """One dword per lane: an export channel, a returned register or a message field."""

    bits: Array
    unknown: Array  # mask of undefined bits
    present: Array  # lanes that wrote the output
    writer: Array  # IR position or assembly line that produced the value

    def get_arrays(self) -> tuple[Array, Array, Array, Array]:
        return self.bits, self.unknown, self.present, self.writer

    @staticmethod
    def create_absent(shape: tuple[int, ...]) -> ShaderOutput:
        return ShaderOutput(*[np.zeros(shape, dtype) for dtype in (np.uint32, np.uint32, bool, np.int64)])


@dataclass(frozen=True)
class OutputDword:
    """A value to record in a `ShaderOutput`."""

    bits: Array
    unknown: Array | int = 0
    writer: Array | int = 0


class ExecutionResult:
    """The outputs of a batch of waves, keyed by names such as `mrt0.x`, `return v0` and `return s1`."""

    def __init__(self, memory: Memory) -> None:
        shape = memory.environment.shape
        self.memory = memory
        self.outputs: dict[str, ShaderOutput] = {}
        self.step_counts = np.zeros(shape[0], np.int64)  # per wave
        self.hit_step_limit = np.zeros(shape[0], bool)  # per wave
        self.ub_lanes = np.zeros(shape, bool)  # lanes that reached undefined behavior
        self.live = np.zeros(shape, bool)  # lanes not killed; set only by the interpreter
        self.live_at_entry = self.live
        # Per wave, the writer of an export that followed the `done` export, or -1.
        self.export_after_done = np.full((shape[0], 1), -1)
        self._is_done: dict[str, Array] = {}  # by kind of export and by wave
        self._counts: dict[str, Array] = {}

    def get_output(self, name: str) -> ShaderOutput:
        return self.outputs.get(name) or ShaderOutput.create_absent(self.ub_lanes.shape)

    def record_output(self, name: str, value: OutputDword, lanes: Array) -> None:
        if name not in self.outputs:
            self.memory.record_usage(self.ub_lanes.size)
            mask = np.broadcast_to(lanes, self.ub_lanes.shape).astype(np.uint32)
            writers = mask * np.asarray(value.writer, np.int64)
            self.outputs[name] = ShaderOutput(mask * value.bits, mask * value.unknown, mask != 0, writers)
            return
        output = self.outputs[name]
        np.copyto(output.bits, value.bits, where=lanes)
        np.copyto(output.unknown, value.unknown, where=lanes)
        np.copyto(output.writer, value.writer, where=lanes)
        output.present |= lanes

    def record_event(self, name: str, parts: dict[str, OutputDword], lanes: Array) -> None:
        """Record a repeatable event in `lanes`. A lane's second occurrence is named `name#2`."""
        count = self._counts[name] = self._counts.get(name, 0) + lanes.astype(np.int32)
        remaining = lanes
        while number := (count * remaining).max():
            prefix, selected = name if number == 1 else f"{name}#{number}", remaining & (count == number)
            for part, value in parts.items():
                self.record_output(f"{prefix}.{part}", value, selected)
            remaining = remaining ^ selected

    def record_export(
        self, target: int, channels: Sequence[OutputDword | None], flags: int, writer: int, lanes: Array
    ) -> None:
        if flags & COMPRESSED:  # a register's two channels are enabled together
            channels = [channels[index] or channels[index ^ 1] for index in range(4)]
        parts = {"xyzw"[index]: value for index, value in enumerate(channels) if value is not None}
        parts[FLAGS_CHANNEL] = OutputDword(make_constant(flags), writer=writer)
        name = _TARGET_NAMES.get(target, f"target{target}")
        self.record_event(name, parts, lanes)
        if name.startswith("dual_src_blend"):  # a pixel's data is spread over two lanes, of which one may be disabled
            for part, value in parts.items():
                output = self.get_output(f"{name}.{part}")
                np.copyto(output.bits, value.bits, where=expand_to_quads(lanes) & ~output.present)

    def track_export_order(self, target: int, flags: int, writer: int, waves: Array) -> None:
        """Record an export that follows `done`, which applies to the whole wave even if EXEC is zero."""
        kind = get_export_kind(target)
        if kind == "param" or target == EXPORT_TARGETS["prim"]:  # `done` does not order these
            return
        is_done = self._is_done.get(kind, np.zeros_like(waves))
        self.export_after_done[waves & is_done] = writer
        self._is_done[kind] = is_done | waves if flags & DONE else is_done

    def record_message(self, code: int, halts: bool, m0: OutputDword, waves: Array) -> None:
        """Record a per-wave message in lane 0 of `waves`."""
        first = np.arange(self.ub_lanes.shape[1]) == 0
        parts = {"code": OutputDword(make_constant(code), 0, m0.writer), "m0": m0}
        self.record_event("message with halt" if halts else "message", parts, waves & first)
