"""Machine instructions, and the blocks and functions that hold them."""

from enum import IntEnum
from typing import Final, final

from irlower.errors import UnsupportedError
from irlower.mc.inst import Dpp
from irlower.mir.operands import EXEC, OFF, Operand, Temp, get_physical, make_virtual
from irlower.mir.program_info import FrameInfo, ProgramInfo
from irlower.target.instructions import BRANCH, NO_FALLTHROUGH, PHI, InstructionSet, OpcodeInfo, get_instruction_set
from irlower.target.subtarget import Target


class ExecMode(IntEnum):
    """The lanes that must be active when an instruction executes."""

    ANY = 0
    WQM = 1  # whole quad mode: the covered pixels and their helper lanes
    EXACT = 2  # covered pixels only
    STRICT_WQM = 3  # whole quads, including lanes disabled by a branch or kill
    WHOLE_WAVE = 4


class Stage(IntEnum):
    """The state of a function's registers."""

    VIRTUAL = 0
    ASSIGNED = 1  # every `Temp` has a `physical_register`
    PHYSICAL = 2  # no `Temp` remains


NO_COMPONENTS: Final[list[Inst]] = []


@final
class Inst:
    """One machine instruction.

    `dsts` and `srcs` follow the table entry of `op`. `srcs` includes the implicit sources: a tied accumulator, the VCC
    of v_div_fmas, and the old value of a DPP move (last). An atomic whose result is unused has no `dsts`.

    `fields` holds the immediates named by `op.field_names`. The list may be shared, so modify it
    only through `set_field`.
    """

    def __init__(self, op: OpcodeInfo, dsts: list[Operand], srcs: list[Operand], origin: int, reason: str) -> None:
        self.op = op
        self.dsts = dsts
        self.srcs = srcs
        self.fields = op.default_fields
        self.clamp = False
        self.omod = 0  # output modifier, applied before `clamp`: 1 multiplies the result by 2, 2 by 4, and 3 by 0.5
        self.dpp: Dpp | None = None
        self.is_e32 = False  # uses the 32-bit encoding (VOP1, VOP2, VOPC)
        self.target: Block | None = None  # branch target
        self.components = NO_COMPONENTS  # X and Y of a v_dual; `dsts` and `srcs` concatenate theirs
        self.tied = op.tied
        self.late_kill = op.late_kill
        self.mode = ExecMode.ANY
        self.float_mode = 0  # required MODE bits, with their mask in the bits above
        self.is_glued = False  # must directly follow the previous instruction, as for SCC
        self.is_convergent = False  # the result depends on the set of active lanes
        self.is_terminator = False  # one of the EXEC updates and branches that end a block
        self.is_volatile = False  # a load that is never removed or reordered
        self.is_vopd_candidate = False  # scheduled to form a VOPD pair with the next instruction
        # Provenance, for `explain` and diagnostics. `origin` is the index of the IR instruction, or
        # -1; `reason` is text for display; `cause` is the instruction that required a wait or
        # nop.
        self.origin = origin
        self.reason = reason
        self.rule = ""  # the name of the rule that selected it, if any
        self.cause: Inst | None = None

    @property
    def result(self) -> Operand:
        return self.dsts[0] if self.dsts else OFF

    @property
    def has_result_modifier(self) -> bool:
        return self.clamp or self.omod != 0

    def get_field(self, name: str) -> int:
        return self.fields[self.op.field_indices[name]]

    def set_field(self, name: str, value: int) -> None:
        self.fields = self.fields.copy()
        self.fields[self.op.field_indices[name]] = value

    def __repr__(self) -> str:
        return f"{self.dsts} = {self.op.name} {self.srcs}"


@final
class Block:
    """A basic block, which is a node of two control-flow graphs.

    The logical CFG is that of the source program: the paths of a single lane. The linear CFG
    follows the branch instructions, so both sides of a divergent branch execute in sequence. A
    block that only updates EXEC has no logical edges. Edges last only as long as the `Function`.
    """

    def __init__(self, name: str = "") -> None:
        self.name = name  # name of the IR block
        self.index = -1
        self.insts: list[Inst] = []
        self.logical_preds: list[Block] = []  # in the order of each phi's sources
        self.logical_succs: list[Block] = []
        self.linear_preds: list[Block] = []
        self.linear_succs: list[Block] = []
        self.loop_depth = 0
        self.is_divergent = False  # some live lanes may be inactive in this block
        self.is_top_level = True  # executes exactly once, with all live lanes active

    def get_phis(self) -> list[Inst]:
        count = 0
        while count < len(self.insts) and self.insts[count].op.traits & PHI:
            count += 1
        return self.insts[:count]

    def remove_edges(self) -> None:
        self.logical_preds = self.logical_succs = self.linear_preds = self.linear_succs = []

    def __repr__(self) -> str:
        return f"bb.{self.index}"


