"""The bit layout of each instruction format, per GFX level.

An entry reads `format generations field...`, and continues on indented lines. A field is
`name@high:low`, with further ranges after commas if it is not contiguous. `=hex` gives a default
value, and `+-` makes it signed. Bits are numbered from 0 across all dwords of the format.
"""

import sys
from typing import Final, final

from irlower.errors import InternalError
from irlower.target.processors import GENERATION_NAMES, is_generation_in_range

_LAYOUT_TABLE: Final = """
SOP1 gfx6-gfx12 ssrc0@7:0 op@15:8 sdst@22:16 encoding@31:23=17d
SOP2 gfx6-gfx12 ssrc0@7:0 ssrc1@15:8 sdst@22:16 op@29:23 encoding@31:30=2
SOPC gfx6-gfx12 ssrc0@7:0 ssrc1@15:8 op@22:16 encoding@31:23=17e
SOPK gfx6-gfx12 simm16@15:0 sdst@22:16 op@27:23 encoding@31:28=b
SOPP gfx6-gfx12 simm16@15:0 op@22:16 encoding@31:23=17f
BRANCH gfx6-gfx12 offset@15:0+- op@22:16 encoding@31:23=17f
s_waitcnt gfx6-gfx8 vmcnt@3:0 expcnt@6:4 lgkmcnt@11:8 op@22:16 encoding@31:23=17f
s_waitcnt gfx9 vmcnt@3:0,15:14 expcnt@6:4 lgkmcnt@11:8 op@22:16 encoding@31:23=17f
s_waitcnt gfx10-gfx10.3 vmcnt@3:0,15:14 expcnt@6:4 lgkmcnt@13:8 op@22:16 encoding@31:23=17f
s_waitcnt gfx11-gfx11.5 expcnt@2:0 lgkmcnt@9:4 vmcnt@15:10 op@22:16 encoding@31:23=17f
s_waitcnt_depctr gfx10 sa_sdst@0 va_vcc@1 vm_vsrc@4:2 va_ssrc@8 va_sdst@11:9 va_vdst@15:12
    op@22:16 encoding@31:23=17f
s_waitcnt_depctr gfx10.3-gfx12 sa_sdst@0 va_vcc@1 vm_vsrc@4:2 hold_cnt@7=1 va_ssrc@8 va_sdst@11:9
    va_vdst@15:12 op@22:16 encoding@31:23=17f
s_delay_alu gfx11-gfx12 id0@3:0 skip@6:4 id1@10:7 op@22:16 encoding@31:23=17f

VOP1 gfx6-gfx12 src0@8:0 op@16:9 vdst@24:17 encoding@31:25=3f
VOP2 gfx6-gfx12 src0@8:0 vsrc1@16:9 vdst@24:17 op@30:25 encoding@31=0
VOPC gfx6-gfx12 src0@8:0 vsrc1@16:9 op@24:17 encoding@31:25=3e
VOP3 gfx6-gfx7 vdst@7:0 abs@10:8 clamp@11 op@25:17 encoding@31:26=34
    src0@40:32 src1@49:41 src2@58:50 omod@60:59 neg@63:61
VOP3 gfx8 vdst@7:0 abs@10:8 clamp@15 op@25:16 encoding@31:26=34
    src0@40:32 src1@49:41 src2@58:50 omod@60:59 neg@63:61
VOP3 gfx9 vdst@7:0 abs@10:8 op_sel@14:11 clamp@15 op@25:16 encoding@31:26=34
    src0@40:32 src1@49:41 src2@58:50 omod@60:59 neg@63:61
VOP3 gfx10-gfx12 vdst@7:0 abs@10:8 op_sel@14:11 clamp@15 op@25:16 encoding@31:26=35
    src0@40:32 src1@49:41 src2@58:50 omod@60:59 neg@63:61
VOP3SD gfx6-gfx7 vdst@7:0 sdst@14:8 op@25:17 encoding@31:26=34
    src0@40:32 src1@49:41 src2@58:50 omod@60:59 neg@63:61
VOP3SD gfx8-gfx9 vdst@7:0 sdst@14:8 clamp@15 op@25:16 encoding@31:26=34
    src0@40:32 src1@49:41 src2@58:50 omod@60:59 neg@63:61
VOP3SD gfx10-gfx12 vdst@7:0 sdst@14:8 clamp@15 op@25:16 encoding@31:26=35
    src0@40:32 src1@49:41 src2@58:50 omod@60:59 neg@63:61
VOP3P gfx9 vdst@7:0 neg_hi@10:8 op_sel@13:11 clamp@15 op@22:16 encoding@31:23=1a7
    src0@40:32 src1@49:41 src2@58:50 op_sel_hi@60:59,14 neg@63:61
VOP3P gfx10-gfx12 vdst@7:0 neg_hi@10:8 op_sel@13:11 clamp@15 op@22:16 encoding@31:24=cc
    src0@40:32 src1@49:41 src2@58:50 op_sel_hi@60:59,14 neg@63:61
VOPD gfx11-gfx12 srcx0@8:0 vsrcx1@16:9 opy@21:17 opx@25:22 encoding@31:26=32
    srcy0@40:32 vsrcy1@48:41 vdsty@55:49 vdstx@63:56
DPP16 gfx8-gfx9 dpp_src0@7:0 dpp_ctrl@16:8 bound_ctrl@19
    src0_neg@20 src0_abs@21 src1_neg@22 src1_abs@23 bank_mask@27:24 row_mask@31:28
DPP16 gfx10-gfx12 dpp_src0@7:0 dpp_ctrl@16:8 fi@18 bound_ctrl@19
    src0_neg@20 src0_abs@21 src1_neg@22 src1_abs@23 bank_mask@27:24 row_mask@31:28
SDWA gfx8 sdwa_src0@7:0 dst_sel@10:8 dst_unused@12:11 clamp@13 src0_sel@18:16 src0_sext@19 src0_neg@20 src0_abs@21
    src1_sel@26:24 src1_sext@27 src1_neg@28 src1_abs@29
SDWA gfx9-gfx10.3 sdwa_src0@7:0 dst_sel@10:8 dst_unused@12:11 clamp@13 omod@15:14 src0_sel@18:16 src0_sext@19
    src0_neg@20 src0_abs@21 s0@23 src1_sel@26:24 src1_sext@27 src1_neg@28 src1_abs@29 s1@31
SDWAB gfx8 sdwa_src0@7:0 clamp@13 src0_sel@18:16 src0_sext@19 src0_neg@20 src0_abs@21
    src1_sel@26:24 src1_sext@27 src1_neg@28 src1_abs@29
SDWAB gfx9-gfx10.3 sdwa_src0@7:0 sdst@14:8 sd@15 src0_sel@18:16 src0_sext@19 src0_neg@20 src0_abs@21 s0@23
    src1_sel@26:24 src1_sext@27 src1_neg@28 src1_abs@29 s1@31
DPP8 gfx10-gfx12 dpp_src0@7:0 lanes@31:8
LITERAL gfx6-gfx12 literal@31:0

VINTRP gfx6-gfx7 vsrc@7:0 chan@9:8 attr@15:10 op@17:16 vdst@25:18 encoding@31:26=32
VINTRP gfx8-gfx9 vsrc@7:0 chan@9:8 attr@15:10 op@17:16 vdst@25:18 encoding@31:26=35
VINTRP gfx10-gfx10.3 vsrc@7:0 chan@9:8 attr@15:10 op@17:16 vdst@25:18 encoding@31:26=32
VINTRP16 gfx8-gfx9 vdst@7:0 abs@10:9 clamp@15 op@25:16 encoding@31:26=34
    attr@37:32 chan@39:38 high@40 src1@49:41 src2@58:50 omod@60:59 neg@63:62
VINTRP16 gfx10-gfx10.3 vdst@7:0 abs@10:9 clamp@15 op@25:16 encoding@31:26=35
    attr@37:32 chan@39:38 high@40 src1@49:41 src2@58:50 omod@60:59 neg@63:62
VINTERP gfx11-gfx12 vdst@7:0 wait_exp@10:8 op_sel@14:11 clamp@15 op@22:16 encoding@31:24=cd
    src0@40:32 src1@49:41 src2@58:50 neg@63:61
LDSDIR gfx11-gfx11.5 vdst@7:0 chan@9:8 attr@15:10 wait_vdst@19:16 op@21:20 encoding@31:24=ce
LDSDIR gfx12 vdst@7:0 chan@9:8 attr@15:10 wait_vdst@19:16 op@21:20 wait_vm_vsrc@23
    encoding@31:24=ce
EXP gfx6-gfx7 en@3:0 target@9:4 compr@10 done@11 vm@12 encoding@31:26=3e
    vsrc0@39:32 vsrc1@47:40 vsrc2@55:48 vsrc3@63:56
EXP gfx8-gfx9 en@3:0 target@9:4 compr@10 done@11 vm@12 encoding@31:26=31
    vsrc0@39:32 vsrc1@47:40 vsrc2@55:48 vsrc3@63:56
EXP gfx10-gfx10.3 en@3:0 target@9:4 compr@10 done@11 vm@12 encoding@31:26=3e
    vsrc0@39:32 vsrc1@47:40 vsrc2@55:48 vsrc3@63:56
EXP gfx11-gfx12 en@3:0 target@9:4 done@11 encoding@31:26=3e
    vsrc0@39:32 vsrc1@47:40 vsrc2@55:48 vsrc3@63:56

SMEM gfx6-gfx7 offset@7:0 imm@8 sbase@14:9 sdata@21:15 op@26:22 encoding@31:27=18
SMEM gfx8 sbase@5:0 sdata@12:6 glc@16 imm@17 op@25:18 encoding@31:26=30 offset@51:32
SMEM gfx9 sbase@5:0 sdata@12:6 soffset_en@14 glc@16 imm@17=1 op@25:18 encoding@31:26=30
    offset@52:32+- soffset@63:57
SMEM gfx10-gfx10.3 sbase@5:0 sdata@12:6 dlc@14 glc@16 op@25:18 encoding@31:26=3d
    offset@52:32+- soffset@63:57
SMEM gfx11-gfx11.5 sbase@5:0 sdata@12:6 dlc@13 glc@14 op@25:18 encoding@31:26=3d
    offset@52:32+- soffset@63:57
SMEM gfx12 sbase@5:0 sdata@12:6 op@18:13 scope@22:21 th@24:23 encoding@31:26=3d
    offset@55:32+- soffset@63:57

MUBUF gfx6-gfx7 offset@11:0 offen@12 idxen@13 glc@14 addr64@15 op@24:18 encoding@31:26=38
    vaddr@39:32 vdata@47:40 srsrc@52:48 slc@54 tfe@55 soffset@63:56
MUBUF gfx8-gfx9 offset@11:0 offen@12 idxen@13 glc@14 slc@17 op@24:18 encoding@31:26=38
    vaddr@39:32 vdata@47:40 srsrc@52:48 tfe@55 soffset@63:56
MUBUF gfx10-gfx10.3 offset@11:0 offen@12 idxen@13 glc@14 dlc@15 op@25:18 encoding@31:26=38
    vaddr@39:32 vdata@47:40 srsrc@52:48 slc@54 tfe@55 soffset@63:56
MUBUF gfx11-gfx11.5 offset@11:0 slc@12 dlc@13 glc@14 op@25:18 encoding@31:26=38
    vaddr@39:32 vdata@47:40 srsrc@52:48 tfe@53 offen@54 idxen@55 soffset@63:56
MUBUF gfx12 soffset@6:0 op@21:14 tfe@22 encoding@31:26=31 vdata@39:32 srsrc@49:43
    scope@51:50 th@54:52 format@61:55=1 offen@62 idxen@63 vaddr@71:64 offset@94:72
MTBUF gfx6-gfx7 offset@11:0 offen@12 idxen@13 glc@14 addr64@15 op@18:16 format@25:19
    encoding@31:26=3a vaddr@39:32 vdata@47:40 srsrc@52:48 slc@54 soffset@63:56
MTBUF gfx8-gfx9 offset@11:0 offen@12 idxen@13 glc@14 op@18:15 format@25:19
    encoding@31:26=3a vaddr@39:32 vdata@47:40 srsrc@52:48 slc@54 soffset@63:56
MTBUF gfx10-gfx10.3 offset@11:0 offen@12 idxen@13 glc@14 dlc@15 op@18:16,53 format@25:19
    encoding@31:26=3a vaddr@39:32 vdata@47:40 srsrc@52:48 slc@54 soffset@63:56
MTBUF gfx11-gfx11.5 offset@11:0 slc@12 dlc@13 glc@14 op@18:15 format@25:19
    encoding@31:26=3a vaddr@39:32 vdata@47:40 srsrc@52:48 offen@54 idxen@55 soffset@63:56
MTBUF gfx12 soffset@6:0 op@21:14 encoding@31:26=31 vdata@39:32 srsrc@49:43
    scope@51:50 th@54:52 format@61:55 offen@62 idxen@63 vaddr@71:64 offset@94:72

FLAT gfx7-gfx8 glc@16 slc@17 op@24:18 encoding@31:26=37 vaddr@39:32 vdata@47:40 vdst@63:56
FLAT gfx9 offset@12:0+- segment@15:14 glc@16 slc@17 op@24:18 encoding@31:26=37
    vaddr@39:32 vdata@47:40 saddr@54:48 vdst@63:56
FLAT gfx10-gfx10.3 offset@11:0+- dlc@12 segment@15:14 glc@16 slc@17 op@24:18 encoding@31:26=37
    vaddr@39:32 vdata@47:40 saddr@54:48 vdst@63:56
FLAT gfx11-gfx11.5 offset@12:0+- dlc@13 glc@14 slc@15 segment@17:16 op@24:18 encoding@31:26=37
    vaddr@39:32 vdata@47:40 saddr@54:48 sve@55 vdst@63:56
FLAT gfx12 saddr@6:0 op@21:14 segment@25:24 encoding@31:26=3b
    vdst@39:32 sve@49 scope@51:50 th@54:52 vdata@62:55 vaddr@71:64 offset@95:72+-

MIMG gfx6-gfx7 dmask@11:8 unorm@12 glc@13 da@14 tfe@16 lwe@17 op@24:18 slc@25 encoding@31:26=3c
    vaddr0@39:32 vdata@47:40 srsrc@52:48 ssamp@57:53
MIMG gfx8 dmask@11:8 unorm@12 glc@13 da@14 tfe@16 lwe@17 op@24:18 slc@25 encoding@31:26=3c
    vaddr0@39:32 vdata@47:40 srsrc@52:48 ssamp@57:53 d16@63
MIMG gfx9 dmask@11:8 unorm@12 glc@13 da@14 a16@15 tfe@16 lwe@17 op@24:18 slc@25 encoding@31:26=3c
    vaddr0@39:32 vdata@47:40 srsrc@52:48 ssamp@57:53 d16@63
MIMG gfx10-gfx10.3 nsa@2:1 dim@5:3 dlc@7 dmask@11:8 unorm@12 glc@13 tfe@16 lwe@17 op@24:18,0 slc@25
    encoding@31:26=3c vaddr0@39:32 vdata@47:40 srsrc@52:48 ssamp@57:53 a16@62 d16@63
MIMG gfx11-gfx11.5 nsa@0 dim@4:2 unorm@7 dmask@11:8 slc@12 dlc@13 glc@14 a16@16 d16@17 op@25:18
    encoding@31:26=3c vaddr0@39:32 vdata@47:40 srsrc@52:48 tfe@53 lwe@54 ssamp@62:58
NSA1 gfx10-gfx11.5 vaddr1@7:0 vaddr2@15:8 vaddr3@23:16 vaddr4@31:24
NSA2 gfx10-gfx10.3 vaddr5@7:0 vaddr6@15:8 vaddr7@23:16 vaddr8@31:24
NSA3 gfx10-gfx10.3 vaddr9@7:0 vaddr10@15:8 vaddr11@23:16 vaddr12@31:24
VIMAGE gfx12 dim@2:0 d16@5 a16@6 op@21:14 dmask@25:22 encoding@31:26=34
    vdata@39:32 srsrc@49:43 scope@51:50 th@54:52 tfe@55 vaddr4@63:56
    vaddr0@71:64 vaddr1@79:72 vaddr2@87:80 vaddr3@95:88
VSAMPLE gfx12 dim@2:0 tfe@3 d16@5 a16@6 unorm@13 op@21:14 dmask@25:22 encoding@31:26=39
    vdata@39:32 lwe@40 srsrc@49:43 scope@51:50 th@54:52 ssamp@63:57
    vaddr0@71:64 vaddr1@79:72 vaddr2@87:80 vaddr3@95:88

DS gfx6-gfx7 offset@15:0 op@25:18 encoding@31:26=36 addr@39:32 data0@47:40 data1@55:48 vdst@63:56
DS gfx8-gfx9 offset@15:0 op@24:17 encoding@31:26=36 addr@39:32 data0@47:40 data1@55:48 vdst@63:56
DS gfx10-gfx12 offset@15:0 op@25:18 encoding@31:26=36 addr@39:32 data0@47:40 data1@55:48 vdst@63:56
"""


