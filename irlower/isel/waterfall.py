"""Emits waterfall loops, which iterate over the distinct values of a divergent descriptor."""

from typing import Final, final

from irlower.mir.function import Function, Inst
from irlower.mir.legality import is_same_value
from irlower.mir.operands import OFF, VIRTUAL, Operand
from irlower.target.offsets import is_legal_offset

_REASON: Final = "an operand that must be scalar differs between lanes"
_RELOAD_REASON: Final = "the lanes of this iteration share one index, so the scalar unit can load this"


@final
class WaterfallLoop:
    """The pseudo instructions around one memory instruction, which are appended to `insts`."""

    def __init__(self, function: Function, insts: list[Inst], origin: int) -> None:
        self.function = function
        self.insts = insts
        self.origin = origin
        self.live_operands: list[Operand] = []  # two masks, then whatever else each iteration reads

    def emit_begin(self, srcs: list[Operand], divergent_indices: list[int], table_loads: set[Inst]) -> None:
        """Replace the `srcs` at `divergent_indices` with scalars.

        A descriptor from a table is compared by its address and loaded again by the scalar unit: one or
        two dwords instead of eight, and no wait for a vector load.
        """
        function = self.function
        vectors: list[Operand] = []  # the distinct values to compare
        replacements: list[tuple[int, Inst | None, int]] = []  # index in `srcs`, table load, index in `vectors`
        for index in divergent_indices:
            load = _find_table_load(function, srcs[index], table_loads)
            vector = srcs[index] if load is None else load.srcs[0]
            matches = [i for i, other in enumerate(vectors) if is_same_value(vector, other)]
            replacements.append((index, load, matches[0] if matches else len(vectors)))
            if not matches:
                vectors.append(vector)
        masks = [function.create_temp(function.mask_size, in_vgprs=False) for _ in range(3)]
        scalars = [function.create_temp(vector.size, in_vgprs=False) for vector in vectors]
        self._append_instruction("p_waterfall_begin", masks + scalars, vectors, _REASON)
        self.live_operands = masks[:2] + vectors
        for index, load, vector_index in replacements:
            scalar = scalars[vector_index]
            srcs[index] = scalar if load is None else self._reload_descriptor(load, scalar, srcs[index].size)

    def emit_end(self, access: Inst) -> None:
        access.is_glued = True
        live_operands = self.live_operands + [source for source in access.srcs if source.kind == VIRTUAL]
        self._append_instruction("p_waterfall_end", [], live_operands, _REASON).is_glued = True

    def _reload_descriptor(self, load: Inst, address: Operand, size: int) -> Operand:
        """`address` replaces the VGPR operand of `load`: an offset if `load` has a scalar base, else a pointer."""
        srcs = [address, OFF] if load.srcs[1] is OFF else [load.srcs[1], address]
        descriptor = self.function.create_temp(size, in_vgprs=False)
        reload = self._append_instruction(f"s_load_b{16 * size}", [descriptor], srcs, _RELOAD_REASON)
        reload.set_field("offset", load.get_field("offset"))
        reload.is_glued = True
        self.live_operands += [source for source in srcs if source is not OFF]
        return descriptor

    def _append_instruction(self, name: str, dsts: list[Operand], srcs: list[Operand], reason: str) -> Inst:
        inst = self.function.create_instruction(name, dsts, srcs, self.origin, reason)
        for dst in dsts:
            self.function.definitions[dst.temp] = inst
        self.insts.append(inst)
        return inst


def _find_table_load(function: Function, descriptor: Operand, table_loads: set[Inst]) -> Inst | None:
    """Return the first of the consecutive invariant loads that define `descriptor`, or None."""
    definition = function.definitions.get(descriptor.temp)
    if definition is None or descriptor.offset or descriptor.size not in (8, 16):
        return None
    parts = definition.srcs if definition.op.name == "p_collect" else [descriptor]
    first = function.definitions.get(parts[0].temp)
    if first is None or first not in table_loads:
        return None
    end = first.get_field("offset")
    if not is_legal_offset(function.target, "SMEM", end):
        return None
    for part in parts:
        load = function.definitions.get(part.temp)
        if load is None or load not in table_loads:
            return None
        is_same_entry = all(is_same_value(load.srcs[i], first.srcs[i]) for i in (0, 1))
        if not is_same_entry or load.get_field("offset") + 2 * part.offset != end:
            return None
        end += 2 * part.size
    return first
