"""`McInst`: the instruction form that the printer and the encoder read, and that the decoder builds."""

from typing import Final, NoReturn, final

from irlower.errors import EncodingError
from irlower.mc.encoding_info import get_encoding_info
from irlower.mc.operands import McOperand
from irlower.target.instructions import OpcodeInfo
from irlower.target.subtarget import Target

# `Dpp.control`, beyond the quad permutations 0x00 to 0xff.
DPP8: Final = 1 << 24  # the low 24 bits select a source lane for each of 8 lanes


@final
class Dpp:
    """The lane permutation of an instruction's first source."""

    def __init__(self, control: int, row_mask: int, bank_mask: int, bound_ctrl: bool, fetch_inactive: bool) -> None:
        self.control = control
        self.row_mask = row_mask
        self.bank_mask = bank_mask
        self.bound_ctrl = bound_ctrl
        self.fetch_inactive = fetch_inactive


@final
class Sdwa:
    """Sub-dword addressing. A selector is 0 to 3 for a byte, 4 or 5 for a word, or 6 for the dword."""

    def __init__(self, source_selectors: list[int], result_selector: int, unused_bits_mode: int) -> None:
        self.source_selectors = source_selectors
        self.result_selector = result_selector
        self.unused_bits_mode = unused_bits_mode  # the rest of the result: 0 zero, 1 sign-extend, 2 preserve


_NO_COMPONENTS: Final[list[McInst]] = []


@final
class McInst:
    """One instruction with physical registers, independent of any function.

    `dsts` and `srcs` follow the table entry of `op`, and `fields` its `field_names`. An atomic whose
    result is unused has no `dsts`. The target of a relative branch is its one source.
    """

    clamp = False
    omod = 0  # output modifier: 1 multiplies the result by 2, 2 by 4, and 3 by 0.5
    dpp: Dpp | None = None
    sdwa: Sdwa | None = None
    is_e32 = False  # uses the 32-bit encoding (VOP1, VOP2, VOPC)
    components: list[McInst] = _NO_COMPONENTS  # X and Y of a v_dual
    # Only the decoder sets the following attributes.
    is_decoded = False  # its modifiers come from the encoding, so they need no validation
    omits_offset = False  # a scalar load has only a register offset; gfx9 encodes that differently from offset:0
    unused_bits = 0  # inverted in the encoding; they lie in fields that the instruction does not use

    def __init__(
        self, op: OpcodeInfo, target: Target, dsts: list[McOperand], srcs: list[McOperand], fields: list[int]
    ) -> None:
        self.op = op
        self.target = target
        self.info = get_encoding_info(op, target)
        self.dsts = dsts
        self.srcs = srcs
        self.fields = fields

    def get_field(self, name: str) -> int:
        return self.fields[self.op.field_indices[name]]

    def raise_error(self, reason: str) -> NoReturn:
        raise EncodingError(f"{self.dsts} = {self.op.name} {self.srcs}", reason)