@final
class BitField:
    def __init__(self, description: str) -> None:
        name, _, range_spec = description.partition("@")
        self.name = sys.intern(name)  # so that a lookup by a literal compares by identity
        self.is_signed = range_spec.endswith("+-")
        range_spec, _, fixed = range_spec.removesuffix("+-").partition("=")
        self.default = int(fixed or "0", 16)
        self.ranges: list[tuple[int, int]] = []  # (lowest bit, width), least significant first
        for span in range_spec.split(","):
            high, _, low = span.partition(":")
            self.ranges.append((int(low or high), int(high) - int(low or high) + 1))
        self.width = sum([width for _, width in self.ranges])
        self.mask = sum([((1 << width) - 1) << low for low, width in self.ranges])
        self.minimum = -(1 << (self.width - 1)) if self.is_signed else 0
        self.maximum = self.minimum + (1 << self.width) - 1
        # The lowest bit, if a shift by it packs any value; otherwise -1.
        self.shift = self.ranges[0][0] if len(self.ranges) == 1 and not self.is_signed else -1

    def pack_value(self, value: int) -> int:
        bits = 0
        for low, width in self.ranges:
            bits |= (value & ((1 << width) - 1)) << low
            value >>= width
        return bits

    def unpack_value(self, bits: int) -> int:
        value = 0
        for low, width in reversed(self.ranges):
            value = value << width | bits >> low & ((1 << width) - 1)
        return value - (1 << self.width) if self.is_signed and value >> (self.width - 1) else value

    def format_bit_ranges(self, start: int) -> str:
        """Return text such as `24:17` or `15:14,3:0`, for a format that begins at bit `start`."""
        spans = [(start + low + width - 1, start + low) for low, width in reversed(self.ranges)]
        return ",".join([f"{high}:{low}" if high > low else str(low) for high, low in spans])


