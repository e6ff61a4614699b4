"""Compare every instruction definition, on every GFX level, with llvm-mc.

Operands are random and filtered by `mir.legality`, so this also checks that the instructions it
accepts can be assembled.
"""

import random
import re

import pytest
from llvm_tools import assemble_with_encodings
from mc_tools import encode_instruction, format_instruction, list_encoding_fields

from irlower.mc.decoder import get_decoder
from irlower.mc.encoding_info import get_encoding_info
from irlower.mc.inst import DPP8, Dpp
from irlower.mc.printer import format_inst
from irlower.mc.syntax_memory import get_export_target_name
from irlower.mir import legality
from irlower.mir.function import Function, Inst
from irlower.mir.mc_lowering import get_instruction_size
from irlower.mir.operands import EXEC, FIRST_VGPR, HIGH, M0, NULL, OFF, SWAP, VCC, get_physical, make_constant
from irlower.mir.vopd import is_legal_vopd_pair
from irlower.target import instructions as isa
from irlower.target.constants import INLINE_FLOATS
from irlower.target.processors import GFX6, GFX7, GFX8, GFX9, GFX10, GFX10_3, GFX11, GFX12
from irlower.target.subtarget import make_target

WAVE64 = "+wavefrontsize64"
TARGETS = [
    *[(gpu, "") for gpu in ("gfx600", "gfx700", "gfx803", "gfx810", "gfx900", "gfx906")],
    *[(gpu, size) for gpu in ("gfx1012", "gfx1030") for size in ("", WAVE64)],
    *[(gpu, size) for gpu in ("gfx1100", "gfx1150", "gfx1200") for size in ("", WAVE64)],
    ("gfx1100", "-real-true16"),
    ("gfx1200", "+real-true16"),
]
SAMPLE_COUNT_BY_UNIT = {isa.VALU: 12, isa.CONTROL: 12, isa.EXPORT: 40}
DEFAULT_SAMPLE_COUNT = 4
# For each image dimension: the coordinate count, and the number of coordinates with derivatives.
COORDINATE_COUNTS = [(1, 1), (2, 2), (3, 3), (3, 2), (2, 1), (3, 2), (3, 2), (4, 2)]


