"""Allocation preferences (affinities, coalescing chains, bank conflicts), computed before allocation."""

from typing import Final, final

from irlower.mir.function import Block, Function, Inst
from irlower.mir.operands import FIRST_VGPR, NO_TEMP, VIRTUAL, Operand, Temp
from irlower.mir.vopd import BANK_MASK, get_bank_mask, supports_vopd
from irlower.passes.liveness import Liveness
from irlower.passes.parity import ParityClasses
from irlower.passes.schedule.pairing import VopdComponent, has_dual_form, plan_pair
from irlower.target import instructions as isa


@final
class BankConflict:
    """A value that should be in another bank."""

    def __init__(self, temp: Temp, offset: int) -> None:
        self.temp = temp
        self.offset = offset


NO_BANK_CONFLICTS: Final[list[BankConflict]] = []
_MAX_BANK_CONFLICTS: Final = 8  # per temp; the latest ones are kept


@final
class AllocationPreference:
    """The preferences of one temp. `live_start` and `live_end` are instruction indices in the function."""

    def __init__(self, temp: Temp, live_start: int) -> None:
        self.size = temp.size
        self.live_start = live_start
        self.live_end = live_start  # for a chain root, the end of the entire chain
        self.group: AffinityGroup | None = None
        self.offset = 0  # within `group`
        self.is_group_tuple = False  # the tuple that the group's members form
        self.reused_input: Temp | None = None  # an accumulator killed by this definition
        # The root of an accumulator chain determines the register of the chain, so it collects the
        # chain's preferences. An element of a loaded tuple has the tuple as its root, at
        # `root_offset`.
        self.chain_root = temp
        self.root_offset = 0
        self.bank_conflicts = NO_BANK_CONFLICTS
        self.prefers_vcc = False
        self.is_read_by_valu = False
        self.is_in_clause = False  # defined by a load that is adjacent to another load


@final
class AffinityGroup:
    """Temps that should be assigned at fixed offsets from `base_unit`."""

    def __init__(self, size: int, base_unit: int) -> None:
        self.size = size
        self.base_unit = base_unit
        self.members: list[AllocationPreference] = []  # the unassigned ones, by descending `live_start`