@final
class FormatLayout:
    def __init__(self, name: str, descriptions: list[str]) -> None:
        self.name = name
        self.fields = {field.name: field for field in map(BitField, descriptions)}
        self.field_mask = sum([field.mask for field in self.fields.values()])
        self.size = 0  # bytes
        for field in self.fields.values():
            self.size = max(self.size, max([low for low, _ in field.ranges]) // 32 * 4 + 4)
        # The most common fields, for access without a lookup.
        self.op, self.vdst, self.src0, self.src1, self.src2, self.vsrc1 = [
            self.fields.get(name) for name in ("op", "vdst", "src0", "src1", "src2", "vsrc1")
        ]
        self.default_low_bits, self.default_high_bits = split_first_dword(self.pack_fields({}))

    def pack_fields(self, values: dict[str, int]) -> int:
        """Return the encoding of `values`. A field that `values` omits has its default."""
        bits = 0
        for name, field in self.fields.items():
            value = values.get(name, field.default)
            if value:
                bits |= field.pack_value(value)
        return bits


def split_first_dword(bits: int) -> tuple[int, int]:
    return bits & 0xFFFFFFFF, bits >> 32


_layouts_by_generation: Final[list[dict[str, FormatLayout]]] = [{} for _ in GENERATION_NAMES]


def get_format_layout(name: str, generation: int) -> FormatLayout:
    layouts = _layouts_by_generation[generation]
    layout = layouts.get(name)
    return layout if layout is not None else layouts.setdefault(name, _parse_layout(name, generation))


def list_instruction_layouts(generation: int) -> list[FormatLayout]:
    """Return the layouts that can begin an instruction, in table order."""
    entries = [entry.split() for entry in _LAYOUT_TABLE.replace("\n ", " ").split("\n") if " encoding@" in entry]
    return [
        get_format_layout(entry[0], generation) for entry in entries if is_generation_in_range(generation, entry[1])
    ]


def _parse_layout(name: str, generation: int) -> FormatLayout:
    for entry in _LAYOUT_TABLE.replace("\n ", " ").split("\n"):
        if entry.startswith(name + " "):
            columns = entry.split()
            if is_generation_in_range(generation, columns[1]):
                return FormatLayout(name, columns[2:])
    raise InternalError(f"{GENERATION_NAMES[generation]} has no {name} encoding")
