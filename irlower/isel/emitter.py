"""Emits machine instructions, legalizing their operands.

A rule chooses the instruction. An operand is copied here if it is in the wrong register bank,
exceeds the constant bus limit, or is in a high half that the instruction cannot address.
"""

from typing import Final, final

from irlower.errors import UnsupportedError
from irlower.isel.waterfall import WaterfallLoop
from irlower.isel.wqm_analysis import WqmAnalysis
from irlower.mc.inst import DPP8, Dpp
from irlower.mir import legality
from irlower.mir.function import ExecMode, Function, Inst
from irlower.mir.operands import (
    ABS,
    ABSENT,
    CONSTANT,
    M0,
    OFF,
    UNDEFINED,
    VCC,
    VIRTUAL,
    Operand,
    Temp,
    get_physical,
    make_constant,
    make_undefined,
    make_virtual,
)
from irlower.target import instructions as isa
from irlower.target.instructions import OpcodeInfo, OperandSlot

# Modifiers are passed at the end of a rule's operand list, as operands of these kinds.
_NUMBER_MODIFIER: Final = 100
_OPERAND_MODIFIER: Final = 101  # names the operand after it
ROUND_16_MASK: Final = 0x0C  # MODE's rounding for f16 and f64; both bits set is toward zero
_MAX_HOISTED_COPIES: Final = 16
_IMPLICIT_VCC_READERS: Final = frozenset(["v_div_fmas_f32", "v_div_fmas_f64"])
_DATA_OPERAND_INDEX: Final = {"MUBUF": 3, "MIMG": 2}


def make_number_modifier(name: str, value: int) -> Operand:
    modifier = Operand(_NUMBER_MODIFIER, 0, 0)
    modifier.name, modifier.value = name, value
    return modifier


def make_operand_modifier(name: str) -> Operand:
    modifier = Operand(_OPERAND_MODIFIER, 0, 0)
    modifier.name = name
    return modifier


@final
class CopyCache:
    """An insertion point for copies of scalars and constants, and the copies emitted there."""

    def __init__(self, insts: list[Inst], defined_temp_count: int) -> None:
        self.insts = insts
        self.defined_temp_count = defined_temp_count  # temps numbered below this are available here
        self.entries: dict[tuple[int, int, int, bool], Operand] = {}