@final
class PreferenceAnalysis:
    def __init__(self, function: Function, liveness: Liveness) -> None:
        self._function = function
        self.parities = ParityClasses(function) if supports_vopd(function.target) else None
        self._default = AllocationPreference(NO_TEMP, 0)
        self._preferences = [self._default] * len(function.temps)
        self._groups: list[AffinityGroup] = []
        self.peak_vgprs = 0
        self._position = 0
        for block in function.blocks:
            self._analyze_block(block, liveness)
        self._relate_accumulators(function)
        for block in reversed(function.blocks):
            phis = block.get_phis()
            if not phis:
                continue
            interfering_sources = _find_interfering_sources(phis, liveness.blocks[block.index].live_in)
            for phi in reversed(phis):
                self._add_phi_affinity(phi, interfering_sources)
        for group in self._groups:
            if len(group.members) > 1:
                group.members.sort(key=_get_live_start, reverse=True)

    def get_preference(self, temp: Temp) -> AllocationPreference:
        return self._preferences[temp.number] if temp.number < len(self._preferences) else self._default

    def _relate_accumulators(self, function: Function) -> None:
        """An unpaired fma should also become an fmac, if the pairs leave its parity free."""
        parities = self.parities
        if parities is None:
            return
        for temp in function.temps:
            addend = self._preferences[temp.number].reused_input
            if addend is not None and temp.in_vgprs:
                parities.merge_classes(temp, addend, 0, is_for_pair=False)

    def _analyze_block(self, block: Block, liveness: Liveness) -> None:
        live_in, live_out = liveness.blocks[block.index].live_in, liveness.blocks[block.index].live_out
        _count_uses(block, live_in, live_out)
        live_units = sum(temp.size for temp in live_in if temp.in_vgprs)
        previous: Inst | None = None
        last_non_pseudo: Inst | None = None
        for inst in block.insts:
            live_units += self._analyze_operands(inst)
            self.peak_vgprs = max(self.peak_vgprs, (live_units + 1) >> 1)
            if inst.op.unit == isa.PSEUDO:
                self._analyze_pseudo(inst)
                for result in inst.dsts:
                    live_units -= result.size if result.in_vgprs and not result.temp.remaining_uses else 0
            elif inst.op.traits & isa.IMAGE and len(inst.srcs) > 4:
                addresses = inst.srcs[3:]
                self._add_vector_affinity(addresses, AffinityGroup(sum(address.size for address in addresses), -1))
            elif previous is not None and previous.is_vopd_candidate and inst.op.unit == isa.VALU:
                self._add_bank_conflicts(previous, inst)
            if inst.op.unit == isa.VMEM or inst.op.unit == isa.SMEM:
                if last_non_pseudo is not None and last_non_pseudo.op.unit == inst.op.unit:
                    for result in inst.dsts + last_non_pseudo.dsts:
                        self._preferences[result.temp.number].is_in_clause = True
            previous = inst
            last_non_pseudo = last_non_pseudo if inst.op.unit == isa.PSEUDO else inst
            self._position += 1
        for temp in live_out:
            self._extend_live_range(temp)

    def _analyze_operands(self, inst: Inst) -> int:
        """Record the operands of `inst`. Return the change in VGPR pressure, in 16-bit units."""
        preferences = self._preferences
        op = inst.op
        pressure_delta = 0
        for source in inst.srcs:
            if source.kind == VIRTUAL and not op.traits & isa.PHI:
                temp = source.temp
                preference = self._extend_live_range(temp)
                temp.remaining_uses -= 1
                if temp.in_vgprs:
                    pressure_delta -= 0 if temp.remaining_uses else temp.size
                elif op.unit == isa.VALU:
                    preference.is_read_by_valu = True
                    preference.prefers_vcc = preference.prefers_vcc or (temp.is_mask and not temp.is_nonlocal)
        for result in inst.dsts:
            temp = result.temp
            if result.kind == VIRTUAL and preferences[temp.number] is self._default:
                preference = preferences[temp.number] = AllocationPreference(temp, self._position)
                preference.prefers_vcc = temp.is_mask and not temp.is_nonlocal and op.unit == isa.VALU
                pressure_delta += temp.size if temp.in_vgprs else 0
        if inst.tied >= 0 and inst.dsts:
            self._link_reused_input(inst.dsts[0].temp, inst.srcs[inst.tied])
        elif op.multiply_add_names and self._function.ops.find_op(op.multiply_add_names[0]) is not None:
            if not (inst.srcs[0].mods or inst.srcs[1].mods or inst.srcs[2].mods or inst.has_result_modifier):
                self._link_reused_input(inst.dsts[0].temp, inst.srcs[2])
        return pressure_delta

    def _extend_live_range(self, temp: Temp) -> AllocationPreference:
        preference = self._preferences[temp.number]
        preference.live_end = self._position
        if preference.chain_root is not temp:
            self._preferences[preference.chain_root.number].live_end = self._position
        return preference

    def _link_reused_input(self, result_temp: Temp, source: Operand) -> None:
        temp = source.temp
        if (
            source.kind == VIRTUAL
            and not temp.remaining_uses
            and temp.size == result_temp.size
            and temp.in_vgprs == result_temp.in_vgprs
        ):
            preference, source_preference = self._preferences[result_temp.number], self._preferences[temp.number]
            preference.reused_input = temp
            preference.chain_root = source_preference.chain_root
            preference.root_offset = source_preference.root_offset

    def _analyze_pseudo(self, inst: Inst) -> None:
        name = inst.op.name
        if name == "p_copy" or (name == "p_split" and len(inst.dsts) == 1):
            for index, result in enumerate(inst.dsts):
                if result.kind == VIRTUAL:
                    self._link_reused_input(result.temp, inst.srcs[index])
        elif name == "p_split":
            offset = inst.srcs[0].offset
            for part in inst.dsts:
                preference = self._preferences[part.temp.number]
                preference.chain_root, preference.root_offset = inst.srcs[0].temp, offset
                offset += part.size
        elif name == "p_collect":
            group = AffinityGroup(inst.result.size, -1)
            self._add_vector_affinity(inst.srcs, group, in_vgprs=inst.result.in_vgprs)
            self._add_to_group(self._preferences[inst.result.temp.number], group, 0)
            self._preferences[inst.result.temp.number].is_group_tuple = True
        elif name == "p_return":
            sgpr_count = inst.get_field("sgprs")
            self._add_vector_affinity(inst.srcs[:sgpr_count], AffinityGroup(2 * sgpr_count, 0), in_vgprs=False)
            self._add_vector_affinity(inst.srcs[sgpr_count:], AffinityGroup(2 * len(inst.srcs), 2 * FIRST_VGPR))

    def _add_vector_affinity(self, parts: list[Operand], group: AffinityGroup, *, in_vgprs: bool = True) -> None:
        self._groups.append(group)
        offset = 0
        for part in parts:
            if part.kind == VIRTUAL and part.in_vgprs == in_vgprs and part.size == part.temp.size:
                self._add_to_group(self._preferences[part.temp.number], group, offset)
            offset += part.size

    def _add_to_group(self, preference: AllocationPreference, group: AffinityGroup, offset: int) -> None:
        """Add `preference` and its reused inputs to `group`. A temp stays in the first group that it joins."""
        while preference.group is None:
            preference.group, preference.offset = group, offset
            if preference.reused_input is None:
                group.members.append(preference)
                return
            preference = self._preferences[preference.reused_input.number]

    def _add_phi_affinity(self, phi: Inst, interfering_sources: set[Temp]) -> None:
        result = phi.result
        preferences = [self._preferences[result.temp.number]]
        for source in phi.srcs:
            if source.kind == VIRTUAL and source.in_vgprs == result.in_vgprs and source.temp.size == result.size:
                if source.temp not in interfering_sources:
                    preferences.append(self._preferences[source.temp.number])
        # An element of a loaded tuple is not assigned separately, so the tuple joins the group instead.
        members = [(preference, 0) for preference in preferences]
        for preference in preferences:
            if preference.chain_root.size > preference.size and preference.chain_root.in_vgprs == result.in_vgprs:
                members.append((self._preferences[preference.chain_root.number], preference.root_offset))
        group, offset = AffinityGroup(members[-1][0].size, -1), members[-1][1]
        for preference, member_offset in members:
            if preference.group is not None:
                group, offset = preference.group, preference.offset + member_offset
                break
        else:
            self._groups.append(group)
        for preference, member_offset in members:
            self._add_to_group(preference, group, offset - member_offset)

    def _add_bank_conflicts(self, first: Inst, second: Inst) -> None:
        function, parities = self._function, self.parities
        if parities is None or not (has_dual_form(first) and has_dual_form(second)):
            return
        x_inst = VopdComponent(function, first, self.get_preference(first.result.temp).reused_input is not None)
        y_inst = VopdComponent(function, second, self.get_preference(second.result.temp).reused_input is not None)
        if plan_pair(function, x_inst, y_inst, parities):
            for index in range(min(len(x_inst.sources), len(y_inst.sources))):
                a, b = x_inst.sources[index], y_inst.sources[index]
                if a.in_vgprs and b.in_vgprs:
                    if get_bank_mask(x_inst.op, y_inst.op, index, function.target) == BANK_MASK:
                        self._add_bank_conflict(a, b)

    def _add_bank_conflict(self, a: Operand, b: Operand) -> None:
        first, second = self._preferences[a.temp.number], self._preferences[b.temp.number]
        distance = second.root_offset + b.offset - first.root_offset - a.offset
        if (
            self._preferences[first.chain_root.number].live_start
            > self._preferences[second.chain_root.number].live_start
        ):
            later_temp, conflict = first.chain_root, BankConflict(second.chain_root, distance)
        else:
            later_temp, conflict = second.chain_root, BankConflict(first.chain_root, -distance)
        preference = self._preferences[later_temp.number]
        if not preference.bank_conflicts:
            preference.bank_conflicts = [conflict]
            return
        preference.bank_conflicts.append(conflict)
        if len(preference.bank_conflicts) > _MAX_BANK_CONFLICTS:
            preference.bank_conflicts.pop(0)


def _count_uses(block: Block, live_in: list[Temp], live_out: list[Temp]) -> None:
    for temp in live_in:
        temp.remaining_uses = 0
    for inst in block.insts:
        for result in inst.dsts:
            if result.kind == VIRTUAL:
                result.temp.remaining_uses = 0
        if not inst.op.traits & isa.PHI:
            for source in inst.srcs:
                if source.kind == VIRTUAL:
                    source.temp.remaining_uses += 1
    for temp in live_out:
        temp.remaining_uses += 1


def _find_interfering_sources(phis: list[Inst], live_in: list[Temp]) -> set[Temp]:
    """Return the temps that stay live after `phis`, or that would tie two of them to one register."""
    interfering = set(live_in)
    users: dict[Temp, Inst] = {}
    for phi in phis:
        for source in phi.srcs:
            if users.setdefault(source.temp, phi) is not phi:
                interfering.add(source.temp)
    return interfering


def _get_live_start(preference: AllocationPreference) -> int:
    return preference.live_start