@final
class Function:
    def __init__(self, name: str, target: Target, convention: str = "amdgpu_ps") -> None:
        self.name = name
        self.target = target
        self.ops: InstructionSet = get_instruction_set(target)
        self.convention = convention
        self.blocks: list[Block] = []
        self.temps: list[Temp] = []
        self.stage = Stage.VIRTUAL
        self.optimize = True
        self.mask_size = target.wave_size // 16
        self.exec = get_physical(EXEC, self.mask_size)
        self.vgpr_limit = target.vgpr_limit  # lower if a large workgroup must be resident
        self.sgpr_limit = target.sgpr_limit  # lower if an attribute limits it
        self.definitions: dict[Temp, Inst] = {}  # the instruction that defines each SSA temp
        self.info = ProgramInfo()
        self.frame = FrameInfo()
        # SGPRs reserved for the entire function, if required. See `reserve_sgprs`.
        self.live_mask: Operand | None = None
        self.saved_exec: Operand | None = None
        self.pinned_registers: list[int] = []  # named by inline assembly; only precolored temps may have them

    def __del__(self) -> None:
        """Break the cycles of the CFG, so that reference counting frees the instructions."""
        for block in self.blocks:
            block.remove_edges()
            for inst in reversed(block.insts):
                if not inst.op.traits & BRANCH:
                    break
                inst.target = None

    def create_temp(self, size: int, *, in_vgprs: bool) -> Operand:
        temp = Temp(len(self.temps), in_vgprs, size)
        self.temps.append(temp)
        return make_virtual(temp, 0, size, 0)

    def create_mask(self) -> Operand:
        mask = self.create_temp(self.mask_size, in_vgprs=False)
        mask.temp.is_mask = True
        return mask

    def reserve_sgprs(self, size: int) -> Operand:
        """Return the next `size` 16-bit units of SGPRs that are free at entry. The caller stores them in `live_mask`,
        `saved_exec` or `scratch_descriptor`, for use by post-allocation passes.
        """
        first = max(self.info.user_sgprs, self.frame.scratch_offset_sgpr + 1)
        for reserved in self.get_reserved_sgprs():
            first = max(first, reserved.register + reserved.dwords)
        first = max([first, *[register + 1 for register in self.pinned_registers if register < self.sgpr_limit]])
        first += -first % (size // 2)
        if first + size // 2 > self.sgpr_limit:
            raise UnsupportedError("the arguments leave no SGPRs to reserve for lane masks")
        return get_physical(first, size)

    def get_reserved_sgprs(self) -> list[Operand]:
        candidates = (self.live_mask, self.saved_exec, self.frame.scratch_descriptor)
        return [operand for operand in candidates if operand is not None]

    def create_instruction(self, name: str, dsts: list[Operand], srcs: list[Operand], origin: int, reason: str) -> Inst:
        return Inst(self.ops.get_op(name), dsts, srcs, origin, reason)

    def compute_linear_cfg(self) -> None:
        """Renumber the blocks and derive the linear CFG from their layout order and branches."""
        for index, block in enumerate(self.blocks):
            block.index = index
            block.linear_preds = []
        for block in self.blocks:
            successors = []
            inst_index = len(block.insts) - 1
            falls_through = inst_index < 0 or not block.insts[inst_index].op.traits & NO_FALLTHROUGH
            if falls_through and block.index + 1 < len(self.blocks):
                successors.append(self.blocks[block.index + 1])
            while inst_index >= 0 and block.insts[inst_index].op.traits & BRANCH:
                target = block.insts[inst_index].target
                if target is not None and target not in successors:
                    successors.append(target)
                inst_index -= 1
            block.linear_succs = successors
            for successor in successors:
                successor.linear_preds.append(block)