@final
class Emitter:
    """Appends to `insts`. `origin`, `reason` and `result_bits` describe the node being selected."""

    def __init__(self, function: Function) -> None:
        self.function = function
        self.target = function.target
        self.ops = function.ops
        self.wqm = WqmAnalysis(function)
        self.insts: list[Inst] = []
        self.copy_cache = CopyCache(self.insts, 0)
        self.preheader_cache: CopyCache | None = None  # the preheader of the innermost loop
        self.preheaders: dict[int, list[Inst]] = {}  # by the index of the loop's header
        self.origin = -1
        self.reason = ""
        self.rule = ""
        self.result_bits = 0  # used where the opcode has no fixed result size
        self.is_convergent = False
        self.is_result_used = True
        self.has_side_effects = False
        self.has_wqm_outputs = False  # the epilog reads the results in helper lanes too
        self.uniform_vgprs: set[Operand] = set()
        self.table_loads: set[Inst] = set()  # invariant global loads in this block
        self.m0_users: list[tuple[Inst, Operand]] = []
        self.has_16_bit_registers = self.target.has_feature("keeps_other_half")
        self._lane_in_m0 = OFF
        self._copy_to_vcc: Inst | None = None
        self._compare_by_mask: dict[Temp, Inst] = {}  # for masks that are copies of SCC

    def set_reason(self, reason: str, *, rule: str = "") -> None:
        self.reason = reason
        self.rule = rule

    def set_insertion_point(self, insts: list[Inst]) -> None:
        self.insts = self.wqm.insts = insts
        self.copy_cache = CopyCache(insts, 0)
        self.table_loads.clear()

    def append_instruction(self, name: str, dsts: list[Operand], srcs: list[Operand], reason: str) -> Inst:
        """Append the instruction `name` without legalizing its operands."""
        inst = Inst(self.ops.get_op(name), dsts, srcs, self.origin, reason)
        for dst in dsts:
            if dst.kind == VIRTUAL:
                self.function.definitions[dst.temp] = inst
        self.insts.append(inst)
        return inst

    def emit_alu(self, name: str, srcs: list[Operand]) -> Inst:
        op = self.ops.get_op(name)
        if not _are_plain_vgprs(op, srcs):
            self._legalize_alu(op, srcs, clamp=False)
        return self._append_with_results(op, srcs)

    def emit_instruction(self, name: str, operands: list[Operand]) -> Inst:
        """Legalize and append the instruction `name`. `operands` may include modifiers."""
        op = self.ops.get_op(name)
        srcs: list[Operand] = []
        number_modifiers: dict[str, int] = {}
        operand_modifiers: dict[str, Operand] = {}
        pending_name = ""
        for operand in operands:
            if operand.kind == _NUMBER_MODIFIER:
                number_modifiers[operand.name] = operand.value
            elif operand.kind == _OPERAND_MODIFIER:
                pending_name = operand.name
            elif pending_name:
                operand_modifiers[pending_name], pending_name = operand, ""
            else:
                srcs.append(operand)
        if "dpp" in number_modifiers or "dpp8" in number_modifiers:
            srcs[0] = self.ensure_vgprs(srcs[0])
            srcs[:] = [self.ensure_low_half(source) for source in srcs]
        old = self.ensure_vgprs(operand_modifiers["old"]) if "old" in operand_modifiers else OFF
        m0 = self.ensure_sgprs(operand_modifiers["m0"], may_be_constant=True) if "m0" in operand_modifiers else OFF
        if op.unit == isa.SALU or op.unit == isa.VALU:
            self._legalize_alu(
                op, srcs, clamp=bool(number_modifiers.get("clamp", 0) or number_modifiers.get("omod", 0))
            )
            inst = self._append_with_results(op, srcs)
        elif op.unit == isa.PSEUDO:
            inst = self._append_with_results(op, srcs)
            self.wqm.record_pseudo(inst)
        else:
            inst = self._emit_memory_instruction(op, srcs, number_modifiers)
        if old is not OFF:
            inst.tied = len(srcs)
            srcs.append(old)
        if m0 is not OFF:
            self.m0_users.append((inst, m0))
        self._apply_modifiers(inst, number_modifiers)
        return inst

    def _apply_modifiers(self, inst: Inst, number_modifiers: dict[str, int]) -> None:
        names = inst.op.field_names
        if names:
            inst.fields = [number_modifiers.get(names[i], inst.fields[i]) for i in range(len(names))]
        if inst.op.unit != isa.VALU and "late_kill" not in number_modifiers:
            return
        inst.clamp = bool(number_modifiers.get("clamp", 0))
        inst.omod = number_modifiers.get("omod", 0) & 3
        inst.late_kill |= number_modifiers.get("late_kill", 0)
        if "dpp" in number_modifiers or "dpp8" in number_modifiers:
            inst.dpp = Dpp(
                number_modifiers["dpp"] if "dpp" in number_modifiers else number_modifiers["dpp8"] & (DPP8 - 1) | DPP8,
                number_modifiers.get("row_mask", 0xF) & 0xF,
                number_modifiers.get("bank_mask", 0xF) & 0xF,
                bool(number_modifiers.get("bound_ctrl", 0)),
                bool(number_modifiers.get("fi", 0)),
            )
            legality.restrict_to_low_halves(inst)  # with DPP, op_sel must not mix halves
            inst.is_convergent = not inst.dpp.fetch_inactive
            if inst.dpp.fetch_inactive:
                self.wqm.require_quads(inst.srcs[0])
        if "keep_denormals" in number_modifiers:
            inst.float_mode |= 0x30 << 8 | 0x30
        if "round32" in number_modifiers:
            inst.float_mode |= 0x03 << 8 | number_modifiers["round32"] & 3
        if "round16" in number_modifiers:
            rounding = (number_modifiers["round16"] & 3) << 2
            is_default = rounding == self.function.info.float_mode & ROUND_16_MASK == ROUND_16_MASK
            inst.float_mode &= ~(ROUND_16_MASK << 8)
            inst.float_mode |= 0 if is_default else ROUND_16_MASK << 8 | rounding
        if "in_all_lanes" in number_modifiers:
            self.wqm.set_whole_wave_mode(inst)

    def _append_with_results(self, op: OpcodeInfo, srcs: list[Operand]) -> Inst:
        function = self.function
        inst = Inst(op, [], srcs, self.origin, self.reason)
        inst.rule = self.rule
        inst.is_convergent = self.is_convergent
        if op.traits & isa.READS_MODE_F16_F64 and function.info.float_mode & ROUND_16_MASK:
            inst.float_mode = 0 if op.name == "v_cvt_pk_rtz_f16_f32" else ROUND_16_MASK << 8  # round to nearest
        if self._copy_to_vcc is not None:
            inst.is_glued, inst.cause, self._copy_to_vcc = True, self._copy_to_vcc, None
        for slot in op.results:
            size = slot.size or (self.result_bits + 31) // 32 * 2
            if slot.type == "mask" or (self.result_bits == 1 and slot.allowed_kinds == isa.SGPR):
                dst = function.create_mask()
            elif size == 1 and self.has_16_bit_registers and op.format != "VINTRP16":
                dst = function.create_temp(1, in_vgprs=True)
                dst.temp.is_low_half_only = not legality.can_access_high_half(op)
            else:
                dst = function.create_temp(max(size, 2), in_vgprs=slot.allowed_kinds == isa.VGPR)
            self.function.definitions[dst.temp] = inst
            inst.dsts.append(dst)
        self.insts.append(inst)
        if self._lane_in_m0 is not OFF:
            self.m0_users.append((inst, self._lane_in_m0))
            self._lane_in_m0 = OFF
        for index in op.quad_sources:
            self.wqm.require_quads(srcs[index])
        if op.unit == isa.LDSDIR:  # it writes every lane of a quad in which any is enabled
            inst.dsts[0].temp.whole_wave = True
        return inst

    def _legalize_alu(self, op: OpcodeInfo, srcs: list[Operand], clamp: bool) -> None:
        slots = op.sources
        for index in range(len(srcs)):
            source = srcs[index]
            slot = slots[index]
            if source.size != slot.size or source.size == 1 or source.kind == UNDEFINED:
                srcs[index] = self._legalize_operand_size(source, slot, op)
            if source.mods and not _accepts_modifiers(op, slot, source):
                raise UnsupportedError(f"{self.reason} gives {op.name} a modifier that it lacks", self.origin)
        if op.name in _IMPLICIT_VCC_READERS:
            vcc = get_physical(VCC, self.function.mask_size)
            self.function.info.uses_vcc = True
            flag, srcs[3] = srcs[3], vcc
            self.legalize_operands(op, srcs, clamp)
            reason = f"{op.name} reads this flag from VCC"
            self._copy_to_vcc = self.append_instruction("p_copy", [vcc], [flag], reason)
        else:
            self.legalize_operands(op, srcs, clamp)

    def legalize_operands(self, op: OpcodeInfo, srcs: list[Operand], clamp: bool) -> None:
        for _ in range(2 * len(srcs) + 1):
            index = legality.find_illegal_operand(op, srcs, clamp, self.target)
            if index == legality.ALL_LEGAL:
                return
            source, slot = srcs[index], op.sources[index]
            if slot.allowed_kinds & isa.VGPR:
                srcs[index] = self._copy_to_cheapest_bank(op, srcs, clamp, index)
            elif source.in_vgprs or source.kind == CONSTANT:
                srcs[index] = self.ensure_sgprs(source)
            else:  # v_writelane's lane index: M0 does not use the constant bus
                srcs[index] = get_physical(M0, 2)
                self._lane_in_m0 = source
        raise UnsupportedError(f"{self.reason} gives {op.name} operands that it cannot take", self.origin)

    def _copy_to_cheapest_bank(self, op: OpcodeInfo, srcs: list[Operand], clamp: bool, index: int) -> Operand:
        """Copy `srcs[index]` to a VGPR, or to an SGPR if it is a constant and the constant bus allows."""
        source = srcs[index]
        if source.kind == CONSTANT and op.sources[index].allowed_kinds & isa.SGPR:
            srcs[index] = get_physical(0, max(source.size, 2)).get_subregister(0, source.size)
            if legality.find_illegal_operand(op, srcs, clamp, self.target) == legality.ALL_LEGAL:
                return self.ensure_sgprs(source)
        return self.ensure_vgprs(source)

    def _legalize_operand_size(self, source: Operand, slot: OperandSlot, op: OpcodeInfo) -> Operand:
        """Resize `source` for `slot`, moving a 16-bit value to a low half if `op` requires it."""
        is_sized_by_operand = slot.is_packed or slot.type == "mix"
        if source.kind == UNDEFINED:
            if not slot.allowed_kinds & isa.INLINE:
                return self.ensure_vgprs(source) if slot.allowed_kinds & isa.VGPR else self.ensure_sgprs(source)
            return make_constant(0, source.size if is_sized_by_operand else slot.size)
        if source.kind == CONSTANT:
            return source if is_sized_by_operand else make_constant(source.value, slot.size)
        if source.size != 1 or ((is_sized_by_operand or slot.size == 1) and legality.can_access_high_half(op)):
            return source
        return self.ensure_low_half(source)

    def ensure_low_half(self, source: Operand) -> Operand:
        if source.kind != VIRTUAL or source.size != 1:
            return source
        if not source.offset & 1:
            source.temp.is_low_half_only = source.temp.size == 1
            return source
        key = (source.temp.number, source.offset, 0, True)
        low = self.copy_cache.entries.get(key)
        if low is None:
            dword = make_virtual(source.temp, source.offset - 1, 2, 0)
            low = self.copy_cache.entries[key] = self.function.create_temp(2, in_vgprs=source.in_vgprs)
            reason = "its user cannot address a high half"
            if source.in_vgprs:
                self.append_instruction("v_lshrrev_b32", [low], [make_constant(16, 2), dword], reason)
            else:
                self.append_instruction("s_lshr_b32", [low], [dword, make_constant(16, 2)], reason)
        return low.get_subregister(0, 1).replace_mods(source.mods)

    def widen_to_dword(self, source: Operand) -> Operand:
        """Return a 16-bit `source` in the low half of a dword, with undefined high bits."""
        if source.size != 1:
            return source
        if source.kind != VIRTUAL:
            return make_constant(source.value, 2) if source.kind == CONSTANT else make_undefined(2)
        if source.temp.size == 1:
            return self.create_vector([source, make_undefined(1)])
        low = self.ensure_low_half(source)
        return make_virtual(low.temp, low.offset, 2, 0)

    def ensure_vgprs(self, source: Operand) -> Operand:
        return source if source.in_vgprs or source.kind == ABSENT else self._get_or_emit_copy(source, to_vgprs=True)

    def ensure_sgprs(self, source: Operand, *, may_be_constant: bool = False) -> Operand:
        """Return `source` in aligned SGPRs. A VGPR is read from the first active lane."""
        if source.kind == ABSENT or (may_be_constant and source.kind == CONSTANT):
            return source
        if source.kind == CONSTANT or source.kind == UNDEFINED or source.in_vgprs:
            return self._get_or_emit_copy(source, to_vgprs=False)
        is_aligned = source.size <= 2 or not source.offset % min(source.size, 8)
        return source if is_aligned else self._get_or_emit_copy(source, to_vgprs=False)

    def _get_or_emit_copy(self, source: Operand, to_vgprs: bool) -> Operand:
        if source.size == 1:
            vector = self.widen_to_dword(source.replace_mods(0))
            return self._get_or_emit_copy(vector, to_vgprs).get_subregister(0, 1).replace_mods(source.mods)
        if source.mods:
            return self._get_or_emit_copy(source.replace_mods(0), to_vgprs).replace_mods(source.mods)
        if source.kind == UNDEFINED:
            return self.append_instruction(
                "p_undef", [self.function.create_temp(source.size, in_vgprs=to_vgprs)], [], "the value is undefined"
            ).result
        key = (source.temp.number, source.offset + source.value + source.register, source.size, to_vgprs)
        cache = self.copy_cache
        preheader_cache = self.preheader_cache
        is_invariant = source.kind == CONSTANT or (source.kind == VIRTUAL and not source.in_vgprs)
        if preheader_cache is not None and is_invariant and source.temp.number < preheader_cache.defined_temp_count:
            cache = (
                preheader_cache
                if key in preheader_cache.entries or len(preheader_cache.entries) < _MAX_HOISTED_COPIES
                else cache
            )
        copy = cache.entries.get(key)
        if copy is None:
            saved_insts, self.insts = self.insts, cache.insts
            copy = self._emit_copy(source, to_vgprs)
            self.insts = saved_insts
            if source.kind == CONSTANT or source.kind == VIRTUAL:
                cache.entries[key] = copy
        return copy

    def _emit_copy(self, source: Operand, to_vgprs: bool) -> Operand:
        if source.size > 2:
            dwords = [self.extract_subregister(source, offset, 2) for offset in range(0, source.size, 2)]
            if not to_vgprs:
                dwords = [
                    self._get_or_emit_copy(dword, to_vgprs=False) if dword.in_vgprs else dword for dword in dwords
                ]
            copy = self.function.create_temp(source.size, in_vgprs=to_vgprs)
            bank = "VGPRs" if to_vgprs else "aligned SGPRs"
            return self.append_instruction("p_collect", [copy], dwords, f"its user needs it in {bank}").result
        copy = self.function.create_temp(2, in_vgprs=to_vgprs)
        if to_vgprs:
            self.append_instruction("v_mov_b32", [copy], [source], "its user needs it in a VGPR")
        else:
            name = "v_readfirstlane_b32" if source.in_vgprs else "s_mov_b32"
            self.append_instruction(name, [copy], [source], "its user needs it in an SGPR")
        return copy

    def create_vector(self, parts: list[Operand]) -> Operand:
        """Return `parts` in consecutive registers: VGPRs if any part is in one."""
        first = parts[0]
        size = 0
        in_vgprs = False
        is_contiguous = first.kind == VIRTUAL
        for part in parts:
            is_contiguous = is_contiguous and part.temp is first.temp and part.offset == first.offset + size
            in_vgprs = in_vgprs or part.in_vgprs or part.size == 1
            size += part.size
        if is_contiguous and not first.offset & 1:
            return make_virtual(first.temp, first.offset, size, 0)
        if size <= 4 and all(part.kind == CONSTANT for part in parts):
            return make_constant(first.value | parts[-1].value << 16 * first.size, size)
        vector = self.function.create_temp(size, in_vgprs=in_vgprs)
        return self.append_instruction(
            "p_collect", [vector], parts, "the parts must be in consecutive registers"
        ).result

    def extract_subregister(self, vector: Operand, offset: int, size: int) -> Operand:
        """Return `size` 16-bit units of `vector` at `offset`, looking through `p_collect`."""
        definition = self.function.definitions.get(vector.temp)
        if definition is not None and definition.op.name == "p_collect":
            start = vector.offset + offset
            for source in definition.srcs:
                if start >= 0 and start + size <= source.size:
                    return self.extract_subregister(source, start, size)
                start -= source.size
        return vector.get_subregister(offset, size)

    def copy_to_scc(self, mask: Operand) -> Inst:
        """Set SCC from the uniform `mask`. SCC is never kept live, so its compare is rematerialized."""
        compare = self._compare_by_mask.get(mask.temp)
        if compare is not None:
            inst = self.append_instruction(compare.op.name, [], compare.srcs.copy(), self.reason)
        else:
            srcs = [make_constant(0, mask.size) if mask.kind == UNDEFINED else mask, self.function.exec]
            inst = self.append_instruction("s_and_mask", [self.function.create_mask()], srcs, self.reason)
        inst.rule = self.rule
        return inst

    def glue_scc_writer(self, writer: Inst, reader: Inst) -> Inst:
        """Move `writer`, which sets SCC, directly before `reader`, the last instruction."""
        insts = self.insts
        end = len(insts) - 1
        while insts[end - 1] is not writer:
            end -= 1
        start = end - 1
        while insts[start].is_glued:
            start -= 1
        insts[start:] = insts[end:-1] + insts[start:end] + [reader]
        reader.is_glued = True
        srcs = reader.srcs
        if writer.op.format == "SOPC" and reader.result.temp.is_mask and srcs[0].kind == CONSTANT:
            if srcs[0].value and srcs[1].kind == CONSTANT and not srcs[1].value:
                self._compare_by_mask[reader.result.temp] = writer
        return reader

    def _emit_memory_instruction(self, op: OpcodeInfo, srcs: list[Operand], number_modifiers: dict[str, int]) -> Inst:
        divergent_indices = []
        for index in range(len(srcs)):
            source = srcs[index]
            accepts = op.sources[index].allowed_kinds if index < len(op.sources) else isa.VGPR
            if accepts & isa.VGPR:
                srcs[index] = self.ensure_low_half(self.ensure_vgprs(source))
            elif source.in_vgprs and op.unit != isa.SMEM and source not in self.uniform_vgprs:
                divergent_indices.append(index)
            elif not self._may_be_inline(op, index, source):
                srcs[index] = self.ensure_sgprs(source)
        data_index = _DATA_OPERAND_INDEX.get(op.format, -1)
        has_status = bool(number_modifiers.get("tfe", 0) or number_modifiers.get("lwe", 0))
        if has_status:  # a failed access writes only the status, so zero-initialize the data
            srcs[data_index] = self.ensure_vgprs(self.create_vector([make_constant(0, 2)] * (self.result_bits // 32)))
        if op.traits & isa.DERIVATIVES:
            for address in srcs[3:]:
                self.wqm.require_wqm(address)
        first_new_index = len(self.insts)
        waterfall = WaterfallLoop(self.function, self.insts, self.origin) if divergent_indices else None
        if waterfall is not None:
            waterfall.emit_begin(srcs, divergent_indices, self.table_loads)
        inst = self._append_with_results(op, srcs)
        inst.is_volatile = self.has_side_effects and not op.traits & isa.SIDE_EFFECTS
        if op.traits & isa.ATOMIC and op.unit == isa.VMEM and not self.is_result_used:
            inst.dsts = []
        if data_index >= 0 and inst.dsts and (has_status or op.traits & isa.ATOMIC):
            inst.tied = data_index
        if waterfall is not None:
            waterfall.emit_end(inst)
        is_private = op.format == "SCRATCH" or self.function.frame.scratch_descriptor in srcs
        if op.unit == isa.EXPORT or (op.traits & isa.STORES and not is_private):
            for new_inst in self.insts[first_new_index:]:  # helper lanes must have no side effects
                new_inst.mode = ExecMode.EXACT
        if op.unit == isa.EXPORT and number_modifiers.get("target", 0) in (21, 22):
            for source in srcs:  # dual-source blending swaps these between adjacent lanes
                self.wqm.require_quads(source)
        if op.unit == isa.DS and not op.traits & isa.CROSS_LANE and self.target.has_feature("lds_limit_in_m0"):
            self.m0_users.append((inst, make_constant(-1, 2)))
        return inst

    def _may_be_inline(self, op: OpcodeInfo, index: int, source: Operand) -> bool:
        slot = op.sources[index]
        if source.kind != CONSTANT or not legality.classify_operand(source, slot, self.target) & slot.allowed_kinds:
            return False
        return op.format != "MUBUF" or not source.value or self.target.has_feature("buffer_constant_soffset")


def _are_plain_vgprs(op: OpcodeInfo, srcs: list[Operand]) -> bool:
    """Whether each of `srcs` is a whole VGPR that its slot takes. That common case needs no legalization."""
    for index in range(len(srcs)):
        source, slot = srcs[index], op.sources[index]
        if (
            not source.in_vgprs
            or source.mods
            or source.size != 2
            or slot.size != 2
            or not slot.allowed_kinds & isa.VGPR
        ):
            return False
    return True


def _accepts_modifiers(op: OpcodeInfo, slot: OperandSlot, source: Operand) -> bool:
    if op.unit != isa.VALU or not (slot.has_modifiers or slot.is_packed or op.name == "v_mov_b32"):
        return False
    lacks_abs = op.format == "VINTERP" or len(op.results) == 2 or op.name.startswith(("v_pk", "v_dot"))
    return not (source.mods & ABS and lacks_abs)