class InstructionGenerator:
    """Generates random legal instructions for the target of `function`."""

    def __init__(self, function, seed):
        self.function = function
        self.target = function.target
        self.gfx_level = function.target.generation
        self.random = random.Random(seed)
        self.choose_item = self.random.choice

    def generate_bool(self, probability=0.5):
        return self.random.random() < probability

    def generate_instruction(self, op):
        fill_instruction = getattr(self, "make_" + op.format.lower())
        for _ in range(500):
            inst = Inst(op, [], [], -1, "")
            if fill_instruction(inst) is not False:
                return inst
        raise AssertionError(f"found no legal operands for {op.name}")

    def set_fields(self, inst, **values):
        for name, value in values.items():
            inst.set_field(name, int(value))

    def generate_int(self, minimum, maximum):
        return self.choose_item([0, minimum, maximum, self.random.randint(minimum, maximum)])

    def generate_vgpr(self, size, mods=0):
        maximum = self.choose_item([127, 127, 256 - (size + 1) // 2])
        return get_physical(FIRST_VGPR + self.random.randint(0, maximum), size, mods)

    def generate_sgpr(self, size, mods=0):
        dwords = (size + 1) // 2
        return get_physical(self.random.randrange(0, 90 - dwords, min(4, dwords + dwords // 3)), size, mods)

    def generate_scalar_register(self, size, mods=0):
        if size > 4 or self.generate_bool(0.7):
            return self.generate_sgpr(size, mods)
        special = [VCC, EXEC] + [M0, VCC + 1] * (size <= 2) + [NULL] * (self.gfx_level >= GFX10)
        return get_physical(self.choose_item(special), size, mods)

    def generate_lane_mask(self):
        size = self.function.mask_size
        return get_physical(VCC, size) if self.generate_bool(0.7) else self.generate_sgpr(size)

    def generate_constant(self, size):
        floats = [entry[{1: 1, 2: 2, 4: 3}[size]] for entry in INLINE_FLOATS.values()]
        bits = self.random.getrandbits(32)
        literal = self.choose_item([bits, bits & 0xFF]) << (32 if size == 4 else 0)
        return make_constant(self.choose_item([self.generate_int(-17, 65), self.choose_item(floats), literal]), size)

    def generate_source(self, slot, allowed_mods):
        if slot.type == "mask":
            return self.generate_lane_mask()
        size = slot.size
        if size <= 2 and slot.allowed_kinds != isa.LITERAL:  # 16-bit and 32-bit registers are interchangeable
            size = self.choose_item([1, 2] if slot.is_packed or slot.type == "mix" else [size] * 7 + [3 - size])
        mods = self.random.getrandbits(5) & allowed_mods & ~(SWAP if size == 1 else HIGH)
        mods = self.choose_item([0, mods & HIGH, mods])
        kind = self.choose_item(
            [
                candidate_kind
                for candidate_kind in (isa.VGPR,) * 4 + (isa.SGPR, isa.INLINE, isa.LITERAL)
                if slot.allowed_kinds & candidate_kind
            ]
        )
        if kind == isa.VGPR:
            return self.generate_vgpr(size, mods)
        return self.generate_scalar_register(size, mods) if kind == isa.SGPR else self.generate_constant(size)

    def generate_result(self, op, slot):
        if slot.type == "mask":
            is_discarded = self.gfx_level >= GFX10 and self.generate_bool(0.1)
            return get_physical(NULL, slot.size) if is_discarded else self.generate_lane_mask()
        if slot.allowed_kinds == isa.SGPR:
            return self.generate_scalar_register(slot.size) if op.unit == isa.SALU else self.generate_sgpr(slot.size)
        if slot.size == 1:
            high = HIGH if legality.can_access_high_half(op) else 0
            return self.choose_item([self.generate_vgpr(1), self.generate_vgpr(2), self.generate_vgpr(1, high)])
        return self.generate_vgpr(slot.size)

    def fill_operands(self, inst):
        op = inst.op
        allowed = get_encoding_info(op, self.target).allowed_mods
        inst.dsts = [self.generate_result(op, slot) for slot in op.results]
        inst.srcs = [self.generate_source(slot, mods) for slot, mods in zip(op.sources, allowed, strict=True)]
        inst.clamp = bool(op.traits & (isa.CLAMPS | isa.SATURATES)) and self.generate_bool(0.15)
        if op.tied >= 0:
            inst.srcs[op.tied] = inst.dsts[0]
        if op.name.startswith("v_div_fmas"):
            if any(source.register in (VCC, VCC + 1) for source in inst.srcs[:-1]):
                return False  # VCC is reserved for the implicit last source
            inst.srcs[-1] = get_physical(VCC, self.function.mask_size)
        if op.name == "v_swap_b32":
            inst.srcs = inst.dsts[::-1]
        return legality.find_illegal_operand(op, inst.srcs, inst.clamp, self.target) == legality.ALL_LEGAL

    make_sop2 = make_sopc = make_vop3p = fill_operands

    def make_sop1(self, inst):
        is_legal = self.fill_operands(inst)
        if inst.op.name == "s_barrier_signal":
            inst.srcs = [make_constant(-1, 2)]
        return is_legal

    def make_sopk(self, inst):
        self.set_fields(inst, imm=self.choose_item([self.generate_int(-0x8000, 0xFFFF), 0x881, 0xF801]))
        return self.fill_operands(inst)

    def make_sopp(self, inst):
        limits = {
            "vmcnt": 63 if self.gfx_level >= GFX9 else 15,
            "lgkmcnt": 63 if self.gfx_level >= GFX10 else 15,
            **{"expcnt": 7, "va_vdst": 15, "va_sdst": 7, "vm_vsrc": 7, "id0": 11, "id1": 11},
            **{"skip": 5, "imm": self.choose_item([15, 63, 0x3F3F])},
        }
        for name, default in zip(inst.op.field_names, inst.fields, strict=True):
            inst.set_field(name, self.choose_item([default, self.random.randint(0, limits.get(name, 1))]))
        if inst.op.name == "s_sendmsg":
            self.set_fields(inst, imm=self.choose_item([1, 2, 3, 9, 0x22, 0x112, 0x333, 0x77]))

    def generate_dpp(self):
        controls = [self.random.getrandbits(8), 0x101, 0x11F, 0x125, 0x140, 0x141]
        if self.target.has_feature("dpp_broadcasts"):
            controls += [0x130, 0x134, 0x138, 0x13C, 0x142, 0x143]
        else:
            controls += [0x150, 0x16A] + [DPP8 | self.random.getrandbits(24)] * 3
        inactive = self.target.has_feature("dpp_fetch_inactive") and self.generate_bool()
        return Dpp(
            self.choose_item(controls),
            self.generate_int(0, 15),
            self.generate_int(0, 15),
            self.generate_bool(),
            inactive,
        )

    def make_valu(self, inst):
        op = inst.op
        if not self.fill_operands(inst):
            return False
        if op.name.startswith("v_align") and inst.srcs[2].value >> 16:
            return False  # not a valid shift count, and llvm-mc parses this source as 16 bits
        for name in op.field_names:
            inst.set_field(name, self.generate_bool())
        dpp = self.generate_dpp() if self.target.has_feature("dpp") and self.generate_bool(0.4) else None
        if dpp and legality.can_use_dpp(op, inst.srcs, inst.clamp, dpp, self.target):
            inst.dpp = dpp
        kinds = [legality.classify_operand(*pair, self.target) for pair in zip(inst.srcs, op.sources, strict=True)]
        requires_e32 = (
            op.traits & isa.E32_ONLY
            or (isa.LITERAL in kinds and not self.target.has_feature("vop3_literal"))
            or (inst.dpp and not self.target.has_feature("dpp_vop3"))
        )
        fits = legality.can_encode_e32(inst, op, inst.srcs)
        inst.is_e32 = fits and bool(requires_e32 or self.generate_bool(0.8))
        return inst.is_e32 or not requires_e32

    def generate_vopd_component(self, op):
        component = Inst(op, [], [], -1, "")
        while not (self.fill_operands(component) and legality.can_encode_e32(component, op, component.srcs)):
            pass
        component.is_e32 = True
        return component

    def generate_vopd(self, x_op, y_op):
        while True:
            x, y = self.generate_vopd_component(x_op), self.generate_vopd_component(y_op)
            if is_legal_vopd_pair(x, y, self.target):
                inst = self.function.create_instruction("v_dual", x.dsts + y.dsts, x.srcs + y.srcs, -1, "")
                inst.components = [x, y]
                return inst

    def make_vinterp(self, inst):
        self.set_fields(inst, wait_exp=self.generate_int(0, 7))
        return self.fill_operands(inst)

    def make_vintrp(self, inst):
        self.set_fields(inst, attr=self.generate_int(0, 32), chan=self.generate_int(0, 3))
        if inst.op.name == "v_interp_mov_f32":
            self.set_fields(inst, param=self.random.randint(0, 2))
        return self.fill_operands(inst)

    def make_vintrp16(self, inst):
        self.set_fields(inst, high=self.generate_bool())
        return self.make_vintrp(inst)

    def make_ldsdir(self, inst):
        inst.dsts = [self.generate_vgpr(2)]
        self.set_fields(inst, wait_vdst=self.generate_int(0, 15))
        self.set_fields(inst, wait_vm_vsrc=self.gfx_level < GFX12 or self.generate_bool())
        if inst.op.name == "lds_param_load":
            self.set_fields(inst, attr=self.generate_int(0, 32), chan=self.generate_int(0, 3))

    def generate_cache_policy(self, inst):
        traits = inst.op.traits
        if self.gfx_level < GFX12:
            policy = self.random.getrandbits(3)
            if inst.op.unit == isa.SMEM:
                return policy & 5 if self.gfx_level >= GFX8 else 0
            return policy & 2 if traits & isa.ATOMIC else policy
        hints = range(4 if inst.op.unit == isa.SMEM else 8 if traits & isa.STORES else 7)
        if traits & isa.ATOMIC:
            hints = [0, 2] if inst.dsts else [0, 2, 4, 6]
        return self.choose_item(hints) | self.random.getrandbits(2) << 3

    def make_smem(self, inst):
        op = inst.op
        inst.dsts = [self.generate_sgpr(op.results[0].size)]
        inst.srcs = [
            self.generate_sgpr(op.sources[0].size),
            self.choose_item([OFF, self.generate_sgpr(2)]),
        ]
        maximum = {GFX6: 0x3FC, GFX7: 0x12344, GFX12: 0x7FFFFC}.get(self.gfx_level, 0xFFFFC)
        is_signed = self.gfx_level >= GFX9 and "buffer" not in op.name
        if inst.srcs[1] is OFF or self.gfx_level >= GFX9:
            self.set_fields(inst, offset=self.generate_int(-maximum if is_signed else 4, maximum) & ~3)
        self.set_fields(inst, cache=self.generate_cache_policy(inst))

    def count_data_dwords(self, count, is_d16):
        return (count + 1) // 2 if is_d16 and not self.target.has_feature("unpacked_d16") else count

    def fill_data(self, inst, dwords, has_tfe):
        """Set the results of a buffer or image instruction, and return its data source."""
        data = self.generate_vgpr(2 * (dwords + has_tfe))
        if inst.op.results and not (inst.op.traits & isa.ATOMIC and self.generate_bool()):
            inst.dsts = [data]
        return data if inst.op.traits & isa.STORES or has_tfe else OFF

    def make_mubuf(self, inst):
        op = inst.op
        if not op.sources:
            return
        if channels := re.search("format_([xyzw]+)", op.name):
            dwords = self.count_data_dwords(len(channels[1]), "d16" in op.name)
        else:
            dwords = op.sources[3].size // 2 or (int(re.search(r"\d+", op.name)[0]) + 31) // 32
        is_typed = "format" in op.field_names
        if is_typed:
            self.set_fields(inst, format=self.generate_int(0, 127))
        tfe = not op.traits & isa.STORES and not is_typed and self.generate_bool(0.3)
        addr64 = self.target.has_feature("buffer_addr64") and self.generate_bool(0.2)
        offen, idxen = (False, False) if addr64 else (self.generate_bool(), self.generate_bool())
        address_dwords = 2 * addr64 + offen + idxen
        scalar = self.choose_item(
            [
                self.generate_sgpr(2),
                make_constant(0 if self.gfx_level >= GFX12 else self.generate_int(0, 64), 2),
            ]
        )
        address = self.generate_vgpr(2 * address_dwords) if address_dwords else OFF
        inst.srcs = [address, self.generate_sgpr(8), scalar, self.fill_data(inst, dwords, tfe)]
        self.set_fields(
            inst,
            offen=offen,
            idxen=idxen,
            addr64=addr64,
            tfe=tfe,
            cache=self.generate_cache_policy(inst),
        )
        self.set_fields(inst, offset=self.generate_int(0, 0x7FFFFF if self.gfx_level >= GFX12 else 0xFFF))

    def make_flat(self, inst):
        op = inst.op
        if not op.sources:
            self.set_fields(inst, cache=self.random.getrandbits(2) << 3)
            return
        address, base = self.generate_vgpr(4), OFF
        if op.format == "GLOBAL" and self.generate_bool():
            address, base = self.generate_vgpr(2), self.generate_sgpr(4)
        elif op.format == "SCRATCH":
            modes = [(self.generate_vgpr(2), OFF), (OFF, self.generate_sgpr(2))]
            modes += [(OFF, OFF)] * (self.gfx_level >= GFX10_3)
            modes += [(self.generate_vgpr(2), self.generate_sgpr(2))] * (self.gfx_level >= GFX11)
            address, base = self.choose_item(modes)
        inst.srcs = [
            address,
            base,
            self.generate_vgpr(op.sources[2].size) if op.traits & isa.STORES else OFF,
        ]
        if op.results and not (op.traits & isa.ATOMIC and self.generate_bool()):
            inst.dsts = [self.generate_vgpr(op.results[0].size)]
        offset_limit = 1 << {GFX10: 11, GFX10_3: 11, GFX12: 23}.get(self.gfx_level, 12)
        is_signed = op.format != "FLAT" or self.gfx_level >= GFX12
        if self.gfx_level >= GFX9:
            self.set_fields(inst, offset=self.generate_int(-offset_limit if is_signed else 0, offset_limit - 1))
        self.set_fields(inst, cache=self.generate_cache_policy(inst))

    make_global = make_scratch = make_flat

    def count_address_dwords(self, name_parts, dim, a16):
        if "resinfo" in name_parts:
            return 1
        coordinates, gradients = COORDINATE_COUNTS[dim]
        coordinates += bool({"l", "cl", "mip"} & set(name_parts))
        dwords = len({"o", "b", "c"} & set(name_parts)) + ((coordinates + 1) // 2 if a16 else coordinates)
        if "d" in name_parts or "cd" in name_parts:
            has_16_bit_gradients = "g16" in name_parts or (a16 and not self.target.has_feature("image_g16"))
            dwords += 2 * ((gradients + 1) // 2 if has_16_bit_gradients else gradients)
        return dwords

    def generate_addresses(self, dwords, has_sampler):
        if not self.target.has_feature("image_nsa") or self.generate_bool(0.3):
            return [self.generate_vgpr(2 * dwords)]
        max_operand_count = 13 if self.gfx_level < GFX11 else 4 if self.gfx_level >= GFX12 and has_sampler else 5
        single_dword_count = min(dwords, max_operand_count) - 1
        return [self.generate_vgpr(2) for _ in range(single_dword_count)] + [
            self.generate_vgpr(2 * (dwords - single_dword_count))
        ]

    def make_mimg(self, inst):
        op = inst.op
        name_parts = op.name.split("_")
        has_four_results = "gather4" in name_parts or "msaa" in name_parts
        uses_sampler = bool(op.traits & isa.SAMPLES)
        dim = self.choose_item(
            [6, 7] if "msaa" in name_parts else range(6 if uses_sampler or "mip" in name_parts else 8)
        )
        dmask = 1 << self.generate_int(0, 3) if has_four_results else self.random.randint(1, 15)
        if op.traits & isa.ATOMIC:
            dmask = self.choose_item([3, 15] if "cmpswap" in name_parts else [1, 3])
        is_texel = not op.traits & isa.ATOMIC and "get" not in name_parts
        d16 = self.target.has_feature("d16_memory") and is_texel and self.generate_bool(0.3)
        a16 = self.target.has_feature("image_a16") and self.generate_bool(0.3)
        # llvm-mc has no gather with three result registers, as d16 and tfe together would need.
        tfe = not op.traits & isa.STORES and not (d16 and "gather4" in name_parts) and self.generate_bool(0.2)
        lwe = tfe and (uses_sampler or self.gfx_level < GFX12) and self.generate_bool()
        dwords = self.count_data_dwords(4 if has_four_results else dmask.bit_count(), d16)
        sampler = self.generate_sgpr(8) if uses_sampler and "msaa" not in name_parts else OFF
        inst.srcs = [self.generate_sgpr(16), sampler, self.fill_data(inst, dwords, tfe)]
        inst.srcs += self.generate_addresses(self.count_address_dwords(name_parts, dim, a16), uses_sampler)
        self.set_fields(
            inst,
            dmask=dmask,
            dim=dim,
            unorm=self.generate_bool(),
            cache=self.generate_cache_policy(inst),
        )
        self.set_fields(inst, tfe=tfe, lwe=lwe, a16=a16, d16=d16)

    def make_ds(self, inst):
        inst.dsts = [self.generate_vgpr(slot.size) for slot in inst.op.results]
        inst.srcs = [self.generate_vgpr(slot.size) for slot in inst.op.sources]
        self.set_fields(inst, offset=self.generate_int(0, 0xFFFF))

    def make_exp(self, inst):
        compressed = self.target.has_feature("compressed_exports") and self.generate_bool()
        a, b, c, d = [self.choose_item([OFF, self.generate_vgpr(2), self.generate_vgpr(2)]) for _ in range(4)]
        inst.srcs = [a, a, b, b] if compressed else [a, b, c, d]
        targets = [i for i in range(64) if get_export_target_name(i, self.target)]
        self.set_fields(
            inst,
            target=self.choose_item(targets),
            done=self.generate_bool(),
            vm=self.generate_bool(),
        )
        self.set_fields(inst, compr=compressed)


def generate_all_instructions(function, seed=0, repeat_count=1):
    generator = InstructionGenerator(function, seed)
    ops = [op for op in map(function.ops.find_op, isa.load_instruction_table()) if op and op.unit != isa.PSEUDO]
    insts = []
    for op in ops:
        is_relative_branch = op.format == "SOPP" and op.traits & isa.BRANCH
        if op.format != "VOPD" and not is_relative_branch:
            count = SAMPLE_COUNT_BY_UNIT.get(op.unit, DEFAULT_SAMPLE_COUNT) * repeat_count
            insts += [generator.generate_instruction(op) for _ in range(count)]
    if function.target.has_feature("vopd") and function.target.wave_size == 32:
        vopd_ops = [op for op in ops if op.vopd_opcode >= 0]
        insts += [generator.generate_vopd(x, y) for x in vopd_ops if x.vopd_opcode < 16 for y in vopd_ops]
    return insts


def normalize_assembly(text):
    """Remove from `text` the syntax variants that llvm-mc accepts as equivalent."""
    if re.match("s_waitcnt |s_waitcnt_depctr|s_wait_alu|s_sendmsg|s_setreg|ds_swizzle", text):
        return text.split()[0]
    if re.search(r"v\d+\.[lh]", text):
        text = re.sub(r" op_sel:\S+", "", text)
    text = text.replace("CASCADE_RT", "0x4").replace("CASCADE_NT", "0x6")
    return re.sub(r"\.[lh]\b", "", " ".join(text.split()))


@pytest.mark.parametrize(("gpu", "mattr"), TARGETS)
def test_text_and_encoding_match_llvm_mc(gpu, mattr):
    function = Function("test", make_target(gpu, mattr))
    insts = generate_all_instructions(function, seed=gpu + mattr)
    lines = [format_instruction(inst, function) for inst in insts]
    reference = assemble_with_encodings("\n".join(lines), gpu, mattr=mattr)
    for inst, line, (reference_text, code) in zip(insts, lines, reference, strict=True):
        assert encode_instruction(inst, function).hex(" ", -4) == code.hex(" ", -4), line
        assert get_instruction_size(inst, function) == len(code), line
        assert normalize_assembly(line) == normalize_assembly(reference_text)


@pytest.mark.parametrize("gpu", ["gfx700", "gfx900", "gfx1030", "gfx1100", "gfx1200"])
def test_encoding_fields_are_disjoint_and_complete(gpu):
    function = Function("test", make_target(gpu))
    for inst in generate_all_instructions(function)[::7]:
        code = used_bits = 0
        for _, bits, value in list_encoding_fields(inst, function):
            for span in reversed(bits.split(",")):
                high, low = int(span.split(":")[0]), int(span.split(":")[-1])
                mask = (2 << high) - (1 << low)
                assert not used_bits & mask
                used_bits |= mask
                code |= value << low & mask
                value >>= high - low + 1
        assert code == int.from_bytes(encode_instruction(inst, function), "little")


@pytest.mark.parametrize(("gpu", "mattr"), TARGETS)
def test_every_instruction_definition_decodes(gpu, mattr):
    function = Function("test", make_target(gpu, mattr))
    decoder = get_decoder(gpu, function.target.wave_size)
    for inst in {inst.op: inst for inst in generate_all_instructions(function)}.values():
        code = encode_instruction(inst, function)
        decoded, size = decoder.decode_inst(code)
        assert (decoded.op.name, size, decoded.unused_bits) == (inst.op.name, len(code), 0)
        if inst.op.format not in ("SOPP", "MIMG"):  # a maximal count is omitted, and an address may have no size
            assert re.sub(r"lit\((\w+)\)", r"\1", format_instruction(inst, function)) == format_inst(decoded)


def test_targets_cover_every_instruction_definition():
    functions = [Function("test", make_target(*target)) for target in TARGETS]
    assert all(any(function.ops.find_op(name) for function in functions) for name in isa.load_instruction_table())
